"""Pausing, unpausing and deleting DAGs."""

from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice

from tradewind.model.records import DagRecord, Run
from tradewind.model.requests import FindRuns
from tradewind.model.schedules import Interval, Slot
from tradewind.model.states import ACTIVE
from tradewind.service import lookup, slots
from tradewind.service import runs as run_service
from tradewind.store import backfills, dags, runs
from tradewind.store.database import Db, Store

_LOOK_AHEAD = 1000


@dataclass(frozen=True)
class Unpausing:
    """What starts as soon as a DAG is unpaused."""

    record: DagRecord
    at: datetime
    missed: list[Slot]  # the runs that its schedule will create
    more: bool  # there are too many to list them all
    waiting: list[Run]  # that exist already


def pause(db: Db, dag_id: str) -> bool:
    """Running tasks finish, and no others start. Returns whether this changed anything."""
    if lookup.dag(db, dag_id).paused:
        return False
    dags.set_paused(db, dag_id, True)
    return True


def preview_unpause(store: Store, dag_id: str) -> Unpausing:
    """Call this outside any transaction, as it may have to ask the DAG's timetable."""
    with store.read() as db:
        record = lookup.present_dag(db, dag_id)
    now = datetime.now(UTC)
    due = list(islice(slots.missed(store, record, now), _LOOK_AHEAD + 1))
    with store.read() as db:
        dates = tuple(slot.interval.start for slot in due)
        taken = {run.logical_date for run in runs.find(db, FindRuns(dag_id, logical_dates=dates))}
        waiting = [run for run in runs.find(db, FindRuns(dag_id, states=tuple(ACTIVE))) if run.backfill is None]
    missed = [slot for slot in due[:_LOOK_AHEAD] if slot.interval.start not in taken]
    return Unpausing(record, now, missed, len(due) > _LOOK_AHEAD, waiting)


def unpause(db: Db, dag_id: str, *, skip_to: Interval | None = None) -> bool:
    """Returns whether it was paused. With `skip_to`, from `slots.last_missed`, the missed runs are never created."""
    if not lookup.present_dag(db, dag_id).paused:
        return False
    if skip_to:
        dags.set_last(db, dag_id, skip_to)
    dags.set_paused(db, dag_id, False)
    return True


def preview_delete(db: Db, dag_id: str) -> dict[str, list[Run]]:
    """The DAG and its SubDAGs, each with its runs."""
    lookup.dag(db, dag_id)
    parents = {each.spec.dag_id: each.spec.parent for each in dags.outlines(db)}
    family = [dag_id]
    for member in family:
        family.extend(child for child, parent in parents.items() if parent == member and child not in family)
    return {member: runs.find(db, FindRuns(member)) for member in family}


def delete(db: Db, dag_id: str) -> list[Run]:
    """Forget the DAG and its history. Once that is committed, give the runs that it returns to `runs.remove_logs`."""
    family = preview_delete(db, dag_id)
    for member, history in family.items():
        for run in history:
            run_service.delete(db, run)
        backfills.remove_of_dag(db, member)
        dags.remove(db, member)
    return [run for history in family.values() for run in history]
