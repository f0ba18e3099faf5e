"""Showing what a clear touches, and clearing no more than was shown."""

from collections.abc import Callable, Iterable

import click

from tradewind.cli import options, site
from tradewind.cli.output import confirm, count, show
from tradewind.model import naming
from tradewind.model.errors import ConflictError
from tradewind.model.records import Run, TaskInstance
from tradewind.service import lookup, tasks
from tradewind.service.tasks import Selection, Touched
from tradewind.store.database import Db, Store


def state_filters(command: options.Function) -> options.Function:
    command = click.option("-r", "--only-running", is_flag=True, help="Only running tasks.")(command)
    return click.option("-f", "--only-failed", is_flag=True, help="Only failed and upstream_failed tasks.")(command)


def label(task: TaskInstance) -> str:
    return naming.instance(task.task_id, task.map_index)


def clear(
    store: Store, among: Callable[[Db], list[Run]], selection: Selection, *, yes: bool, dry_run: bool = False
) -> None:
    shown = None
    if dry_run or not yes:
        with store.read() as db:
            shown = _rows(tasks.preview_clear(db, among(db), selection))
        if not shown:
            click.echo("Nothing to clear.")
            return
        show(list(shown.values()), "table")
        if dry_run:
            return
        confirm(f"Clear {count(len(shown), 'task instance')}?", yes)
    with store.write() as db:
        touched = tasks.clear(db, among(db), selection)
        cleared = _rows(touched)
        if shown is not None and cleared.keys() - shown.keys():
            raise ConflictError("More tasks match now than were shown, so nothing was cleared. Try again.")
        for each in touched:
            site.record(db, dag_id=each.run.dag_id, run_id=each.run.run_id, tasks=[*map(label, each.instances)])
    click.echo(f"Cleared {count(len(cleared), 'task instance')}." if cleared else "Nothing to clear.")
    with store.read() as db:
        for dag_id in dict.fromkeys(each.run.dag_id for each in touched):
            backfilled = all(each.run.backfill is not None for each in touched if each.run.dag_id == dag_id)
            site.note_obstacles(db, lookup.dag(db, dag_id), despite_pause=backfilled)


def _rows(touched: Iterable[Touched]) -> dict[tuple[int, str], dict[str, str]]:
    return {
        (each.run.pk, label(task)): {
            "dag_id": each.run.dag_id,
            "run_id": each.run.run_id,
            "task": label(task),
            "state": task.state,
        }
        for each in touched
        for task in each.instances
    }
