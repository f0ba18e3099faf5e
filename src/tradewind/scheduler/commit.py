"""Writing the engine's decisions to the store."""

import logging
from datetime import UTC, datetime

from msgspec.structs import replace

from tradewind.engine.decisions import Decisions
from tradewind.engine.engine import Engine
from tradewind.model import naming
from tradewind.model.jobs import LoadError
from tradewind.model.notices import AssetsArrived
from tradewind.model.records import DagRecord, Run
from tradewind.model.requests import FindRuns
from tradewind.model.schedules import Interval, Slot
from tradewind.model.states import ACTIVE, FINISHED, RunState, RunType, TaskState
from tradewind.service import tasks as task_service
from tradewind.service.alerts import causes
from tradewind.store import assets, dags, runs, site, tasks, xcoms
from tradewind.store.database import Db

log = logging.getLogger(__name__)


def save(db: Db, engine: Engine, decisions: Decisions, now: datetime) -> None:
    if decisions.runs:
        runs.save(db, decisions.runs.values())
    if decisions.dropped:
        tasks.remove(db, decisions.dropped)
    tasks.add(db, decisions.added.values())
    tasks.save(db, decisions.changed.values())
    tasks.archive(db, decisions.past_tries)
    if decisions.xcoms:
        xcoms.put(db, decisions.xcoms, now)
    xcoms.wipe(db, decisions.stale_xcoms)
    if decisions.callbacks:
        site.add_callbacks(db, decisions.callbacks)
    if decisions.plans or decisions.new_runs or decisions.ended_runs:
        _save_schedules(db, engine, decisions, now)
    if decisions.ended_runs and db.store.settings.alert_routes and not db.store.scratch:
        causes.runs_ended(db, decisions.ended_runs)
    for run, task, update in decisions.assets:
        assets.publish(db, update, now, (run, task))
    for warning in decisions.warnings:
        log.warning("%s", warning)


def _save_schedules(db: Db, engine: Engine, decisions: Decisions, now: datetime) -> None:
    """A DAG that its failures pause here gets no further run, and its schedule stays where it was."""
    failing = {run.dag_id for run in decisions.ended_runs if run.state is RunState.FAILED}
    paused = {dag_id for dag_id in failing if (dag := engine.dag(dag_id)) and _pause_if_failing(db, dag)}
    if plans := {dag_id: plan for dag_id, plan in decisions.plans.items() if dag_id not in paused}:
        dags.save_plans(db, plans)
    for dag_id, slot in decisions.new_runs:
        if dag_id not in paused and (dag := engine.dag(dag_id)):
            _create_run(db, dag, slot, now)


def set_aside(db: Db, dag: DagRecord, error: Exception) -> None:
    """Stop a DAG that the engine cannot cope with, so that it does not stop all the others."""
    dag_id = dag.spec.dag_id
    message = f"DAG {dag_id!r} was paused and its runs were failed, as the scheduler cannot run it: {error!a}"
    log.error(message)
    for run in runs.find(db, FindRuns(dag_id, states=tuple(ACTIVE))):
        run.state, run.end_date, run.note = RunState.FAILED, datetime.now(UTC), message
        runs.change(db, run)
        task_service.end(
            db, run, [(each, TaskState.FAILED) for each in tasks.of_run(db, run.pk) if each.state not in FINISHED]
        )
    dags.set_paused(db, dag_id, True)
    dags.set_broken(db, dag.path, dag_id)
    if file := dags.get_file(db, dag.path):
        dags.put_file(db, replace(file, error=LoadError(message)))


def _create_run(db: Db, dag: DagRecord, slot: Slot | None, now: datetime) -> None:
    spec = dag.spec
    kind, run_after = (RunType.SCHEDULED, slot.run_after) if slot else (RunType.ASSET_TRIGGERED, now)
    logical_date = slot.interval.start if slot else now if spec.always_dated else None
    run_id = (slot.run_id if slot else None) or naming.run_id(spec, kind, logical_date, run_after)
    if runs.clashing(db, spec.dag_id, run_id, logical_date):
        if slot is None:
            db.post(AssetsArrived(spec.dag_id))  # the events still need a run, and the next step has another time
        return  # a person or a backfill got there first
    interval = slot.interval if slot else _covered_by_events(db, spec.dag_id, now) if logical_date else None
    run = Run(
        dag_id=spec.dag_id,
        run_id=run_id,
        run_type=kind,
        version=dag.version,
        logical_date=logical_date,
        data_interval_start=interval.start if interval else None,
        data_interval_end=interval.end if interval else None,
        run_after=run_after,
        queued_at=now,
    )
    runs.add(db, run)
    if slot is None:
        assets.consume(db, run)


def _covered_by_events(db: Db, dag_id: str, now: datetime) -> Interval:
    """From the earliest start to the latest end among the runs whose events are about to be consumed."""
    start, end = assets.pending_span(db, dag_id)
    return Interval(start or now, end or now)


def _pause_if_failing(db: Db, dag: DagRecord) -> bool:
    if (limit := dag.spec.max_consecutive_failed_dag_runs) and not dag.paused:
        latest = runs.find(db, FindRuns(dag.spec.dag_id, states=(RunState.SUCCESS, RunState.FAILED), limit=limit))
        if sum(run.state is RunState.FAILED for run in latest) == limit:
            dags.set_paused(db, dag.spec.dag_id, True)
            log.warning("Paused %s, as its last %d runs failed.", dag.spec.dag_id, limit)
            return True
    return False
