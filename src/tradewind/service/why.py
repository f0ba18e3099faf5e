"""Following the engine's reasons from a DAG, a run or a task instance down to their root causes."""

import re
import shlex
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Iterator
from datetime import UTC, datetime
from functools import cache, cached_property
from typing import NamedTuple

from msgspec import Struct

from tradewind import timetables
from tradewind.engine.engine import Engine
from tradewind.engine.explain import listed, ruled_out
from tradewind.engine.graph import Graph
from tradewind.engine.progress import Progress
from tradewind.engine.reasons import Reason
from tradewind.model import naming
from tradewind.model.errors import UserError
from tradewind.model.records import UNMAPPED, DagRecord, Run, TaskInstance
from tradewind.model.requests import FindRuns
from tradewind.model.schedules import Cron, Events, Every
from tradewind.model.states import ACTIVE, FAILURES, FINISHED, RunState, TaskState
from tradewind.service import assets, lookup, snapshot
from tradewind.store import dags, pools, runs
from tradewind.store.database import Db

_MOST_CAUSES = 10
_LIMITS = ("max_active_runs", "max_active_tasks", "max_active_tis_per_dag", "max_active_tis_per_dagrun")
_FINE = (TaskState.SUCCESS, TaskState.REMOVED)


class Cause(Struct, kw_only=True):
    kind: str
    text: str
    run_id: str | None = None
    task_id: str | None = None
    map_index: int = UNMAPPED
    through: list[str] = []  # the tasks and runs between what was asked about and this, nearest first
    advice: str | None = None
    commands: list[str] = []


_NO_SCHEDULER = Cause(kind="scheduler", text="No scheduler is running.", commands=["tradewind scheduler"])


class Answer(Struct, kw_only=True):
    """About a task instance, a run, or a run that has not been created."""

    subject: str
    state: str
    reasons: list[str]  # its own, where they only lead to other tasks or runs
    causes: list[Cause]
    more: bool  # there may be causes beyond these


class _Place(NamedTuple):
    run: Run | None
    task: TaskInstance | None = None
    came_from: "_Place | None" = None

    @property
    def name(self) -> str:
        if self.task:
            return naming.instance(self.task.task_id, self.task.map_index)
        return self.run.run_id if self.run else ""


def explain(
    db: Db,
    dag_id: str,
    task_id: str | None = None,
    when: str | datetime | None = None,
    map_index: int | None = None,
    *,
    visible: Collection[str] | None = None,
    errors: bool = True,
) -> list[Answer]:
    """By default about the latest run, and the next. Only DAGs that are `visible` are named, and `errors` quoted."""
    inquiry = _Inquiry(db, lookup.dag(db, dag_id), visible, errors)
    if task_id is None and map_index is not None:
        raise UserError("A map index belongs to a task. Name the task too.")
    if isinstance(when, datetime):
        run = runs.clashing(db, dag_id, "", when)
    else:
        run = lookup.run(db, dag_id, when) if when else next(iter(runs.find(db, FindRuns(dag_id, limit=1))), None)
    if run and task_id is not None:
        instances = [each for each in lookup.instances(db, run) if each.task_id == task_id]
        if map_index is not None or not instances:
            instances = [lookup.instance(db, run, task_id, UNMAPPED if map_index is None else map_index)]
        return [inquiry.answer(_Place(run, task)) for task in _telling(instances) or instances[:1]]
    if task_id is not None:
        lookup.task(inquiry.dag.spec, task_id)
    if run is None:
        return [inquiry.answer(_Place(None), when if isinstance(when, datetime) else None)]
    return [inquiry.answer(_Place(run)), *([] if when else [inquiry.answer(_Place(None))])]


