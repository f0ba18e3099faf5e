"""Running a DAG for a range of past dates."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from itertools import islice

from tradewind.engine.graph import Graph
from tradewind.engine.past import looks_back
from tradewind.model import naming
from tradewind.model.errors import ConflictError, NotFoundError, UserError
from tradewind.model.records import Backfill, DagRecord, Run
from tradewind.model.schedules import Slot
from tradewind.model.spec import DagSpec
from tradewind.model.states import ACTIVE, RunState, RunType
from tradewind.service import lookup, relatives, tasks
from tradewind.service import runs as run_service
from tradewind.service.slots import between
from tradewind.store import backfills, runs
from tradewind.store.database import Db, Store
from tradewind.timetables import summary

MAX_RUNS = 10_000  # they are created in one transaction, which holds up the scheduler


class Reprocess(StrEnum):
    """What to run again where a date already has a run."""

    NONE = "none"
    FAILED_TASKS = "failed_tasks"
    FAILED = "failed"  # all of a run that failed
    COMPLETED = "completed"  # all of any run that has ended


class Action(StrEnum):
    CREATE = "create"
    RERUN = "rerun"  # a run that has ended gets tasks cleared or added
    CONTINUE = "continue"  # an active run is taken over as it is
    LEAVE = "leave"


@dataclass(frozen=True, kw_only=True)
class Request:
    dag_id: str
    from_date: datetime
    to_date: datetime
    only_tasks: tuple[str, ...] | None = None  # from `part_of`
    conf: str | None = None  # encoded; None keeps the conf of a run that exists
    reprocess: Reprocess = Reprocess.NONE
    backwards: bool = False
    max_active_runs: int | None = None


@dataclass(frozen=True)
class Step:
    slot: Slot
    action: Action
    run: Run | None = None  # that the date already has
    clears: tasks.Selection | None = None


@dataclass(frozen=True)
class Plan:
    steps: list[Step]  # by date
    not_due: int  # the dates left out because their time has not come
    resumes: Backfill | None  # an unfinished one that was made from the same request


def part_of(spec: DagSpec, task_ids: Iterable[str], *, upstream: bool) -> tuple[str, ...]:
    """Some tasks, with the setups and teardowns that they need."""
    graph = Graph(spec)
    targets: set[relatives.Target] = {(task_id, None) for task_id in task_ids}
    targets = relatives.with_setups(graph, relatives.ancestors(graph, targets) if upstream else targets)
    return tuple(sorted(task_id for task_id, _ in targets))


def slots_of(store: Store, request: Request) -> list[Slot]:
    """Up to one more than is allowed. Call this outside any transaction, as it may have to ask the DAG's timetable."""
    with store.read() as db:
        record = lookup.present_dag(db, request.dag_id)
    return list(islice(between(store, record, request.from_date, request.to_date), MAX_RUNS + 1))


def preview(db: Db, request: Request, slots: Iterable[Slot]) -> Plan:
    """What `start` would do. `slots` are those of the request's range, from `slots_of`."""
    spec, now = lookup.present_dag(db, request.dag_id).spec, datetime.now(UTC)
    _check(db, spec, request)
    wanted = list(islice(slots, MAX_RUNS + 1))
    if len(wanted) > MAX_RUNS:
        raise UserError(f"The range holds more than {MAX_RUNS:,} runs of DAG {spec.dag_id!r}. Backfill it in parts.")
    due = [slot for slot in wanted if slot.run_after <= now]
    if not due:
        raise UserError(_why_empty(spec, request, wanted))
    unfinished = {each.id: each for each in backfills.of_dag(db, spec.dag_id) if is_unfinished(db, each)}
    resumes = next((each for each in unfinished.values() if _same(db, each, request)), None)
    steps = []
    for slot in due:
        run = runs.clashing(db, spec.dag_id, _run_id(spec, slot), slot.interval.start)
        holder = unfinished.get(run.backfill or 0) if run and run.state in ACTIVE else None
        if holder and holder is not resumes and not holder.paused:
            raise ConflictError(
                f"Backfill {holder.id} is still working on {slot.interval.start.isoformat()}. "
                f"Wait for it, or end it with `tradewind backfill cancel {holder.id}`."
            )
        steps.append(_step(db, request, slot, run, resumes) if run else Step(slot, Action.CREATE))
    return Plan(steps, len(wanted) - len(due), resumes)


def start(db: Db, request: Request, slots: Iterable[Slot]) -> tuple[Backfill | None, Plan]:
    """Queue the runs, or resume the same backfill. There is no backfill if every date is to be left alone."""
    plan, now = preview(db, request, slots), datetime.now(UTC)
    if all(step.action is Action.LEAVE for step in plan.steps):
        return None, plan
    backfill = plan.resumes or Backfill(
        dag_id=request.dag_id, from_date=request.from_date, to_date=request.to_date, created_at=now
    )
    if not plan.resumes:
        backfills.add(db, backfill)
    backfill.paused, backfill.backwards, backfill.max_active_runs = False, request.backwards, request.max_active_runs
    backfill.reprocess, backfill.conf = request.reprocess, request.conf or backfill.conf
    backfills.change(db, backfill)

    record = lookup.dag(db, request.dag_id)
    for step in plan.steps:
        its_own = step.action is Action.CONTINUE and step.run and step.run.backfill == backfill.id
        if step.action is not Action.LEAVE and not its_own:
            run = step.run or _new_run(record, request, step.slot, now)
            run.backfill, run.ignore_past = backfill.id, run.ignore_past or step is plan.steps[0]
            if step.run:
                _take_over(db, request, step, run)
            else:
                runs.add(db, run)
    return backfill, plan


