"""When a DAG runs, as data. `tradewind.timetables` interprets it."""

from datetime import datetime

from msgspec import Struct


class Interval(Struct, frozen=True):
    """The span of data that a run covers. Its start is the run's logical date."""

    start: datetime
    end: datetime


class Slot(Struct, frozen=True):
    """One run that a schedule calls for."""

    interval: Interval
    run_after: datetime
    run_id: str | None = None  # set where a user's timetable names its own runs


class Window(Struct, frozen=True):
    """The bounds on a schedule's logical dates, both inclusive."""

    earliest: datetime | None = None
    latest: datetime | None = None
    catchup: bool = True


class Span(Struct, frozen=True, omit_defaults=True):
    """A length of time: a fixed number of seconds, or the arguments of a `relativedelta`."""

    seconds: float = 0
    calendar: tuple[tuple[str, float], ...] = ()
    weekday: tuple[int, int | None] | None = None  # the day, Monday being 0, and which one of them


class _Schedule(Struct, frozen=True, tag=True, omit_defaults=True):
    pass


class Unscheduled(_Schedule, frozen=True):
    """Runs only when triggered, by a person or by assets."""


class Once(_Schedule, frozen=True):
    pass


class Continuous(_Schedule, frozen=True):
    """Runs again as soon as the last run has ended."""


class Cron(_Schedule, frozen=True):
    """Runs whenever any of the expressions matches the clocks of a zone."""

    expressions: tuple[str, ...]
    timezone: str | int = "UTC"  # a name, or seconds east of UTC
    intervals: bool = True  # a run covers the time between two ticks; otherwise it covers the `lookback` to its tick
    lookback: Span = Span()
    # Whether a DAG with no start date runs for the tick just past, or how many seconds ago that tick may have been.
    run_immediately: bool | float = False


class Every(_Schedule, frozen=True):
    """Runs at even steps. `intervals` and `lookback` are as for `Cron`."""

    step: Span
    intervals: bool = True
    lookback: Span = Span()


class Events(_Schedule, frozen=True):
    dates: tuple[datetime, ...]  # in order
    restrict: bool = False  # a triggered run takes the date of the latest event
    description: str | None = None


class Custom(_Schedule, frozen=True):
    """A user's own timetable, which only a process that has evaluated the DAG file can answer for."""

    summary: str
    description: str = ""


Schedule = Unscheduled | Once | Continuous | Cron | Every | Events | Custom
