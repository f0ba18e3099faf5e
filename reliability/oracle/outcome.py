"""All that is compared of a run, with one fact to a key. It needs no library, as Airflow's interpreter imports it."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

DATE = datetime(2024, 1, 2, tzinfo=UTC)

Facts = dict[str, Any]


def facts(run: Any, tasks: Iterable[Any], xcoms: Iterable[tuple[str, int, str, Any]]) -> Facts:
    """A key is `run`, an instance such as `t1 -1`, or an XCom such as `t1 -1 return_value`."""
    found = {"run": _word(run.state)}
    found |= {f"{task.task_id} {task.map_index}": f"{_word(task.state)}, try {task.try_number}" for task in tasks}
    found |= {f"{task_id} {index} {key}": value for task_id, index, key, value in xcoms if key != "skipmixin_key"}
    return found


def _word(state: Any) -> str:
    return getattr(state, "value", state) or "none"