def get(db: Db, backfill_id: int) -> Backfill:
    if backfill := backfills.get(db, backfill_id):
        return backfill
    raise NotFoundError(f"There is no backfill {backfill_id}. `tradewind backfill list` shows them.")


def is_unfinished(db: Db, backfill: Backfill) -> bool:
    return not ACTIVE.isdisjoint(backfills.progress(db, backfill.id))


def set_paused(db: Db, backfill_id: int, paused: bool) -> None:
    """While it is paused, its queued runs do not start."""
    backfill = get(db, backfill_id)
    backfill.paused = paused
    backfills.change(db, backfill)


def cancel(db: Db, backfill_id: int) -> list[Run]:
    """Fail the runs that it has not finished, and return them."""
    unfinished = [run for run in backfills.runs_of(db, get(db, backfill_id).id) if run.state in ACTIVE]
    for run in unfinished:
        run_service.mark(db, run, RunState.FAILED)
    return unfinished


def _check(db: Db, spec: DagSpec, request: Request) -> None:
    if request.from_date > request.to_date:
        dates = f"{request.from_date.isoformat()}, is after its end, {request.to_date.isoformat()}"
        raise UserError(f"The backfill's start, {dates}. Swap them.")
    if request.backwards and looks_back(spec):
        raise UserError(f"DAG {spec.dag_id!r} has tasks with depends_on_past, so it cannot be run backwards.")
    if request.max_active_runs is not None and request.max_active_runs < 1:
        raise UserError(f"A backfill's max_active_runs must be 1 or more, not {request.max_active_runs}.")
    run_service.check_conf(db.store.settings, spec, request.conf or "{}")


def _why_empty(spec: DagSpec, request: Request, wanted: list[Slot]) -> str:
    if wanted:
        return (
            f"No run of DAG {spec.dag_id!r} in that range is due yet: the first is due at "
            f"{wanted[0].run_after.isoformat()}. To run it early, use `tradewind dags trigger`."
        )
    if (schedule := summary(spec.schedule)) is None:
        return f"DAG {spec.dag_id!r} has no schedule, and so no dates to backfill. Use `tradewind dags trigger`."
    return (
        f"The schedule of DAG {spec.dag_id!r}, {schedule}, has no logical date from {request.from_date.isoformat()} "
        f"to {request.to_date.isoformat()}. Widen the range: a date with no time of day means midnight."
    )


def _same(db: Db, backfill: Backfill, request: Request) -> bool:
    """Whether its unfinished runs are those that this request would have made."""
    if (backfill.from_date, backfill.to_date) != (request.from_date, request.to_date):
        return False
    unfinished = (run for run in backfills.runs_of(db, backfill.id) if run.state in ACTIVE)
    return all(_widened(run, request) == run.only_tasks and request.conf in (None, run.conf) for run in unfinished)


def _step(db: Db, request: Request, slot: Slot, run: Run, resumes: Backfill | None) -> Step:
    if run.state in ACTIVE:
        return Step(slot, Action.CONTINUE, run)
    done_before_the_pause = resumes is not None and run.backfill == resumes.id
    if run.state is RunState.FAILED:
        again = request.reprocess is not Reprocess.NONE
    else:
        again = request.reprocess is Reprocess.COMPLETED and not done_before_the_pause
    if again:
        selection = tasks.Selection(
            task_ids=request.only_tasks, only_failed=request.reprocess is Reprocess.FAILED_TASKS
        )
        if tasks.preview_clear(db, [run], selection):
            return Step(slot, Action.RERUN, run, selection)
    return Step(slot, Action.LEAVE if _widened(run, request) == run.only_tasks else Action.RERUN, run)


def _widened(run: Run, request: Request) -> tuple[str, ...] | None:
    """A run that an earlier backfill made for part of the DAG gains the tasks that are asked for now."""
    if run.only_tasks is None or request.only_tasks is None:
        return None
    return tuple(sorted({*run.only_tasks, *request.only_tasks}))


def _take_over(db: Db, request: Request, step: Step, run: Run) -> None:
    run.only_tasks = _widened(run, request)
    if request.conf and (step.action is Action.RERUN or run.state is RunState.QUEUED):
        run.conf = request.conf
    runs.change(db, run)
    if step.clears:
        tasks.clear(db, [run], step.clears)
    tasks.requeue(db, run)


def _run_id(spec: DagSpec, slot: Slot) -> str:
    return naming.run_id(spec, RunType.BACKFILL, slot.interval.start, slot.run_after)


def _new_run(record: DagRecord, request: Request, slot: Slot, now: datetime) -> Run:
    return Run(
        dag_id=request.dag_id,
        run_id=_run_id(record.spec, slot),
        run_type=RunType.BACKFILL,
        version=record.version,
        logical_date=slot.interval.start,
        data_interval_start=slot.interval.start,
        data_interval_end=slot.interval.end,
        run_after=slot.run_after,
        queued_at=now,
        conf=request.conf or "{}",
        only_tasks=request.only_tasks,
    )
