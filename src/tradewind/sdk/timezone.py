"""Dates for DAG code. A date without a zone is read in `[core] default_timezone`."""

import datetime as dt
from collections.abc import Sequence
from typing import Any, Literal, overload

import pendulum
from pendulum.tz.timezone import FixedTimezone, Timezone

from tradewind import settings

utc = pendulum.UTC

_UNIT_SECONDS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86400}


def parse_timezone(name: str | int) -> Timezone | FixedTimezone:
    """The zone with this IANA name, or this offset from UTC in seconds."""
    return pendulum.timezone(name)


def local_timezone() -> Timezone | FixedTimezone:
    return pendulum.local_timezone()


def default_timezone() -> Timezone | FixedTimezone:
    return parse_timezone(settings.current().default_timezone)


def is_localized(value: dt.datetime) -> bool:
    return value.utcoffset() is not None


def is_naive(value: dt.datetime) -> bool:
    return value.utcoffset() is None


def utcnow() -> dt.datetime:
    return dt.datetime.now(utc)


def utc_epoch() -> dt.datetime:
    return dt.datetime(1970, 1, 1, tzinfo=utc)


def datetime(*args: Any, **kwargs: Any) -> dt.datetime:
    """`datetime.datetime(...)`, in the default zone unless `tzinfo` is given."""
    return dt.datetime(*args, **({"tzinfo": default_timezone()} | kwargs))


@overload
def make_aware(value: None, timezone: dt.tzinfo | None = None) -> None: ...
@overload
def make_aware(value: dt.datetime, timezone: dt.tzinfo | None = None) -> dt.datetime: ...
def make_aware(value: dt.datetime | None, timezone: dt.tzinfo | None = None) -> dt.datetime | None:
    """Read a naive time in a zone. Of a time that occurs twice, it is the second."""
    if value is None:
        return None
    if is_localized(value):
        raise ValueError(f"make_aware needs a datetime without a time zone, but {value} has one")
    zone = timezone or default_timezone()
    value = value.replace(fold=1)
    # pytz and pendulum zones each have their own way to settle the offset.
    attach = getattr(zone, "localize", None) or getattr(zone, "convert", None)
    return attach(value) if attach else value.replace(tzinfo=zone)


def make_naive(value: dt.datetime, timezone: dt.tzinfo | None = None) -> dt.datetime:
    """What the clocks of a zone show at this moment."""
    if is_naive(value):
        raise ValueError(f"make_naive needs a datetime with a time zone, but {value} has none")
    local = value.astimezone(timezone or default_timezone())
    return dt.datetime(*local.timetuple()[:6], local.microsecond)


@overload
def coerce_datetime(v: None, tz: dt.tzinfo | None = None) -> None: ...
@overload
def coerce_datetime(v: dt.datetime, tz: dt.tzinfo | None = None) -> pendulum.DateTime: ...
def coerce_datetime(v: dt.datetime | None, tz: dt.tzinfo | None = None) -> pendulum.DateTime | None:
    """The same moment as an aware pendulum `DateTime`."""
    if v is None:
        return None
    return pendulum.instance(v if v.tzinfo else make_aware(v, tz))


@overload
def convert_to_utc(value: None) -> None: ...
@overload
def convert_to_utc(value: dt.datetime) -> pendulum.DateTime: ...
def convert_to_utc(value: dt.datetime | None) -> pendulum.DateTime | None:
    if value is None:
        return None
    return coerce_datetime(value).in_timezone(utc)


def parse(string: str, timezone: Any = None, *, strict: bool = False) -> pendulum.DateTime:
    parsed: Any = pendulum.parse(string, tz=timezone or default_timezone(), strict=strict)
    return parsed  # type: ignore[no-any-return]


def parse_execution_date(execution_date_str: str) -> pendulum.DateTime:
    return parse(execution_date_str)


def from_timestamp(timestamp: float, tz: str | Timezone | FixedTimezone = utc) -> pendulum.DateTime:
    return pendulum.from_timestamp(timestamp).in_timezone(local_timezone() if tz == "local" else tz)


def datetime_to_nano(datetime: dt.datetime | None) -> int | None:
    if datetime is None:
        return None
    return (coerce_datetime(datetime, utc).int_timestamp * 1_000_000 + datetime.microsecond) * 1000


def days_ago(n: float, hour: int = 0, minute: int = 0, second: int = 0, microsecond: int = 0) -> dt.datetime:
    """Midnight, or the given time of day, `n` days before today in UTC."""
    return utcnow().replace(hour=hour, minute=minute, second=second, microsecond=microsecond) - dt.timedelta(days=n)


def td_format(td_object: dt.timedelta | float | None) -> str | None:
    """A duration as `1d:2h:3M:4s`, counting 30 days to a month."""
    if not td_object:
        return None
    rest = int(td_object.total_seconds() if isinstance(td_object, dt.timedelta) else td_object)
    parts = []
    for letter, seconds in (("y", 360 * 86400), ("m", 30 * 86400), ("d", 86400), ("h", 3600), ("M", 60), ("s", 1)):
        count, rest = divmod(rest, seconds)
        if count > 0:
            parts.append(f"{count}{letter}")
    return ":".join(parts) or "<1s"


def infer_time_unit(time_seconds_arr: Sequence[float]) -> str:
    longest = max(time_seconds_arr, default=3 * 3600)
    limits = {"seconds": 2 * 60, "minutes": 2 * 3600, "hours": 2 * 86400}
    return next((unit for unit, limit in limits.items() if longest <= limit), "days")


def scale_time_units(
    time_seconds_arr: Sequence[float], unit: Literal["seconds", "minutes", "hours", "days"]
) -> list[float]:
    return [seconds / _UNIT_SECONDS[unit] for seconds in time_seconds_arr]