class _Inquiry:
    def __init__(self, db: Db, dag: DagRecord, visible: Collection[str] | None, errors: bool) -> None:
        self.dag = dag
        self._db = db
        self._id = dag.spec.dag_id
        self._visible = visible
        self._errors = errors
        self._progress = cache(self._read_run)

    @cached_property
    def _engine(self) -> Engine:
        engine = snapshot.engine_now(self._db)
        if not engine.dag(self._id):
            snapshot.Mirror(engine, self._db, 0).dag(self._id)
        return engine

    def answer(self, start: _Place, date: datetime | None = None) -> Answer:
        """Breadth first, so that each cause is reached by its shortest way."""
        reasons, causes = list[str](), dict[tuple[str, ...], Cause]()
        to_visit, seen = deque([start]), {(start.run and start.run.pk, start.name)}
        while to_visit and len(causes) < _MOST_CAUSES:
            place = to_visit.popleft()
            for found in self._look_at(place, date):
                if isinstance(found, Cause):
                    own = place.name if found.kind in ("failed", "running", "skipped") else ""
                    if (key := (found.text, own)) not in causes:
                        causes[key] = _placed(found, place)
                elif isinstance(found, str):
                    reasons += [found] if place is start else []
                elif (step := (found.run and found.run.pk, found.name)) not in seen:
                    seen.add(step)
                    to_visit.append(found._replace(came_from=place))
        if start.run:
            subject = f"Task {start.name} in run {start.run.run_id}" if start.task else f"Run {start.name}"
            state = "waiting" if start.task and start.task.state is TaskState.NONE else (start.task or start.run).state
        else:
            subject, state = f"The run for {date.isoformat()}" if date else "The next run", "not created"
        return Answer(subject=subject, state=state, reasons=reasons, causes=[*causes.values()], more=bool(to_visit))

    def _look_at(self, place: _Place, date: datetime | None) -> Iterator[Cause | _Place | str]:
        """Gives root causes, places to look next, and the words that lead to those."""
        run, task = place.run, place.task
        if run is None and date and (cause := self._never_due(date)):
            yield cause
        elif run is None:
            yield from self._follow(self._engine.why_no_run(self._id), place)
        elif task is None:
            yield from self._run(run)
        elif task.state is TaskState.FAILED:
            yield self._failure(run, task)
        elif task.state in (TaskState.SKIPPED, TaskState.UPSTREAM_FAILED):
            yield from self._ruled_out(run, task)
        elif task.state is TaskState.RUNNING:
            logs = self._about(run, task, "tasks logs")
            yield Cause(kind="running", text=f"It has been running since {_time(task.start_date)}.", commands=[logs])
            yield from self._scheduler()
        elif task.state is TaskState.REMOVED:
            yield Cause(kind="removed", text="The DAG no longer had it, or the list that it maps over became shorter.")
        elif task.state is TaskState.SUCCESS:
            yield Cause(kind="success", text=f"It succeeded at {_time(task.end_date)}.")
        elif run.state not in ACTIVE:
            text = f"Its run ended in {run.state} before it could run."
            yield Cause(kind="run_ended", text=text, commands=[self._clear(run, task)])
        else:
            yield from self._follow(self._engine.why_waiting(run.pk, task.task_id, task.map_index), place)

    def _run(self, run: Run) -> Iterator[Cause | _Place | str]:
        if run.state is RunState.QUEUED:
            reason = self._engine.why_queued(run.pk) or Reason("scheduler", "Nothing holds it back.")
            yield from self._follow([reason], _Place(run))
            return
        nodes = self._progress(run.pk)[0].nodes.values()
        instances = [task for node in nodes for task in _telling(node.instances.values())]
        failed = [task for task in instances if task.state is TaskState.FAILED]
        unfinished = [task for task in instances if task.state not in FINISHED]
        moving = [task for task in unfinished if task.state is not TaskState.NONE]
        yield from (_Place(run, task) for task in failed + ((moving or unfinished) if run.state in ACTIVE else []))
        if run.state is RunState.FAILED and not failed:
            timeout, text = self.dag.spec.dagrun_timeout, "No task failed: it was marked, or its tasks could never run."
            took = (run.end_date - run.start_date).total_seconds() if run.start_date and run.end_date else 0
            if timeout and took >= timeout:
                text = f"It took longer than its dagrun_timeout of {timeout:g} s."
            again = _command("tasks clear", self._id, options=["--run-id", run.run_id])
            yield Cause(kind="run_ended", text=text, commands=[again])

    def _failure(self, run: Run, task: TaskInstance) -> Cause:
        error = task.error if self._errors else "Its log has the error."
        text = (
            f"Try {task.try_number} failed: {error}" if task.error else "It was marked failed, or fail_fast ended it."
        )
        look = [self._about(run, task, "tasks logs"), self._about(run, task, "replay")] if task.try_number else []
        return Cause(kind="failed", text=text, commands=[*look, self._clear(run, task)])

    def _ruled_out(self, run: Run, task: TaskInstance) -> Iterator[Cause | _Place | str]:
        progress, branches = self._progress(run.pk)
        chose = (each for each in branches[task.task_id] if each.map_index in (UNMAPPED, task.map_index))
        branch = next(chose, None)
        reason = ruled_out(progress, task, branch.task_id if branch else None)
        if reason and reason.kind == "branch" and branch:
            taken = [name for name, node in progress.nodes.items() if branch.task_id in node.spec.upstream]
            taken = sorted(set(taken).difference(branch.skips or ()))
            text = f"{reason.text} That chose {listed(taken) or 'to go no further'}."
            yield Cause(
                kind="branch", text=text, advice="To have it choose again:", commands=[self._clear(run, branch)]
            )
        elif reason:
            yield from self._follow([reason], _Place(run, task))
        else:
            text = f"It was marked {task.state}."
            if task.try_number and task.state is TaskState.SKIPPED:
                text = "It skipped itself, in which case its log says why, or it was marked."
            if run.state is RunState.FAILED and (self.dag.spec.dagrun_timeout or self.dag.spec.fail_fast):
                text = f"{text[:-1]}, or else it was cut short when its run failed."
            logs = [self._about(run, task, "tasks logs")] if task.try_number else []
            yield Cause(kind="skipped", text=text, commands=[*logs, self._clear(run, task)])

    def _follow(self, reasons: list[Reason], place: _Place) -> Iterator[Cause | _Place | str]:
        for reason in reasons:
            if onward := self._onward(reason, place):
                yield reason.text
                yield from onward
            if not onward or reason.kind == "max_active_runs":
                yield self._remedied(reason, place)
        if not (place.task and place.task.state in FINISHED):
            yield from self._scheduler()

    def _onward(self, reason: Reason, place: _Place) -> list[_Place]:
        if reason.kind == "max_active_runs":
            return [_Place(lookup.run(self._db, self._id, run_id)) for run_id in reason.subjects[:_MOST_CAUSES]]
        if reason.kind not in ("past", "parents") or not (place.run and place.task):
            return []
        run, names, task = place.run, reason.subjects, place.task
        if reason.kind == "past":
            run, names = lookup.run(self._db, self._id, names[0]), names[1:]
        nodes, found = self._progress(run.pk)[0].nodes, list[TaskInstance]()
        own = nodes.get(task.task_id)
        for node in (nodes[name] for name in names if name in nodes):
            aligned = reason.kind == "parents" and own and node in own.parents.aligned
            same = node.instances.get(task.map_index) if aligned else None
            found += _telling([same] if same else node.instances.values())
        if task.state is TaskState.UPSTREAM_FAILED:
            found = [each for each in found if each.state in FAILURES] or found
        elif reason.kind == "parents" and task.state not in FINISHED:
            found = [each for each in found if each.state not in FINISHED]
        return [_Place(run, each) for each in found]

    def _remedied(self, reason: Reason, place: _Place) -> Cause:
        run, task = place.run, place.task
        cause = Cause(kind=reason.kind, text=(reason.without(task.error) if task and not self._errors else reason).text)
        spec = task and self._progress(task.run)[0].nodes[task.task_id].spec
        if reason.holders:
            cause.text += f" Held by {listed(map(self._holder, reason.holders))}."
        match reason.kind:
            case "paused" if reason.subjects:
                # A DAG that was paused for a reason is not to be simply unpaused, and the reason names its own command.
                cause.commands = [] if self.dag.pause_reason else [_command("dags unpause", self._id)]
            case "file":
                file = dags.get_file(self._db, self.dag.path)
                if file and file.error and self._errors:
                    cause.text += f" {f'Line {file.error.line}: ' if file.error.line else ''}{file.error.message}"
                cause.advice, cause.commands = "Correct the file, and check it with:", [_command("plan")]
            case "pool" if spec:
                pool = next((each for each in pools.every(self._db) if each.name == spec.pool), None)
                slots, about = str((pool.slots if pool else 0) + spec.pool_slots), pool and pool.description
                deferred = ["--include-deferred"] if pool and pool.include_deferred else []
                cause.commands = [_command("pools set", spec.pool, slots, about or "", options=deferred)]
            case "parallelism":
                cause.advice = "Wait, or raise [core] parallelism and restart the scheduler."
            case kind if kind in _LIMITS:
                cause.advice = f"Wait, or raise {kind} in {self.dag.path}."
            case "worker" if spec and "Celery" in self._db.store.settings.executors.get(spec.executor, ""):
                cause.commands = [_command("celery worker", options=["--queues", spec.queue])]
            case "time" | "trigger" if run and task and task.try_number:
                cause.advice, cause.commands = "To try again now:", [self._clear(run, task)]
            case "datasets":
                cause.advice, cause.commands = self._producers(reason.subjects)
            case "unscheduled" | "interval" | "start_date" | "end_date" if not self.dag.spec.parent:
                cause.advice, cause.commands = "To run it now:", [_command("dags trigger", self._id)]
                if reason.kind.endswith("_date"):
                    cause.advice, cause.commands = f"Change {reason.kind} or the schedule in {self.dag.path}.", []
        return cause

    def _never_due(self, date: datetime) -> Cause | None:
        """None for a date that the schedule has yet to reach, and would reach next but for the engine's reasons."""
        spec, last, now = self.dag.spec, self.dag.last, datetime.now(UTC)
        window, day = spec.window, date.isoformat()
        backfill = _command("dags backfill", self._id, options=["-s", day, "-e", day])
        trigger = _command("dags trigger", self._id, options=["-e", day])
        if window.earliest and date < window.earliest:
            return Cause(kind="start_date", text=f"Its start date is {_time(window.earliest)}.", commands=[backfill])
        if window.latest and date > window.latest:
            advice = f"Change end_date in {self.dag.path}."
            return Cause(kind="end_date", text=f"Its end date is {_time(window.latest)}.", advice=advice)
        if not isinstance(spec.schedule, Cron | Every | Events):
            return None
        later = timetables.slots_between(spec.schedule, date, datetime.max.replace(tzinfo=UTC))
        slot = next(later, None)
        if not slot or slot.interval.start != date:
            text = "Its schedule has no such date." + (f" The next is {_time(slot.interval.start)}." if slot else "")
            return Cause(kind="unscheduled", text=text, commands=[trigger])
        if slot.run_after > now:
            return Cause(kind="interval", text=f"Its interval is not over. It is due at {_time(slot.run_after)}.")
        following = timetables.next_slot(spec.schedule, last, window, now)
        if following and following.interval.start <= date:
            return None
        how = "its run was deleted or skipped" if window.catchup else "catchup is off"
        return Cause(kind="catchup", text=f"The schedule has moved past it: {how}.", commands=[backfill])

    def _producers(self, names: Collection[str]) -> tuple[str, list[str]]:
        uses = assets.readable(self._db, self._visible).items()
        found = sorted({each[0] for ref, use in uses if {ref.uri, ref.name} & {*names} for each in use.producers})
        if not found:
            return "No DAG lists that among its outlets. To run it regardless:", [_command("dags trigger", self._id)]
        return f"That comes from {listed(found)}.", [_command("why", dag_id) for dag_id in found[:_MOST_CAUSES]]

    @cached_property
    def _unattended(self) -> bool:
        return snapshot.living_leader(self._db) is None

    def _scheduler(self) -> Iterator[Cause]:
        if self._unattended:
            yield _NO_SCHEDULER

    def _read_run(self, pk: int) -> tuple[Progress, dict[str, list[TaskInstance]]]:
        """Its instances as the engine counts them, and for each task the branches that skipped it."""
        run = runs.get(self._db, pk)
        assert run is not None
        as_it_ran = run.state not in ACTIVE and run.version != self.dag.version
        spec = (as_it_ran and dags.spec_at(self._db, self._id, run.version)) or self.dag.spec
        instances, branches = lookup.instances(self._db, run), defaultdict(list)
        for task in instances:
            for skipped in (task.state is TaskState.SUCCESS and task.skips) or ():
                branches[skipped].append(task)
        return Progress(Graph(spec), run, instances, lambda _: None), branches

    def _holder(self, holder: tuple[str, str, str, int]) -> str:
        dag_id, run_id, task_id, map_index = holder
        if self._visible is not None and dag_id not in self._visible:
            return "a task of another DAG"
        return f"{dag_id}.{naming.instance(task_id, map_index)} in {run_id}"

    def _about(self, run: Run, task: TaskInstance, command: str) -> str:
        return _command(command, self._id, task.task_id, run.run_id, options=_index(task))

    def _clear(self, run: Run, task: TaskInstance) -> str:
        which = ["--run-id", run.run_id, "-t", f"^{re.escape(task.task_id)}$", *_index(task)]
        return _command("tasks clear", self._id, options=[*which, "--downstream"])


