"""Launches that run on remote workers, from being queued until the scheduler has taken in their end."""

from collections.abc import Collection
from functools import cache
from typing import Any, NamedTuple

from msgspec.structs import asdict
from sqlalchemy import Executable, Select, bindparam, delete, insert, null, select, update

from tradewind.model.jobs import Job
from tradewind.model.states import TaskState
from tradewind.model.tickets import Standing
from tradewind.store.database import Db
from tradewind.store.prepared import Prepared
from tradewind.store.tables import launch, task

_EVERY = select(*(launch.c[name] for name in Standing.__struct_fields__))
_WITH_TASKS = _EVERY.join_from(launch, task, task.c.launch == launch.c.id).add_columns(task.c.state)
_WITH_JOBS, _WITHOUT_JOBS = _WITH_TASKS.add_columns(launch.c.job), _WITH_TASKS.add_columns(null())
_INSERT = Prepared(insert(launch))
_UPDATE = Prepared(update(launch).where(launch.c.id == bindparam("of_launch")))
_DELETE = Prepared(delete(launch).where(launch.c.id == bindparam("of_launch")))
_WORKERS_OWN = ("worker", "claimed_at", "beats", "log_start", "result")


class Found(NamedTuple):
    standing: Standing
    state: TaskState  # of its task
    job: Job | None


def find(db: Db, ids: Collection[str] | None = None) -> list[Standing]:
    return db.all(Standing, _EVERY) if ids is None else db.all(Standing, *_among(_EVERY, ids))


def with_tasks(db: Db, ids: Collection[str], *, jobs: bool = False) -> dict[str, Found]:
    result = db.execute(*_among(_WITH_JOBS if jobs else _WITHOUT_JOBS, ids))
    fields = Standing.__struct_fields__
    return {
        values[0]: Found(Standing(**dict(zip(fields, values, strict=True))), state, job)
        for *values, state, job in result
    }


def _among(query: Select[*tuple[Any, ...]], ids: Collection[str]) -> tuple[Executable, dict[str, Any]]:
    """There is mostly one, and SQLAlchemy writes a statement with a list anew each time."""
    one = len(ids) == 1
    return _narrowed(query, one), {"ids": next(iter(ids)) if one else list(ids)}


@cache
def _narrowed(query: Select[*tuple[Any, ...]], one: bool) -> Executable:
    return query.where(launch.c.id == bindparam("ids") if one else launch.c.id.in_(bindparam("ids", expanding=True)))


def add(db: Db, queued: Collection[tuple[Standing, Job]]) -> None:
    _INSERT.run(db, [{**asdict(standing), "job": job} for standing, job in queued])


def save(db: Db, standings: Collection[Standing]) -> None:
    _UPDATE.run(
        db, [{"of_launch": each.id, **{name: getattr(each, name) for name in _WORKERS_OWN}} for each in standings]
    )


def remove(db: Db, ids: Collection[str]) -> None:
    _DELETE.run(db, [{"of_launch": each} for each in ids])
