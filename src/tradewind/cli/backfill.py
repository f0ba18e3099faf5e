"""`tradewind backfill` and `tradewind dags backfill`."""

import sys
from collections import Counter
from datetime import datetime
from typing import Any

import click

from tradewind.cli import options, site
from tradewind.cli.dates import DATE
from tradewind.cli.output import confirm, count, note, show
from tradewind.model import values
from tradewind.model.errors import UserError
from tradewind.model.records import Backfill
from tradewind.model.schedules import Slot
from tradewind.model.states import ACTIVE, RunState
from tradewind.service import backfills, lookup
from tradewind.service.backfills import Action, Plan, Reprocess, Request
from tradewind.store import backfills as stored
from tradewind.store import dags
from tradewind.store.database import Store

_backwards = click.option("-B", "--run-backwards", is_flag=True, help="Run the latest date first.")
_dry_run = click.option("-n", "--dry-run", is_flag=True, help="Only show what would be done for each date.")
_max_active_runs = click.option(
    "--max-active-runs", type=click.IntRange(1, 2**31), help="Run this many at once, beside the DAG's other runs."
)
_backfill_id = click.argument("backfill_id", type=click.IntRange(1, 2**62))


@click.command("run", cls=options.Command)
@click.argument("dag_id")
@click.option("-s", "--start-date", "--start_date", type=DATE, help="The first logical date.")
@click.option("-e", "--end-date", "--end_date", type=DATE, help="The last logical date.")
@click.option("-t", "--task-regex", "--task_regex", help="Only tasks whose ids contain a match, and those above them.")
@click.option("-i", "--ignore-dependencies", "--ignore_dependencies", is_flag=True, help="With -t, not those above.")
@click.option("--reset-dagruns", "--reset_dagruns", is_flag=True, help="Clear the runs that exist, and run them again.")
@click.option("--rerun-failed-tasks", "--rerun_failed_tasks", is_flag=True, help="Run failed tasks again.")
@click.option("--treat-dag-id-as-regex", "--treat-dag-as-regex", "by_regex", is_flag=True, help="Take every match.")
@options.conf
@_backwards
@_max_active_runs
@_dry_run
@options.own_subdir
@options.yes
@options.accepted("-I", "--ignore-first-depends-on-past", "--ignore_first_depends_on_past")
@options.accepted("-x", "--donot-pickle", "--donot_pickle")
@options.accepted("-l", "--local")
@options.accepted("--continue-on-failures")
@options.accepted("--delay-on-limit", "--delay_on_limit", value=True)
@options.refused("-m", "--mark-success", because="To pass over missed runs, use `dags unpause --skip-missed`.")
@options.refused("--disable-retry", because="Tasks keep the retries that their DAG gives them.")
@options.refused("--pool", value=True, because="Tasks keep their own pools. --max-active-runs limits a backfill.")
def run_and_wait(
    dag_id: str,
    start_date: datetime | None,
    end_date: datetime | None,
    task_regex: str | None,
    ignore_dependencies: bool,
    reset_dagruns: bool,
    rerun_failed_tasks: bool,
    by_regex: bool,
    conf: dict[str, Any] | None,
    run_backwards: bool,
    max_active_runs: int | None,
    dry_run: bool,
    yes: bool,
) -> None:
    """Run a DAG for a range of dates, and wait. Exits with 1 if any of their runs fails.

    It needs no scheduler, and the DAG may be paused. Ctrl-C pauses it, and the same command carries on.
    """
    from_date, to_date = start_date or end_date, end_date or start_date
    if from_date is None or to_date is None:
        raise click.UsageError("Give --start-date, --end-date or both.")
    if ignore_dependencies and not task_regex:
        raise click.UsageError("--ignore-dependencies needs --task-regex: it leaves out the tasks above those.")
    reprocess = (
        Reprocess.COMPLETED if reset_dagruns else Reprocess.FAILED_TASKS if rerun_failed_tasks else Reprocess.NONE
    )
    store = site.with_current_dags()
    with store.read() as db:
        specs = [lookup.present_dag(db, each).spec for each in (lookup.dag_ids(db, dag_id) if by_regex else [dag_id])]
    succeeded = True
    for spec in specs:
        task_ids = lookup.task_ids(spec, task_regex) if task_regex else None
        request = Request(
            dag_id=spec.dag_id,
            from_date=from_date,
            to_date=to_date,
            only_tasks=backfills.part_of(spec, task_ids, upstream=not ignore_dependencies) if task_ids else None,
            conf=None if conf is None else values.encode(conf),
            reprocess=reprocess,
            backwards=run_backwards,
            max_active_runs=max_active_runs,
        )
        if dry_run:
            _show_plan(store, request, "table")
        else:
            succeeded &= _run(store, request, ask=reset_dagruns and not yes)
    sys.exit(0 if succeeded else 1)


