"""`tradewind dags`: the commands about DAGs themselves."""

import sys
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Any

import click

from tradewind import timetables
from tradewind.cli import backfill, drawing, options, runs, site, trial
from tradewind.cli.output import confirm, count, note, pick, show
from tradewind.model.jobs import LoadError
from tradewind.model.naming import BUNDLE
from tradewind.model.records import DagRecord
from tradewind.model.schedules import Slot
from tradewind.service import dags as dag_service
from tradewind.service import lookup, slots
from tradewind.service.runs import remove_logs
from tradewind.store import dags as stored
from tradewind.store.database import Store
from tradewind.store.imported import NOT_IMPORTED

_SLOT_FIELDS = ("logical_date", "data_interval.start", "data_interval.end", "run_after")
_LISTED = 5

_by_regex = click.option(
    "--treat-dag-id-as-regex", "by_regex", is_flag=True, help="Take every DAG that DAG_ID matches."
)


@click.group(cls=options.Group, commands=[runs.trigger, runs.list_runs, runs.state, runs.clear, trial.test_dag])
def dags() -> None:
    """List, trigger, pause, test and delete DAGs."""


dags.add_command(backfill.run_and_wait, "backfill")
dags.add_command(drawing.show)


@dags.command("list")
@options.columns
@options.subdir
@options.bundle
@options.accepted("-l", "--local")
@options.output
def list_dags(columns: str | None, subdir: Path | None, output: str) -> None:
    """List the DAGs."""
    with site.dags_in(subdir) as store, store.read() as db:
        records = [record for record in stored.outlines(db) if record.present]
        rows, failed = [_details(record) for record in records], stored.failed_files(db)
    bundle = " bundle_name bundle_version" if store.settings.dialect == 3 else ""
    show(pick(rows, columns or f"dag_id fileloc owners is_paused{bundle}"), output)
    if held := sum(record.pause_reason == NOT_IMPORTED for record in records):
        note(f"{count(held, 'DAG')} started paused. {NOT_IMPORTED}")
    if failed:
        note(f"{count(len(failed), 'file')} could not be loaded. See `tradewind dags list-import-errors`.")


@dags.command("list-import-errors")
@options.subdir
@options.bundle
@options.accepted("-l", "--local")
@options.output
def list_import_errors(subdir: Path | None, output: str) -> None:
    """List the files that do not load, and exit with 1 if there are any."""
    with site.dags_in(subdir) as store, store.read() as db:
        failed = [(file.path, file.error) for file in stored.failed_files(db) if file.error]
    describe = _with_trace if output in ("json", "yaml") or click.get_current_context().meta["verbose"] else _one_line
    rows = [{"filepath": path, "error": describe(error), "line": error.line} for path, error in failed]
    show(rows, output, ["filepath", "error"])
    sys.exit(1 if failed else 0)


@dags.command()
@click.argument("dag_id")
@options.output
def details(dag_id: str, output: str) -> None:
    """Show a DAG's settings and its next run."""
    store = site.with_current_dags()
    with store.read() as db:
        record = lookup.dag(db, dag_id)
    if record.present and not record.broken:
        record.next = next(slots.upcoming(store, record, datetime.now(UTC)), None)
    row = _details(record)
    by_line = [{"property_name": name, "property_value": value} for name, value in row.items()]
    show([row] if output in ("json", "yaml") else by_line, output)


@dags.command()
@options.subdir
@options.bundle
@options.output
def report(subdir: Path | None, output: str) -> None:
    """Show how many DAGs and tasks each file defines."""
    with site.dags_in(subdir) as store, store.read() as db:
        files = stored.files(db)
        sizes = {record.spec.dag_id: len(record.spec.tasks) for record in stored.every(db)}
    rows = []
    for file in files:
        tasks = sum(sizes.get(dag_id, 0) for dag_id in file.dag_ids)
        rows.append({"file": file.path, "dag_num": len(file.dag_ids), "task_num": tasks, "dags": file.dag_ids})
    show(rows, output)


