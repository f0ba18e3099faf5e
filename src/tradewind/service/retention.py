"""Deleting old history and logs, a little at a time, and none that decides what runs."""

import shutil
import time
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from tradewind.model.records import DagRecord, Run
from tradewind.model.schedules import Unscheduled
from tradewind.model.states import RunState, RunType
from tradewind.service.runs import remove_logs
from tradewind.settings import Settings
from tradewind.store import dags, retention, runs, tables
from tradewind.store.database import Db, Store

_PAGE = 100  # runs
_ROWS = 2000  # task instances or events that go in one transaction
_PAUSE = 0.05  # seconds for which the write lock is then left to others

# A run looks back to the last run of each kind: for `depends_on_past`, or for `prev_start_date_success` and the like.
_KINDS = frozenset({"any", "dated", "in series", "successful", "dated and successful"})


class _Place(NamedTuple):
    """How far a walk back through a DAG's runs has got, and which kinds of run the ones after it still look for."""

    date: datetime
    pk: int = 0
    sought: frozenset[str] = _KINDS


def clean(
    store: Store, before: datetime, dag_ids: Collection[str] | None = None, *, dry_run: bool = False
) -> Iterator[Counter[str]]:
    """Yields what each batch deleted, and may be left at any of them. With `dag_ids`, only those DAGs' runs go."""
    with store.read() as db:
        chosen = [each.spec.dag_id for each in dags.outlines(db)] if dag_ids is None else dag_ids
    for dag_id in chosen:
        yield from _clean_runs(store, dag_id, before, dry_run)
    for noun, table in {"asset event": tables.asset_event, "audit event": tables.audit}.items():
        ids = [0]
        while dag_ids is None:
            with store.read() as db:
                if not (ids := retention.old_rows(db, table, before, ids[-1], _ROWS)):
                    break
            if not dry_run:
                with store.write() as db:
                    retention.remove_rows(db, table, ids)
                time.sleep(_PAUSE)
            yield Counter({noun: len(ids)})


def clean_logs(store: Store, before: datetime, *, dry_run: bool = False) -> Iterator[Counter[str]]:
    """The logs of runs that ended before then, and any as old whose run has gone."""
    folders = iter(log_folders(store.settings).items())
    while page := dict(islice(folders, _ROWS)):
        with store.read() as db:
            spared = retention.in_use(db, list(page), before)
        for pk in page.keys() - spared:
            with suppress(FileNotFoundError):  # another clean got there first
                if page[pk].stat().st_mtime < before.timestamp():
                    if not dry_run:
                        shutil.rmtree(page[pk])
                    yield Counter({"log folder": 1})


def log_folders(settings: Settings) -> dict[int, Path]:
    """By run."""
    return {int(each.name): each for each in settings.log_folder.glob("[0-9]*/*/") if each.name.isdecimal()}


def _clean_runs(store: Store, dag_id: str, before: datetime, dry_run: bool) -> Iterator[Counter[str]]:
    place = _Place(before)
    while True:
        with store.read() as db:
            page = list(_judge(db, dag_id, before, place))
        if not page:
            return
        gone = [run for run, spare, _ in page if spare]
        if gone and not dry_run:
            gone, place = _take_turn(store, dag_id, before, place)
            remove_logs(store.settings, gone)
            time.sleep(_PAUSE)
        else:
            place = page[-1][2]
        yield Counter(run=len(gone))


def _take_turn(store: Store, dag_id: str, before: datetime, start: _Place) -> tuple[list[Run], _Place]:
    """Runs are judged again under the lock, as someone may have cleared one."""
    gone, place, rows = [], start, 0
    with store.write() as db:
        page = list(_judge(db, dag_id, before, start))
        sizes = retention.sizes(db, [run.pk for run, spare, _ in page if spare])
        for run, spare, reached in page:
            place = reached
            if spare:
                gone.append(run)
            if (rows := rows + sizes.get(run.pk, 0)) >= _ROWS:
                break
        runs.remove(db, *(run.pk for run in gone))
    return gone, place


def _judge(db: Db, dag_id: str, before: datetime, place: _Place) -> Iterator[tuple[Run, bool, _Place]]:
    """The next runs back from `place`, each with whether it can be spared, and the place after it."""
    page = retention.runs_before(db, dag_id, place.date, place.pk, _PAGE)
    if not page or not (found := dags.outlines(db, tables.dag.c.dag_id == dag_id)):
        return
    in_use = retention.in_use(db, [run.pk for run in page], before)
    awaited, ranges, sought = retention.awaited_sources(db, dag_id), retention.backfilling(db, dag_id), place.sought
    for run in page:
        needed = (
            run.pk in in_use
            or run.run_id in awaited
            or any(start <= run.date <= end for start, end in ranges)  # resuming would fill the gap
            or _holds_off_schedule(found[0], run)
        )
        spare = not needed and not sought & _kinds(run)
        sought = _KINDS if needed else sought - _kinds(run)
        yield run, spare, _Place(run.date, run.pk, sought)


def _kinds(run: Run) -> set[str]:
    dated, successful = run.logical_date is not None, run.state is RunState.SUCCESS
    fits = {
        "any": True,
        "dated": dated,
        "in series": dated and run.run_type is not RunType.MANUAL,
        "successful": successful,
        "dated and successful": dated and successful,
    }
    return {kind for kind in _KINDS if fits[kind]}


def _holds_off_schedule(dag: DagRecord, run: Run) -> bool:
    """Whether the schedule has yet to reach its date, and would make a run for it if there were none."""
    if run.logical_date is None or (dag.last and run.logical_date <= dag.last.start):
        return False
    goes_on = dag.next is not None or (dag.last is None and not isinstance(dag.spec.schedule, Unscheduled))
    return goes_on or run.run_type in (RunType.SCHEDULED, RunType.BACKFILL)
