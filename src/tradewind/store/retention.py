"""Finding the history that is old enough to go."""

from collections.abc import Collection
from datetime import datetime

from sqlalchemy import Table, delete, func, or_, select

from tradewind.model.records import Run
from tradewind.model.states import ACTIVE
from tradewind.store.database import Db
from tradewind.store.runs import RUNS
from tradewind.store.tables import asset_delivery as delivery
from tradewind.store.tables import asset_event as event
from tradewind.store.tables import audit, backfill, run, task


def runs_before(db: Db, dag_id: str, date: datetime, pk: int, limit: int) -> list[Run]:
    """Those that come before this place in the DAG's history, latest first."""
    query = RUNS.where(run.c.dag_id == dag_id, run.c.date <= date, or_(run.c.date < date, run.c.pk < pk))
    return db.all(Run, query.order_by(run.c.date.desc(), run.c.pk.desc()).limit(limit))


def in_use(db: Db, pks: Collection[int], since: datetime) -> set[int]:
    """The runs among these that have not ended before `since`, or that still have a process."""
    recent = run.c.state.in_(ACTIVE) | (func.coalesce(run.c.end_date, run.c.queued_at) >= since)
    launched = select(task.c.run).where(task.c.launch.is_not(None))
    return {*db.execute(select(run.c.pk).where(run.c.pk.in_(pks), recent)).scalars(), *db.execute(launched).scalars()}


def sizes(db: Db, pks: Collection[int]) -> dict[int, int]:
    """How many task instances each of these runs has, if it has any."""
    query = select(task.c.run, func.count()).where(task.c.run.in_(pks)).group_by(task.c.run)
    return {pk: size for pk, size in db.execute(query)}  # noqa: C416


def awaited_sources(db: Db, dag_id: str) -> set[str | None]:
    """The ids of the DAG's runs whose asset events another DAG has yet to finish with."""
    unfinished = delivery.c.run.is_(None) | delivery.c.run.in_(select(run.c.pk).where(run.c.state.in_(ACTIVE)))
    query = select(event.c.source_run_id).join_from(delivery, event, event.c.id == delivery.c.event)
    return set(db.execute(query.where(unfinished, event.c.source_dag_id == dag_id)).scalars())


def backfilling(db: Db, dag_id: str) -> list[tuple[datetime, datetime]]:
    """The ranges of the DAG's unfinished backfills."""
    unfinished = select(run.c.backfill).where(run.c.state.in_(ACTIVE), run.c.dag_id == dag_id)
    query = select(backfill.c.from_date, backfill.c.to_date).where(backfill.c.id.in_(unfinished))
    return [(start, end) for start, end in db.execute(query)]


def old_rows(db: Db, table: Table, before: datetime, after_id: int, limit: int) -> list[int]:
    """Of the audit log or the asset events. An event stays if a DAG holds it, or if it is its asset's latest."""
    if table is audit:
        old = audit.c.when < before
    else:
        latest = select(func.max(event.c.id)).group_by(event.c.uri, event.c.name)
        held = select(delivery.c.id).where(delivery.c.event == event.c.id).exists()
        old = (event.c.timestamp < before) & ~held & event.c.id.not_in(latest)
    query = select(table.c.id).where(old, table.c.id > after_id)
    return list(db.execute(query.order_by(table.c.id).limit(limit)).scalars())


def remove_rows(db: Db, table: Table, ids: Collection[int]) -> None:
    db.execute(delete(table).where(table.c.id.in_(ids)))
