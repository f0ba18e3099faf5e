from datetime import UTC, datetime

import pytest

from tradewind.model.jobs import ManualSlot, NextSlot, SlotsBetween
from tradewind.model.schedules import Interval, Slot
from tradewind.runner.questions import answer
from tradewind.sdk.dag import DAG
from tradewind.sdk.exceptions import AirflowTimetableInvalid
from tradewind.sdk.timetables import DagRunInfo, DataInterval, Timetable


def day(number):
    return datetime(2024, 1, number, tzinfo=UTC)


class EveryOtherDay(Timetable):
    def next_dagrun_info(self, *, last_automated_data_interval, restriction):
        start = last_automated_data_interval.end if last_automated_data_interval else restriction.earliest
        return DagRunInfo.interval(start, start.add(days=2))

    def infer_manual_data_interval(self, *, run_after):
        return DataInterval(run_after.subtract(days=2), run_after)


def ask(timetable, question):
    return answer(DAG("d", schedule=timetable, start_date=day(1), catchup=True), question).slots


def test_a_users_timetable_answers_in_plain_data():
    [first] = ask(EveryOtherDay(), NextSlot("d", None))
    assert first == Slot(Interval(day(1), day(3)), day(3))
    assert type(first.run_after) is type(first.interval.start) is datetime
    assert ask(EveryOtherDay(), NextSlot("d", first.interval))[0].run_after == day(5)
    assert ask(EveryOtherDay(), ManualSlot("d", day(9))) == (Slot(Interval(day(7), day(9)), day(9)),)


def test_a_range_ends_even_if_the_timetable_does_not():
    assert [slot.interval.start.day for slot in ask(EveryOtherDay(), SlotsBetween("d", day(2), day(6)))] == [2, 4, 6]


def test_a_timetable_that_does_not_move_on_is_an_error():
    class Stuck(Timetable):
        def next_dagrun_info(self, **_):
            return DagRunInfo.exact(day(1))

    with pytest.raises(AirflowTimetableInvalid, match="Stuck does not move on"):
        ask(Stuck(), SlotsBetween("d", day(1), day(6)))


def test_a_timetable_may_name_its_runs():
    class Named(EveryOtherDay):
        def generate_run_id(self, *, run_type, logical_date, **_):
            return f"{run_type}_{logical_date.day}"

    assert ask(Named(), NextSlot("d", None))[0].run_id == "scheduled_1"
