import json
from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise
from pathlib import Path

import msgspec
import pytest
from dateutil.relativedelta import FR, relativedelta
from hypothesis import given, settings
from hypothesis import strategies as st

from tradewind.model.schedules import Continuous, Cron, Events, Every, Interval, Once, Schedule, Span, Window
from tradewind.sdk.timetables import schedule_of, timetable_for
from tradewind.timetables import manual_interval, next_slot, slots_between
from tradewind.timetables.cron import CronTicks
from tradewind.timetables.steps import to_span

ROWS = [json.loads(line) for line in (Path(__file__).parents[1] / "conformance/schedules.jsonl").open()]
LATER = datetime(2040, 1, 1, tzinfo=UTC)
DAILY = Cron(("0 0 * * *",))


def at(text):
    return text and datetime.fromisoformat(text).replace(tzinfo=UTC)


def slots(schedule, window, now=LATER, count=8):
    def series():
        last = None
        while slot := next_slot(schedule, last, window, now):
            yield slot
            last = slot.interval

    return list(islice(series(), count))


def starts(*arguments, **options):
    return [slot.interval.start.isoformat()[:16] for slot in slots(*arguments, **options)]


def slots_of(row):
    given = timedelta(**row["schedule"]) if isinstance(row["schedule"], dict) else row["schedule"]
    schedule = schedule_of(timetable_for(given, row["timezone"], intervals=row["airflow"].startswith("2")))
    schedule = msgspec.json.decode(msgspec.json.encode(schedule), type=Schedule)
    return slots(schedule, Window(at(row["start_date"]), at(row["end_date"]), row["catchup"]), at(row["now"]))


def label(row):
    return f"{row['airflow']} {row['schedule']} {row['timezone']}"


@pytest.mark.parametrize("row", [row for row in ROWS if "doubtful" not in row], ids=label)
def test_runs_are_those_that_airflow_makes(row):
    found = [(slot.interval.start, slot.interval.end, slot.run_after) for slot in slots_of(row)]
    expected = [
        [at(run[key]) for key in ("data_interval_start", "data_interval_end", "run_after")] for run in row["runs"]
    ]
    assert found == list(map(tuple, expected))
    assert all(type(moment) is datetime and moment.tzinfo is UTC for times in found for moment in times)


DOUBTFUL = {
    "2024-03-10": "06:00 06:30 07:00 07:30 05:00 05:30 06:00 06:30",
    "2024-03-30": "00:00 00:30 01:00 01:30 23:00 23:30 00:00 00:30",
    "2024-10-05": "12:30 13:30 14:30 16:00 17:00 18:00 19:00 20:00",
    "2024-04-06": "12:00 13:00 14:00 15:30 16:30 17:30 18:30 19:30",
}


@pytest.mark.parametrize("row", [row for row in ROWS if "doubtful" in row], ids=label)
def test_no_slot_is_skipped_or_repeated_where_airflow_does_so(row):
    found = slots_of(row)
    assert " ".join(f"{slot.interval.start:%H:%M}" for slot in found) == DOUBTFUL[row["start_date"][:10]]
    assert all(one.interval.end == other.interval.start for one, other in pairwise(found))


def test_a_range_of_hours_follows_the_change_to_summer_time():
    schedule = Cron(("0 7-8 * * *",), "America/Los_Angeles")
    expected = ["2020-03-07T15:00", "2020-03-07T16:00", "2020-03-08T14:00", "2020-03-08T15:00"]
    assert starts(schedule, Window(at("2020-03-07")), count=4) == expected


def test_the_next_run_can_be_asked_for_at_any_minute_of_a_short_day():
    schedule = Cron(("20 */4 * * *",), "America/Los_Angeles")
    ends = set()
    for minute in range(24 * 60):
        now = at("2023-03-12T08:00") + timedelta(minutes=minute)
        slot = next_slot(schedule, None, Window(at("2023-01-01"), catchup=False), now)
        assert slot.interval.start < slot.interval.end <= now
        ends.add(f"{slot.interval.end:%dT%H:%M}")
    assert ends == {"12T04:20", "12T08:20", "12T11:20", "12T15:20", "12T19:20", "12T23:20", "13T03:20", "13T07:20"}


@pytest.mark.parametrize("intervals", [True, False])
def test_a_paused_weekly_job_without_catchup_is_due_at_most_once(intervals):
    schedule = Cron(("0 18 * * FRI",), intervals=intervals)
    window, monday = Window(at("2024-01-01"), catchup=False), at("2024-03-11T09:00")
    last = manual_interval(schedule, at("2024-02-23T18:00"))
    due = next_slot(schedule, last, window, monday)
    assert due.run_after == at("2024-03-08T18:00")
    assert next_slot(schedule, due.interval, window, monday).run_after == at("2024-03-15T18:00")


