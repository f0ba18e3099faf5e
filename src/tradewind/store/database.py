"""Opening the store, and its transactions."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import URL, Connection, CursorResult, Engine, Executable, create_engine, event, insert, make_url, update
from sqlalchemy.exc import ArgumentError

from tradewind.model.errors import UserError
from tradewind.model.notices import Notice
from tradewind.settings import Settings
from tradewind.store import tables
from tradewind.store.bell import Bell
from tradewind.store.cipher import Cipher

Record = TypeVar("Record")
Parameters = Mapping[str, Any] | Sequence[Mapping[str, Any]] | None

_BUSY_SECONDS = 60
_NEXT_REVISION = update(tables.site).values(revision=tables.site.c.revision + 1)


class Db:
    """One transaction. The functions of this package take it as their first argument."""

    def __init__(self, store: Store, connection: Connection) -> None:
        self.store = store
        self.connection = connection
        self.notices: list[Notice] = []
        self.wakes = False  # whether its commit wakes the scheduler even without a notice
        self.writes = 0  # how many statements have changed, or tried to change, any row

    def execute(self, statement: Executable, parameters: Parameters = None) -> CursorResult[*tuple[Any, ...]]:
        self.writes += statement.is_dml
        return self.connection.execute(statement, parameters)

    def all(self, kind: type[Record], query: Executable, parameters: Parameters = None) -> list[Record]:
        result = self.connection.execute(query, parameters)
        fields = list(result.keys())
        return [kind(**dict(zip(fields, row, strict=True))) for row in result]

    def first(self, kind: type[Record], query: Executable, parameters: Parameters = None) -> Record | None:
        return next(iter(self.all(kind, query, parameters)), None)

    def post(self, notice: Notice) -> None:
        """Tell the scheduler of a change, if and when this transaction commits."""
        self.notices.append(notice)


class Store:
    def __init__(self, settings: Settings, scratch: Path | None = None) -> None:
        """With a `scratch` folder it is a throwaway store there, instead of the site's."""
        self.settings = settings
        self.scratch = scratch
        url = URL.create("sqlite", database=str(scratch / "scratch.db")) if scratch else _site_url(settings)
        self.engine = _engine(url, durable=not scratch)
        self.folder = scratch or settings.state_folder
        # Beside the database, so that whoever uses it finds its running processes, and nobody else does.
        self.run_folder = Path(f"{Path(url.database or '').resolve()}-run")
        self.bell = Bell(self.run_folder / "wake")

    @cached_property
    def cipher(self) -> Cipher:
        return Cipher(self.settings.fernet_key, self.folder / "fernet.key")

    @contextmanager
    def read(self) -> Iterator[Db]:
        """A consistent view, which blocks no writer."""
        with self.engine.connect() as connection:
            connection.exec_driver_sql("BEGIN")
            yield Db(self, connection)

    @contextmanager
    def locked(self, kept: Connection | None = None) -> Iterator[Db]:
        """A transaction that holds the write lock from its start: one that upgrades a read can fail at once."""
        with nullcontext(kept) if kept else self.engine.connect() as connection, connection.begin():
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield Db(self, connection)

    @contextmanager
    def write(self) -> Iterator[Db]:
        """A change by anyone but the leading scheduler, which learns of it from the notices that were posted."""
        with self.locked() as db:
            db.execute(_NEXT_REVISION)
            yield db
            if db.notices:
                db.execute(insert(tables.inbox), [{"notice": notice} for notice in dict.fromkeys(db.notices)])
        if db.notices or db.wakes:
            self.bell.ring()

    def close(self) -> None:
        self.engine.dispose()


def _site_url(settings: Settings) -> URL:
    address, in_home = settings.database_url, f"sqlite:///{settings.home}/"
    try:
        url = make_url(address.replace(in_home, "sqlite:///"))
    except ArgumentError:
        raise UserError("sql_alchemy_conn is not a database URL. One looks like sqlite:////path/to/file.db") from None
    if url.get_backend_name() != "sqlite":
        raise UserError(
            f"sql_alchemy_conn names a {url.get_backend_name()} database, and Tradewind supports only SQLite so far. "
            "Set TRADEWIND__DATABASE__SQL_ALCHEMY_CONN to sqlite:////path/to/file.db"
        )
    if not url.database or url.database == ":memory:":
        raise UserError("sql_alchemy_conn names an in-memory database, which would lose everything. Name a file.")
    # The home's own path is no part of a URL, and may hold a ? or a %.
    return url.set(database=str(settings.home / url.database)) if address.startswith(in_home) else url


def _engine(url: URL, *, durable: bool) -> Engine:
    path = Path(url.database or "")
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)
    engine = create_engine(url, connect_args={"timeout": _BUSY_SECONDS})

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.isolation_level = None  # transactions begin where `Store` says so
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'OFF'}")
        connection.execute(f"PRAGMA fullfsync = {int(durable)}")  # macOS does not reach the disk without it
        # A log that wraps round soon is overwritten in place, and syncing that is quicker than syncing a growing file.
        connection.execute("PRAGMA wal_autocheckpoint = 250")

    return engine
