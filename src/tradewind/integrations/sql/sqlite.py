"""SQLite."""

from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from tradewind import settings
from tradewind.integrations.sql.hook import DbApiHook
from tradewind.integrations.sql.operators import SQLExecuteQueryOperator
from tradewind.sdk.arguments import InvalidValue

_BUSY_SECONDS = 60  # tasks run side by side, and only one of them can write at a time


class SqliteHook(DbApiHook):
    """The file is the connection's host, or else `database`. A relative path starts from the site's home."""

    conn_name_attr = "sqlite_conn_id"
    default_conn_name = "sqlite_default"
    conn_type = "sqlite"
    hook_name = "Sqlite"
    supports_autocommit = True
    placeholder = "?"
    quote = '"'

    def _address(self) -> tuple[Path, dict[str, Any]]:
        home = settings.current().home
        if self.database:
            if self.get_conn_id() != self.default_conn_name:
                raise InvalidValue(
                    f"Both database={self.database!r} and the connection {self.get_conn_id()!r} name a SQLite file. "
                    "Remove one of them."
                )
            return home / self.database, {}
        to = self.connection
        path = (to.host or "").removeprefix("file:") + (f"/{to.schema.lstrip('/')}" if to.schema else "")
        if not path:  # SQLite would make a temporary database, and lose what is written to it
            raise InvalidValue(f"Connection {to.conn_id!r} names no SQLite file. Put the path in its host.")
        return Path(path) if path == ":memory:" else home / Path(path).expanduser(), to.extra_dejson

    def get_conn(self) -> Any:
        import sqlite3

        path, options = self._address()
        try:
            return sqlite3.connect(f"file:{quote(str(path))}?{urlencode(options)}", timeout=_BUSY_SECONDS, uri=True)
        except sqlite3.OperationalError as error:
            error.add_note(f"The file is {path}. Check that its folder exists and can be written to.")
            raise

    @property
    def sqlalchemy_url(self) -> Any:
        from sqlalchemy import URL

        path, options = self._address()
        if not options:
            return URL.create("sqlite", database=str(path))
        query = {name: str(value) for name, value in options.items()}
        return URL.create("sqlite", database=f"file:{quote(str(path))}", query=query | {"uri": "true"})

    def set_autocommit(self, conn: Any, autocommit: bool) -> None:
        conn.isolation_level = None if autocommit else ""

    def get_autocommit(self, conn: Any) -> bool:
        return conn.isolation_level is None


class SqliteOperator(SQLExecuteQueryOperator):
    hook_class = SqliteHook

    def __init__(self, *, sqlite_conn_id: str | None = None, conn_id: str | None = None, **kwargs: Any) -> None:
        super().__init__(conn_id=sqlite_conn_id or conn_id or SqliteHook.default_conn_name, **kwargs)
        self.sqlite_conn_id = self.conn_id
