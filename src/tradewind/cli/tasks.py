"""`tradewind tasks`."""

from datetime import datetime
from pathlib import Path
from typing import Any

import click

from tradewind.cli import clearing, options, site, trial
from tradewind.cli.dates import DATE
from tradewind.cli.output import by_dialect, note, show
from tradewind.engine.graph import Graph
from tradewind.model.errors import NotFoundError
from tradewind.model.records import UNMAPPED, Run, TaskInstance
from tradewind.model.requests import FindRuns
from tradewind.model.spec import DagSpec
from tradewind.model.states import TaskState
from tradewind.service import logs as log_service
from tradewind.service import lookup
from tradewind.service.tasks import Selection
from tradewind.store import runs
from tradewind.store.database import Db

_when = click.argument("when", metavar="DATE_OR_RUN_ID")


@click.group(cls=options.Group, commands=[trial.test_task, trial.render])
def tasks() -> None:
    """Inspect, test and clear tasks, and read their logs."""


@tasks.command("list")
@click.argument("dag_id")
@click.option("-t", "--tree", is_flag=True, help="Show each task below its parents.")
@options.subdir
@options.bundle
def list_tasks(dag_id: str, tree: bool, subdir: Path | None) -> None:
    """List a DAG's tasks."""
    with site.dags_in(subdir) as store, store.read() as db:
        record = lookup.present_dag(db, dag_id)
    if record.broken:
        note(f"{record.path} does not load. These are the tasks from the last time that it did.")
    for line in _tree(record.spec) if tree else sorted(task.task_id for task in record.spec.tasks):
        click.echo(line)


@tasks.command()
@click.argument("dag_id")
@click.argument("task_id")
@_when
@options.map_index
@options.own_subdir
@options.bundle
def state(dag_id: str, task_id: str, when: str, map_index: int) -> None:
    """Show the state of a task instance."""
    with site.with_history_of(dag_id).read() as db:
        task = lookup.instance(db, site.find_run(db, dag_id, when), task_id, map_index)
    click.echo(str(_state(task)))


@tasks.command("states-for-dag-run")
@click.argument("dag_id")
@_when
@options.output
def states_for_dag_run(dag_id: str, when: str, output: str) -> None:
    """Show the states of all of a run's task instances."""
    with site.with_history_of(dag_id).read() as db:
        run = site.find_run(db, dag_id, when)
        instances = lookup.instances(db, run)
    columns = by_dialect(
        "dag_id execution_date task_id state start_date end_date",
        "dag_id logical_date task_id state start_date end_date",
    )
    mapped = any(task.map_index != UNMAPPED for task in instances)
    show([_listed(run, task) for task in instances], output, [*columns, "map_index"] if mapped else columns)


@tasks.command("failed-deps")
@click.argument("dag_id")
@click.argument("task_id")
@_when
@options.map_index
@options.own_subdir
@options.bundle
def failed_deps(dag_id: str, task_id: str, when: str, map_index: int) -> None:
    """Say why a task instance is not running."""
    from tradewind.service.snapshot import why_waiting

    with site.with_current_dags().read() as db:
        run = site.find_run(db, dag_id, when)
        task = lookup.instance(db, run, task_id, map_index)
        reasons = why_waiting(db, run, task)
    if not reasons:
        click.echo(f"Task instance dependencies are all met. Its state is {task.state}.")
        return
    click.echo("Task instance dependencies not met:")
    for reason in reasons:
        click.echo(reason.text)


@tasks.command()
@click.argument("dag_id")
@click.argument("task_id")
@click.argument("when", metavar="[DATE_OR_RUN_ID]", required=False)
@click.option("--try-number", type=click.IntRange(min=1), help="Which try. By default the latest.")
@click.option("-f", "--follow", is_flag=True, help="Keep printing until the try ends.")
@options.map_index
def logs(dag_id: str, task_id: str, when: str | None, try_number: int | None, follow: bool, map_index: int) -> None:
    """Print the log of a task instance, by default in the DAG's latest run."""
    store = site.with_history_of(dag_id)
    with store.read() as db:
        run = site.find_run(db, dag_id, when) if when else _latest_run(db, dag_id)
        task = lookup.instance(db, run, task_id, map_index)
    for piece in (log_service.follow if follow else log_service.read)(store, task, try_number):
        click.echo(piece, nl=False)


