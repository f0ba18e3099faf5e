from collections import Counter

from msgspec.structs import asdict
from sqlalchemy import delete, func, insert, select, update

from tradewind.model.notices import DagChanged
from tradewind.model.records import Backfill, Run
from tradewind.model.states import RunState
from tradewind.store.database import Db
from tradewind.store.runs import RUNS
from tradewind.store.tables import backfill, run


def get(db: Db, backfill_id: int) -> Backfill | None:
    return db.first(Backfill, select(backfill).where(backfill.c.id == backfill_id))


def of_dag(db: Db, dag_id: str) -> list[Backfill]:
    return db.all(Backfill, select(backfill).where(backfill.c.dag_id == dag_id).order_by(backfill.c.id))


def add(db: Db, record: Backfill) -> None:
    """Insert the backfill, and give it its `id`."""
    row = asdict(record)
    del row["id"]
    key = db.execute(insert(backfill), row).inserted_primary_key
    assert key is not None
    record.id = key[0]


def change(db: Db, record: Backfill) -> None:
    db.execute(update(backfill).where(backfill.c.id == record.id), asdict(record))
    db.post(DagChanged(record.dag_id))


def remove_of_dag(db: Db, dag_id: str) -> None:
    db.execute(delete(backfill).where(backfill.c.dag_id == dag_id))


def runs_of(db: Db, backfill_id: int) -> list[Run]:
    return db.all(Run, RUNS.where(run.c.backfill == backfill_id).order_by(run.c.date))


def progress(db: Db, backfill_id: int) -> Counter[RunState]:
    query = select(run.c.state, func.count().label("runs")).where(run.c.backfill == backfill_id).group_by(run.c.state)
    return Counter({row.state: row.runs for row in db.execute(query)})
