"""MySQL and MariaDB."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from inspect import signature
from pathlib import Path
from typing import Any

import pymysql
from sqlalchemy import URL, Engine, event
from sqlalchemy.exc import DBAPIError

from tradewind.model.errors import UserError
from tradewind.store.backends.base import CONNECT_WAIT, LOCK_WAIT, Backend, server_engine, server_folder
from tradewind.store.bell import RemoteBell
from tradewind.store.peek import Peek

_POLL = 0.02  # seconds
_DEFAULTS = {"connect_timeout": str(CONNECT_WAIT), "read_timeout": "300", "write_timeout": "60"}
_HOURS = "SET wait_timeout = 28800"


class MySql(Backend):
    reading = (_HOURS, "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")

    def __init__(self, url: URL, state_folder: Path) -> None:
        url = url.set(drivername="mysql+pymysql", query={**_DEFAULTS, **url.query, "charset": "utf8mb4"})
        self.engine = server_engine(url, sql_mode="STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION", cursorclass=_Cursor)
        _, given = self.engine.dialect.create_connect_args(url)
        if unknown := given.keys() - signature(pymysql.connect).parameters.keys():
            raise UserError(
                f"sql_alchemy_conn has the option {min(unknown)}, which Tradewind's driver, PyMySQL, does not. "
                "Remove it. For TLS, give ssl_ca, and ssl_cert and ssl_key if the server asks for them."
            )
        event.listen(self.engine, "connect", self._configure)
        self.run_folder = server_folder(url, state_folder)
        self.bell = _Polling(self.engine)

    def locking(self, patience: int) -> Sequence[str]:
        return f"SET wait_timeout = {patience}", "SELECT id FROM tw_site FOR UPDATE"

    def restructuring(self) -> Sequence[str]:
        """A lock of the connection's, since each change to a table commits."""
        return _HOURS, "SELECT GET_LOCK(LEFT(CONCAT('tradewind.', DATABASE()), 64), 3600)"

    def _configure(self, connection: Any, _: object) -> None:
        with connection.cursor() as cursor:
            cursor.execute("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
            cursor.execute(f"SET innodb_lock_wait_timeout = {LOCK_WAIT}, default_storage_engine = InnoDB")
            cursor.execute("SELECT @@max_allowed_packet")
            self.packet = connection.max_allowed_packet = cursor.fetchone()[0]


class _Cursor(pymysql.cursors.Cursor):
    def execute(self, query: Any, args: object = None) -> int:
        """The server hangs up on a statement that is too long, which would pass for an outage and be sent again."""
        whole = self.mogrify(query, args)
        size, limit = len(whole.encode() if isinstance(whole, str) else whole), self.connection.max_allowed_packet
        if size >= limit - 1:
            raise pymysql.DataError(f"{size} bytes cannot be stored at once. Raise max_allowed_packet from {limit}.")
        return super().execute(whole)


class _Polling(RemoteBell):
    """MySQL has no notifications, so the listener watches a number that every writer but itself raises."""

    statement = "UPDATE tw_site SET outside_revisions = outside_revisions + 1"

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def ring(self) -> None:
        pass

    async def watch(self, rung: Callable[[], None]) -> None:
        seen = None
        with suppress(DBAPIError), closing(Peek(self._engine, "outside_revisions")) as peek:
            while True:
                if (count := peek.read()) != seen:
                    seen = count
                    rung()
                await asyncio.sleep(_POLL)
