"""Triggering, marking, annotating and deleting runs."""

import shutil
from collections.abc import Iterable
from datetime import UTC, datetime

from tradewind.model import naming, values
from tradewind.model.errors import ConflictError, UserError
from tradewind.model.records import Run, TaskInstance
from tradewind.model.schedules import Custom, Interval
from tradewind.model.spec import DagSpec
from tradewind.model.states import FINISHED, RunState, RunType, TaskState
from tradewind.service import lookup
from tradewind.service.tasks import end, requeue
from tradewind.settings import Settings
from tradewind.store import runs, tasks
from tradewind.store.database import Db
from tradewind.timetables import manual_interval

MAX_CONF = 1024 * 1024  # characters. A run's conf is sent with every launch of its tasks.

_PREFIXES = {f"{kind}__": kind for kind in RunType} | {"dataset_triggered__": RunType.ASSET_TRIGGERED}


def trigger(
    db: Db,
    dag_id: str,
    *,
    run_id: str | None = None,
    logical_date: datetime | None = None,
    run_after: datetime | None = None,
    conf: str = "{}",
    note: str | None = None,
    triggered_by: str | None = None,
    interval: Interval | None = None,
    dry_run: bool = False,
) -> Run:
    """Queue a run. `conf` is an encoded dict. A run whose logical date is in the future waits until then."""
    record, now = lookup.present_dag(db, dag_id), datetime.now(UTC)
    spec = record.spec
    check_conf(db.store.settings, spec, conf)
    logical_date, run_after = logical_date and _utc(logical_date), run_after and _utc(run_after)
    if spec.always_dated:
        logical_date = logical_date or run_after or now
        run_after = run_after or logical_date
    else:
        run_after = run_after or max(now, logical_date or now)

    if run_id is None:
        run_id = naming.run_id(spec, RunType.MANUAL, logical_date, run_after)
    elif not spec.parent:  # a SubDAG's run is named after its parent's
        _check_run_id(db.store.settings, run_id)
    if other := runs.clashing(db, dag_id, run_id, logical_date):
        what = "that id" if other.run_id == run_id else f"the logical date {other.date.isoformat()}"
        raise ConflictError(f"DAG {dag_id!r} already has a run with {what}: {other.run_id}. Clear it to run it again.")
    if interval is None and logical_date and not isinstance(spec.schedule, Custom):
        interval = manual_interval(spec.schedule, logical_date)

    run = Run(
        dag_id=dag_id,
        run_id=run_id,
        run_type=_type_of(run_id),
        version=record.version,
        logical_date=logical_date,
        data_interval_start=interval.start if interval else None,
        data_interval_end=interval.end if interval else None,
        run_after=run_after,
        queued_at=now,
        conf=conf,
        note=note,
        triggered_by=triggered_by,
    )
    if not dry_run:
        runs.add(db, run)
        tasks.add(db, lookup.unstored(spec, run, []))
    return run


def check_conf(settings: Settings, spec: DagSpec, conf: str) -> None:
    """Refuse a conf that is no dict, is too big, or leaves one of the DAG's params without a valid value."""
    if len(conf) > MAX_CONF:
        raise UserError(f"The conf has {len(conf):,} characters, and the limit is {MAX_CONF:,}. Pass a path instead.")
    given = values.decode(conf)
    if not isinstance(given, dict):
        raise UserError(f'The conf must be a JSON object, such as {{"key": "value"}}, not {conf[:60]}')
    if not settings.getboolean("core", "dag_run_conf_overrides_params"):
        given = {}
    for name, param in spec.params.items():
        if name not in given and param.default is None:
            raise UserError(f"Param {name!r} of DAG {spec.dag_id!r} has no default. Give it a value in the conf.")
        if param.schema:
            from tradewind.sdk.exceptions import ParamValidationError
            from tradewind.sdk.params import Param

            try:
                Param(schema=param.schema).resolve(given[name] if name in given else values.decode(param.default or ""))
            except ParamValidationError as error:
                raise UserError(f"Param {name!r} of DAG {spec.dag_id!r} is not valid: {error}.") from None


def preview_mark(db: Db, run: Run, state: RunState) -> list[tuple[TaskInstance, TaskState]]:
    """The instances that `mark` would change, each with its new state."""
    spared = _pending_teardowns(db, run)
    instances = [each for each in lookup.instances(db, run) if each.task_id not in spared]
    match state:
        case RunState.SUCCESS:
            settled = (TaskState.SUCCESS, TaskState.REMOVED)
            return [(each, TaskState.SUCCESS) for each in instances if each.state not in settled]
        case RunState.FAILED:
            unfinished = [each for each in instances if each.state not in FINISHED]
            return [(each, TaskState.FAILED if each.mid_try else TaskState.SKIPPED) for each in unfinished]
        case RunState.QUEUED:
            return []
    raise UserError(f"A run cannot be marked {state}. Mark it queued, and the scheduler starts it.")


def mark(db: Db, run: Run, state: RunState) -> list[tuple[TaskInstance, TaskState]]:
    """End a run and its tasks, or queue a finished one again without clearing any. Teardowns run before it ends."""
    endings = preview_mark(db, run, state)
    if state is RunState.QUEUED:
        requeue(db, run)
    elif endings or run.state is not state:
        end(db, run, endings)
        if _pending_teardowns(db, run):
            run.ends_as = state
        else:
            run.state, run.end_date = state, datetime.now(UTC)
            run.start_date = run.start_date or run.end_date
        runs.change(db, run)
    return endings


def _pending_teardowns(db: Db, run: Run) -> set[str]:
    """What a setup has made must be taken down, even in a run that is cut short."""
    if run.state is not RunState.RUNNING:
        return set()
    teardowns = {task.task_id for task in lookup.dag(db, run.dag_id).spec.tasks if task.is_teardown}
    return {each.task_id for each in tasks.of_run(db, run.pk, teardowns) if each.state not in FINISHED}


def set_note(db: Db, run: Run, note: str | None) -> None:
    run.note = note
    runs.change(db, run)


def delete(db: Db, run: Run) -> None:
    """Forget the run. Once that is committed, `remove_logs` removes what it wrote."""
    if alive := sorted({each.task_id for each in tasks.of_run(db, run.pk) if each.launch}):
        raise ConflictError(
            f"Run {run.run_id!r} of DAG {run.dag_id!r} still has running tasks: {', '.join(alive)}. "
            "Let them end, with a scheduler running to record it, and try again."
        )
    runs.remove(db, run.pk)


def remove_logs(settings: Settings, deleted: Iterable[Run]) -> None:
    for run in deleted:
        if (folder := settings.log_folder / naming.log_folder(run.pk)).exists():
            shutil.rmtree(folder)


def _check_run_id(settings: Settings, run_id: str) -> None:
    lookup.check_name("a run id", run_id)
    pattern = settings.get("scheduler", "allowed_run_id_pattern").strip()
    if not lookup.regex(pattern).match(run_id):
        raise UserError(f"The run id {run_id!r} does not match [scheduler] allowed_run_id_pattern, {pattern}")
    if (kind := _type_of(run_id)) is not RunType.MANUAL:
        raise UserError(f"The run id {run_id!r} starts like that of a {kind} run, which is reserved. Choose another.")


def _type_of(run_id: str) -> RunType:
    return next((kind for prefix, kind in _PREFIXES.items() if run_id.startswith(prefix)), RunType.MANUAL)


def _utc(moment: datetime) -> datetime:
    if moment.tzinfo is None:
        raise UserError(f"The date {moment.isoformat()} has no time zone. Give it one.")
    return moment.astimezone(UTC)
