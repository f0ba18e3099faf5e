"""PostgreSQL, through psycopg2: that is the driver whose connections and cursors DAG files are written for."""

import re
from codecs import BOM_UTF8
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from tradewind.integrations.clients import extras_of, is_on, library
from tradewind.integrations.sql.hook import DbApiHook, plain_cell, table_name
from tradewind.integrations.sql.operators import SQLExecuteQueryOperator
from tradewind.sdk.arguments import InvalidValue, as_list, not_supported

_CURSORS = {"dictcursor": "DictCursor", "realdictcursor": "RealDictCursor", "namedtuplecursor": "NamedTupleCursor"}
_NOT_FOR_LIBPQ = ("cursor", "iam", "redshift", "aws_conn_id", "sqlalchemy_query")
_PRIMARY_KEY = """
    SELECT attname FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY(indkey)
    WHERE indisprimary AND indrelid = %s::regclass ORDER BY array_position(indkey, attnum)"""


class PostgresHook(DbApiHook):
    """The connection's extra holds `cursor`, and any of libpq's parameters."""

    conn_name_attr = "postgres_conn_id"
    default_conn_name = "postgres_default"
    conn_type = "postgres"
    hook_name = "Postgres"
    supports_autocommit = True
    cancels = True
    quote = '"'

    def __init__(
        self, *args: Any, options: str | None = None, enable_log_db_messages: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        self.options = options
        self.enable_log_db_messages = enable_log_db_messages
        self.conn: Any = None

    def _parameters(self) -> dict[str, Any]:
        extra = extras_of(self.connection)
        if is_on(extra.get("iam")):
            not_supported(f"iam (connection {self.get_conn_id()!r})", "Run: tradewind providers install postgres")
        given = {name: value for name, value in extra.items() if name not in _NOT_FOR_LIBPQ}
        if self.options:
            given["options"] = f"{given.get('options', '')} {self.options}".strip()
        return given

    def get_conn(self) -> Any:
        driver, to = library("psycopg2"), self.connection
        address = {"host": to.host, "port": to.port, "user": to.login, "password": to.password}
        arguments = address | {"dbname": self.database or to.schema} | self._parameters()
        if cursor := extras_of(to).get("cursor"):
            if cursor.lower() not in _CURSORS:
                raise InvalidValue(f"Connection {to.conn_id!r} has cursor={cursor!r}. Use {' or '.join(_CURSORS)}.")
            arguments["cursor_factory"] = getattr(library("psycopg2.extras"), _CURSORS[cursor.lower()])
        self.conn = driver.connect(**arguments)
        return self.conn

    @property
    def sqlalchemy_url(self) -> Any:
        query = self._parameters() | extras_of(self.connection).get("sqlalchemy_query", {})
        return self._server_url("postgresql", query)

    def get_sqlalchemy_engine(self, engine_kwargs: Mapping[str, Any] | None = None) -> Any:
        """The driver is named only here, as `get_uri` has to suit psql too."""
        from sqlalchemy import create_engine

        library("psycopg2")
        return create_engine(self.sqlalchemy_url.set(drivername="postgresql+psycopg2"), **(engine_kwargs or {}))

    def _cancel(self, conn: Any) -> None:
        conn.cancel()

    def _run_command(self, cursor: Any, statement: str, parameters: Any) -> None:
        super()._run_command(cursor, statement, parameters)
        while self.enable_log_db_messages and cursor.connection.notices:
            self.log.info("%s", cursor.connection.notices.pop(0).strip())

    def copy_expert(self, sql: str, filename: str) -> None:
        """Run `COPY ... FROM STDIN` on the file's contents, or `COPY ... TO STDOUT` into it."""
        self.log.info("Running: %s\nFile: %s", sql, filename)
        with self._session() as (conn, cursor), closing(_CopyFile(Path(filename))) as file:
            self._stoppably(conn, cursor.copy_expert, sql, file)
            if not file.used and re.search(r"\bTO\s+STDOUT\b", sql, re.IGNORECASE):
                file.write(b"")  # no rows came, and those of an earlier dump must not pass for them

    def bulk_load(self, table: str, tmp_file: str) -> None:
        self.copy_expert(f"COPY {table_name(table)} FROM STDIN", tmp_file)

    def bulk_dump(self, table: str, tmp_file: str) -> None:
        self.copy_expert(f"COPY {table_name(table)} TO STDOUT", tmp_file)

    def get_table_primary_key(self, table: str, schema: str | None = None) -> list[str] | None:
        with (
            closing(self.get_conn()) as conn,
            conn.cursor(cursor_factory=library("psycopg2.extensions").cursor) as cursor,
        ):
            cursor.execute(_PRIMARY_KEY, [f"{schema}.{table}" if schema else table])
            return [name for (name,) in cursor] or None

    @staticmethod
    def _serialize_cell(cell: Any, conn: Any = None) -> Any:
        return library("psycopg2.extras").Json(cell) if isinstance(cell, dict) else plain_cell(cell)

    def _insert_batch(self, cursor: Any, statement: str, batch: list[tuple[Any, ...]]) -> None:
        """`executemany` would make a round trip for each row."""
        library("psycopg2.extras").execute_batch(cursor, statement, batch)

    def _column(self, name: str) -> str:
        """A plain name is folded as the server would fold it, had it not been quoted."""
        return super()._column(name.lower() if name.isidentifier() and name.isascii() else name)

    def _generate_insert_sql(
        self,
        table: str,
        values: Sequence[Any],
        target_fields: Sequence[str],
        replace: bool = False,
        replace_index: str | Sequence[str] | None = None,
    ) -> str:
        insert = super()._generate_insert_sql(table, values, target_fields)
        if not replace:
            return insert
        keys = [self._column(name) for name in as_list(replace_index)]
        keys = keys or [DbApiHook._column(self, name) for name in self.get_table_primary_key(table) or ()]
        if not (keys and target_fields):
            raise InvalidValue(f"replace=True needs target_fields, and replace_index if {table} has no primary key.")
        updates = [f"{name} = excluded.{name}" for name in map(self._column, target_fields) if name not in keys]
        action = f"UPDATE SET {', '.join(updates)}" if updates else "NOTHING"
        return f"{insert} ON CONFLICT ({', '.join(keys)}) DO {action}"


class _CopyFile:
    """Opened for reading or for writing, whichever the server turns out to ask for."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file: Any = None

    @property
    def used(self) -> bool:
        return self._file is not None

    def read(self, size: int) -> bytes:
        first, self._file = self._file is None, self._file or self._path.open("rb")
        data: bytes = self._file.read(size)
        return data.removeprefix(BOM_UTF8) if first else data

    def write(self, data: bytes) -> None:
        self._file = self._file or self._path.open("wb")
        self._file.write(data)

    def close(self) -> None:
        if self._file:
            self._file.close()


class PostgresOperator(SQLExecuteQueryOperator):
    hook_class = PostgresHook
    ui_color = "#ededed"

    def __init__(
        self,
        *,
        postgres_conn_id: str | None = None,
        conn_id: str | None = None,
        runtime_parameters: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(conn_id=postgres_conn_id or conn_id or PostgresHook.default_conn_name, **kwargs)
        self.postgres_conn_id = self.conn_id
        self.runtime_parameters = runtime_parameters
        if runtime_parameters:
            pairs = (re.sub(r"([\\\s])", r"\\\1", f"{name}={value}") for name, value in runtime_parameters.items())
            options = [self.hook_params.get("options", ""), *(f"-c {pair}" for pair in pairs)]
            self.hook_params = self.hook_params | {"options": " ".join(options)}
