from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psycopg
from sqlalchemy import URL, Engine
from sqlalchemy.exc import DBAPIError

from tradewind.store.backends.base import CONNECT_WAIT, LOCK_WAIT, Backend, server_engine, server_folder
from tradewind.store.bell import RemoteBell

_LOCK = int.from_bytes(b"tradewnd")
# Without these, a server that vanishes without closing its connections is waited for for hours.
_DEFAULTS = {
    "connect_timeout": str(CONNECT_WAIT),
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "tcp_user_timeout": "20000",
    "application_name": "tradewind",
}


class Postgres(Backend):
    reading = ("BEGIN ISOLATION LEVEL REPEATABLE READ", "SET LOCAL jit = off")

    def __init__(self, url: URL, state_folder: Path) -> None:
        url = url.set(drivername="postgresql+psycopg", query={**_DEFAULTS, **url.query, "client_encoding": "utf8"})
        self.engine = server_engine(url, autocommit=True)  # transactions begin where `Store` says so
        self.run_folder = server_folder(url, state_folder)
        self.bell = _Notifications(self.engine)

    def locking(self, patience: int) -> Sequence[str]:
        """The settings are local, so that a pooler does not hand them to its next client."""
        return (
            "BEGIN ISOLATION LEVEL READ COMMITTED",
            f"SET LOCAL idle_in_transaction_session_timeout = '{patience}s'",
            f"SET LOCAL lock_timeout = '{LOCK_WAIT}s'",
            # A plan that was prepared while a table was small would go on reading all of it once a large run is in it.
            "SET LOCAL enable_seqscan = off",
            "SET LOCAL jit = off",
            f"SELECT pg_advisory_xact_lock({_LOCK})",
        )

    def _run(self, cursor: Any, statements: Sequence[str]) -> int:
        """In one round trip."""
        cursor.execute(";".join(statements), prepare=False)
        while cursor.nextset():
            pass
        return int(cursor.rowcount)


class _Notifications(RemoteBell):
    statement: str = "NOTIFY tradewind"

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def ring(self) -> None:
        with suppress(DBAPIError), self._engine.connect() as connection:
            connection.exec_driver_sql(self.statement)

    async def watch(self, rung: Callable[[], None]) -> None:
        _, address = self._engine.dialect.create_connect_args(self._engine.url)
        with suppress(psycopg.Error):
            async with await psycopg.AsyncConnection.connect(**address, autocommit=True) as connection:
                await connection.execute("LISTEN tradewind")
                rung()  # for what was missed
                async for _notification in connection.notifies():
                    rung()
