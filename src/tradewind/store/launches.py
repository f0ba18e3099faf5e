"""Launches that run on remote workers, from being queued until the scheduler has taken in their end."""

from collections.abc import Collection
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec.structs import asdict
from sqlalchemy import bindparam, delete, insert, null, select, update

from tradewind.model.jobs import Job
from tradewind.model.states import TaskState
from tradewind.model.tickets import Standing
from tradewind.store.database import Db
from tradewind.store.prepared import Prepared
from tradewind.store.tables import launch, task

_EVERY = select(*(launch.c[name] for name in Standing.__struct_fields__))
_ENDED = Prepared(_EVERY.where(launch.c.result.is_not(None)))
_INSERT = Prepared(insert(launch))
_UPDATE = Prepared(update(launch).where(launch.c.id == bindparam("of_launch")))
_DELETE = Prepared(delete(launch).where(launch.c.id == bindparam("of_launch")))
_WORKERS_OWN = ("worker", "claimed_at", "beats", "log_start", "result")


class Found(NamedTuple):
    standing: Standing
    state: TaskState  # of its task
    job: Job | None


def find(db: Db, ids: Collection[str] | None = None) -> list[Standing]:
    if ids is None:
        return db.all(Standing, _EVERY)
    return db.all(Standing, _EVERY.where(launch.c.id.in_(ids))) if ids else []


def ended(db: Db) -> list[Standing]:
    """Those whose workers have sent a result."""
    return [_standing(row) for row in _ENDED.rows(db, {})]


def with_tasks(db: Db, ids: Collection[str], *, jobs: bool = False) -> dict[str, Found]:
    rows = _with_tasks(len(ids), jobs).rows(db, {f"id{n}": each for n, each in enumerate(ids)}) if ids else []
    return {values[0]: Found(_standing(values), state, job) for *values, state, job in rows}


@lru_cache(64)
def _with_tasks(count: int, jobs: bool) -> Prepared:
    query = _EVERY.join_from(launch, task, task.c.launch == launch.c.id)
    query = query.add_columns(task.c.state, launch.c.job if jobs else null())
    return Prepared(query.where(launch.c.id.in_([bindparam(f"id{n}") for n in range(count)])))


def _standing(values: list[Any]) -> Standing:
    return Standing(**dict(zip(Standing.__struct_fields__, values, strict=True)))


def add(db: Db, queued: Collection[tuple[Standing, Job]]) -> None:
    _INSERT.run(db, [{**asdict(standing), "job": job} for standing, job in queued])


def save(db: Db, standings: Collection[Standing]) -> None:
    _UPDATE.run(
        db, [{"of_launch": each.id, **{name: getattr(each, name) for name in _WORKERS_OWN}} for each in standings]
    )


def remove(db: Db, ids: Collection[str]) -> None:
    _DELETE.run(db, [{"of_launch": each} for each in ids])
