"""`tradewind dags`: the commands about runs."""

import json
from datetime import UTC, datetime
from typing import Any

import click

from tradewind.cli import clearing, options, site
from tradewind.cli.dates import DATE
from tradewind.cli.output import by_dialect, note, show
from tradewind.model import values
from tradewind.model.records import DagRecord, Run
from tradewind.model.requests import FindRuns
from tradewind.model.states import RunState, RunType
from tradewind.service import lookup
from tradewind.service import runs as run_service
from tradewind.service.tasks import Selection
from tradewind.store import runs
from tradewind.store.database import Db

_NO_PARTITIONS = "Tradewind has no partitioned DAGs."


@click.command(cls=options.Command)
@click.argument("dag_id")
@click.option("-r", "--run-id", help="The run's id. By default it is made from the date.")
@click.option("-l", "--logical-date", "-e", "--exec-date", "date", type=DATE, help="The run's logical date.")
@click.option("--no-replace-microseconds", "precise", is_flag=True, help="Keep the date's fraction of a second.")
@options.conf
@options.own_subdir
@options.output
def trigger(
    dag_id: str, run_id: str | None, date: datetime | None, precise: bool, conf: dict[str, Any] | None, output: str
) -> None:
    """Queue a run of a DAG."""
    with site.with_current_dags().write() as db:
        record = lookup.present_dag(db, dag_id)
        run = run_service.trigger(
            db,
            dag_id,
            run_id=run_id or None,
            logical_date=date if precise else _whole_second(db, record, date),
            conf=values.encode(conf or {}),
            triggered_by=site.user(),
        )
        site.record(db, dag_id=dag_id, run_id=run.run_id, conf=conf)
        empty = record.spec.tasks and not lookup.instances(db, run)
    columns = ["dag_id", "dag_run_id", "logical_date", "data_interval_start", "data_interval_end", "state", "conf"]
    row = _triggered(run)
    show([row], output, columns if output == "table" else list(row))
    if empty:
        note(f"The run has no tasks: {run.date.isoformat()} is outside the start_date and end_date of every one.")
    elif run.run_after > datetime.now(UTC):
        note(f"The run starts at {run.run_after.isoformat()}.")
    with db.store.read() as db:
        site.note_obstacles(db, record)


@click.command("list-runs", cls=options.Command)
@click.argument("dag_id", required=False)
@click.option("-d", "--dag-id", "named", help="The DAG, as Airflow 2 takes it.")
@click.option(
    "--state", type=click.Choice([*map(str, RunState)], case_sensitive=False), help="Only runs in this state."
)
@click.option("-s", "--start-date", type=DATE, help="The earliest logical date.")
@click.option("-e", "--end-date", type=DATE, help="The latest logical date.")
@click.option("--no-backfill", is_flag=True, help="Leave out the runs that backfills created.")
@click.option("--limit", type=click.IntRange(1, 2**31), help="Show only this many.")
@options.output
def list_runs(
    dag_id: str | None,
    named: str | None,
    state: str | None,
    start_date: datetime | None,
    end_date: datetime | None,
    no_backfill: bool,
    limit: int | None,
    output: str,
) -> None:
    """List a DAG's runs, latest first."""
    if dag_id and named and dag_id != named:
        raise click.UsageError(f"Name one DAG, not both {dag_id!r} and {named!r}.")
    if not (dag_id := dag_id or named):
        raise click.UsageError("Name the DAG whose runs to list.")
    wanted = FindRuns(
        dag_id,
        states=(RunState(state),) if state else None,
        run_types=tuple(kind for kind in RunType if kind is not RunType.BACKFILL) if no_backfill else None,
        earliest=start_date,
        latest=end_date,
        limit=limit,
    )
    with site.with_history_of(dag_id).read() as db:
        lookup.dag(db, dag_id)
        found = runs.find(db, wanted)
    columns = by_dialect(
        "dag_id run_id state execution_date start_date end_date",
        "dag_id run_id state run_after logical_date start_date end_date",
    )
    show([_listed(run) for run in found], output, columns)


@click.command(cls=options.Command)
@click.argument("dag_id")
@click.argument("when", metavar="DATE_OR_RUN_ID")
@options.own_subdir
def state(dag_id: str, when: str) -> None:
    """Show the state of a run and its conf, or None if the date has no run."""
    with site.with_history_of(dag_id).read() as db:
        lookup.dag(db, dag_id)
        run_id = site.run_id_or_date(db, dag_id, when)
        run = lookup.run(db, dag_id, run_id) if isinstance(run_id, str) else None
    conf = run and values.to_plain(run.conf)
    click.echo(f"{run.state if run else None}, {json.dumps(conf)}" if conf else f"{run.state if run else None}")


@click.command(cls=options.Command)
@click.argument("dag_id")
@click.option("--run-id", required=True, metavar="DATE_OR_RUN_ID", help="The run to clear.")
@clearing.state_filters
@options.refused("--partition-key", value=True, because=_NO_PARTITIONS)
@options.refused("--partition-date-start", value=True, because=_NO_PARTITIONS)
@options.refused("--partition-date-end", value=True, because=_NO_PARTITIONS)
@options.yes
def clear(dag_id: str, run_id: str, only_failed: bool, only_running: bool, yes: bool) -> None:
    """Run a run's tasks again."""
    selection = Selection(only_failed=only_failed, only_running=only_running)
    clearing.clear(site.with_current_dags(), lambda db: [site.find_run(db, dag_id, run_id)], selection, yes=yes)


def _whole_second(db: Db, record: DagRecord, date: datetime | None) -> datetime | None:
    """Airflow drops the fraction. Of two runs triggered within one second, the later has to keep it."""
    if date or not record.spec.always_dated:
        return date and date.replace(microsecond=0)
    now = datetime.now(UTC)
    second = now.replace(microsecond=0)
    return now if runs.find(db, FindRuns(record.spec.dag_id, logical_dates=(second,))) else second


def _triggered(run: Run) -> dict[str, Any]:
    return {
        "conf": values.to_plain(run.conf),
        "dag_id": run.dag_id,
        "dag_run_id": run.run_id,
        "data_interval_start": run.data_interval_start,
        "data_interval_end": run.data_interval_end,
        "end_date": run.end_date,
        "external_trigger": True,
        "last_scheduling_decision": None,
        "logical_date": run.logical_date,
        "run_type": run.run_type,
        "start_date": run.start_date,
        "state": run.state,
        "triggering_user_name": run.triggered_by,
    }


def _listed(run: Run) -> dict[str, Any]:
    return {
        "dag_id": run.dag_id,
        "run_id": run.run_id,
        "state": run.state,
        "run_after": run.run_after,
        "logical_date": run.logical_date or "",
        "execution_date": run.logical_date or "",
        "start_date": run.start_date or "",
        "end_date": run.end_date or "",
    }
