"""What installed provider packages say that they offer."""

import logging
from functools import cache
from typing import Any

log = logging.getLogger(__name__)


def offered(kind: str) -> list[Any]:
    """The entries under one heading of every provider's description, such as `connection-types`."""
    return [entry for description in _descriptions() for entry in description.get(kind, ())]


@cache
def _descriptions() -> list[dict[str, Any]]:
    from importlib.metadata import entry_points

    descriptions = []
    for entry in entry_points(group="apache_airflow_provider"):
        try:
            descriptions.append(entry.load()())
        except Exception as error:
            log.warning("The provider %s is left out, as it cannot be loaded: %r", entry.value, error)
    return descriptions
