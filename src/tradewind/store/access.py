"""The stamp by which a server knows that the users, roles and logins that it remembers are still right."""

from uuid import uuid4

from sqlalchemy import update

from tradewind.store.database import Db, Store
from tradewind.store.tables import site


def changed(db: Db) -> None:
    # Random, because a counter would repeat itself after `db reset`.
    db.execute(update(site).values(access_stamp=uuid4().hex))


class Stamp:
    """Reads on a connection of its own, so that an event loop never waits for the pool. For one thread at a time."""

    def __init__(self, store: Store) -> None:
        self._connection = store.engine.raw_connection()
        self._cursor = self._connection.cursor()

    def read(self) -> object:
        self._cursor.execute(f"SELECT access_stamp FROM {site.name}")
        return self._cursor.fetchall()
