"""Waiting for a time, and branching on one."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterable, Sequence
from datetime import datetime, time, timedelta
from time import sleep
from typing import TYPE_CHECKING, Any

from tradewind.operators.branch import ConditionBranchOperator
from tradewind.sdk import timezone
from tradewind.sdk.exceptions import AirflowException
from tradewind.sdk.sensor import BaseSensorOperator, defers
from tradewind.sdk.triggers import BaseTrigger, TaskSuccessEvent, TriggerEvent

if TYPE_CHECKING:
    from tradewind.sdk.context import Context

CLOCK_CHECK = 10  # seconds; the event loop's clock does not follow a change of the wall clock


class DateTimeTrigger(BaseTrigger):
    """Fires at a moment, with that moment as its event."""

    def __init__(
        self,
        moment: datetime | None = None,
        *,
        target_time: datetime | str | None = None,
        end_from_trigger: bool = False,
    ) -> None:
        super().__init__()
        if moment is None and target_time is not None:
            moment = as_moment("target_time", target_time)
        if not isinstance(moment, datetime):
            raise TypeError(f"{type(self).__name__} needs a datetime, not {moment!r}.")
        if moment.tzinfo is None:
            raise ValueError(f"{type(self).__name__} was given {moment}, which has no time zone. Give it one.")
        self.moment = timezone.convert_to_utc(moment)
        self.end_from_trigger = end_from_trigger
        self.fires_with = TaskSuccessEvent() if end_from_trigger else TriggerEvent(self.moment)
        if type(self).run is DateTimeTrigger.run:  # a subclass with a `run` of its own does more than wait
            self.fires_at = self.moment

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{__name__}.DateTimeTrigger", {"moment": self.moment, "end_from_trigger": self.end_from_trigger}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        import asyncio

        while (left := self.moment.timestamp() - timezone.utcnow().timestamp()) > 0:
            await asyncio.sleep(min(left, CLOCK_CHECK))
        yield self.fires_with


class TimeDeltaTrigger(DateTimeTrigger):
    def __init__(self, delta: timedelta, *, end_from_trigger: bool = False) -> None:
        super().__init__(timezone.utcnow() + delta, end_from_trigger=end_from_trigger)


class _MomentSensor(BaseSensorOperator):
    """Waits until `_moment`. Deferred, it is a timer in the scheduler.

    `start_from_trigger` and its `trigger_kwargs` save Airflow a process, and change no result.
    """

    always_defers = False

    def __init__(
        self,
        *,
        deferrable: bool | None = None,
        start_from_trigger: bool = False,
        end_from_trigger: bool = False,
        trigger_kwargs: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.deferrable = self.always_defers or start_from_trigger or defers(deferrable)
        self.end_from_trigger = end_from_trigger

    def _moment(self, context: Context) -> datetime:
        raise NotImplementedError

    def poke(self, context: Context) -> bool:
        moment = self._moment(context)
        self.log.info("Waiting until %s.", moment)
        return timezone.utcnow() >= moment

    def execute(self, context: Context) -> Any:
        if not self.deferrable:
            return super().execute(context)
        trigger = DateTimeTrigger(self._moment(context), end_from_trigger=self.end_from_trigger)
        return self.defer(trigger=trigger, method_name="execute_complete", timeout=self._deferred_timeout())

    def _deferred_timeout(self) -> float | None:
        """As in Airflow, a deferred wait for a time mostly outlasts `timeout`, whose default is only a week."""
        return None

    def execute_complete(self, context: Context, event: Any = None) -> None:
        """The time has come."""


class DateTimeSensor(_MomentSensor):
    """Waits until a date and time."""

    template_fields: Sequence[str] = ("target_time",)

    def __init__(self, *, target_time: datetime | str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.target_time = target_time.isoformat() if isinstance(target_time, datetime) else target_time

    def _moment(self, context: Context) -> datetime:
        return as_moment("target_time", self.target_time)


class DateTimeSensorAsync(DateTimeSensor):
    always_defers = True


class TimeSensor(_MomentSensor):
    """Waits until a time of day in the DAG's time zone, on the day that it began to wait."""

    def __init__(self, *, target_time: time, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not isinstance(target_time, time):
            raise TypeError(f"Sensor {self.task_id!r} has target_time={target_time!r}. Give a datetime.time.")
        self.target_time = target_time
        self.target_datetime: datetime | None = None

    def _moment(self, context: Context) -> datetime:
        if self.target_datetime is None:
            day = self._waiting_since(context).astimezone(self.dag.timezone).date()
            self.target_datetime = datetime.combine(day, self.target_time, self.target_time.tzinfo or self.dag.timezone)
        return self.target_datetime


class TimeSensorAsync(TimeSensor):
    always_defers = True


class TimeDeltaSensor(_MomentSensor):
    """Waits until `delta` after the end of the run's data interval."""

    template_fields: Sequence[str] = ("delta",)

    def __init__(self, *, delta: timedelta | int | str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.delta = delta

    def _moment(self, context: Context) -> datetime:
        base: datetime = context.get("data_interval_end") or context["dag_run"].run_after
        return base + _as_duration("delta", self.delta)

    def _deferred_timeout(self) -> float | None:
        return self.timeout if self.dag.dialect == 3 else None


class TimeDeltaSensorAsync(TimeDeltaSensor):
    always_defers = True


class WaitSensor(_MomentSensor):
    """Waits for a timedelta or a number of minutes, from its own start."""

    template_fields: Sequence[str] = ("time_to_wait",)

    def __init__(self, time_to_wait: timedelta | int | str, deferrable: bool | None = None, **kwargs: Any) -> None:
        super().__init__(deferrable=deferrable, **kwargs)
        self.time_to_wait = time_to_wait

    def _moment(self, context: Context) -> datetime:
        return self._waiting_since(context) + _as_duration("time_to_wait", self.time_to_wait)

    def execute(self, context: Context) -> Any:
        if self.deferrable or self.reschedule:
            return super().execute(context)
        return sleep(max(0, _as_duration("time_to_wait", self.time_to_wait).total_seconds()))


class BranchDateTimeOperator(ConditionBranchOperator):
    """Branches on whether now, or the run's logical date, lies between two datetimes or times of day."""

    def __init__(
        self,
        *,
        follow_task_ids_if_true: str | Iterable[str],
        follow_task_ids_if_false: str | Iterable[str],
        target_lower: datetime | time | None,
        target_upper: datetime | time | None,
        use_task_logical_date: bool = False,
        use_task_execution_date: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            follow_task_ids_if_true=follow_task_ids_if_true, follow_task_ids_if_false=follow_task_ids_if_false, **kwargs
        )
        if target_lower is None and target_upper is None:
            raise AirflowException(f"Task {self.task_id!r} has neither target_lower nor target_upper. Give it one.")
        self.target_lower = target_lower
        self.target_upper = target_upper
        self.use_task_logical_date = use_task_logical_date or use_task_execution_date

    def holds(self, context: Context) -> bool:
        zone = self.dag.timezone
        now = (run_date(context) if self.use_task_logical_date else timezone.utcnow()).astimezone(zone)

        def on_this_day(bound: datetime | time | None) -> datetime:
            moment = datetime.combine(now.date(), bound) if isinstance(bound, time) else bound or now
            return moment if moment.tzinfo else moment.replace(tzinfo=zone)

        lower, upper = on_this_day(self.target_lower), on_this_day(self.target_upper)
        if isinstance(self.target_lower, time) and isinstance(self.target_upper, time) and upper < lower:
            return now >= lower or now <= upper  # the window spans midnight
        return lower <= now <= upper


def run_date(context: Context) -> datetime:
    """The run's logical date, or the time from which it could start if it has none."""
    date: datetime = context.get("logical_date") or context["dag_run"].run_after
    return date


def as_moment(name: str, value: datetime | str) -> datetime:
    """An argument that is a datetime or its text. Without a time zone it is in the site's."""
    if isinstance(value, datetime):
        return timezone.coerce_datetime(value)
    try:
        return timezone.parse(value.strip())
    except (AttributeError, ValueError):
        raise ValueError(f"{name} is {value!r}. Give a datetime, or text such as '2024-03-05T06:00:00Z'.") from None


def _as_duration(name: str, value: timedelta | int | str) -> timedelta:
    if not isinstance(value, int | float | str):
        return value
    try:
        return timedelta(minutes=float(value))
    except ValueError:
        raise ValueError(f"{name} is {value!r}. Give a timedelta or a number of minutes.") from None
