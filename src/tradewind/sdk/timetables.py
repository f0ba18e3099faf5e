"""Airflow's timetable classes. The built-in ones are faces of the schedules in `tradewind.timetables`."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import pendulum
from pendulum import DateTime
from pendulum.tz.timezone import FixedTimezone, Timezone

from tradewind import timetables
from tradewind.model import schedules
from tradewind.model.errors import UserError
from tradewind.model.schedules import Interval, Schedule, Slot, Window
from tradewind.sdk.exceptions import AirflowTimetableInvalid
from tradewind.sdk.state import DagRunType
from tradewind.sdk.timezone import coerce_datetime, utcnow
from tradewind.timetables import periodic
from tradewind.timetables.cron import CronTicks, check_cron, normalize
from tradewind.timetables.slots import periodic_slot
from tradewind.timetables.steps import StepTicks, check_step, to_span
from tradewind.timetables.ticks import INSTANT, Ticks, plain_utc

if TYPE_CHECKING:
    from tradewind.timetables.steps import Delta

_NO_TIME = dt.timedelta()


class DataInterval(NamedTuple):
    start: DateTime
    end: DateTime

    @classmethod
    def exact(cls, at: DateTime) -> DataInterval:
        return cls(at, at)


class TimeRestriction(NamedTuple):
    earliest: DateTime | None
    latest: DateTime | None
    catchup: bool


class DagRunInfo(NamedTuple):
    run_after: DateTime
    data_interval: DataInterval | None

    @classmethod
    def exact(cls, at: DateTime) -> DagRunInfo:
        return cls(at, DataInterval(at, at))

    @classmethod
    def interval(cls, start: DateTime, end: DateTime) -> DagRunInfo:
        return cls(end, DataInterval(start, end))

    @property
    def logical_date(self) -> DateTime | None:
        return self.data_interval.start if self.data_interval else None


class Timetable:
    """Subclass it and write `next_dagrun_info` and `infer_manual_data_interval`."""

    description = ""
    periodic = True
    can_be_scheduled = True
    active_runs_limit: int | None = None
    run_ordering: tuple[str, ...] = ("data_interval_end", "logical_date")

    @property
    def summary(self) -> str:
        return type(self).__name__

    def validate(self) -> None:
        """Raise `AirflowTimetableInvalid` if the timetable cannot work."""

    def serialize(self) -> dict[str, Any]:
        return {}

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> Self:
        return cls()

    def next_dagrun_info(
        self, *, last_automated_data_interval: DataInterval | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        raise NotImplementedError(f"{type(self).__name__} must define next_dagrun_info()")

    def infer_manual_data_interval(self, *, run_after: DateTime) -> DataInterval:
        raise NotImplementedError(f"{type(self).__name__} must define infer_manual_data_interval()")

    def generate_run_id(self, *, run_type: DagRunType, **dates: Any) -> str:
        return run_type.generate_run_id(dates.get("logical_date") or dates["run_after"])


class _BuiltIn(Timetable):
    @property
    def _schedule(self) -> Schedule:
        raise NotImplementedError

    @property
    def summary(self) -> str:
        return str(timetables.summary(self._schedule))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _BuiltIn) and type(other) is type(self) and other._schedule == self._schedule

    def __hash__(self) -> int:
        return hash(self._schedule)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.summary!r})"

    def next_dagrun_info(
        self, *, last_automated_data_interval: DataInterval | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        last = to_interval(last_automated_data_interval) if last_automated_data_interval else None
        earliest, latest, catchup = restriction
        window = Window(earliest and _plain(earliest), latest and _plain(latest), catchup)
        slot = self._next_slot(last, window, _plain(utcnow()))
        return DagRunInfo(_rich(slot.run_after), to_data_interval(slot.interval)) if slot else None

    def infer_manual_data_interval(self, run_after: DateTime) -> DataInterval:
        return to_data_interval(self._manual_interval(_plain(run_after)))

    def _next_slot(self, last: Interval | None, window: Window, now: dt.datetime) -> Slot | None:
        return timetables.next_slot(self._schedule, last, window, now)

    def _manual_interval(self, run_after: dt.datetime) -> Interval:
        return timetables.manual_interval(self._schedule, run_after)


class NullTimetable(_BuiltIn):
    description = "Only when triggered"
    periodic = False
    can_be_scheduled = False
    _schedule = schedules.Unscheduled()


class OnceTimetable(_BuiltIn):
    description = "Once"
    periodic = False
    _schedule = schedules.Once()


class ContinuousTimetable(_BuiltIn):
    description = "Whenever the last run has ended"
    periodic = False
    active_runs_limit = 1
    _schedule = schedules.Continuous()


class EventsTimetable(_BuiltIn):
    def __init__(
        self,
        event_dates: Iterable[DateTime],
        restrict_to_events: bool = False,
        presorted: bool = False,  # sorting a sorted list costs nothing
        description: str | None = None,
    ) -> None:
        self.event_dates = sorted(map(coerce_datetime, event_dates))
        self.restrict_to_events = restrict_to_events
        self.description = description or f"{len(self.event_dates)} events"

    @property
    def _schedule(self) -> Schedule:
        dates = tuple(sorted(set(map(_plain, self.event_dates))))
        return schedules.Events(dates, self.restrict_to_events, self.description)


class _Ticking:
    """The methods, private in Airflow, that users' subclasses call and override all the same."""

    @property
    def _ticks(self) -> Ticks:
        raise NotImplementedError

    def _get_next(self, current: DateTime) -> DateTime:
        return _rich(self._ticks.after(_plain(current)))

    def _get_prev(self, current: DateTime) -> DateTime:
        return _rich(self._ticks.before(_plain(current)))

    def _align_to_next(self, current: DateTime) -> DateTime:
        return current

    def _align_to_prev(self, current: DateTime) -> DateTime:
        return current

    def _latest_tick(self, now: dt.datetime, origin: dt.datetime | None) -> dt.datetime:
        return self._ticks.latest(now, origin)


