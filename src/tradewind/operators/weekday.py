"""Waiting for a day of the week, and branching on one."""

from __future__ import annotations

from collections.abc import Iterable
from enum import IntEnum
from typing import TYPE_CHECKING, Any

from tradewind.operators.branch import ConditionBranchOperator
from tradewind.operators.clock import run_date
from tradewind.sdk import timezone
from tradewind.sdk.operator import BaseOperator
from tradewind.sdk.sensor import BaseSensorOperator

if TYPE_CHECKING:
    from tradewind.sdk.context import Context


class WeekDay(IntEnum):
    MONDAY = 1
    TUESDAY = 2
    WEDNESDAY = 3
    THURSDAY = 4
    FRIDAY = 5
    SATURDAY = 6
    SUNDAY = 7

    @classmethod
    def get_weekday_number(cls, week_day_str: str) -> WeekDay:
        try:
            return cls[week_day_str.strip().upper()]
        except KeyError:
            raise AttributeError(f"{week_day_str!r} is not a day of the week. Use a name such as 'Monday'.") from None

    @classmethod
    def convert(cls, day: str | WeekDay) -> WeekDay:
        return cls.get_weekday_number(day) if isinstance(day, str) else cls(day)

    @classmethod
    def validate_week_day(cls, week_day: Days) -> set[WeekDay]:
        return {cls.convert(day) for day in ([week_day] if isinstance(week_day, str | int) else week_day)}


Days = str | WeekDay | Iterable[str | WeekDay]


class _OnDays(BaseOperator):
    def __init__(
        self,
        *,
        week_day: Days,
        use_task_logical_date: bool = False,
        use_task_execution_day: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.week_day = week_day
        self.use_task_logical_date = use_task_logical_date or use_task_execution_day
        self._days = WeekDay.validate_week_day(week_day)


class BranchDayOfWeekOperator(_OnDays, ConditionBranchOperator):
    """Branches on whether today in the DAG's time zone, or the run's logical date, is one of some days."""

    def holds(self, context: Context) -> bool:
        date = run_date(context) if self.use_task_logical_date else timezone.utcnow().astimezone(self.dag.timezone)
        return date.isoweekday() in self._days


class DayOfWeekSensor(_OnDays, BaseSensorOperator):
    """Waits until today in UTC, or the run's logical date, is one of some days."""

    def poke(self, context: Context) -> bool:
        date = run_date(context) if self.use_task_logical_date else timezone.utcnow()
        return date.isoweekday() in self._days