@tasks.command()
@click.argument("dag_id")
@click.option("-t", "--task-regex", help="Only tasks whose ids contain a match.")
@click.option("-s", "--start-date", type=DATE, help="The earliest logical date.")
@click.option("-e", "--end-date", type=DATE, help="The latest logical date.")
@click.option("--run-id", help="Only this run.")
@click.option("--map-index", type=int, help="Only this instance of the matching tasks.")
@click.option("-u", "--upstream", is_flag=True, help="Also the tasks above them.")
@click.option("-d", "--downstream", is_flag=True, help="Also the tasks below them.")
@clearing.state_filters
@click.option("-R", "--dag-regex", is_flag=True, help="Take every DAG that DAG_ID matches.")
@click.option("-x", "--exclude-subdags", is_flag=True, help="Leave the tasks of SubDAGs alone.")
@click.option("-X", "--exclude-parentdag", is_flag=True, help="Leave a SubDAG's parent alone.")
@click.option("-n", "--dry-run", is_flag=True, help="Only show what would be cleared.")
@options.own_subdir
@options.bundle
@options.yes
def clear(
    dag_id: str,
    task_regex: str | None,
    start_date: datetime | None,
    end_date: datetime | None,
    run_id: str | None,
    dag_regex: bool,
    exclude_subdags: bool,
    exclude_parentdag: bool,
    dry_run: bool,
    yes: bool,
    **choice: Any,
) -> None:
    """Run task instances again. A running one is stopped first."""
    if start_date and end_date and start_date > end_date:
        raise click.UsageError("--start-date is after --end-date. Swap them.")

    def among(db: Db) -> list[Run]:
        dag_ids = lookup.dag_ids(db, dag_id) if dag_regex else [dag_id]
        if not dag_regex:
            lookup.task_ids(lookup.present_dag(db, dag_id).spec, task_regex or "")
        run_ids = (run_id if dag_regex else lookup.run(db, dag_id, run_id).run_id,) if run_id is not None else None
        wanted = (FindRuns(each, run_ids=run_ids, earliest=start_date, latest=end_date) for each in dag_ids)
        return [run for each in wanted for run in reversed(runs.find(db, each))]

    selection = Selection(pattern=task_regex, subdags=not exclude_subdags, parent_dag=not exclude_parentdag, **choice)
    clearing.clear(site.with_current_dags(), among, selection, yes=yes, dry_run=dry_run)


def _latest_run(db: Db, dag_id: str) -> Run:
    lookup.dag(db, dag_id)
    if found := runs.find(db, FindRuns(dag_id, limit=1)):
        return found[0]
    raise NotFoundError(f"DAG {dag_id!r} has no runs yet.")


def _state(task: TaskInstance) -> TaskState | None:
    return None if task.state is TaskState.NONE else task.state


def _listed(run: Run, task: TaskInstance) -> dict[str, Any]:
    return {
        "dag_id": run.dag_id,
        "logical_date": run.logical_date or "",
        "execution_date": run.logical_date or "",
        "task_id": task.task_id,
        "state": _state(task),
        "start_date": task.start_date or "",
        "end_date": task.end_date or "",
        "map_index": "" if task.map_index == UNMAPPED else task.map_index,
        "try_number": task.try_number,
    }


def _tree(spec: DagSpec) -> list[str]:
    """A task's children are listed only the first time, or a chain of diamonds would never end."""
    graph, lines, listed = Graph(spec), [], set()
    to_list = [(0, task_id) for task_id in sorted(graph.tasks, reverse=True) if not graph.tasks[task_id].upstream]
    while to_list:
        depth, task_id = to_list.pop()
        lines.append(f"{'    ' * depth}<Task({graph.tasks[task_id].operator}): {task_id}>")
        if task_id not in listed:
            listed.add(task_id)
            to_list += [(depth + 1, child) for child in sorted(graph.children[task_id], reverse=True)]
    return lines
