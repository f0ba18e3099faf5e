from collections.abc import Sequence
from typing import Any

from msgspec.structs import asdict
from sqlalchemy import Row, delete, func, insert, select

from tradewind.model.notices import PoolsChanged
from tradewind.model.records import Pool
from tradewind.model.states import ACTIVE, FINISHED, TaskState
from tradewind.store.database import Db
from tradewind.store.tables import pool, run, task


def every(db: Db) -> list[Pool]:
    return db.all(Pool, select(pool).order_by(pool.c.name))


def get(db: Db, name: str) -> Pool | None:
    return db.first(Pool, select(pool).where(pool.c.name == name))


def put(db: Db, record: Pool) -> None:
    remove(db, record.name)
    db.execute(insert(pool), asdict(record))


def remove(db: Db, name: str) -> bool:
    db.post(PoolsChanged())
    return db.execute(delete(pool).where(pool.c.name == name)).rowcount > 0


def claims(db: Db) -> Sequence[Row[*tuple[Any, ...]]]:
    """How many instances of active runs are under way, by DAG, task, pool and state."""
    key = (run.c.dag_id, task.c.task_id, task.c.pool, task.c.state)
    query = select(*key, func.count()).where(task.c.run == run.c.pk, run.c.state.in_(ACTIVE))
    return db.execute(query.where(task.c.state.not_in([TaskState.NONE, *FINISHED])).group_by(*key)).all()
