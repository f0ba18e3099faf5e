"""Answers for the scheduler from a DAG's own timetable, which only a process that evaluated the file can ask."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime
from itertools import takewhile
from typing import TYPE_CHECKING

from tradewind.model.jobs import ManualSlot, NextSlot, Slots, SlotsBetween
from tradewind.model.naming import check_length
from tradewind.model.schedules import Interval, Slot, Window
from tradewind.sdk.describe import describe
from tradewind.sdk.exceptions import AirflowTimetableInvalid
from tradewind.sdk.state import DagRunType
from tradewind.sdk.timetables import DataInterval, TimeRestriction, Timetable, to_data_interval, to_interval
from tradewind.sdk.timezone import convert_to_utc
from tradewind.timetables.ticks import plain_utc

if TYPE_CHECKING:
    from tradewind.sdk.dag import DAG


def answer(dag: DAG, question: NextSlot | SlotsBetween | ManualSlot) -> Slots:
    timetable = dag.timetable
    match question:
        case NextSlot(last=last):
            slot = next(_slots(timetable, last, describe(dag).window, DagRunType.SCHEDULED), None)
            return Slots((slot,) if slot else ())
        case SlotsBetween(earliest=earliest, latest=latest):
            slots = _slots(timetable, None, Window(earliest, latest), DagRunType.BACKFILL_JOB)
            in_time = takewhile(lambda slot: slot.interval.start <= latest, slots)
            return Slots(tuple(slot for slot in in_time if slot.interval.start >= earliest))
        case ManualSlot(run_after=run_after):
            interval = timetable.infer_manual_data_interval(run_after=convert_to_utc(run_after))
            return Slots((_slot(timetable, interval, run_after, DagRunType.MANUAL),))


def _slots(timetable: Timetable, last: Interval | None, window: Window, run_type: DagRunType) -> Iterator[Slot]:
    restriction = TimeRestriction(convert_to_utc(window.earliest), convert_to_utc(window.latest), window.catchup)
    while info := timetable.next_dagrun_info(
        last_automated_data_interval=to_data_interval(last) if last else None, restriction=restriction
    ):
        slot = _slot(timetable, info.data_interval, info.run_after, run_type)
        if last and slot.interval.start <= last.start:
            raise AirflowTimetableInvalid(
                f"{type(timetable).__name__} does not move on: after the interval that starts at {last.start}, it "
                f"gave one that starts at {slot.interval.start}. Return a later one, or None."
            )
        yield slot
        last = slot.interval


def _slot(timetable: Timetable, covered: DataInterval | None, run_after: datetime, run_type: DagRunType) -> Slot:
    run_after = convert_to_utc(run_after)
    interval = to_interval(covered or DataInterval.exact(run_after))
    if interval.end < interval.start:
        raise AirflowTimetableInvalid(
            f"{type(timetable).__name__} gave an interval that ends at {interval.end}, before its start at "
            f"{interval.start}."
        )
    run_id = None
    if type(timetable).generate_run_id is not Timetable.generate_run_id:
        dates = to_data_interval(interval)
        logical_date = run_after if run_type is DagRunType.MANUAL else dates.start
        run_id = timetable.generate_run_id(
            run_type=run_type, logical_date=logical_date, run_after=run_after, data_interval=dates
        )
        check_length(f"a run id from {type(timetable).__name__}.generate_run_id", run_id or "")
    return Slot(interval, plain_utc(run_after), run_id)
