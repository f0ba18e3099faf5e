"""Checks and conversions that the arguments of DAGs, groups and tasks share."""

import re
from collections.abc import Iterable
from datetime import MAXYEAR, MINYEAR, UTC, datetime, timedelta
from enum import Enum
from typing import Any, Final, NoReturn, overload

from tradewind.sdk import timezone
from tradewind.sdk.exceptions import AirflowException

ID_LEN = 250
_KEY = re.compile(r"[\w.-]+")
_GROUP_KEY = re.compile(r"[\w-]+")


class ArgNotSet(Enum):
    """The default of an argument for which None is a value like any other."""

    NOTSET = "NOTSET"


NOTSET: Final = ArgNotSet.NOTSET


def is_arg_set(value: object) -> bool:
    return value is not NOTSET


# Airflow 2 raises AirflowException where Airflow 3 raises the built-in type, and DAG tests expect either.
class InvalidValue(AirflowException, ValueError):
    pass


class InvalidArguments(AirflowException, TypeError):
    pass


class NotSupported(AirflowException, NotImplementedError):
    pass


def not_supported(feature: str, instead: str = "") -> NoReturn:
    raise NotSupported(f"{feature} is not supported yet. {instead}".strip())


def refuse_unknown(owner: str, names: Iterable[str], known: Iterable[str]) -> NoReturn:
    from difflib import get_close_matches

    names = sorted(names)
    guesses = get_close_matches(names[0], list(known), n=1)
    advice = f"Did you mean {guesses[0]!r}?" if guesses else "Remove it."
    raise InvalidArguments(f"{owner} takes no argument named {' or '.join(map(repr, names))}. {advice}")


def validate_key(k: str, max_length: int = ID_LEN) -> None:
    _check_id(k, _KEY, max_length, "letters, digits, dashes, dots and underscores")


def validate_group_key(k: str, max_length: int = 200) -> None:
    _check_id(k, _GROUP_KEY, max_length, "letters, digits, dashes and underscores")


def _check_id(key: object, pattern: re.Pattern[str], max_length: int, allowed: str) -> None:
    if not isinstance(key, str):
        raise InvalidArguments(f"The id {key!r} must be a string, not {type(key).__name__}.")
    if len(key) > max_length:
        raise InvalidValue(f"The id {key!r} has {len(key)} characters. Use at most {max_length}.")
    if not pattern.fullmatch(key):
        raise InvalidValue(f"The id {key!r} is not valid. Use only {allowed}.")


def whole_number(name: str, value: Any, minimum: int | None = None) -> int:
    """Numbers often come from Variables and configuration files, so their text is accepted too."""
    try:
        number = int(value)
    except (TypeError, ValueError):
        raise InvalidValue(f"{name} must be a whole number, not {value!r}.") from None
    if minimum is not None and number < minimum:
        raise InvalidValue(f"{name} must be at least {minimum}, not {number}.")
    return number


def choice(options: Any, name: str, value: object) -> Any:
    try:
        return options(value)
    except ValueError:
        raise InvalidValue(f"{name} cannot be {value!r}. Use one of: {', '.join(options)}.") from None


def duration(name: str, value: object) -> timedelta | None:
    if value is None or isinstance(value, timedelta):
        return value
    if isinstance(value, int | float):
        return timedelta(seconds=value)
    raise InvalidValue(f"{name} must be a timedelta or a number of seconds, not {value!r}.")


def moment(name: str, value: object, zone: Any = None) -> datetime | None:
    """An aware datetime. One without a zone, or its text, is read in `zone`, or else in the site's."""
    if not value:
        return None
    if isinstance(value, str):
        return timezone.parse(value, zone)
    if isinstance(value, datetime):
        # People write `datetime.min` and `datetime.max`, from which no zone or schedule could take a step.
        return timezone.coerce_datetime(value.replace(year=min(max(value.year, MINYEAR + 1), MAXYEAR - 1)), zone)
    raise InvalidValue(f"{name} must be a datetime, not {value!r}.")


@overload
def plain_utc(value: datetime) -> datetime: ...
@overload
def plain_utc(value: datetime | None) -> datetime | None: ...
def plain_utc(value: datetime | None) -> datetime | None:
    """The form in which dates cross to other processes: no subclass, and in UTC."""
    if value is None:
        return None
    aware = value if value.tzinfo else timezone.make_aware(value)
    return datetime(*aware.utctimetuple()[:6], aware.microsecond, tzinfo=UTC)


def as_list(value: Any) -> list[Any]:
    """For arguments that take nothing, one thing or several."""
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple | set | frozenset) else [value]
