"""A read-only connection to Airflow's database, whose tables and columns differ from version to version."""

from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from sqlalchemy import (
    JSON,
    URL,
    ColumnElement,
    DateTime,
    Dialect,
    Engine,
    Executable,
    Row,
    TableClause,
    Text,
    TypeDecorator,
    cast,
    column,
    create_engine,
    inspect,
    make_url,
    null,
    table,
)
from sqlalchemy.exc import ArgumentError, DBAPIError

from tradewind.model.errors import UserError, missing_extra
from tradewind.store.database import Store

Rows = list[Row[*tuple[Any, ...]]]

_NOT_A_URL = (
    "--source is not a URL. Write it like postgresql://user:password@host/airflow, with %40 for @ in a password."
)
_SERVERS: dict[str, tuple[str, dict[str, Any]]] = {
    "postgres": ("postgresql+psycopg", {"prepare_threshold": None}),  # for PgBouncer
    "mysql": ("mysql+pymysql", {"init_command": "SET time_zone = '+00:00'"}),
}
_EXTRAS = {"postgres": "postgres", "postgresql": "postgres", "mysql": "mysql", "mariadb": "mysql"}


class _Utc(TypeDecorator[datetime]):
    impl = DateTime
    cache_ok = True

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else datetime.combine(value, value.time(), UTC))


class Source:
    def __init__(self, address: str) -> None:
        """`address` is a URL as in Airflow's sql_alchemy_conn, or the path of an SQLite file."""
        self.engine, self.name = _engine(address)
        self._tables: dict[str, TableClause] = {}
        try:
            self._names = set(inspect(self.engine).get_table_names())
        except DBAPIError as error:
            raise self._unreadable(error) from None
        self.is_airflow = {"dag", "dag_run", "task_instance"} <= self._names

    @property
    def major(self) -> Literal[2, 3]:
        return 3 if "logical_date" in self["dag_run"].c else 2

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def __getitem__(self, name: str) -> TableClause:
        if name not in self._tables:
            found = [(each["name"], each["type"]) for each in inspect(self.engine).get_columns(name)]
            columns = (column(key, _Utc if isinstance(kind, DateTime) else kind) for key, kind in found)
            self._tables[name] = table(name, *columns)
        return self._tables[name]

    def all(self, query: Executable) -> Rows:
        """Each query stands alone, so a live Airflow never waits for a long transaction."""
        try:
            with self.engine.connect() as connection:
                return list(connection.execute(query).all())
        except DBAPIError as error:
            raise self._unreadable(error) from None

    def stream(self, query: Executable) -> Iterator[Row[*tuple[Any, ...]]]:
        try:
            with self.engine.connect() as connection:
                yield from connection.execution_options(yield_per=20).execute(query)
        except DBAPIError as error:
            raise self._unreadable(error) from None

    def close(self) -> None:
        self.engine.dispose()

    def _unreadable(self, error: DBAPIError) -> UserError:
        return UserError(f"Airflow's database {self.name} cannot be read: {error.orig}. Check --source.")


def field(of: TableClause, name: str, *older: str) -> ColumnElement[Any]:
    """The first of these columns that this version has, or NULL. JSON comes as its text."""
    found: ColumnElement[Any] = next((of.c[each] for each in (name, *older) if each in of.c), null())
    return (cast(found, Text) if isinstance(found.type, JSON) else found).label(name)


def open_source(store: Store, address: str | None) -> closing[Source]:
    """With no `address`, the Airflow that shares this site's database or its home."""
    settings, own = store.settings, store.engine.url.render_as_string(hide_password=False)
    nearby = [own, str(settings.airflow_file)] if settings.airflow_file.exists() else [own]
    for candidate in [address] if address else nearby:
        source = Source(candidate)
        if source.is_airflow:
            return closing(source)
        source.close()
    place = source.name if address else f"this site's database or in {settings.airflow_file}"
    raise UserError(f"There are no tables of Airflow's in {place}. Give --source Airflow's sql_alchemy_conn.")


def _engine(address: str) -> tuple[Engine, str]:
    try:
        url = make_url(address.strip()) if "://" in address else URL.create("sqlite", database=address)
    except (ArgumentError, ValueError):
        raise UserError(_NOT_A_URL) from None
    name, kind = url.set(query={}).render_as_string(hide_password=True), url.drivername.partition("+")[0]
    if kind == "sqlite":
        file = Path(url.database or "").expanduser().absolute()
        if not file.is_file():
            missing = f"There is no file {file}. Give --source Airflow's sql_alchemy_conn."
            raise UserError(_NOT_A_URL if "@" in address or "=" in address else missing)  # it may hold a password
        read_only = URL.create("sqlite", database=file.as_uri(), query={"mode": "ro", "uri": "true"})
        return create_engine(read_only, connect_args={"timeout": 60}), str(file)
    if "@" in f"{url.host}{url.database}":  # the rest of a password, which messages would show
        raise UserError(_NOT_A_URL)
    if kind not in _EXTRAS:
        raise UserError(f"{name} is not on SQLite, PostgreSQL or MySQL, which are the ones that can be read.")
    driver, arguments = _SERVERS[_EXTRAS[kind]]
    try:
        engine = create_engine(url.set(drivername=driver), connect_args=arguments)
        return engine.execution_options(postgresql_readonly=True), name
    except ImportError as error:
        raise missing_extra(name, _EXTRAS[kind], error) from None
