"""The questions that are asked of a schedule, answered for each kind."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from datetime import datetime

from tradewind.model.schedules import (
    Continuous,
    Cron,
    Custom,
    Events,
    Every,
    Interval,
    Once,
    Schedule,
    Slot,
    Unscheduled,
    Window,
)
from tradewind.timetables import periodic
from tradewind.timetables.cron import CronTicks
from tradewind.timetables.steps import StepTicks, to_delta
from tradewind.timetables.ticks import INSTANT, Ticks, plain_utc


def ticks_of(schedule: Cron | Every) -> Ticks:
    if isinstance(schedule, Cron):
        return CronTicks(schedule.expressions, schedule.timezone)
    return StepTicks(schedule.step)


def next_slot(schedule: Schedule, last: Interval | None, window: Window, now: datetime) -> Slot | None:
    """The run that follows the scheduled run `last`, or None if there will be no more. It may lie in the future.

    Without catchup the answer depends on `now`, so hold on to it until it is due rather than ask again.
    """
    match schedule:
        case Cron() | Every():
            return periodic_slot(schedule, ticks_of(schedule), last, window, now)
        case Unscheduled():
            return None
        case Once():
            return None if last else _within(window, window.earliest or now, window.earliest or now)
        case Continuous():
            # An interval of no length must not hand its start on, as two runs cannot share a logical date.
            start = max(last.end, last.start + INSTANT) if last else window.earliest or now
            start = max(start, window.earliest or start)
            return _within(window, start, max(start, now))
        case Events():
            bounds = [window.earliest, None if window.catchup else now, last and last.end + INSTANT]
            index = max((bisect_left(schedule.dates, bound) for bound in bounds if bound), default=0)
            return _within(window, schedule.dates[index], schedule.dates[index]) if schedule.dates[index:] else None
        case Custom():
            raise TypeError(f"Only the DAG file can answer for the timetable {schedule.summary}")


def periodic_slot(
    schedule: Cron | Every, ticks: Ticks, last: Interval | None, window: Window, now: datetime
) -> Slot | None:
    if schedule.intervals:
        return periodic.next_interval(ticks, last, window, now)
    run_immediately = schedule.run_immediately if isinstance(schedule, Cron) else True
    return periodic.next_tick(ticks, last, window, now, schedule.lookback, run_immediately)


def _within(window: Window, start: datetime, end: datetime) -> Slot | None:
    return None if window.latest and end > window.latest else Slot(Interval(start, end), end)


def slots_between(schedule: Schedule, earliest: datetime, latest: datetime) -> Iterator[Slot]:
    """The runs whose logical dates lie in a range, both ends included, in order."""
    if isinstance(schedule, Continuous):  # its intervals come from how long runs take
        return
    earliest, latest = plain_utc(earliest), plain_utc(latest)
    lookback = schedule.lookback if isinstance(schedule, Cron | Every) else None
    window = Window(earliest + to_delta(lookback) if lookback else earliest)
    last = None
    while (slot := next_slot(schedule, last, window, latest)) and slot.interval.start <= latest:
        if slot.interval.start >= earliest:
            yield slot
        last = slot.interval


def manual_interval(schedule: Schedule, run_after: datetime) -> Interval:
    """The interval that a run covers when it is triggered for this moment."""
    run_after = plain_utc(run_after)
    match schedule:
        case Cron() | Every() if schedule.intervals:
            return periodic.last_interval(ticks_of(schedule), run_after)
        case Cron() | Every():
            return periodic.looking_back(run_after, schedule.lookback)
        case Events(dates, restrict=True) if dates:
            event = dates[max(bisect_right(dates, run_after) - 1, 0)]
            return Interval(event, event)
    return Interval(run_after, run_after)


def summary(schedule: Schedule) -> str | None:
    """A few words for lists of DAGs; None if the DAG has no schedule."""
    match schedule:
        case Unscheduled():
            return None
        case Once():
            return "@once"
        case Continuous():
            return "@continuous"
        case Cron():
            return ", ".join(schedule.expressions)
        case Every():
            return str(to_delta(schedule.step))
        case Events():
            return schedule.description or f"{len(schedule.dates)} events"
        case Custom():
            return schedule.summary
