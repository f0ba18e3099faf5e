"""Reading the site row many times a second."""

from contextlib import suppress
from typing import Any

from sqlalchemy import Engine, PoolProxiedConnection
from sqlalchemy.exc import OperationalError

from tradewind.store.tables import site


class Peek:
    """Reads on a connection of its own, so that an event loop never waits for the pool. For one thread at a time."""

    def __init__(self, engine: Engine, columns: str) -> None:
        self._engine = engine
        self._query = f"SELECT {columns} FROM {site.name}"
        self._failure: type[Exception] = engine.dialect.loaded_dbapi.Error
        self._connection: PoolProxiedConnection | None = None

    def read(self) -> Any:
        """The row, as the driver gives it."""
        if self._connection:
            with suppress(self._failure):
                return self._read(self._connection)
        try:
            self.close()
            self._connection = self._engine.pool.recreate().connect()
            return self._read(self._connection)
        except self._failure as error:
            raise OperationalError(self._query, None, error) from error

    def close(self) -> None:
        if self._connection:
            self._connection.invalidate()
        self._connection = None

    def _read(self, connection: PoolProxiedConnection) -> Any:
        cursor = connection.cursor()
        cursor.execute(self._query)
        rows = cursor.fetchall()
        connection.rollback()
        if not rows:
            raise self._failure("It is being reset")
        return rows[0]
