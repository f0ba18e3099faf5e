"""The ticks of cron expressions in a time zone.

croniter steps through naive wall-clock times, and each is then placed on the time line. When the clocks change, an
expression that covers every hour follows real time. Any other fires once for each wall-clock time: late by the size
of the change if that time is skipped, and the second time round if it is repeated.
"""

from __future__ import annotations

from copy import copy
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from tradewind.model.errors import UserError
from tradewind.timetables.ticks import INSTANT

if TYPE_CHECKING:
    from croniter import croniter

PRESETS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@quarterly": "0 0 1 */3 *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}

_LONGEST_CHANGE = timedelta(hours=3)
_HOURS, _YEARS = 1, 6


def normalize(expression: str) -> str:
    expression = " ".join(expression.split())
    return PRESETS.get(expression.lower(), expression)


def check_cron(expression: str) -> None:
    """Raise a `UserError` unless the expression keeps firing for ever."""
    if expression in PRESETS.values():
        return
    from croniter import CroniterBadDateError

    try:
        if _parsed(expression).expanded[_YEARS:] not in ([], [["*"]]):
            raise ValueError("it names a year, where start_date and end_date should be used")
        _step(expression, datetime(2000, 1, 1), forward=True)
    except CroniterBadDateError:
        raise UserError(f"The cron expression {expression!r} never fires: no date matches it") from None
    except ValueError as error:
        raise UserError(
            f"{expression!r} is not a valid cron expression: {str(error).rstrip('.')}. Give five fields (minute, hour, "
            f"day of month, month, day of week) or one of @once, @continuous, {', '.join(PRESETS)}"
        ) from None


class CronTicks:
    def __init__(self, expressions: tuple[str, ...], zone: str | int) -> None:
        self._expressions = expressions
        self._zone: tzinfo = ZoneInfo(zone) if isinstance(zone, str) else timezone(timedelta(seconds=zone))

    def after(self, moment: datetime) -> datetime:
        return min(_nearest(expression, self._zone, moment, forward=True) for expression in self._expressions)

    def before(self, moment: datetime) -> datetime:
        return max(_nearest(expression, self._zone, moment, forward=False) for expression in self._expressions)

    def at_or_after(self, moment: datetime) -> datetime:
        return self.after(moment - INSTANT)

    def at_or_before(self, moment: datetime) -> datetime:
        return self.before(moment + INSTANT)

    def latest(self, now: datetime, origin: datetime | None) -> datetime:
        return self.at_or_before(now)


@lru_cache(maxsize=16384)
def _nearest(expression: str, zone: tzinfo, moment: datetime, *, forward: bool) -> datetime:
    """The first tick after the moment, or the last before it.

    Near a change of the clocks, wall-clock order is not real order. So the search begins at the earliest wall-clock
    time that the moment could have, and ends at the latest that the best tick could have (mirrored when going back).
    """
    near, far = (min, max) if forward else (max, min)
    wall = near(_wall_times(moment, zone))
    ticks: list[datetime] = []
    while not ticks or far(wall, *_wall_times(near(ticks), zone)) != wall:
        wall = _step(expression, wall, forward=forward)
        ticks += [tick for tick in _place(expression, wall, zone) if (tick > moment if forward else tick < moment)]
    return near(ticks)


def _wall_times(moment: datetime, zone: tzinfo) -> list[datetime]:
    """What the clocks would show at this moment under each offset that is in force around it."""
    shifts = (-_LONGEST_CHANGE, _LONGEST_CHANGE)
    return [(moment + shift).astimezone(zone).replace(tzinfo=None, fold=0) - shift for shift in shifts]


def _place(expression: str, wall: datetime, zone: tzinfo) -> list[datetime]:
    first, second = (wall.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
    if first == second:
        return [first]
    if _parsed(expression).expanded[_HOURS] != ["*"]:
        return [max(first, second)]
    skipped = first > second
    return [] if skipped else [first, second]


def _step(expression: str, wall: datetime, *, forward: bool) -> datetime:
    # Rounded away from the search, to the expression's own resolution, so that nearby moments share an answer.
    has_seconds = expression.count(" ") > 4
    start = wall.replace(second=wall.second if has_seconds else 0, microsecond=0)
    if not forward and start != wall:
        start += timedelta(seconds=1 if has_seconds else 60)
    return _match(expression, start, forward)


@lru_cache(maxsize=16384)
def _match(expression: str, start: datetime, forward: bool) -> datetime:
    cron = copy(_parsed(expression))  # stepping changes it, and any thread may be here
    cron.set_current(start, force=True)
    return cron.get_next(datetime) if forward else cron.get_prev(datetime)


@lru_cache(maxsize=4096)
def _parsed(expression: str) -> croniter:
    from croniter import croniter

    return croniter(expression, datetime(2000, 1, 1))