@settings(deadline=None, database=None)
@given(
    st.sampled_from(["*/20 * * * *", "45 2 * * *", "0,45 1-3 * * *", "15 */2 * * *", "0 0 * * *", "0 * * * * 10,40"]),
    st.sampled_from(
        [
            ("America/New_York", "2024-03-10T07:00"),
            ("America/New_York", "2024-11-03T06:00"),
            ("Australia/Lord_Howe", "2024-10-05T15:30"),
            ("Australia/Lord_Howe", "2024-04-06T15:00"),
            ("America/Sao_Paulo", "2018-11-04T03:00"),
        ]
    ),
    st.timedeltas(timedelta(hours=-5), timedelta(hours=5)),
)
def test_ticks_are_the_same_forwards_and_backwards_around_a_change_of_the_clocks(expression, change, offset):
    ticks, moment = CronTicks((expression,), change[0]), at(change[1]) + offset
    past, coming = ticks.at_or_before(moment), ticks.after(moment)
    assert past <= moment < coming
    assert (ticks.after(past), ticks.before(coming)) == (coming, past)


def test_a_changed_schedule_never_reuses_a_logical_date():
    hourly_run = Interval(at("2024-01-05T10:00"), at("2024-01-05T11:00"))
    assert next_slot(DAILY, hourly_run, Window(at("2024-01-01")), LATER).interval.start == at("2024-01-06")


def test_several_expressions_share_a_tick_once():
    schedule = Cron(("0 6 * * *", "0 6,18 * * *"), intervals=False)
    assert starts(schedule, Window(at("2024-01-01")), count=2) == ["2024-01-01T06:00", "2024-01-01T18:00"]


@pytest.mark.parametrize(
    ("choice", "now", "day"),
    [(False, "01:00", 5), (False, "12:00", 6), (True, "12:00", 5), (600.0, "00:09", 5), (600.0, "00:11", 6)],
)
def test_run_immediately_decides_the_first_run_of_a_dag_without_a_start_date(choice, now, day):
    schedule = Cron(("0 0 * * *",), intervals=False, run_immediately=choice)
    assert next_slot(schedule, None, Window(catchup=False), at(f"2024-01-05T{now}")).run_after.day == day


def test_calendar_steps_survive_being_stored():
    step = to_span(relativedelta(months=1, day=1, weekday=FR(1)))
    schedule = msgspec.json.decode(msgspec.json.encode(Every(step)), type=Schedule)
    assert starts(schedule, Window(at("2024-01-05")), count=3)[1:] == ["2024-02-02T00:00", "2024-03-01T00:00"]


def test_monthly_steps_without_catchup_keep_the_day_of_the_start_date():
    schedule = Every(to_span(relativedelta(months=1)))
    assert starts(schedule, Window(at("2023-01-15"), catchup=False), at("2024-03-20"), 1) == ["2024-02-15T00:00"]


def test_continuous_runs_join_up_and_have_distinct_dates():
    window = Window(at("2024-01-02"))
    first = next_slot(Continuous(), None, window, at("2024-01-01"))
    second = next_slot(Continuous(), first.interval, window, at("2024-01-03"))
    third = next_slot(Continuous(), second.interval, window, at("2024-01-04"))
    assert first.run_after == at("2024-01-02")
    assert first.interval.start < second.interval.start
    assert third.interval == Interval(at("2024-01-03"), at("2024-01-04"))


def test_events_run_once_each_within_the_window():
    events = Events(tuple(at(f"2024-01-0{day}") for day in (1, 3, 5, 7)), restrict=True)
    assert starts(events, Window(at("2024-01-02"), at("2024-01-05"))) == ["2024-01-03T00:00", "2024-01-05T00:00"]
    assert starts(events, Window(catchup=False), at("2024-01-06")) == ["2024-01-07T00:00"]
    assert manual_interval(events, at("2024-01-04")).start == at("2024-01-03")


def test_a_triggered_run_covers_the_last_whole_interval():
    assert manual_interval(DAILY, at("2024-03-05T10:00")) == Interval(at("2024-03-04"), at("2024-03-05"))
    assert manual_interval(DAILY, at("2024-03-05")) == Interval(at("2024-03-04"), at("2024-03-05"))
    assert manual_interval(Every(Span(3600)), at("2024-03-05T10:10")).start == at("2024-03-05T09:10")


@pytest.mark.parametrize(
    ("schedule", "days"),
    [(DAILY, [2, 3, 4]), (Cron(("0 0 * * *",), intervals=False, lookback=Span(86400)), [2, 3, 4]), (Once(), [2])],
)
def test_a_range_includes_the_logical_dates_at_both_ends(schedule, days):
    assert [slot.interval.start.day for slot in slots_between(schedule, at("2024-01-02"), at("2024-01-04"))] == days
