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


class Window(Struct, frozen=True):
    """The bounds on a schedule's logical dates, both inclusive."""

    earliest: datetime | None = None
    latest: datetime | None = None
    catchup: bool = True


class _Schedule(Struct, frozen=True, tag=True, omit_defaults=True):
    pass


class Unscheduled(_Schedule, frozen=True):
    """Runs only when triggered, by a person or by assets."""


class Once(_Schedule, frozen=True):
    pass


class Continuous(_Schedule, frozen=True):
    """Runs again as soon as the last run has ended."""


class Custom(_Schedule, frozen=True):
    """A user's own timetable, which only a process that has evaluated the DAG file can answer for."""

    summary: str
    description: str = ""


Schedule = Unscheduled | Once | Continuous | Custom
