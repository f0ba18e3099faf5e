"""Dates for DAG code. A date without a zone is read in `[core] default_timezone`."""

import datetime as dt
from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any, Literal, overload

import pendulum
from pendulum.tz.local_timezone import get_local_timezone
from pendulum.tz.timezone import FixedTimezone, Timezone

from tradewind import settings
from tradewind.timetables.cron import PRESETS, CronTicks, check_cron, normalize
from tradewind.timetables.ticks import INSTANT, plain_utc

utc = pendulum.UTC
cron_presets = PRESETS

_YEAR_ONE = dt.datetime.min.replace(tzinfo=dt.UTC)
_UNIT_SECONDS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86400}


def parse_timezone(name: str | int) -> Timezone | FixedTimezone:
    """The zone with this IANA name, or this offset from UTC in seconds."""
    return pendulum.timezone(name)


def local_timezone() -> Timezone | FixedTimezone:
    return get_local_timezone()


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
    kwargs.setdefault("tzinfo", default_timezone())
    return dt.datetime(*args, **kwargs)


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


def _series(delta: Any, near: dt.datetime) -> Callable[[dt.datetime, bool], dt.datetime]:
    """Steps forward or back by a delta, or by a cron expression on the clocks of `near`'s zone."""
    if not isinstance(delta, str):
        return lambda moment, forward: moment + abs(delta) if forward else moment - abs(delta)
    check_cron(normalize(delta))
    ticks = CronTicks((normalize(delta),), getattr(near.tzinfo, "key", None) or coerce_datetime(near).offset or 0)
    return lambda moment, forward: (ticks.after if forward else ticks.before)(plain_utc(moment)).astimezone(near.tzinfo)


def date_range(
    start_date: dt.datetime, end_date: dt.datetime | None = None, num: int | None = None, delta: Any = None
) -> list[dt.datetime]:
    """`start_date` and the dates after it up to `end_date` or now; or `num` dates, going back if it is negative."""
    if not delta:
        return []
    if end_date and num:
        raise ValueError("date_range takes end_date or num, not both")
    moment = start_date if start_date.tzinfo else make_aware(start_date)
    last = coerce_datetime(end_date or utcnow())
    step = _series(delta, moment)
    dates: list[dt.datetime] = []
    while len(dates) < abs(num) if num else moment <= last:
        dates.append(moment)
        moment = step(moment, not num or num > 0)
    return sorted(dates)


def round_time(dt: dt.datetime, delta: Any, start_date: dt.datetime = _YEAR_ONE) -> dt.datetime:
    """The nearest of `start_date` plus a whole number of deltas. For cron, the last tick by `start_date`."""
    if isinstance(delta, str):
        return _series(delta, start_date)(start_date + INSTANT, False)
    dt = dt.replace(microsecond=0)
    enough = next(2**power for power in count() if start_date + 2**power * delta >= dt)
    steps = bisect_left(range(enough), dt, key=lambda steps: start_date + steps * delta)
    later, earlier = (start_date + max(n, 0) * delta for n in (steps, steps - 1))
    return later if later - dt <= dt - earlier else earlier  # type: ignore[no-any-return]


def td_format(td_object: dt.timedelta | float | None) -> str | None:
    """A duration as `1d:2h:3M:4s`, counting 30 days to a month."""
    if not td_object:
        return None
    rest = int(td_object.total_seconds() if isinstance(td_object, dt.timedelta) else td_object)
    parts = []
    for letter, seconds in (("y", 360 * 86400), ("m", 30 * 86400), ("d", 86400), ("h", 3600), ("M", 60), ("s", 1)):
        whole, rest = divmod(rest, seconds)
        if whole > 0:
            parts.append(f"{whole}{letter}")
    return ":".join(parts) or "<1s"


def infer_time_unit(time_seconds_arr: Sequence[float]) -> str:
    longest = max(time_seconds_arr, default=3 * 3600)
    limits = {"seconds": 2 * 60, "minutes": 2 * 3600, "hours": 2 * 86400}
    return next((unit for unit, limit in limits.items() if longest <= limit), "days")


def scale_time_units(
    time_seconds_arr: Sequence[float], unit: Literal["seconds", "minutes", "hours", "days"]
) -> list[float]:
    return [seconds / _UNIT_SECONDS[unit] for seconds in time_seconds_arr]
