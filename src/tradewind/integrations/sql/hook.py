"""What the hooks of all databases share."""

import json
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent import futures
from contextlib import closing, contextmanager
from datetime import datetime
from functools import cached_property, partial
from itertools import islice
from typing import Any

from tradewind.integrations.clients import library
from tradewind.sdk.arguments import InvalidValue, not_supported, refuse_unknown
from tradewind.sdk.connection import Connection
from tradewind.sdk.hook import BaseHook

Sql = str | Iterable[str]

_NAME = r"""(?:[\w$#@]+(?:-\w+)*|"(?:[^"]|"")+"|`(?:[^`]|``)+`|\[[\w $#.-]+\])"""
_TABLE = rf"\s*{_NAME}(?:\.+{_NAME})*\s*(?:\(\s*{_NAME}(?:\s*,\s*{_NAME})*\s*\)\s*)?"


def fetch_all_handler(cursor: Any) -> list[Any] | None:
    return None if cursor.description is None else list(cursor.fetchall())


def fetch_one_handler(cursor: Any) -> Any:
    return None if cursor.description is None else cursor.fetchone()


def return_single_query_results(sql: Sql, return_last: bool, split_statements: bool | None) -> bool:
    """Whether `run` gives one result, rather than a list with one for each statement."""
    return isinstance(sql, str) and (return_last or not split_statements)


