from msgspec.structs import asdict
from sqlalchemy import delete, insert, select

from tradewind.model.notices import PoolsChanged
from tradewind.model.records import Pool
from tradewind.store.database import Db
from tradewind.store.tables import pool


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
