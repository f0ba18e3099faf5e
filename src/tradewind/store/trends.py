"""A DAG's history in sum, for its calendar and its charts."""

from collections.abc import Collection, Sequence
from datetime import datetime

from sqlalchemy import Integer, String, cast, extract, func, select, true

from tradewind.model.states import RunState, TaskState
from tradewind.store.database import Db
from tradewind.store.tables import run, task

_PASSED_OVER = (TaskState.SKIPPED, TaskState.UPSTREAM_FAILED, TaskState.REMOVED)


def run_counts(db: Db, dag_id: str, start: datetime, end: datetime) -> Sequence[tuple[datetime, RunState, int]]:
    """By state and quarter of an hour, since midnight falls on one in every time zone. Each has its first date."""
    hour = func.substr(cast(run.c.date, String), 1, len("2024-01-01 00"))
    quarter = (hour, cast(extract("minute", run.c.date), Integer) // 15)
    query = select(func.min(run.c.date), run.c.state, func.count()).group_by(*quarter, run.c.state)
    rows = db.execute(query.where(run.c.dag_id == dag_id, run.c.date >= start, run.c.date < end))
    return [(date, state, count) for date, state, count in rows]


def task_seconds(db: Db, runs: Collection[int], task_ids: Collection[str] | None) -> dict[tuple[int, str], float]:
    """By run and task, for those that have ended. A mapped task lasts from its first start to its last end."""
    key = (task.c.run, task.c.task_id)
    query = (
        select(*key, func.min(task.c.start_date), func.max(task.c.end_date))
        .where(task.c.run.in_(runs), task.c.start_date.is_not(None), task.c.state.not_in(_PASSED_OVER))
        .where(true() if task_ids is None else task.c.task_id.in_(task_ids))
        .group_by(*key)
        .having(func.count() == func.count(task.c.end_date))
    )
    return {(pk, task_id): max((end - start).total_seconds(), 0) for pk, task_id, start, end in db.execute(query)}