@dags.command()
@options.own_subdir
@options.bundle
@options.refused("--clear-only", because="Stored DAGs always follow their files. `dags delete` removes one.")
def reserialize() -> None:
    """Evaluate every DAG file again, changed or not."""
    with site.writing(site.with_current_dags(everything=True)) as db:
        loaded, failed = sum(record.present for record in stored.outlines(db)), stored.failed_files(db)
    click.echo(f"Loaded {count(loaded, 'DAG')}.")
    if failed:
        note(f"{count(len(failed), 'file')} could not be loaded. See `tradewind dags list-import-errors`.")


@dags.command("next-execution")
@click.argument("dag_id")
@click.option("-n", "--num-executions", type=click.IntRange(1, 10_000), default=1, help="How many runs to show.")
@click.option("--field", type=click.Choice(_SLOT_FIELDS), default="logical_date", help="Which date to show.")
@click.option("--table", is_flag=True, help="Show all of each run's dates.")
@options.own_subdir
def next_execution(dag_id: str, num_executions: int, field: str, table: bool) -> None:
    """Show the logical dates of a DAG's next scheduled runs."""
    store = site.with_current_dags()
    with store.read() as db:
        record = lookup.present_dag(db, dag_id)
    rows = [_dates(slot) for slot in islice(slots.upcoming(store, record, datetime.now(UTC)), num_executions)]
    if record.paused:
        note(f"DAG {dag_id!r} is paused.")
    if not rows:
        note(f"DAG {dag_id!r} has no further scheduled run.")
    if table:
        show(rows, "table")
    else:
        click.echo("\n".join(row[field].isoformat() for row in rows) or "None")


@dags.command()
@click.argument("dag_id")
@_by_regex
@options.own_subdir
@options.yes
@options.output
def pause(dag_id: str, by_regex: bool, yes: bool, output: str) -> None:
    """Start no more of a DAG's runs or tasks. Running tasks finish."""
    store = site.with_current_dags()
    dag_ids = _chosen(store, dag_id, by_regex, "Pause", yes)
    with store.write() as db:
        changed = [each for each in dag_ids if dag_service.pause(db, each)]
        for each in changed:
            site.record(db, dag_id=each)
    _show_switched(dag_ids, changed, True, output)


@dags.command()
@click.argument("dag_id")
@click.option("--skip-missed", is_flag=True, help="Create none of the scheduled runs that are due already.")
@_by_regex
@options.own_subdir
@options.yes
@options.output
def unpause(dag_id: str, skip_missed: bool, by_regex: bool, yes: bool, output: str) -> None:
    """Let a DAG run. Says which runs that creates at once and, on a terminal, offers to skip them."""
    store = site.with_current_dags()
    dag_ids = _chosen(store, dag_id, by_regex, "Unpause", yes)
    skip_to = {}
    for each in dag_ids:
        preview = dag_service.preview_unpause(store, each)
        if preview.record.paused and _skips(preview, skip_missed, ask=not yes and sys.stdin.isatty()):
            skip_to[each] = slots.last_missed(store, preview.record, preview.at)
    with store.write() as db:
        changed = [each for each in dag_ids if dag_service.unpause(db, each, skip_to=skip_to.get(each))]
        for each in changed:
            site.record(db, dag_id=each, skip_missed=each in skip_to)
    _show_switched(dag_ids, changed, False, output)


@dags.command()
@click.argument("dag_id")
@options.yes
def delete(dag_id: str, yes: bool) -> None:
    """Delete a DAG's history and logs. Its file is left alone."""
    store = site.with_current_dags()
    with store.read() as db:
        record, family = lookup.dag(db, dag_id), dag_service.preview_delete(db, dag_id)
    history = count(sum(map(len, family.values())), "run")
    confirm(f"Delete {', '.join(family)}, with {history} and their logs?", yes)
    with site.writing(store, dag_id=dag_id) as db:
        deleted = dag_service.delete(db, dag_id)
    remove_logs(store.settings, deleted)
    click.echo(f"Deleted DAG {dag_id!r} and {count(len(deleted), 'run')}.")
    if record.present:
        note(f"{record.path} still defines it, so it will come back as a new DAG.")


