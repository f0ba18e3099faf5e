"""Opening the store, and its transactions."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from msgspec import json
from sqlalchemy import URL, Connection, CursorResult, Executable, insert, update

from tradewind.model.errors import UserError
from tradewind.model.notices import Notice
from tradewind.settings import Settings
from tradewind.store import backends, tables
from tradewind.store.backends.base import Backend
from tradewind.store.backends.sqlite import Sqlite
from tradewind.store.cipher import Cipher

Record = TypeVar("Record")
Parameters = Mapping[str, Any] | Sequence[Mapping[str, Any]] | None

PATIENCE = 45  # seconds. Less than others wait for the lock, so that they outlast a holder that has frozen.
_POST = insert(tables.inbox).inline()
_NEXT_REVISION = update(tables.site).values(
    revision=tables.site.c.revision + 1, outside_revisions=tables.site.c.outside_revisions + 1
)


class Db:
    """One transaction. The functions of this package take it as their first argument."""

    def __init__(self, store: Store, connection: Connection) -> None:
        self.store = store
        self.connection = connection
        self.notices: list[Notice] = []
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

    def check_size(self, what: str, value: object, share: float = 1 / 8) -> None:
        """For what the scheduler will store again beside other values, in a commit that all DAGs depend on."""
        room = self.store.packet * share
        if room < math.inf and (size := len(json.encode(value))) > room:
            raise UserError(
                f"{what} takes {size:,} bytes, and the database has room for {room:,.0f}. "
                "Make it smaller, or raise max_allowed_packet."
            )

    def post(self, notice: Notice) -> None:
        """Tell the scheduler of a change, if and when this transaction commits."""
        self.notices.append(notice)


class Store:
    def __init__(self, settings: Settings, scratch: Path | None = None) -> None:
        """With a `scratch` folder it is a throwaway store there, instead of the site's."""
        self.settings = settings
        self.scratch = scratch
        if scratch:
            self._backend: Backend = Sqlite(URL.create("sqlite", database=str(scratch / "scratch.db")), durable=False)
        else:
            self._backend = backends.of_site(settings)
        self.engine, self.bell, self.run_folder = self._backend.engine, self._backend.bell, self._backend.run_folder
        self.on_server = not isinstance(self._backend, Sqlite)
        self.folder = scratch or settings.state_folder
        self._cipher: Cipher | None = None

    @property
    def packet(self) -> float:
        return self._backend.packet

    @property
    def cipher(self) -> Cipher:
        if self._cipher is None or self._cipher.stale:
            self._cipher = Cipher(self.settings.fernet_key, self.folder / "fernet.key")
        return self._cipher

    @contextmanager
    def read(self) -> Iterator[Db]:
        """A consistent view, which blocks no writer."""
        with self.engine.connect() as connection:
            self._backend.begin(connection, self._backend.reading)
            yield Db(self, connection)

    @contextmanager
    def locked(self, *, ringing: bool = False) -> Iterator[Db]:
        """A transaction that holds the write lock from its start. With `ringing`, its commit wakes the scheduler."""
        ring = [self.bell.statement] if ringing and self.bell.statement else []
        with self.engine.connect() as connection:
            self._backend.begin(connection, [*self._backend.locking(PATIENCE), *ring])
            yield Db(self, connection)
            connection.commit()
        if ringing and not ring:
            self.bell.ring()

    @contextmanager
    def advancing(self, kept: Connection, known: int, patience: int) -> Iterator[tuple[Db, bool]]:
        """The same for the scheduler, at the revision after the `known` one. False if someone has written since."""
        advance = f"UPDATE {tables.site.name} SET revision = revision + 1 WHERE revision = {known:d}"
        try:
            yield Db(self, kept), self._backend.begin(kept, [*self._backend.locking(patience), advance]) == 1
            kept.commit()
        except BaseException:
            kept.rollback()
            raise

    @contextmanager
    def restructuring(self) -> Iterator[Db]:
        """For creating and changing tables, one process at a time."""
        with self.engine.connect() as connection:
            self._backend.begin(connection, self._backend.restructuring())
            connection.detach()  # the lock may last as long as the connection
            yield Db(self, connection)
            connection.commit()

    @contextmanager
    def write(self) -> Iterator[Db]:
        """A change by anyone but the leading scheduler, which learns of it from the notices that were posted."""
        with self.locked() as db:
            db.execute(_NEXT_REVISION)
            yield db
            if db.notices:
                db.execute(_POST, [{"notice": notice} for notice in dict.fromkeys(db.notices)])
        if db.notices:
            self.bell.ring()

    def close(self) -> None:
        self.engine.dispose()
