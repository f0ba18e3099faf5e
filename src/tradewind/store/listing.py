"""Lists that are filtered, sorted and paged in SQL, by the names of their columns."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from sqlalchemy import (
    BigInteger,
    BindParameter,
    ColumnElement,
    Executable,
    Row,
    Select,
    bindparam,
    func,
    or_,
    type_coerce,
)

from tradewind.model.errors import UserError
from tradewind.store.columns import Text
from tradewind.store.database import Db
from tradewind.store.sql import ordered

Test = Literal["eq", "in", "gte", "gt", "lte", "lt", "pattern", "prefix_pattern", "contains", "word"]
Condition = Callable[[BindParameter[Any]], ColumnElement[bool]]

_MAX_ALTERNATIVES = 50
_NUMBER = re.compile("-?[0-9]{1,18}")
_TESTS: dict[Test, Callable[[Any, Any], ColumnElement[bool]]] = {
    "eq": operator.eq,
    "in": lambda column, values: column.in_(values),
    "gte": operator.ge,
    "gt": operator.gt,
    "lte": operator.le,
    "lt": operator.lt,
}
_TEXT_TESTS: dict[Test, Callable[[Any, Any], ColumnElement[bool]]] = {
    # Naming an escape character keeps the servers from taking a backslash for one.
    "pattern": lambda column, text: column.icontains(func.replace(text, "/", "//", type_=Text), escape="/"),
    "prefix_pattern": lambda column, text: func.substr(column, 1, func.char_length(text), type_=Text) == text,
    "contains": lambda column, text: func.replace(column, text, "") != column,
    "word": lambda column, text: func.replace(func.lower(column), func.lower(text), "") != func.lower(column),
}


class Filter(NamedTuple):
    """A `pattern` is as for LIKE, found anywhere and in any case. It and a prefix may have alternatives: `a|b`."""

    name: str
    test: Test
    value: Any


class Window(NamedTuple):
    limit: int
    offset: int = 0
    order: tuple[str, ...] = ()  # names, with a minus sign before those that descend
    counted: bool = True  # otherwise the total stops at the window's end, which spares a walk through history


@dataclass(frozen=True, eq=False)
class Listing:
    query: Select[*tuple[Any, ...]]
    columns: Mapping[str, ColumnElement[Any]]  # that can be filtered and sorted by
    key: Sequence[ColumnElement[Any]]  # the usual order, which also breaks ties so that pages never overlap
    conditions: Mapping[str, Condition] = field(default_factory=dict)  # filters that are not a test of one column

    def page(self, db: Db, filters: Sequence[Filter], window: Window) -> tuple[Sequence[Row[Any]], int]:
        """The rows in the window, and how many match in all."""
        shape = []
        parameters: dict[str, Any] = {"limit": window.limit, "offset": window.offset}
        for number, (name, test, value) in enumerate(filters):
            if test == "in" and name in self.columns and isinstance(self.columns[name].type, BigInteger):
                # Given other text for a number, PostgreSQL fails and MySQL guesses.
                value = [int(each) for each in value if _NUMBER.fullmatch(str(each))]
            given = alternatives(name, value) if test.endswith("pattern") else [value]
            shape.append((name, test, len(given)))
            parameters |= {f"f{number}_{index}": each for index, each in enumerate(given)}
        select, count = _statements(self, tuple(shape), window.order, db.connection.dialect.name)
        rows = db.execute(select, parameters).all()
        if not window.counted or (len(rows) < window.limit and (rows or not window.offset)):
            return rows, window.offset + len(rows)
        return rows, db.execute(count, parameters).scalar_one()


def alternatives(name: str, pattern: str) -> list[str]:
    found = [part.strip() for part in pattern.split("|") if part.strip()]
    if len(found) > _MAX_ALTERNATIVES:
        raise UserError(f"The pattern for {name} has {len(found)} alternatives. Give at most {_MAX_ALTERNATIVES}.")
    return [""] if pattern == "~" else found or [pattern]


@lru_cache(maxsize=512)  # building a statement takes longer than running it
def _statements(
    listing: Listing, shape: tuple[tuple[str, Test, int], ...], order: tuple[str, ...], dialect: str
) -> tuple[Executable, Executable]:
    query = listing.query
    for number, (name, test, given) in enumerate(shape):
        values: list[Any] = [bindparam(f"f{number}_{index}", expanding=test == "in") for index in range(given)]
        if name in listing.conditions:
            query = query.where(listing.conditions[name](values[0]))
        elif test in _TEXT_TESTS:
            column = listing.columns[name]
            query = query.where(or_(*(_TEXT_TESTS[test](column, type_coerce(value, Text)) for value in values)))
        else:
            query = query.where(_TESTS[test](listing.columns[name], values[0]))
    count = query.with_only_columns(func.count(), maintain_column_froms=True)
    query = query.order_by(*_sorting(listing, order, dialect))
    return query.limit(bindparam("limit", type_=BigInteger)).offset(bindparam("offset", type_=BigInteger)), count


def _sorting(listing: Listing, order: tuple[str, ...], dialect: str) -> list[ColumnElement[Any]]:
    terms = []
    for name in order:
        if (column := listing.columns.get(name.removeprefix("-"))) is None:
            raise UserError(f"order_by cannot be {name!r}. Use one of {', '.join(sorted(listing.columns))}.")
        terms.append(ordered(column, name.startswith("-"), dialect))
    # Ties are broken in the direction of the last term, so that one index can be read backwards for both.
    descending = bool(order) and order[-1].startswith("-")
    return terms + [column.desc() if descending else column for column in listing.key]
