"""Which of Airflow's provider packages are installed, and what they say that they offer."""

import logging
import sys
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

PREFIX = "apache-airflow-providers-"
STANDARD = f"{PREFIX}standard"  # is always Tradewind's own

log = logging.getLogger(__name__)


class Provider(NamedTuple):
    version: str
    data: dict[str, Any]  # its own description


def folders(package: str = "airflow.providers") -> list[str]:
    """Where this package lies on disk. Several distributions may each add to it."""
    candidates = (Path(entry, *package.split(".")) for entry in sys.path)
    return [str(folder) for folder in candidates if folder.is_dir()]


def offered(kind: str) -> list[Any]:
    """The entries under one heading of every provider's description, such as `connection-types`."""
    return [entry for provider in installed().values() for entry in provider.data.get(kind, ())]


@cache
def installed() -> dict[str, Provider]:
    """By the name of their distribution. Airflow's names have to be switched on."""
    from importlib.metadata import entry_points

    found = {}
    for entry in entry_points(group="apache_airflow_provider"):
        if entry.dist and (name := entry.dist.name.replace("_", "-")) != STANDARD:
            try:
                found[name] = Provider(entry.dist.version, entry.load()())
            except Exception as error:
                log.warning("The provider %s is left out, as it cannot be loaded: %r", name, error)
    return found


def lacking(thing: str, provider: str) -> str:
    """What to tell someone who needs `thing`, which belongs to a provider such as `amazon`."""
    if present := installed().get(PREFIX + provider):
        return (
            f"{thing} is not in the provider package {PREFIX}{provider} {present.version}. "
            "Its changelog says what has been renamed or removed."
        )
    return (
        f"{thing} needs the provider package {PREFIX}{provider}, which is not installed. "
        f"Run: tradewind providers install {provider}"
    )
