"""The runs that a DAG's schedule calls for.

These take the store, not a transaction: a custom timetable is asked in another process, and no lock may wait for it.
"""

from collections.abc import Iterator
from datetime import datetime

from msgspec.structs import replace

from tradewind import timetables
from tradewind.model.jobs import NextSlot, SlotsBetween
from tradewind.model.records import DagRecord
from tradewind.model.schedules import Continuous, Cron, Custom, Interval, Slot
from tradewind.service import files
from tradewind.store.database import Store


def between(store: Store, record: DagRecord, earliest: datetime, latest: datetime) -> Iterator[Slot]:
    """Those whose logical dates lie in a range, both ends included."""
    if isinstance(record.spec.schedule, Custom):
        return iter(files.ask_timetable(store, record, SlotsBetween(record.spec.dag_id, earliest, latest)))
    return timetables.slots_between(record.spec.schedule, earliest, latest)


def upcoming(store: Store, record: DagRecord, now: datetime) -> Iterator[Slot]:
    """Those that follow the last scheduled run, perhaps without end."""
    slot = _after(store, record, record.last, now)
    while slot:
        yield slot
        if isinstance(record.spec.schedule, Continuous):  # the next depends on how long this one takes
            return
        slot = _after(store, record, slot.interval, now)


def missed(store: Store, record: DagRecord, now: datetime) -> Iterator[Slot]:
    """Those that are due already."""
    ask_at_once = isinstance(record.spec.schedule, Custom) and record.spec.window.catchup
    for slot in upcoming(store, record, now):
        if slot.run_after > now:
            return
        yield slot
        if ask_at_once:
            latest = min(now, record.spec.window.latest or now)
            later = between(store, record, slot.interval.start, latest)
            yield from (each for each in later if slot.run_after < each.run_after <= now)
            return


def last_missed(store: Store, record: DagRecord, now: datetime) -> Interval | None:
    schedule, window = record.spec.schedule, record.spec.window
    last = None
    if isinstance(schedule, Cron):  # its ticks do not depend on one another, so there is no need to walk them all
        recent = timetables.next_slot(schedule, record.last, replace(window, catchup=False), now)
        if recent and recent.run_after <= now:
            last = recent.interval
    for slot in missed(store, replace(record, last=last or record.last), now):
        last = slot.interval
    return last


def _after(store: Store, record: DagRecord, last: Interval | None, now: datetime) -> Slot | None:
    spec = record.spec
    if spec.parent:
        return None
    if isinstance(spec.schedule, Custom):
        return next(iter(files.ask_timetable(store, record, NextSlot(spec.dag_id, last))), None)
    return timetables.next_slot(spec.schedule, last, spec.window, now)