class DbApiHook(BaseHook):
    """Each call has a connection of its own. A subclass gives `conn_name_attr`, and `get_conn` or a `connector`."""

    conn_name_attr = "conn_id"
    default_conn_name = "default_conn_id"
    connector: Any = None
    supports_autocommit = False
    cancels = False  # whether it has `_cancel`, and connections that another thread may use
    strip_semicolon = False
    placeholder = "%s"
    quote = ""  # what goes around the name of a column

    def __init__(
        self,
        conn_id: str | None = None,
        *,
        schema: str | None = None,
        database: str | None = None,
        connection: Connection | None = None,
        log_sql: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(kwargs.pop("logger_name", None))
        setattr(self, self.conn_name_attr, kwargs.pop(self.conn_name_attr, conn_id) or self.default_conn_name)
        if kwargs:
            refuse_unknown(type(self).__name__, kwargs, [self.conn_name_attr, "schema", "database", "log_sql"])
        if connection:
            self.connection = connection
        self.schema = database or schema
        self.log_sql = log_sql
        self.descriptions: list[Any] = []

    @property
    def database(self) -> str | None:
        """Takes the place of the connection's. Airflow's older name for it is `schema`."""
        return self.schema

    @database.setter
    def database(self, name: str | None) -> None:
        self.schema = name

    @cached_property
    def connection(self) -> Connection:
        return self.get_connection(self.get_conn_id())

    @property
    def last_description(self) -> Any:
        return self.descriptions[-1] if self.descriptions else None

    def get_conn_id(self) -> str:
        conn_id: str = getattr(self, self.conn_name_attr)
        return conn_id

    def get_conn(self) -> Any:
        if self.connector is None:
            return super().get_conn()
        to = self.connection
        return self.connector.connect(host=to.host, port=to.port, username=to.login, schema=self.schema or to.schema)

    def get_cursor(self) -> Any:
        return self.get_conn().cursor()

    def set_autocommit(self, conn: Any, autocommit: bool) -> None:
        conn.autocommit = autocommit

    def get_autocommit(self, conn: Any) -> bool:
        return self.supports_autocommit and conn.autocommit is True

    def test_connection(self) -> tuple[bool, str]:
        try:
            self.get_first("SELECT 1")
        except Exception as error:
            return False, str(error)
        return True, "The database answered."

    # Statements.

    @contextmanager
    def _session(self, autocommit: bool = False) -> Iterator[tuple[Any, Any]]:
        """A connection and its cursor. What is done with them is committed only if the block ends well."""
        with closing(self.get_conn()) as conn:
            if self.supports_autocommit:
                self.set_autocommit(conn, autocommit)
            cursor = conn.cursor()
            yield conn, cursor
            self._stoppably(conn, cursor.close)  # this is when MySQL's driver waits for the rest of a script
            conn.commit()

    def _stoppably(self, conn: Any, work: Callable[..., Any], *args: Any) -> Any:
        """In a thread, as psycopg2 lets no signal through. A server goes on with a statement unless told to stop."""
        if not self.cancels:
            return work(*args)
        with futures.ThreadPoolExecutor(1) as thread:
            running = thread.submit(work, *args)
            try:
                return running.result()
            finally:
                while not running.done():
                    self._cancel(conn)
                    futures.wait([running], timeout=1)

    def _cancel(self, conn: Any) -> None:
        raise NotImplementedError

    def _run_command(self, cursor: Any, statement: str, parameters: Any) -> None:
        if self.log_sql:
            self.log.info("Running: %s%s", statement, f"\nParameters: {parameters}" if parameters else "")
        # Given even an empty set of parameters, drivers take each % for a placeholder.
        arguments = [statement, parameters] if parameters else [statement]
        self._stoppably(getattr(cursor, "connection", None), cursor.execute, *arguments)
        if cursor.rowcount >= 0:
            self.log.info("Rows affected: %s", cursor.rowcount)

    @staticmethod
    def split_sql_string(sql: str, strip_semicolon: bool = False) -> list[str]:
        import sqlparse

        def says_something(statement: str) -> bool:
            words = (text for kind, text in sqlparse.lexer.tokenize(statement) if kind not in sqlparse.tokens.Comment)
            return "/*!" in statement or any(word.strip() not in ("", ";") for word in words)

        # Comments stay where they can: what looks like one may be MySQL's /*! code */, or PostgreSQL's # operator.
        if strip_semicolon:
            sql = sqlparse.format(sql, strip_comments=True)
        return list(filter(says_something, sqlparse.split(sql, strip_semicolon=strip_semicolon)))

    def run(
        self,
        sql: Sql,
        autocommit: bool = False,
        parameters: Any = None,
        handler: Callable[[Any], Any] | None = None,
        split_statements: bool = False,
        return_last: bool = True,
    ) -> Any:
        """Run the statements in one transaction. Returns what `handler` makes of the cursor after each."""
        if isinstance(sql, str):
            statements = self.split_sql_string(sql, self.strip_semicolon) if split_statements else [sql]
        else:
            statements = list(sql)
        if not any(statement.strip() for statement in statements):
            raise InvalidValue("There is no SQL to run: sql is empty.")
        results, self.descriptions = [], []
        with self._session(autocommit) as (_, cursor):
            for statement in statements:
                self._run_command(cursor, statement, parameters)
                if handler:
                    results.append(handler(cursor))
                    self.descriptions.append(cursor.description)
        if not handler:
            return None
        if return_single_query_results(sql, return_last, split_statements):
            del self.descriptions[:-1]
            return results[-1]
        return results

    def get_records(self, sql: Sql, parameters: Any = None) -> Any:
        return self.run(sql, parameters=parameters, handler=fetch_all_handler)

    def get_first(self, sql: Sql, parameters: Any = None) -> Any:
        return self.run(sql, parameters=parameters, handler=fetch_one_handler)

    # Inserting.

    def insert_rows(
        self,
        table: str,
        rows: Iterable[Iterable[Any]],
        target_fields: Sequence[str] | None = None,
        commit_every: int = 1000,
        replace: bool = False,
        *,
        executemany: bool = False,
        fast_executemany: bool = False,
        autocommit: bool = False,
        **kwargs: Any,
    ) -> None:
        """With `commit_every=0` it is all one transaction. Rows always go in batches, as `executemany` asks."""
        fields = [] if target_fields is None else list(target_fields)
        remaining, count, statement = iter(rows), 0, ""
        keys = list(fields)
        with self._session(autocommit) as (conn, cursor):
            while batch := [self._cells(row, keys, conn) for row in islice(remaining, commit_every or 1000)]:
                statement = statement or self._generate_insert_sql(table, batch[0], fields, replace, **kwargs)
                self._stoppably(conn, self._insert_batch, cursor, statement, batch)
                count += len(batch)
                if commit_every:
                    conn.commit()
        self.log.info("Inserted %d rows into %s.", count, table)

    def _insert_batch(self, cursor: Any, statement: str, batch: list[tuple[Any, ...]]) -> None:
        cursor.executemany(statement, batch)

    def _cells(self, row: Iterable[Any], keys: list[str], conn: Any) -> tuple[Any, ...]:
        """If `keys` is empty, the first dict fills it, so that the others are read in the same order."""
        if isinstance(row, str):
            raise InvalidValue("Each row must be a tuple or a list of values, not a string. Write (value,).")
        if isinstance(row, Mapping):  # iterating over it would insert the names of the columns
            if not keys:
                keys.extend(row)
            if missing := [key for key in keys if key not in row]:
                raise InvalidValue(f"A row has no {missing[0]!r}. It needs {keys}, and has {list(row)}.")
            row = [row[key] for key in keys]
        return tuple(self._serialize_cell(cell, conn) for cell in row)

    @staticmethod
    def _serialize_cell(cell: Any, conn: Any = None) -> Any:
        cell = plain_cell(cell)
        if cell is None or isinstance(cell, int | float | bytes):
            return cell
        if isinstance(cell, dict | list):
            return json.dumps(cell, default=str)
        return cell.isoformat() if isinstance(cell, datetime) else str(cell)

    def _generate_insert_sql(
        self, table: str, values: Sequence[Any], target_fields: Sequence[str], replace: bool = False
    ) -> str:
        columns = f" ({', '.join(map(self._column, target_fields))})" if target_fields else ""
        marks = ", ".join([self.placeholder] * len(values))
        return f"{'REPLACE' if replace else 'INSERT'} INTO {table_name(table)}{columns} VALUES ({marks})"

    def _column(self, name: str) -> str:
        """The name as it has to be written in a statement."""
        if not (name.startswith(('"', "`", "[")) and re.fullmatch(_NAME, name)):
            if self.quote:
                name = self.quote + name.replace(self.quote, self.quote * 2) + self.quote
            elif not re.fullmatch(_NAME, name):
                raise InvalidValue(f"{name!r} is not the name of a column. If it is meant as one, put it in quotes.")
        return name.replace("%", "%%") if self.placeholder == "%s" else name

    # Other libraries' views of the database.

    @property
    def sqlalchemy_url(self) -> Any:
        from sqlalchemy import make_url

        return make_url(self.connection.get_uri())

    def get_uri(self) -> str:
        uri: str = self.sqlalchemy_url.render_as_string(hide_password=False)
        return uri

    def _server_url(self, driver: str, query: Mapping[str, Any]) -> Any:
        from sqlalchemy import URL

        to = self.connection
        options = {name: str(value) for name, value in query.items()}
        return URL.create(driver, to.login, to.password, to.host, to.port, self.schema or to.schema, options)

    def get_sqlalchemy_engine(self, engine_kwargs: Mapping[str, Any] | None = None) -> Any:
        from sqlalchemy import create_engine

        return create_engine(self.get_uri(), **(engine_kwargs or {}))

    def get_pandas_df(self, sql: str, parameters: Any = None, **kwargs: Any) -> Any:
        with closing(self.get_conn()) as conn:
            return self._stoppably(conn, partial(_read_frame, sql, conn, params=parameters, **kwargs))

    def get_pandas_df_by_chunks(
        self, sql: str, parameters: Any = None, *, chunksize: int, **kwargs: Any
    ) -> Iterator[Any]:
        with closing(self.get_conn()) as conn:
            read = partial(_read_frame, sql, conn, params=parameters, chunksize=chunksize, **kwargs)
            yield from self._stoppably(conn, read)

    def get_df(self, sql: str, parameters: Any = None, *, df_type: str = "pandas", **kwargs: Any) -> Any:
        if df_type != "pandas":
            not_supported(f"df_type={df_type!r}", "Install the database's provider, or convert a pandas frame.")
        return self.get_pandas_df(sql, parameters, **kwargs)


def table_name(table: str) -> str:
    """A name, which may have a schema and a list of columns, and no other SQL."""
    if not re.fullmatch(_TABLE, table):
        raise InvalidValue(f"{table!r} is not the name of a table. If it is meant as one, put it in quotes.")
    return table


def plain_cell(cell: Any) -> Any:
    """As a type that every driver takes: frames hold NumPy's numbers, and PostgreSQL gives views for bytes."""
    if type(cell).__name__ in ("NAType", "NaTType"):  # pandas' missing values
        return None
    if isinstance(cell, memoryview | bytearray):
        return bytes(cell)
    kind = getattr(getattr(cell, "dtype", None), "kind", None)
    return cell.item() if kind in ("b", "i", "u", "f") and not cell.shape else cell


def _read_frame(sql: str, conn: Any, **options: Any) -> Any:
    pandas = library("pandas")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "pandas only supports SQLAlchemy")
        return pandas.read_sql(sql, conn, **options)