class CronMixin(_Ticking):
    def __init__(self, cron: str, timezone: str | dt.tzinfo) -> None:
        self._expression = normalize(cron)
        self._timezone = _zone(timezone)
        with _as_invalid():
            check_cron(self._expression)

    @property
    def _expressions(self) -> tuple[str, ...]:
        return (self._expression,)

    @property
    def _zone_key(self) -> str | int:
        return self._timezone.offset if isinstance(self._timezone, FixedTimezone) else self._timezone.name

    @property
    def _ticks(self) -> Ticks:
        return CronTicks(self._expressions, self._zone_key)

    def _align_to_next(self, current: DateTime) -> DateTime:
        return self._get_next(_rich(_plain(current) - INSTANT))

    def _align_to_prev(self, current: DateTime) -> DateTime:
        return self._get_prev(_rich(_plain(current) + INSTANT))

    def _latest_tick(self, now: dt.datetime, origin: dt.datetime | None) -> dt.datetime:
        return _plain(self._align_to_prev(_rich(now)))

    def serialize(self) -> dict[str, Any]:
        return {"expression": self._expression, "timezone": self._zone_key}


class DeltaMixin(_Ticking):
    def __init__(self, delta: Delta) -> None:
        self._delta = delta
        with _as_invalid():
            check_step(to_span(delta))

    @property
    def _ticks(self) -> Ticks:
        return StepTicks(to_span(self._delta))


class _OverridableTicks:
    """A timetable's ticks as its own methods give them."""

    def __init__(self, timetable: _Ticking) -> None:
        self._timetable = timetable

    def after(self, moment: dt.datetime) -> dt.datetime:
        return _plain(self._timetable._get_next(_rich(moment)))

    def before(self, moment: dt.datetime) -> dt.datetime:
        return _plain(self._timetable._get_prev(_rich(moment)))

    def at_or_after(self, moment: dt.datetime) -> dt.datetime:
        return _plain(self._timetable._align_to_next(_rich(moment)))

    def at_or_before(self, moment: dt.datetime) -> dt.datetime:
        return _plain(self._timetable._align_to_prev(_rich(moment)))

    def latest(self, now: dt.datetime, origin: dt.datetime | None) -> dt.datetime:
        return self._timetable._latest_tick(now, origin)


class _Periodic(_Ticking, _BuiltIn):
    @property
    def _schedule(self) -> schedules.Cron | schedules.Every:
        raise NotImplementedError

    def _next_slot(self, last: Interval | None, window: Window, now: dt.datetime) -> Slot | None:
        return periodic_slot(self._schedule, _OverridableTicks(self), last, window, now)

    def _manual_interval(self, run_after: dt.datetime) -> Interval:
        if self._schedule.intervals:
            return periodic.last_interval(_OverridableTicks(self), run_after)
        return super()._manual_interval(run_after)


class CronDataIntervalTimetable(CronMixin, _Periodic):
    """A run for each interval between two ticks, once it has ended."""

    @property
    def _schedule(self) -> schedules.Cron:
        return schedules.Cron(self._expressions, self._zone_key)


