"""Column types that hold the model's own values, so that a row and a record have the same fields."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, TypeVar

import msgspec
from sqlalchemy import BigInteger, DateTime, Dialect, Integer, String, TypeDecorator, types

T = TypeVar("T")

# SQLite numbers rows only for a column that is declared exactly INTEGER.
Serial = BigInteger().with_variant(Integer, "sqlite")

_ESCAPED = re.compile("\1([\1\2])")


class _Exact(TypeDecorator[T]):
    """Text that compares and sorts by code point, whatever the server's defaults for case, accents and padding."""

    impl = String
    cache_ok = True

    def __init__(self, length: int | None = None) -> None:
        """MySQL needs a `length` for a key. The others have no limit."""
        super().__init__(length)
        self.length = length

    def load_dialect_impl(self, dialect: Dialect) -> types.TypeEngine[Any]:
        if dialect.name != "mysql":
            return types.Text(collation="C" if dialect.name == "postgresql" else None)
        from sqlalchemy.dialects.mysql import LONGTEXT, VARCHAR

        collation = "utf8mb4_nopad_bin" if getattr(dialect, "is_mariadb", False) else "utf8mb4_0900_bin"
        return VARCHAR(self.length, collation=collation) if self.length else LONGTEXT(collation=collation)


class Text(_Exact[str]):
    """PostgreSQL cannot hold a NUL, so there it is 01 01, and 01 is 01 02."""

    cache_ok = True

    def bind_processor(self, dialect: Dialect) -> Callable[[str | None], str | None] | None:
        return _escape if dialect.name == "postgresql" else None

    def result_processor(self, dialect: Dialect, coltype: object) -> Callable[[str | None], str | None] | None:
        return _unescape if dialect.name == "postgresql" else None


def _escape(text: str | None) -> str | None:
    return text and text.replace("\1", "\1\2").replace("\0", "\1\1")


def _unescape(text: str | None) -> str | None:
    return text and _ESCAPED.sub(lambda found: chr(ord(found[1]) - 1), text)


Name = Text(250)


class Instant(TypeDecorator[datetime]):
    """Stored in UTC without a zone, which every database does alike."""

    impl = DateTime
    cache_ok = True

    def load_dialect_impl(self, dialect: Dialect) -> types.TypeEngine[Any]:
        if dialect.name != "mysql":
            return self.impl_instance
        from sqlalchemy.dialects.mysql import DATETIME

        return DATETIME(fsp=6)  # it would round to seconds

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and datetime.astimezone(value, UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and datetime.combine(value, value.time(), UTC)  # several times as quick as `replace`


class Choice(_Exact[StrEnum]):
    cache_ok = True

    def __init__(self, choices: type[StrEnum]) -> None:
        super().__init__(32)
        self.choices = choices

    def process_result_value(self, value: str | None, dialect: Dialect) -> StrEnum | None:
        return None if value is None else self.choices(value)


class Json(_Exact[Any]):
    cache_ok = True

    def __init__(self, shape: Any) -> None:
        super().__init__()
        self.shape = shape

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else msgspec.json.encode(value).decode()

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else msgspec.json.decode(value, type=self.shape)