def _telling(instances: Iterable[TaskInstance]) -> list[TaskInstance]:
    """Of one task's instances that have not succeeded, the first in each state and with each error."""
    kinds: dict[tuple[TaskState, str | None], TaskInstance] = {}
    for task in instances:
        if task.state not in _FINE and len(kinds) < _MOST_CAUSES:
            kinds.setdefault((task.state, task.error), task)
    return list(kinds.values())


def _placed(cause: Cause, place: _Place) -> Cause:
    if cause is _NO_SCHEDULER:
        return cause
    cause.run_id = place.run.run_id if place.run else None
    if place.task:
        cause.task_id, cause.map_index = place.task.task_id, place.task.map_index
    step = place.came_from
    while step and step.came_from:
        cause.through.append(step.name)
        step = step.came_from
    cause.through.reverse()
    return cause


def _command(name: str, *arguments: str, options: Iterable[str] = ()) -> str:
    dashed = any(each.startswith("-") for each in arguments)
    return shlex.join(
        ["tradewind", *name.split(), *([*options, "--", *arguments] if dashed else [*arguments, *options])]
    )


def _index(task: TaskInstance) -> list[str]:
    return [] if task.map_index == UNMAPPED else ["--map-index", str(task.map_index)]


def _time(moment: datetime | None) -> str:
    return moment.isoformat(timespec="seconds") if moment else "an unknown time"