def _chosen(store: Store, dag_id: str, by_regex: bool, verb: str, yes: bool) -> list[str]:
    if not by_regex:
        return [dag_id]
    with store.read() as db:
        dag_ids = lookup.dag_ids(db, dag_id)
    confirm(f"{verb} {', '.join(dag_ids)}?", yes)
    return dag_ids


def _skips(preview: dag_service.Unpausing, skip_missed: bool, *, ask: bool) -> bool:
    """Say what unpausing starts, and return whether the missed runs are to be skipped."""
    dag_id = preview.record.spec.dag_id
    if preview.record.pause_reason:
        note(f"{dag_id} was paused for a reason. {preview.record.pause_reason}")
    if preview.waiting:
        note(f"{dag_id}: {count(len(preview.waiting), 'unfinished run')} will carry on.")
    if not preview.missed and not preview.more:
        return False
    dates = [slot.interval.start.isoformat() for slot in preview.missed]
    if preview.more or len(dates) > _LISTED:
        dates = [*dates[: _LISTED - 1], "and so on" if preview.more else f"and so on to {dates[-1]}"]
    missed = f"{'more than ' if preview.more else ''}{count(len(preview.missed), 'missed run')}"
    note(f"{dag_id}: unpausing {'skips' if skip_missed else 'starts'} {missed}, for {', '.join(dates)}.")
    if skip_missed:
        return True
    if ask:
        return not click.confirm("Run them? No skips them, and waits for the next.", default=True, err=True)
    note("To skip missed runs, unpause with --skip-missed.")
    return False


def _show_switched(dag_ids: list[str], changed: list[str], paused: bool, output: str) -> None:
    for dag_id in sorted({*dag_ids} - {*changed}):
        note(f"DAG {dag_id!r} was {'paused already' if paused else 'not paused'}.")
    show([{"dag_id": dag_id, "is_paused": paused} for dag_id in dag_ids], output)


def _one_line(error: LoadError) -> str:
    return f"line {error.line}: {error.message}" if error.line else error.message


def _with_trace(error: LoadError) -> str:
    return f"{_one_line(error)}\n{error.trace}".rstrip()


def _dates(slot: Slot) -> dict[str, datetime]:
    dates = (slot.interval.start, slot.interval.start, slot.interval.end, slot.run_after)
    return dict(zip(_SLOT_FIELDS, dates, strict=True))


def _details(record: DagRecord) -> dict[str, Any]:
    spec, upcoming = record.spec, record.next
    return {
        "dag_id": spec.dag_id,
        "dag_display_name": spec.display_name,
        "is_paused": record.paused,
        "is_active": record.present,
        "is_stale": not record.present,
        "is_subdag": spec.parent is not None,
        "root_dag_id": spec.parent,
        "fileloc": record.path,
        "bundle_name": BUNDLE,
        "bundle_version": None,
        "version": record.version,
        "has_import_errors": record.broken,
        "owners": spec.owners,
        "description": spec.description,
        "tags": [{"name": tag} for tag in spec.tags],
        "timetable_summary": timetables.summary(spec.schedule),
        "timezone": spec.timezone,
        "start_date": spec.window.earliest,
        "end_date": spec.window.latest,
        "catchup": spec.window.catchup,
        "max_active_tasks": spec.max_active_tasks,
        "max_active_runs": spec.max_active_runs,
        "max_consecutive_failed_dag_runs": spec.max_consecutive_failed_dag_runs,
        "next_dagrun": upcoming and upcoming.interval.start,
        "next_dagrun_logical_date": upcoming and upcoming.interval.start,
        "next_dagrun_data_interval_start": upcoming and upcoming.interval.start,
        "next_dagrun_data_interval_end": upcoming and upcoming.interval.end,
        "next_dagrun_create_after": upcoming and upcoming.run_after,
        "next_dagrun_run_after": upcoming and upcoming.run_after,
    }
