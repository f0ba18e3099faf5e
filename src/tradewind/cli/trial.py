"""`dags test`, `tasks test` and `tasks render`, which leave the site's history alone."""

import os
import sys
from collections import Counter
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from tradewind.cli import drawing, options, site
from tradewind.cli.clearing import label
from tradewind.cli.dates import DATE
from tradewind.cli.output import coloured, note
from tradewind.model import values
from tradewind.model.errors import UserError
from tradewind.model.records import TaskInstance
from tradewind.model.states import RunState, TaskState
from tradewind.service import lookup
from tradewind.store.database import Store

_RULE = "# " + "-" * 58


@click.command("test", cls=options.Command)
@click.argument("dag_id")
@click.argument("logical_date", type=DATE, required=False)
@options.conf
@click.option("--mark-success-pattern", help="Let the tasks whose ids match succeed without running.")
@click.option("-f", "--dagfile-path", type=options.EXISTING_PATH, help="The file that defines the DAG.")
@options.subdir
@options.bundle
@options.refused("--use-executor", because="Use `tradewind dags trigger`.")
@click.option("--show-dagrun", is_flag=True, help="Then print the graph with each task's state.")
@click.option("--imgcat-dagrun", is_flag=True, help="Then show that graph as a picture in iTerm2.")
@drawing.save_option("--save-dagrun")
def test_dag(
    dag_id: str,
    logical_date: datetime | None,
    conf: dict[str, Any] | None,
    mark_success_pattern: str | None,
    dagfile_path: Path | None,
    subdir: Path | None,
    show_dagrun: bool,
    imgcat_dagrun: bool,
    save_dagrun: Path | None,
) -> None:
    """Run a DAG once, without a scheduler and without recording it. Exits with 1 if the run fails."""
    from tradewind.scheduler.trial import try_dag
    from tradewind.service import files

    if mark_success_pattern:
        lookup.regex(mark_success_pattern)
    if sum(map(bool, (show_dagrun, imgcat_dagrun, save_dagrun))) > 1:
        raise click.UsageError("Give only one of --show-dagrun, --imgcat-dagrun and --save-dagrun.")
    store, folder = site.open_store(), dagfile_path or subdir
    run, instances = try_dag(
        store,
        dag_id,
        logical_date=logical_date,
        conf=values.encode(conf or {}),
        folder=folder,
        mark_success_pattern=mark_success_pattern or None,
        changed=_report,
    )
    states = Counter(task.state for task in instances)
    tally = ", ".join(f"{number} {state}" for state, number in states.most_common()) or "no tasks"
    note(f"{dag_id}: {coloured(run.state)} ({tally})")
    for task in instances:
        if task.state is TaskState.FAILED:
            note(f"  {label(task)}: {task.error}")
    if show_dagrun or imgcat_dagrun or save_dagrun:
        with files.holding(store, dag_id, folder) as source:
            drawing.draw(source, dag_id, instances, save=save_dagrun, imgcat=imgcat_dagrun)
    sys.exit(0 if run.state is RunState.SUCCESS else 1)


@click.command("test", cls=options.Command)
@click.argument("dag_id")
@click.argument("task_id")
@click.argument("when", metavar="[DATE_OR_RUN_ID]", required=False)
@click.option("-t", "--task-params", type=options.JSON_OBJECT, help="Params to give the task.")
@click.option("--env-vars", type=options.JSON_OBJECT, help="Environment variables to set first.")
@click.option("-n", "--dry-run", is_flag=True, help="Only render its templates.")
@click.option("-m", "--post-mortem", is_flag=True, help="Open the debugger if it raises an exception.")
@options.map_index
@options.subdir
@options.bundle
def test_task(
    dag_id: str,
    task_id: str,
    when: str | None,
    task_params: dict[str, Any] | None,
    env_vars: dict[str, Any] | None,
    dry_run: bool,
    post_mortem: bool,
    map_index: int,
    subdir: Path | None,
) -> None:
    """Run one task here, whatever its dependencies, without recording it. Exits with 1 if it fails."""
    from tradewind.scheduler.trial import try_task

    if dry_run and task_params:
        raise click.UsageError("--task-params cannot be used with --dry-run, which renders with the DAG's own params.")
    for name, value in {"AIRFLOW_TEST_MODE": "True", **(env_vars or {})}.items():
        try:
            os.environ[name] = str(value)
        except (ValueError, OSError):
            raise UserError(f"{name!r} in --env-vars cannot be an environment variable.") from None
    if dry_run:
        _render(dag_id, task_id, when, map_index, subdir)
        return
    store = site.open_store()
    outcome = try_task(
        store,
        dag_id,
        task_id,
        when=_meant(store, dag_id, when),
        map_index=map_index,
        params=task_params,
        folder=subdir,
        post_mortem=post_mortem,
    )
    note(f"{task_id}: {coloured(outcome.state)}" + (f": {outcome.error}" if outcome.error else ""))
    sys.exit(1 if outcome.state is TaskState.FAILED else 0)


@click.command(cls=options.Command)
@click.argument("dag_id")
@click.argument("task_id")
@click.argument("when", metavar="[DATE_OR_RUN_ID]", required=False)
@options.map_index
@options.subdir
@options.bundle
def render(dag_id: str, task_id: str, when: str | None, map_index: int, subdir: Path | None) -> None:
    """Show a task's template fields as they would be rendered."""
    _render(dag_id, task_id, when, map_index, subdir)


def _render(dag_id: str, task_id: str, when: str | None, map_index: int, folder: Path | None) -> None:
    from tradewind.scheduler.trial import render_task

    store = site.open_store()
    fields = render_task(store, dag_id, task_id, when=_meant(store, dag_id, when), map_index=map_index, folder=folder)
    for name, value in fields.items():
        click.echo(f"{_RULE}\n# property: {name}\n{_RULE}\n{value}\n")


def _meant(store: Store, dag_id: str, when: str | None) -> str | datetime | None:
    if when is None:
        return None
    with store.read() as db:
        return site.run_id_or_date(db, dag_id, when)


def _report(task: TaskInstance) -> None:
    if task.state not in (TaskState.NONE, TaskState.SCHEDULED):
        until = f" until {task.wake_at.astimezone():%H:%M:%S}" if task.wake_at else ""
        note(f"{label(task)}: {coloured(task.state)}{until}")
