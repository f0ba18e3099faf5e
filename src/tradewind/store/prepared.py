"""The few statements that every task costs, compiled once and then run straight on the driver."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from sqlalchemy import Delete, Dialect, Insert, Select, Update
from sqlalchemy.exc import DBAPIError

from tradewind.store.database import Db

_Slot = tuple[str, Any, Callable[[Any], Any] | None]  # a parameter's name, its fixed value, and how it is stored


class Prepared:
    """SQLAlchemy's work around each execution takes several times as long as SQLite's own."""

    def __init__(self, statement: Insert | Update | Delete | Select[*tuple[Any, ...]]) -> None:
        self._statement = statement
        self._compiled: dict[str, tuple[str, list[_Slot]]] = {}
        self._readers: dict[str, list[Callable[[Any], Any] | None]] = {}

    def run(self, db: Db, rows: Sequence[Mapping[str, Any]]) -> int:
        """Returns the number of rows that changed. Every row, in every call, has the same keys."""
        db.writes += 1
        return int(self._execute(db, rows).rowcount)

    def rows(self, db: Db, parameters: Mapping[str, Any]) -> list[list[Any]]:
        dialect, cursor = db.connection.dialect, self._execute(db, [parameters])
        if dialect.name not in self._readers:
            assert isinstance(self._statement, Select)
            self._readers[dialect.name] = [
                column.type.dialect_impl(dialect).result_processor(dialect, described[1])
                for column, described in zip(self._statement.selected_columns, cursor.description, strict=True)
            ]
        readers = self._readers[dialect.name]
        return [
            [read(value) if read else value for read, value in zip(readers, row, strict=True)]
            for row in cursor.fetchall()
        ]

    def _execute(self, db: Db, rows: Sequence[Mapping[str, Any]]) -> Any:
        dialect = db.connection.dialect
        sql, slots = self._compiled.get(dialect.name) or self._compile(dialect, list(rows[0]))
        values = [
            [store(row.get(name, fixed)) if store else row.get(name, fixed) for name, fixed, store in slots]
            for row in rows
        ]
        try:
            # Kept with the connection, since psycopg's remembers how to convert the values of its last statement.
            driver = db.connection.connection
            cursor = driver.info.get(sql) or driver.info.setdefault(sql, driver.cursor())
            if len(values) == 1:  # psycopg sets up a pipeline for many
                cursor.execute(sql, values[0])
            else:
                cursor.executemany(sql, values)
        except dialect.loaded_dbapi.Error as error:
            raise DBAPIError.instance(sql, None, error, dialect.loaded_dbapi.Error) from error
        return cursor

    def _compile(self, dialect: Dialect, keys: list[str]) -> tuple[str, list[_Slot]]:
        compiled = self._statement.compile(dialect=dialect, column_keys=keys)
        assert compiled.positiontup is not None
        binds = [(name, compiled.binds[name]) for name in compiled.positiontup]
        slots: list[_Slot] = [
            (name, bind.value, bind.type.dialect_impl(dialect).bind_processor(dialect)) for name, bind in binds
        ]
        return self._compiled.setdefault(dialect.name, (compiled.string, slots))
