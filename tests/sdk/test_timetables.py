from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pendulum
import pytest
from dateutil.relativedelta import relativedelta

from tradewind.model.schedules import Cron, Custom, Every, Span
from tradewind.sdk import timezone as dates
from tradewind.sdk.exceptions import AirflowTimetableInvalid
from tradewind.sdk.timetables import (
    CronDataIntervalTimetable,
    CronTriggerTimetable,
    MultipleCronTriggerTimetable,
    TimeRestriction,
    schedule_of,
    timetable_for,
)


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        ("0 0 30 2 *", "never fires"),
        ("61 * * * *", "not a valid cron"),
        ("daily", "@daily"),
        ("0 0 1 1 * 0 2030", "names a year"),
        ("None", "without quotes"),
        (timedelta(0), "forward"),
        (relativedelta(day=1, hour=3), "forward"),
        (timedelta.max, "too long"),
        (5, "not a schedule"),
    ],
)
def test_a_bad_schedule_is_refused_when_the_dag_is_built(schedule, message):
    with pytest.raises(AirflowTimetableInvalid, match=message):
        timetable_for(schedule, "UTC", intervals=True)


@pytest.mark.parametrize(
    ("zone", "stored"),
    [("utc", "UTC"), (UTC, "UTC"), (ZoneInfo("Asia/Tokyo"), "Asia/Tokyo"), (timezone(timedelta(hours=2)), 7200)],
)
def test_zones_of_every_kind_are_stored(zone, stored):
    assert schedule_of(timetable_for(" @Daily ", zone, intervals=True)) == Cron(("0 0 * * *",), stored)


def test_an_unknown_zone_is_refused():
    with pytest.raises(AirflowTimetableInvalid, match="not a time zone"):
        CronTriggerTimetable("@daily", timezone="Mars/Olympus")


def test_built_in_timetables_are_data():
    timetable = MultipleCronTriggerTimetable("0 1 * * *", "30 2 * * *", timezone="UTC", interval=timedelta(hours=1))
    assert schedule_of(timetable) == Cron(("0 1 * * *", "30 2 * * *"), intervals=False, lookback=Span(3600))
    months = schedule_of(timetable_for(pendulum.duration(months=1), "UTC", intervals=True))
    assert months == Every(Span(calendar=(("months", 1), ("seconds", 0))))


def test_a_subclass_is_custom_and_its_overrides_count():
    class NoFirsts(CronDataIntervalTimetable):
        def _get_next(self, current):
            tick = super()._get_next(current)
            return self._get_next(tick) if tick.day == 1 else tick

    timetable = NoFirsts("@daily", "UTC")
    restriction = TimeRestriction(pendulum.datetime(2024, 1, 31), None, True)
    info = timetable.next_dagrun_info(last_automated_data_interval=None, restriction=restriction)
    assert (info.logical_date.to_date_string(), info.run_after.to_date_string()) == ("2024-01-31", "2024-02-02")
    assert schedule_of(timetable) == Custom("0 0 * * *")


def test_naive_times_are_placed_as_airflow_places_them():
    paris = dates.parse_timezone("Europe/Paris")
    repeated = dates.make_aware(datetime(2024, 10, 27, 2, 30), paris)
    assert dates.convert_to_utc(repeated).isoformat() == "2024-10-27T01:30:00+00:00"
    assert dates.make_naive(repeated, paris) == datetime(2024, 10, 27, 2, 30)
    assert dates.td_format(timedelta(days=1, seconds=61)) == "1d:1M:1s"


def test_the_old_date_helpers_step_and_round():
    start = datetime(2024, 1, 1, tzinfo=UTC)
    assert [date.day for date in dates.date_range(start, start + timedelta(days=2), delta="@daily")] == [1, 2, 3]
    assert [date.day for date in dates.date_range(start, num=-2, delta=timedelta(days=1))] == [31, 1]
    assert dates.round_time(start + timedelta(hours=13), timedelta(days=1)) == start + timedelta(days=1)
    assert dates.round_time(start + timedelta(days=9), relativedelta(months=1)) == start
