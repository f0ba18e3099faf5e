"""Alerts on their way out, and those that have been sent and whose cause lasts. One row for each destination."""

from collections.abc import Collection
from datetime import datetime

from msgspec import Struct
from msgspec.structs import asdict
from sqlalchemy import delete, func, select, update

from tradewind.store.database import Db
from tradewind.store.sql import Upsert
from tradewind.store.tables import alert


class Alert(Struct, kw_only=True):
    key: str  # the same for as long as the cause is
    destination: str
    kind: str
    title: str
    text: str
    created_at: datetime
    held_until: datetime  # someone is sending it, or has just failed to
    sent: bool = False


def add(db: Db, alerts: Collection[Alert]) -> None:
    if alerts:
        db.execute(Upsert(alert), [asdict(each) for each in alerts])


def standing(db: Db, kinds: Collection[str]) -> dict[str, bool]:
    """By key, whether it has reached any destination."""
    query = select(alert.c.key, alert.c.sent).where(alert.c.kind.in_(kinds)).order_by(alert.c.sent)
    return {row.key: row.sent for row in db.execute(query)}


def unsent(db: Db, destination: str) -> list[Alert]:
    query = select(alert).where(alert.c.destination == destination, ~alert.c.sent)
    return db.all(Alert, query.order_by(alert.c.created_at, alert.c.title))


def count_unsent(db: Db) -> int:
    return db.execute(select(func.count()).where(~alert.c.sent)).scalar() or 0


def change(db: Db, destination: str, keys: Collection[str], **values: object) -> None:
    db.execute(update(alert).where(alert.c.destination == destination, alert.c.key.in_(keys)), values)


def forget_sent(db: Db, keys: Collection[str]) -> None:
    db.execute(delete(alert).where(alert.c.key.in_(keys), alert.c.sent))


def drop_unsent(db: Db, before: datetime) -> int:
    return db.execute(delete(alert).where(~alert.c.sent, alert.c.created_at < before)).rowcount
