"""Importing from Airflow's database."""

import os
from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress

from tradewind.model.records import DagRecord
from tradewind.service import files, lookup
from tradewind.service.moving.belongings import Belongings
from tradewind.service.moving.history import History
from tradewind.service.moving.report import Report
from tradewind.store import dags, imported
from tradewind.store.airflow import rows
from tradewind.store.airflow.source import Source
from tradewind.store.database import Store

_DIALECT = "TRADEWIND__CORE__AIRFLOW_DIALECT"

Progress = Callable[[int, int], None]  # how many more runs have been looked at, and how many there are


class _Undo(Exception):
    pass


def import_airflow(
    store: Store,
    source: Source,
    fernet_key: str | None = None,
    dag_ids: Collection[str] = (),
    *,
    dry_run: bool = False,
    overwrite: bool = False,
    progress: Progress = lambda *_: None,
) -> Report:
    """With `dag_ids`, only their history. It can be interrupted at any point, and repeated."""
    report, counts, paused = Report(), rows.run_counts(source), rows.paused(source)
    known = sorted({*counts, *paused})
    for dag_id in set(dag_ids).difference(known):
        raise lookup.not_found(f"Airflow's database has no DAG {dag_id!r}.", dag_id, known)
    _set_dialect(store, source, report, dry_run)
    key = fernet_key or store.settings.fernet_key
    with suppress(_Undo), store.write() as db:
        Belongings(source, report, key, overwrite).bring(db)
        if dry_run:
            raise _Undo
    if not dry_run:
        _hold(store, known)
        files.refresh(store)  # only now, as files may read Variables
    chosen = sorted(set(dag_ids)) or known
    total = sum(counts.get(dag_id, 0) for dag_id in chosen)
    records = {each.spec.dag_id: each for each in _rehearse_loading(store, source, key)} if dry_run else {}
    with store.read() as db:
        records |= {dag_id: record for dag_id in chosen if (record := dags.get(db, dag_id))}
        marks, running = imported.marks(db, imported.DAG), {e.spec.dag_id for e in dags.outlines(db) if not e.paused}
    for dag_id in chosen:
        if dag_id not in records:
            if dag_id in counts:
                why = "No file that loads here defines it. See `tradewind dags list-import-errors`, then import again."
                report.leave(f"The history of {dag_id}", why)
                progress(counts[dag_id], total)
            continue
        arrived, is_part = marks.get(dag_id) == imported.ARRIVED, records[dag_id].spec.parent
        live = arrived and dag_id in running and not is_part
        if live and not paused.get(dag_id, True):
            report.leave(f"DAG {dag_id}", "It is unpaused both here and in Airflow. If Airflow runs, pause it there.")
        History(store, source, records[dag_id], report, dry_run, live, lambda runs: progress(runs, total)).bring()
        report.brought["DAG"] += not arrived
    return report


def _set_dialect(store: Store, source: Source, report: Report, dry_run: bool) -> None:
    settings = store.settings
    if settings.dialect is None:
        report.dialect = source.major
        if not dry_run:
            settings.save("core", "airflow_dialect", source.major)
    elif settings.dialect != source.major:
        why = f"[core] airflow_dialect is {settings.dialect}, and this is Airflow {source.major}. Schedules may differ."
        report.leave("The dialect", why)


def _hold(store: Store, dag_ids: Collection[str]) -> None:
    """Pause those whose history is yet to come, now or when their files first load."""
    with store.write() as db:
        marks, here = imported.marks(db, imported.DAG), {each.spec.dag_id: each for each in dags.outlines(db)}
        for dag_id in dag_ids:
            if marks.get(dag_id) != imported.ARRIVED or dag_id not in here:
                imported.mark(db, imported.DAG, dag_id, imported.AWAITED)
                if dag_id in here and not here[dag_id].spec.parent:
                    dags.set_paused(db, dag_id, True, imported.NOT_IMPORTED)


def _rehearse_loading(store: Store, source: Source, key: str | None) -> list[DagRecord]:
    """The DAGs as they would load with Airflow's Variables and dialect, in throwaway stores."""
    if not store.settings.dags_folder.exists():
        return []
    with files.scratch_store(store) as stand_in, ExitStack() as undo:
        with stand_in.write() as db:
            Belongings(source, Report(), key, overwrite=True).bring(db)
        if store.settings.dialect is None:  # files are evaluated in other processes
            os.environ[_DIALECT] = str(source.major)
            undo.callback(os.environ.pop, _DIALECT)
        with files.preview(stand_in, store.settings.dags_folder) as loaded, loaded.read() as db:
            return dags.every(db)
