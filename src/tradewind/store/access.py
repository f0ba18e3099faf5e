"""The stamp by which a server knows that the users, roles and logins that it remembers are still right."""

from uuid import uuid4

from sqlalchemy import update

from tradewind.store.database import Db, Store
from tradewind.store.peek import Peek
from tradewind.store.tables import site


def changed(db: Db) -> None:
    # Random, because a counter would repeat itself after `db reset`.
    db.execute(update(site).values(access_stamp=uuid4().hex))


class Stamp(Peek):
    def __init__(self, store: Store) -> None:
        super().__init__(store.engine, "access_stamp")
