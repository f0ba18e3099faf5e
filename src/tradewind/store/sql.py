"""The few pieces of SQL that each database spells in its own way."""

from typing import Any

from sqlalchemy import ColumnElement, Float, Insert
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

_SECONDS = {
    "sqlite": "((julianday({end}) - julianday({start})) * 86400.0)",
    "postgresql": "EXTRACT(EPOCH FROM {end} - {start})",
    "mysql": "(TIMESTAMPDIFF(MICROSECOND, {start}, {end}) / 1e6)",
}


class Seconds(FunctionElement[float]):
    """From one column to another."""

    type = Float()
    inherit_cache = True


@compiles(Seconds)
def _seconds(element: Seconds, compiler: SQLCompiler, **options: Any) -> str:
    start, end = (compiler.process(column, **options) for column in element.clauses)
    return _SECONDS[compiler.dialect.name].format(start=start, end=end)


class Upsert(Insert):
    """Replaces the row that has the same primary key."""

    inherit_cache = True


@compiles(Upsert)
def _upsert(element: Upsert, compiler: SQLCompiler, **options: Any) -> str:
    insert: str = compiler.visit_insert(element, **options)  # type: ignore[no-untyped-call]
    quote = compiler.preparer.quote
    key = [quote(column.name) for column in element.table.primary_key]
    rest = [quote(column.name) for column in element.table.c if not column.primary_key]
    if compiler.dialect.name == "mysql":
        return f"{insert} ON DUPLICATE KEY UPDATE " + ", ".join(f"{name} = VALUES({name})" for name in rest)
    changes = ", ".join(f"{name} = excluded.{name}" for name in rest)
    return f"{insert} ON CONFLICT ({', '.join(key)}) DO UPDATE SET {changes}"


def ordered(column: ColumnElement[Any], descending: bool, dialect: str) -> ColumnElement[Any]:
    """With NULL as the least value. Saying so of a column that has none would keep PostgreSQL from its index."""
    term = column.desc() if descending else column.asc()
    if dialect == "postgresql" and getattr(column, "nullable", True):
        return term.nulls_last() if descending else term.nulls_first()
    return term
