"""An operator's extra links. Only a task's process can work them out, so they are stored with its outcome."""

import inspect
import logging
from typing import Any

from tradewind.runner.rendered import safe_text
from tradewind.sdk.task_instance import TaskInstance

_LONGEST = 8000

log = logging.getLogger("tradewind.task")


def of(ti: TaskInstance) -> dict[str, str]:
    """Addresses by name. A link that is broken is left out, and does not fail the task."""
    found = {}
    for link in ti.task.operator_extra_links:
        try:
            address = safe_text(str(_address(link, ti) or "")).strip()
            if address.lower().startswith(("http://", "https://", "/")) and len(address) <= _LONGEST:
                found[safe_text(link.name)] = address
            elif address:
                log.warning(
                    "The link %r is left out. It has to be http(s), of up to %d characters.", link.name, _LONGEST
                )
        except Exception as error:
            log.warning("The link %s is left out: %r", type(link).__name__, error)
    return found


def _address(link: Any, ti: TaskInstance) -> object:
    if "dttm" in (names := inspect.signature(link.get_link).parameters) and "ti_key" not in names:  # before Airflow 2.3
        return link.get_link(ti.task, ti.logical_date)
    return link.get_link(ti.task, ti_key=ti.key)
