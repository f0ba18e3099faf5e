"""Runs of DAGs."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from msgspec.structs import asdict
from sqlalchemy import Select, bindparam, delete, insert, or_, select, text, update

from tradewind.model.notices import RunChanged
from tradewind.model.records import Run
from tradewind.model.requests import FindRuns
from tradewind.model.states import ACTIVE
from tradewind.store import tables
from tradewind.store.database import Db
from tradewind.store.tables import run, task

RUNS = select(*(run.c[field] for field in Run.__struct_fields__))

_BY_PK = RUNS.where(run.c.pk == bindparam("pk"))
_CLASH = RUNS.where(
    or_(
        (run.c.dag_id == bindparam("dag_id")) & (run.c.run_id == bindparam("run_id")),
        (run.c.dag_id == bindparam("dag_id")) & (run.c.logical_date == bindparam("logical_date")),
    )
)
_INSERT = insert(run)
_UPDATE = update(run).where(run.c.pk == bindparam("id"))


def get(db: Db, pk: int) -> Run | None:
    return db.first(Run, _BY_PK, {"pk": pk})


def clashing(db: Db, dag_id: str, run_id: str, logical_date: datetime | None) -> Run | None:
    """The run that already has this id or this logical date."""
    return db.first(Run, _CLASH, {"dag_id": dag_id, "run_id": run_id, "logical_date": logical_date})


def find(db: Db, wanted: FindRuns) -> list[Run]:
    return db.all(Run, matching(wanted).order_by(run.c.date.desc(), run.c.pk.desc()).limit(wanted.limit))


def matching(wanted: FindRuns) -> Select[*tuple[Any, ...]]:
    query = RUNS
    if wanted.dag_id is not None:
        query = query.where(run.c.dag_id == wanted.dag_id)
    for column, values in [
        (run.c.run_id, wanted.run_ids),
        (run.c.logical_date, wanted.logical_dates),
        (run.c.state, wanted.states),
        (run.c.run_type, wanted.run_types),
    ]:
        if values is not None:
            query = query.where(column.in_(values))
    if wanted.earliest:
        query = query.where(run.c.date >= wanted.earliest)
    if wanted.latest:
        query = query.where(run.c.date <= wanted.latest)
    if wanted.before:
        query = query.where(run.c.date < wanted.before)
    return query


def in_play(db: Db, dag_id: str | None = None) -> list[Run]:
    """The runs that are active, and those that have ended but still have a process to stop."""
    query = RUNS if dag_id is None else RUNS.where(run.c.dag_id == dag_id)
    active = db.all(Run, query.where(run.c.state.in_(ACTIVE)))
    launched = set(db.execute(select(task.c.run).where(task.c.launch.is_not(None))).scalars())
    ended = (get(db, pk) for pk in launched - {each.pk for each in active})
    return active + [each for each in ended if each and dag_id in (None, each.dag_id)]


def add(db: Db, record: Run, airflow_stamp: str | None = None) -> None:
    """Insert the run, and give it its `pk`."""
    _check_size(db, record)
    key = db.execute(_INSERT, _row(record) | {"airflow_stamp": airflow_stamp}).inserted_primary_key
    assert key is not None
    record.pk = key[0]
    db.post(RunChanged(record.pk))


def number_from(db: Db, pk: int) -> None:
    """For an empty scratch store, which is always SQLite."""
    db.execute(text("INSERT INTO sqlite_sequence VALUES (:name, :last)"), {"name": run.name, "last": pk - 1})


def change(db: Db, record: Run) -> None:
    """Write a change that the scheduler did not make."""
    _check_size(db, record)
    save(db, [record])
    db.post(RunChanged(record.pk))


def save(db: Db, records: Iterable[Run]) -> None:
    db.execute(_UPDATE, [{"id": record.pk, **_row(record)} for record in records])


def remove(db: Db, *pks: int) -> None:
    """Delete the runs and all that belongs to them."""
    for table in [task, tables.past_try, tables.xcom, tables.chunk, tables.asset_delivery]:
        db.execute(delete(table).where(table.c.run.in_(pks)))
    db.execute(delete(run).where(run.c.pk.in_(pks)))
    for pk in pks:
        db.post(RunChanged(pk))


def _check_size(db: Db, record: Run) -> None:
    db.check_size("The run's conf", record.conf)
    db.check_size("The run's note", record.note)


def _row(record: Run) -> dict[str, Any]:
    row = asdict(record)
    del row["pk"]
    row["date"] = record.date
    return row