class _Backfill(options.Group):
    """Airflow 1.10's `backfill DAG_ID` is `backfill run DAG_ID`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args and args[0] not in (*self.commands, *ctx.help_option_names):
            args = ["run", *args]
        return super().parse_args(ctx, args)


@click.group(cls=_Backfill, commands=[run_and_wait])
def backfill() -> None:
    """Run a DAG for a range of past dates. `backfill DAG_ID` is short for `backfill run DAG_ID`."""


@backfill.command()
@click.option("--dag-id", required=True)
@click.option("--from-date", type=DATE, required=True, help="The first logical date.")
@click.option("--to-date", type=DATE, required=True, help="The last logical date.")
@click.option("--dag-run-conf", type=options.JSON_OBJECT, help="The conf of each run.")
@click.option(
    "--reprocess-behavior",
    type=click.Choice(["none", "failed", "completed"]),
    default="none",
    help="Which of the runs that exist to clear and run again.",
)
@_backwards
@_max_active_runs
@_dry_run
@options.output
@options.accepted("--run-on-latest-version")
@options.refused("--no-run-on-latest-version", because="A run that is cleared always takes the DAG as it is now.")
def create(
    dag_run_conf: dict[str, Any] | None,
    reprocess_behavior: str,
    run_backwards: bool,
    dry_run: bool,
    output: str,
    **asked: Any,
) -> None:
    """Queue a backfill for the scheduler, and return at once."""
    conf = None if dag_run_conf is None else values.encode(dag_run_conf)
    request = Request(conf=conf, reprocess=Reprocess(reprocess_behavior), backwards=run_backwards, **asked)
    store = site.with_current_dags()
    if dry_run:
        _show_plan(store, request, output)
        return
    started, _ = _start(store, request, backfills.slots_of(store, request))
    with store.read() as db:
        show([_listed(started, stored.progress(db, started.id))] if started else [], output)
        if started:
            site.note_obstacles(db, lookup.dag(db, request.dag_id), despite_pause=True)


@backfill.command("list")
@click.option("--dag-id", help="Only this DAG's.")
@options.output
def list_backfills(dag_id: str | None, output: str) -> None:
    """List the backfills, with how far each has got."""
    with site.open_store().read() as db:
        records = [lookup.dag(db, dag_id)] if dag_id else dags.outlines(db)
        found = [each for record in records for each in stored.of_dag(db, record.spec.dag_id)]
        show([_listed(each, stored.progress(db, each.id)) for each in found], output)


@backfill.command()
@_backfill_id
def cancel(backfill_id: int) -> None:
    """Fail the runs that a backfill has not finished, and stop their tasks."""
    with site.writing(site.open_store(), backfill_id=backfill_id) as db:
        failed = backfills.cancel(db, backfill_id)
    click.echo(f"Cancelled backfill {backfill_id}: {count(len(failed), 'unfinished run')} marked failed.")


def _run(store: Store, request: Request, *, ask: bool) -> bool:
    """Returns whether every date in the range now has a successful run."""
    from tradewind.cli.progress import wait_for

    wanted = backfills.slots_of(store, request)
    with store.read() as db:
        if (record := lookup.dag(db, request.dag_id)).broken:
            raise UserError(f"{record.path} does not load. See `tradewind dags list-import-errors`.")
        to_clear = sum(step.clears is not None for step in backfills.preview(db, request, wanted).steps) if ask else 0
    if to_clear:
        confirm(f"Clear {count(to_clear, 'run')} of DAG {request.dag_id!r}, to run again?", False)
    started, plan = _start(store, request, wanted)
    succeeded = started is None or wait_for(store, started)
    left = [step.run for step in plan.steps if step.action is Action.LEAVE and step.run]
    if failed := sum(run.state is RunState.FAILED for run in left):
        advice = "--rerun-failed-tasks" if request.reprocess is Reprocess.NONE else "--reset-dagruns"
        note(f"{count(failed, 'run')} had failed before, and did not run again. To change that, pass {advice}.")
    return succeeded and not failed


def _start(store: Store, request: Request, wanted: list[Slot]) -> tuple[Backfill | None, Plan]:
    with site.writing(store, dag_id=request.dag_id, from_date=request.from_date, to_date=request.to_date) as db:
        started, plan = backfills.start(db, request, wanted)
    if plan.resumes:
        note(f"Resuming backfill {plan.resumes.id}.")
    _summarise(request, plan)
    return started, plan


def _show_plan(store: Store, request: Request, output: str) -> None:
    wanted = backfills.slots_of(store, request)
    with store.read() as db:
        plan = backfills.preview(db, request, wanted)
    rows = [
        {"logical_date": step.slot.interval.start, "action": step.action, "state": step.run and step.run.state}
        for step in (reversed(plan.steps) if request.backwards else plan.steps)
    ]
    show(rows, output)
    _summarise(request, plan)


def _summarise(request: Request, plan: Plan) -> None:
    actions = Counter(step.action for step in plan.steps)
    parts = [f"{actions[action]:,} to {action}" for action in Action if actions[action]]
    note(f"{request.dag_id}: {count(len(plan.steps), 'run')} in the range: {', '.join(parts)}.")
    if request.only_tasks:
        note(f"Only these tasks: {', '.join(request.only_tasks)}.")
    if plan.not_due:
        note(f"Left out, because not due yet: {count(plan.not_due, 'run')}.")


def _listed(record: Backfill, progress: Counter[RunState]) -> dict[str, Any]:
    return {
        "id": record.id,
        "dag_id": record.dag_id,
        "from_date": record.from_date,
        "to_date": record.to_date,
        "state": "finished" if ACTIVE.isdisjoint(progress) else "paused" if record.paused else "running",
        **{str(state): progress[state] for state in RunState},
    }
