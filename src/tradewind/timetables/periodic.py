"""The two ways in which ticks become runs: one for each interval between them, or one at each of them."""

from datetime import datetime, timedelta

from tradewind.model.schedules import Interval, Slot, Span, Window
from tradewind.timetables.steps import to_delta
from tradewind.timetables.ticks import Ticks

_RECENT = timedelta(minutes=5)


def next_interval(ticks: Ticks, last: Interval | None, window: Window, now: datetime) -> Slot | None:
    starts = []
    if window.earliest:
        starts.append(ticks.at_or_after(window.earliest))
    if not window.catchup:
        starts.append(ticks.before(ticks.latest(now, window.earliest)))
    if last:
        starts.append(ticks.at_or_before(last.end))
    if not starts:
        return None
    start = max(starts)
    if last and start <= last.start:  # the schedule has changed, and that logical date is taken
        start = ticks.after(last.start)
    if window.latest and start > window.latest:
        return None
    end = ticks.after(start)
    return Slot(Interval(start, end), end)


def last_interval(ticks: Ticks, run_after: datetime) -> Interval:
    end = ticks.at_or_before(run_after)
    return Interval(ticks.before(end), end)


def next_tick(
    ticks: Ticks, last: Interval | None, window: Window, now: datetime, lookback: Span, run_immediately: bool | float
) -> Slot | None:
    candidates = []
    if window.earliest:
        candidates.append(ticks.at_or_after(window.earliest))
    if last:
        candidates.append(ticks.after(last.end))
    if not candidates:
        candidates.append(_first_tick(ticks, now, run_immediately))
    if not window.catchup:
        candidates.append(ticks.at_or_before(now))
    tick = max(candidates)
    if window.latest and tick > window.latest:
        return None
    return Slot(looking_back(tick, lookback), tick)


def looking_back(end: datetime, lookback: Span) -> Interval:
    return Interval(end - to_delta(lookback), end)


def _first_tick(ticks: Ticks, now: datetime, run_immediately: bool | float) -> datetime:
    past, coming = ticks.at_or_before(now), ticks.at_or_after(now)
    if run_immediately is True:
        return past
    recent = max((coming - past) / 10, _RECENT) if run_immediately is False else timedelta(seconds=run_immediately)
    return past if now - past <= recent else coming
