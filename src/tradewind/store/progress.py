"""How far runs have got, read without the wide columns of their task instances."""

from collections.abc import Collection
from datetime import UTC, datetime
from typing import NamedTuple

from sqlalchemy import String, bindparam, func, select, type_coerce

from tradewind.model.states import TaskState
from tradewind.store.database import Db
from tradewind.store.tables import past_try, task


class Try(NamedTuple):
    task_id: str
    map_index: int
    map_label: str | None
    try_number: int
    state: TaskState
    queued_at: datetime | None
    start_date: datetime | None
    end_date: datetime | None


_NEVER = datetime.max.replace(tzinfo=UTC)
_TALLIES = (
    select(task.c.run, task.c.task_id, type_coerce(task.c.state, String), func.count())
    .where(task.c.run.in_(bindparam("runs", expanding=True)))
    .group_by(task.c.run, task.c.task_id, task.c.state)
)
_LATEST_TRIES, _PAST_TRIES = (
    select(*table.c[Try._fields]).where(
        table.c.run == bindparam("run"), table.c.start_date.is_not(None) | (table.c.state == TaskState.SCHEDULED)
    )
    for table in (task, past_try)
)


def tallies(db: Db, runs: Collection[int]) -> dict[int, dict[str, dict[str, int]]]:
    """How many instances there are, by run, task and state."""
    found: dict[int, dict[str, dict[str, int]]] = {run: {} for run in runs}
    for run, task_id, state, number in db.execute(_TALLIES, {"runs": list(runs)}).all():
        found[run].setdefault(task_id, {})[state] = number
    return found


def tries(db: Db, run: int, *, past: bool = True) -> list[Try]:
    """Every try that has begun, the earliest first, and then those that wait for a slot."""
    rows = [row for query in (_LATEST_TRIES, _PAST_TRIES)[: 1 + past] for row in db.execute(query, {"run": run})]
    # A try that has failed is in both tables until the next one begins.
    found = {(row.task_id, row.map_index, row.start_date): Try(*row) for row in rows}
    return sorted(found.values(), key=lambda each: each.start_date or _NEVER)
