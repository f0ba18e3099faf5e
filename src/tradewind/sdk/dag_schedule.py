"""The part of a DAG that says when it runs, and what its dialect decides about that."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from tradewind import settings
from tradewind.sdk import timezone
from tradewind.sdk.arguments import NOTSET, InvalidValue
from tradewind.sdk.asset_schedules import AssetTriggeredTimetable
from tradewind.sdk.assets import BaseAsset
from tradewind.sdk.timetables import DagRunInfo, DataInterval, TimeRestriction, Timetable, timetable_for

if TYPE_CHECKING:
    from tradewind.sdk.operator import BaseOperator


class Scheduled:
    dag_id: str
    dialect: int
    timezone: Any
    start_date: datetime | None
    end_date: datetime | None
    task_dict: dict[str, BaseOperator]
    timetable: Timetable

    def _set_schedule(self, schedule: Any, catchup: bool | None) -> None:
        # For the error about a file that could be in either dialect: what the other one would do differently.
        self.left_to_dialect: list[str] = []
        self._schedule_given = schedule is not NOTSET
        if schedule is NOTSET:
            self.left_to_dialect.append("schedule=")
            schedule = timedelta(days=1) if self.dialect == 2 else None
        self.schedule = schedule

        if isinstance(schedule, BaseAsset | list | tuple | set):
            self.timetable = AssetTriggeredTimetable(schedule) if schedule else self._timetable(None, False)
        elif hasattr(schedule, "next_dagrun_info"):
            self.timetable = schedule
        elif schedule is None or (isinstance(schedule, str) and schedule in ("@once", "@continuous")):
            self.timetable = self._timetable(schedule, False)
        else:
            kind = "cron" if isinstance(schedule, str) else "delta"
            self.timetable = self._timetable(schedule, self._setting(f"create_{kind}_data_intervals"))

        if catchup is None:
            catchup = self._setting(
                "catchup_by_default", matters=self.timetable.periodic and self.timetable.can_be_scheduled
            )
        self.catchup = catchup

    def _timetable(self, schedule: Any, intervals: bool) -> Timetable:
        return timetable_for(schedule, self.timezone, intervals=intervals)

    def _setting(self, key: str, matters: bool = True) -> bool:
        """A switch of Airflow's that is on in dialect 2 and off in dialect 3, unless the site sets it."""
        if (chosen := settings.current().getboolean("scheduler", key, fallback=None)) is not None:
            return chosen
        if matters:
            self.left_to_dialect.append(f"[scheduler] {key}")
        return self.dialect == 2

    @property
    def schedule_interval(self) -> Any:
        return self.timetable.summary if self.schedule is self.timetable else self.schedule

    @schedule_interval.setter
    def schedule_interval(self, schedule: Any) -> None:
        self._set_schedule(schedule, self.catchup)

    @property
    def timetable_summary(self) -> str:
        return self.timetable.summary

    @property
    def time_restriction(self) -> TimeRestriction:
        """The span that holds the logical dates of all of its tasks."""
        tasks = self.task_dict.values()
        starts = [date for date in (self.start_date, *(task.start_date for task in tasks)) if date]
        ends = [task.end_date for task in tasks if task.end_date]
        latest = self.end_date or (max(ends) if ends and len(ends) == len(tasks) else None)
        earliest = min(starts, default=None)
        return TimeRestriction(timezone.coerce_datetime(earliest), timezone.coerce_datetime(latest), self.catchup)

    def _check_schedule(self) -> None:
        self.timetable.validate()
        catches_up = self.catchup and self._schedule_given and self.timetable.can_be_scheduled
        if catches_up and self.time_restriction.earliest is None:
            raise InvalidValue(
                f"DAG {self.dag_id!r} has a schedule and catches up, but has no start_date to catch up from. "
                "Give it one, or pass catchup=False."
            )

    def next_dagrun_info(
        self, last_automated_dagrun: DataInterval | None, *, restricted: bool = True
    ) -> DagRunInfo | None:
        restriction = self.time_restriction if restricted else TimeRestriction(None, None, catchup=True)
        return self.timetable.next_dagrun_info(
            last_automated_data_interval=last_automated_dagrun, restriction=restriction
        )

    def iter_dagrun_infos_between(self, earliest: datetime | None, latest: datetime) -> Iterator[DagRunInfo]:
        """The scheduled runs whose logical dates lie in a range, with both ends included."""
        first = timezone.coerce_datetime(earliest) or self.time_restriction.earliest
        yield from self._runs_within(TimeRestriction(first, timezone.coerce_datetime(latest), catchup=True))

    def _runs_within(self, restriction: TimeRestriction) -> Iterator[DagRunInfo]:
        last = None
        while info := self.timetable.next_dagrun_info(last_automated_data_interval=last, restriction=restriction):
            yield info
            last = info.data_interval

    def get_run_dates(self, start_date: datetime, end_date: datetime | None = None) -> list[datetime]:
        runs = self.iter_dagrun_infos_between(start_date, end_date or timezone.utcnow())
        return [run.logical_date for run in runs if run.logical_date]

    date_range = get_run_dates

    def following_schedule(self, dttm: datetime) -> datetime | None:
        date = timezone.coerce_datetime(dttm)
        if not self.timetable.periodic:
            return None
        later = (run.logical_date for run in self._runs_within(TimeRestriction(date, None, catchup=True)))
        return next((timezone.convert_to_utc(found) for found in later if found and found > date), None)

    def previous_schedule(self, dttm: datetime) -> datetime | None:
        if not self.timetable.periodic:
            return None
        date = timezone.coerce_datetime(dttm)
        timetable = self.timetable if self.schedule is self.timetable else self._timetable(self.schedule, True)
        start, end = timetable.infer_manual_data_interval(run_after=date)
        return next((timezone.convert_to_utc(found) for found in (end, start) if found < date), None)

    def get_run_data_interval(self, run: Any) -> DataInterval:
        return DataInterval(run.data_interval_start, run.data_interval_end)
