"""Asset events, and their delivery to the DAGs that wait for them."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from sqlalchemy import delete, func, insert, select, update

from tradewind.model.notices import AssetsArrived
from tradewind.model.records import UNMAPPED, AssetEvent, AssetUpdate, Run, TaskInstance
from tradewind.model.spec import AssetCondition, AssetRef
from tradewind.store.database import Db
from tradewind.store.tables import asset_consumer as consumer
from tradewind.store.tables import asset_delivery as delivery
from tradewind.store.tables import asset_event as event
from tradewind.store.tables import dag, run

_PENDING = delivery.c.run.is_(None)
_ABSENCE = timedelta(days=1)  # for which a DAG still gets events: its file may be missing only while a mount is down


def subscribe(db: Db, dag_id: str, condition: AssetCondition | None) -> None:
    db.execute(delete(consumer).where(consumer.c.dag_id == dag_id))
    if condition is None:
        db.execute(delete(delivery).where(_PENDING, delivery.c.dag_id == dag_id))
    elif rows := [{"dag_id": dag_id, "key": ref.uri or ref.name, "asset": ref} for ref in set(referred_to(condition))]:
        db.execute(insert(consumer), rows)


def publish(db: Db, news: AssetUpdate, now: datetime, source: tuple[Run, TaskInstance] | None = None) -> int:
    """Record an event, and queue it for each DAG that waits for it and is not paused. Returns its id."""
    row = {"name": news.asset.name, "uri": news.asset.uri, "extra": news.extra, "aliases": news.aliases}
    origin: dict[str, object] = {"source_map_index": UNMAPPED}
    if source:
        source_run, task = source
        origin = {
            "source_dag_id": source_run.dag_id,
            "source_run_id": source_run.run_id,
            "source_task_id": task.task_id,
            "source_map_index": task.map_index,
        }
    key = db.execute(insert(event), {**row, **origin, "timestamp": now}).inserted_primary_key
    assert key is not None
    waiting = (
        select(consumer.c.dag_id, consumer.c.asset)
        .join_from(consumer, dag, dag.c.dag_id == consumer.c.dag_id)
        .where(consumer.c.key.in_([news.asset.uri, news.asset.name, *news.aliases]), ~dag.c.paused)
        .where(dag.c.present | (dag.c.withdrawn_at > now - _ABSENCE))
    )
    for dag_id, ref in db.execute(waiting).all():
        if refers_to(ref, news.asset, news.aliases):
            db.execute(insert(delivery), {"dag_id": dag_id, "event": key[0], "asset": ref})
            db.post(AssetsArrived(dag_id))
    return int(key[0])


def pending(db: Db, dag_id: str) -> set[AssetRef]:
    """The assets, as the DAG refers to them, with events that none of its runs has consumed."""
    query = select(delivery.c.asset).distinct().where(_PENDING, delivery.c.dag_id == dag_id)
    return set(db.execute(query).scalars())


def pending_span(db: Db, dag_id: str) -> tuple[datetime | None, datetime | None]:
    """From the earliest start to the latest end of the data that the unconsumed events are about."""
    source = (run.c.dag_id == event.c.source_dag_id) & (run.c.run_id == event.c.source_run_id)
    query = select(
        func.min(func.coalesce(run.c.data_interval_start, event.c.timestamp)),
        func.max(func.coalesce(run.c.data_interval_end, event.c.timestamp)),
    ).select_from(delivery.join(event, event.c.id == delivery.c.event).outerjoin(run, source))
    start, end = db.execute(query.where(_PENDING, delivery.c.dag_id == dag_id)).one()
    return start, end


def consume(db: Db, run: Run) -> None:
    db.execute(update(delivery).where(_PENDING, delivery.c.dag_id == run.dag_id).values(run=run.pk))


def consumed_by(db: Db, run: int) -> list[AssetEvent]:
    ids = select(delivery.c.event).where(delivery.c.run == run)
    return db.all(AssetEvent, select(event).where(event.c.id.in_(ids)).order_by(event.c.id))


def events_of(db: Db, ref: AssetRef) -> list[AssetEvent]:
    if ref.alias:
        candidates = event.c.aliases != ()
    elif ref.uri:
        candidates = event.c.uri == ref.uri
    else:
        candidates = event.c.name == ref.name
    found = db.all(AssetEvent, select(event).where(candidates).order_by(event.c.id))
    return [each for each in found if refers_to(ref, AssetRef(each.name, each.uri), each.aliases)]


def refers_to(ref: AssetRef, asset: AssetRef, aliases: tuple[str, ...]) -> bool:
    if ref.alias:
        return ref.name in aliases
    return ref.uri == asset.uri if ref.uri else ref.name == asset.name


def referred_to(condition: AssetCondition) -> Iterator[AssetRef]:
    yield from condition.assets
    for part in condition.conditions:
        yield from referred_to(part)