class CronTriggerTimetable(CronMixin, _Periodic):
    """A run at each tick, which covers the `interval` before it."""

    def __init__(
        self,
        cron: str,
        *,
        timezone: str | dt.tzinfo,
        interval: Delta = _NO_TIME,
        run_immediately: bool | dt.timedelta = False,
    ) -> None:
        super().__init__(cron, timezone)
        self._interval = interval
        self._run_immediately = run_immediately

    @property
    def _schedule(self) -> schedules.Cron:
        choice = self._run_immediately
        return schedules.Cron(
            self._expressions,
            self._zone_key,
            intervals=False,
            lookback=to_span(self._interval),
            run_immediately=choice.total_seconds() if isinstance(choice, dt.timedelta) else bool(choice),
        )


class MultipleCronTriggerTimetable(CronTriggerTimetable):
    """A run at each tick of any of the expressions."""

    def __init__(self, *crons: str, **options: Any) -> None:
        if not crons:
            raise AirflowTimetableInvalid("MultipleCronTriggerTimetable needs at least one cron expression")
        super().__init__(crons[0], **options)
        self._timetables = [CronTriggerTimetable(cron, **options) for cron in crons]

    @property
    def _expressions(self) -> tuple[str, ...]:
        return tuple(timetable._expression for timetable in self._timetables)


class DeltaDataIntervalTimetable(DeltaMixin, _Periodic):
    """A run for each step, once it has ended."""

    @property
    def _schedule(self) -> schedules.Every:
        return schedules.Every(to_span(self._delta))


class DeltaTriggerTimetable(DeltaMixin, _Periodic):
    """A run at each step, which covers the `interval` before it."""

    def __init__(self, delta: Delta, *, interval: Delta = _NO_TIME) -> None:
        super().__init__(delta)
        self._interval = interval

    @property
    def _schedule(self) -> schedules.Every:
        return schedules.Every(to_span(self._delta), intervals=False, lookback=to_span(self._interval))


def timetable_for(schedule: Any, timezone: str | dt.tzinfo, *, intervals: bool) -> Timetable:
    """The timetable for a DAG's `schedule`: None, a preset, a cron expression, a timedelta or a relativedelta."""
    if isinstance(schedule, Timetable):
        return schedule
    if schedule is None:
        return NullTimetable()
    if isinstance(schedule, str):
        match schedule.strip().lower():
            case "@once":
                return OnceTimetable()
            case "@continuous":
                return ContinuousTimetable()
            case "none" | "@none" | "":
                raise AirflowTimetableInvalid(f"{schedule!r} is not a schedule. For none, write None without quotes")
        kind = CronDataIntervalTimetable if intervals else CronTriggerTimetable
        return kind(schedule, timezone=timezone)
    if isinstance(schedule, dt.timedelta) or hasattr(schedule, "leapdays"):
        return DeltaDataIntervalTimetable(schedule) if intervals else DeltaTriggerTimetable(schedule)
    raise AirflowTimetableInvalid(
        f"{schedule!r} is not a schedule. Give a cron expression, a timedelta, a timetable, assets or None"
    )


def schedule_of(timetable: Timetable) -> Schedule:
    """A timetable as data. A subclass may do anything, so it is `Custom`."""
    if isinstance(timetable, _BuiltIn) and type(timetable).__module__ == __name__:
        return timetable._schedule
    return schedules.Custom(str(timetable.summary), str(timetable.description))


def to_interval(interval: DataInterval) -> Interval:
    start, end = interval
    return Interval(_plain(start), _plain(end))


def to_data_interval(interval: Interval) -> DataInterval:
    return DataInterval(_rich(interval.start), _rich(interval.end))


def _plain(moment: dt.datetime) -> dt.datetime:
    return plain_utc(moment if moment.tzinfo else coerce_datetime(moment))


def _rich(moment: dt.datetime) -> DateTime:
    return pendulum.instance(moment)


def _zone(zone: str | dt.tzinfo) -> Timezone | FixedTimezone:
    try:
        found = pendulum.timezone(zone) if isinstance(zone, str | int) else pendulum.instance(dt.datetime.now(zone)).tz
    except (ValueError, OSError):
        found = None
    if found is None or zone is None:
        raise AirflowTimetableInvalid(f"{zone!r} is not a time zone. Give a name like 'UTC' or 'Europe/Paris'")
    return found


@contextmanager
def _as_invalid() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise AirflowTimetableInvalid(str(error)) from None
