"""Asset events as people look through them: those that have happened, and those that still wait for a run."""

from collections.abc import Collection
from datetime import datetime
from typing import Any

from msgspec import Struct, json
from sqlalchemy import BindParameter, ColumnElement, Row, delete, func, select, true, type_coerce

from tradewind.model.notices import AssetsArrived
from tradewind.model.records import Run
from tradewind.model.spec import AssetRef
from tradewind.store.columns import Text
from tradewind.store.database import Db
from tradewind.store.listing import Filter, Listing, Window
from tradewind.store.runs import RUNS
from tradewind.store.tables import asset_consumer as consumer
from tradewind.store.tables import asset_delivery as delivery
from tradewind.store.tables import asset_event as event
from tradewind.store.tables import run


class Queued(Struct):
    """The events of one asset that wait for one DAG."""

    dag_id: str
    name: str
    uri: str
    since: datetime


def _concerns(dag_ids: BindParameter[Any]) -> ColumnElement[bool]:
    """An event belongs to the DAG that made it, or, if a person made it, to those that wait for its asset."""
    awaited = select(consumer.c.key).where(consumer.c.dag_id.in_(dag_ids))
    by_person = event.c.source_dag_id.is_(None) & (event.c.uri.in_(awaited) | event.c.name.in_(awaited))
    return event.c.source_dag_id.in_(dag_ids) | by_person


EVENTS = Listing(
    select(event),
    {column.name: column for column in event.c if column.name not in ("extra", "aliases")}
    | {"alias": type_coerce(event.c.aliases, Text)},
    [event.c.id],
    {
        "concerns": _concerns,
        "consumed_by": lambda pk: event.c.id.in_(select(delivery.c.event).where(delivery.c.run == pk)),
    },
)


def of(asset: AssetRef) -> list[Filter]:
    if asset.alias:
        return [Filter("alias", "contains", json.encode(asset.name).decode())]
    return [Filter(part, "eq", text) for part, text in (("name", asset.name), ("uri", asset.uri)) if text]


def seen_from(dag_ids: Collection[str] | None) -> list[Filter]:
    return [] if dag_ids is None else [Filter("concerns", "in", list(dag_ids))]


def latest(db: Db, asset: AssetRef, dag_ids: Collection[str] | None) -> Row[Any] | None:
    rows, _ = EVENTS.page(db, of(asset) + seen_from(dag_ids), Window(1, order=("-id",)))
    return rows[0] if rows else None


def recorded(db: Db, dag_ids: Collection[str] | None) -> dict[AssetRef, tuple[datetime, datetime]]:
    """Each asset that has had an event, with the times of its first and its last."""
    query = select(event.c.name, event.c.uri, func.min(event.c.timestamp), func.max(event.c.timestamp))
    query = query.where(true() if dag_ids is None else event.c.source_dag_id.in_(dag_ids))
    rows = db.execute(query.group_by(event.c.name, event.c.uri))
    return {AssetRef(name, uri): (first, last) for name, uri, first, last in rows}


def runs_of(db: Db, event_id: int) -> list[Run]:
    return db.all(Run, RUNS.where(run.c.pk.in_(select(delivery.c.run).where(delivery.c.event == event_id))))


def queued(db: Db, dag_ids: Collection[str] | None, asset: AssetRef | None, before: datetime | None) -> list[Queued]:
    key = (delivery.c.dag_id, event.c.name, event.c.uri)
    query = select(*key, func.min(event.c.timestamp).label("since")).where(event.c.id == delivery.c.event)
    query = query.where(delivery.c.run.is_(None), true() if dag_ids is None else delivery.c.dag_id.in_(dag_ids))
    return db.all(Queued, query.where(*_matching(asset, before)).group_by(*key).order_by(*key))


def discard(db: Db, waiting: Queued, before: datetime | None) -> None:
    events = select(event.c.id).where(*_matching(AssetRef(waiting.name, waiting.uri), before))
    pending = delivery.c.run.is_(None) & (delivery.c.dag_id == waiting.dag_id)
    db.execute(delete(delivery).where(pending, delivery.c.event.in_(events)))
    db.post(AssetsArrived(waiting.dag_id))


def _matching(asset: AssetRef | None, before: datetime | None) -> list[ColumnElement[bool]]:
    conditions = [event.c[each.name] == each.value for each in of(asset)] if asset else []
    return [*conditions, event.c.timestamp < before] if before else conditions
