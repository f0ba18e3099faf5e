"""What must hold after each commit of the scheduler's."""

from collections import Counter
from copy import copy
from datetime import datetime

from reliability.simulation.generate import MINUTE
from reliability.simulation.picture import Picture
from reliability.simulation.processes import Ledger, require
from tradewind.engine.engine import Engine
from tradewind.engine.graph import sources
from tradewind.engine.reasons import Reason
from tradewind.engine.shared import Duty
from tradewind.model.jobs import NotStarted, Outcome, Watch
from tradewind.model.notices import RunChanged
from tradewind.model.records import DagRecord, Run, TaskInstance
from tradewind.model.spec import AssetCondition, AssetRef
from tradewind.model.states import ACTIVE, FAILURES, FINISHED, UNDER_WAY, RunState, RunType, TaskState
from tradewind.scheduler.step import Memory


class Checker:
    def __init__(self, ledger: Ledger, seen: Counter[str]) -> None:
        self.events = 0  # asset events that there should be
        self._ledger = ledger
        self._seen = seen
        self._dates: set[tuple[str, datetime]] = set()  # that have ever had a run
        self._scheduled: set[tuple[str, datetime]] = set()  # that the schedule has made a run for

    def step(self, before: Picture, after: Picture, memory: Memory, now: datetime) -> None:
        for key, task in after.tasks.items():
            if task is not (old := before.tasks.get(key)):
                self._task_changed(old, task, before, after, now)
        for key in before.tasks.keys() - after.tasks.keys():
            self._ledger.turns.pop(key, None)
        for job_id in self._ledger.alive:
            require(job_id in after.launches, "limits", "a process lives on without its slots", job_id)
        self._dates.update((run.dag_id, run.date) for run in (*before.runs.values(), *after.runs.values()))
        for pk, run in after.runs.items():
            if (old_run := before.runs.get(pk)) is None:
                self._run_made(run, after, now)
            elif old_run.state is not run.state:
                _run_moved(old_run, run, after, now)
        require(after.events == self.events, "datasets", "an event is lost or doubled", after.events, self.events)

        # The runs that this step made are read at the next one.
        unread = {notice.pk for notice in memory.notices if isinstance(notice, RunChanged)}
        twin = _rebuild(after, unread, now)
        _same_records(memory.engine, after, unread)
        if not unread:
            self._reasons(twin, after, now)
        _same_mind(memory.engine, twin, after)
        if not memory.notices and memory.engine.next_wake() != now:
            for dag in after.dags.values():
                self._nothing_due(dag, after, now)

    def _task_changed(
        self, old: TaskInstance | None, task: TaskInstance, before: Picture, after: Picture, now: datetime
    ) -> None:
        ended = old and old.launch and old.launch != task.launch and old.state in UNDER_WAY
        launched = task.launch and not (old and old.launch == task.launch)
        result = self._ledger.results.get(old.launch) if ended else None
        if ended and old.launch in self._ledger.safe and not after.dag_of(task).spec.fail_fast:
            _outcome_stands(old, task, result)
        if task.state is TaskState.SUCCESS and not (old and old.state is TaskState.SUCCESS):
            if isinstance(result, Outcome) and result.state is TaskState.SUCCESS:
                self.events += len(result.assets)
            else:
                require(after.spec(task).empty, "outcomes", "a task succeeds without having run", task)
                require(after.parents_allow(task), "rules", "an empty task runs before its rule allows", task)
        if launched:
            _may_start(old, task, before, after, now)
        if not old or old.state is not task.state:
            self._seen[f"task {task.state}"] += 1

    def _run_made(self, run: Run, after: Picture, now: datetime) -> None:
        dag, date = after.dags[run.dag_id], (run.dag_id, run.date)
        self._seen[f"run {run.run_type}"] += 1
        require(not dag.paused and after.room(run.dag_id, now) >= 0, "limits", "a run is made without room", run)
        if run.run_type is RunType.ASSET_TRIGGERED:
            consumed = after.assets(run.dag_id, run.pk)
            require(_met(dag.spec.assets, consumed), "datasets", "a run is made without its events", run)
            return
        due = _due(dag, now)
        require(run.date in due, "intervals", "a run is made early, or off its schedule", run)
        require(date not in self._scheduled, "intervals", "an interval is doubled", run)
        self._scheduled.add(date)
        if dag.spec.window.catchup:
            self._none_missed(dag, due[: due.index(run.date)])

    def _nothing_due(self, dag: DagRecord, after: Picture, now: datetime) -> None:
        if after.room(dag.spec.dag_id, now) > 0:
            if dag.spec.assets:
                waiting = after.assets(dag.spec.dag_id, None)
                require(not _met(dag.spec.assets, waiting), "datasets", "events get no run", waiting)
            if dag.spec.window.catchup:
                self._none_missed(dag, _due(dag, now))
            elif dag.spec.window.latest and now < dag.spec.window.latest + MINUTE:
                self._none_missed(dag, _due(dag, now)[-1:])

    def _none_missed(self, dag: DagRecord, dates: list[datetime]) -> None:
        for date in dates:
            require((dag.spec.dag_id, date) in self._dates, "intervals", "an interval is missed", dag.spec.dag_id, date)

    def _reasons(self, twin: Engine, after: Picture, now: datetime) -> None:
        """As `tradewind why` would give them."""
        for run in after.runs.values():
            if run.state is RunState.QUEUED:
                reason = twin.why_queued(run.pk)
                require(reason and _holds_run(reason, run, after, now), "reasons", "a run's is untrue", reason, run)
                self._seen[f"reason {reason.kind}"] += 1
            for task in after.of_run[run.pk] if run.state is RunState.RUNNING else ():
                if task.state not in FINISHED and task.state is not TaskState.RUNNING:
                    reasons = twin.why_waiting(run.pk, task.task_id, task.map_index)
                    require(reasons, "reasons", "a task has none", task)
                    for reason in reasons:
                        require(_holds_task(reason, task, after, now), "reasons", "a task's is untrue", reason, task)
                        self._seen[f"reason {reason.kind}"] += 1


def _outcome_stands(old: TaskInstance, task: TaskInstance, result: object) -> None:
    """A retry, an edit or the run's timeout may take the task further in the same step."""
    if isinstance(result, Outcome) and result.state in (TaskState.SUCCESS, TaskState.SKIPPED):
        require(task.state is result.state, "outcomes", "a result is lost", result, task)
    elif isinstance(result, NotStarted):
        require(task.state is not TaskState.UP_FOR_RETRY, "outcomes", "a launch that never began costs a try", task)
    elif (not isinstance(result, Outcome) or result.state is TaskState.FAILED) and old.try_number > old.max_tries:
        require(task.state is TaskState.FAILED, "outcomes", "a task is retried too often", task)


def _may_start(old: TaskInstance | None, task: TaskInstance, before: Picture, after: Picture, now: datetime) -> None:
    run, dag, spec = after.runs[task.run], after.dag_of(task), after.spec(task)
    require(spec and run.state is RunState.RUNNING, "rules", "a task starts outside a running run's DAG", task)
    require(not dag.broken and not (dag.paused and run.backfill is None), "rules", "a task starts in a held DAG", task)
    require(not (old and old.wake_at and old.wake_at > now), "rules", "a task starts before its time", old)
    require(after.parents_allow(task), "rules", "a task starts before its trigger rule allows", task)
    # A step launches first and makes runs last, so a run that it has made is not yet anyone's previous run.
    require(after.past_allows(task, before.runs), "rules", "a task starts before its previous run allows", task)
    require(not after.ruled_out(task), "rules", "a task starts on a branch that was not taken", task)
    require((task.map_index < 0) == (spec.expand is None), "rules", "a task starts with the wrong index", task)
    for limit, _, size in after.needs(task, spec.pool):  # only these, as an edit can lower one below what runs
        require(size is None or after.used[limit] <= size, "limits", f"{limit[0]} is exceeded", task)


def _run_moved(old: Run, run: Run, after: Picture, now: datetime) -> None:
    if run.state is RunState.RUNNING:
        taken, size = after.places(run)
        require(taken <= size, "limits", "max_active_runs is exceeded", run)
        require(run.run_after <= now, "rules", "a run starts before its time", run)
    elif run.state not in ACTIVE:
        tasks, spec = after.of_run[run.pk], after.dags[run.dag_id].spec
        require(all(each.state in FINISHED for each in tasks), "endings", "a run ends before its tasks", run)
        present = {each.task_id for each in tasks}
        parents = {parent for each in spec.tasks if each.task_id in present for parent in each.upstream}
        failed = any(each.state in FAILURES and each.task_id not in parents and after.spec(each) for each in tasks)
        late = spec.dagrun_timeout and (now - run.start_date).total_seconds() >= spec.dagrun_timeout
        require(failed == (run.state is RunState.FAILED) or (late and not failed), "endings", "a run ends wrongly", run)


def _due(dag: DagRecord, now: datetime) -> list[datetime]:
    """The logical dates whose time has come. Every generated schedule ticks on the minute."""
    window = dag.spec.window
    if window.earliest is None:
        return []
    last = min(window.latest, now - MINUTE * dag.spec.schedule.intervals)
    return [window.earliest + MINUTE * number for number in range((last - window.earliest) // MINUTE + 1)]


def _met(condition: AssetCondition, arrived: set[AssetRef]) -> bool:
    return (all if condition.how == "all" else any)(asset in arrived for asset in condition.assets)


def _holds_run(reason: Reason, run: Run, after: Picture, now: datetime) -> bool:
    dag = after.dags[run.dag_id]
    match reason.kind:
        case "paused":
            return dag.paused if run.backfill is None else after.backfills[run.backfill].paused
        case "file":
            return dag.broken
        case "time":
            return run.run_after > now
        case "max_active_runs":
            taken, size = after.places(run)
            return taken >= size
    return False


def _holds_task(reason: Reason, task: TaskInstance, after: Picture, now: datetime) -> bool:
    spec = after.spec(task)
    match reason.kind:
        case "parents":
            inputs = [*sources(spec.expand)] if spec.expand is not None else []
            unfinished = {each.task_id for each in after.of_run[task.run] if each.state not in FINISHED}
            if task.map_index >= 0 and spec.mapped_group:  # in its own group, only its own index counts
                same = (each for each in after.of_run[task.run] if each.map_index == task.map_index)
                done = (each for each in same if each.state in FINISHED and after.spec(each))
                unfinished -= {each.task_id for each in done if after.spec(each).mapped_group == spec.mapped_group}
            held = not after.parents_allow(task) or unfinished.intersection(inputs)
            return bool(held and reason.subjects) and unfinished.issuperset(reason.subjects)
        case "past":
            return not after.past_allows(task)
        case "time":
            return task.wake_at > now
        case "trigger":
            return task.state is TaskState.DEFERRED and (task.deferral.timeout_at or task.wake_at or now + MINUTE) > now
        case "stopping":
            return task.state is TaskState.RESTARTING and task.launch is not None
        case "worker":
            return task.state is TaskState.QUEUED and task.launch is not None
        case "paused":
            return after.dag_of(task).paused and after.runs[task.run].backfill is None
        case "file":
            return after.dag_of(task).broken
    needs = after.needs(task, task.pool if task.launch else spec.pool)
    full = (limit[0] for limit, slots, size in needs if size is not None and after.used[limit] + slots > size)
    return reason.kind in full


def _rebuild(after: Picture, unread: set[int], now: datetime) -> Engine:
    """It is given every past run of a DAG that looks back, so it also shows whether the scheduler keeps enough."""
    twin = Engine(now, after.parallelism, str, Duty.TRIGGERED)
    twin.set_pools(after.pools.values())
    for backfill in after.backfills.values():
        twin.set_backfill(backfill)
    for dag_id, dag in after.dags.items():
        twin.set_dag(dag_id, dag)
    for pk, run in after.runs.items():
        if pk not in unread and (run.state in ACTIVE or twin.looks_back(run.dag_id) or after.has_process(run)):
            twin.set_run(copy(run), [copy(each) for each in after.of_run[pk]], 0)
    return twin


def _same_records(engine: Engine, after: Picture, unread: set[int]) -> None:
    for dag_id, dag in after.dags.items():
        require(engine.dag(dag_id) == dag, "rebuild", "a DAG differs from the store's", engine.dag(dag_id), dag)
    for pk, live in engine._shared.runs.items():
        require(live.record == after.runs.get(pk), "rebuild", "a run differs from the store's", live.record)
        tasks = list(live._progress or live._stored)
        require(len(tasks) == len(after.of_run[pk]), "rebuild", "a run's tasks are not the store's", tasks)
        for task in tasks:
            stored = after.tasks.get((pk, task.task_id, task.map_index))
            require(task == stored, "rebuild", "a task differs from the store's", task, stored)
    for pk, run in after.runs.items():
        require(run.state not in ACTIVE or pk in unread or engine.has_run(pk), "rebuild", "a run is forgotten", run)


def _same_mind(engine: Engine, twin: Engine, after: Picture) -> None:
    """A scheduler that started now would have nothing to add, and would count and wait for the same things."""
    decided = twin.decide()
    launches = [start for start in decided.starts if not isinstance(start.work, Watch)]
    news = decided.runs or decided.added or decided.changed or decided.dropped or launches
    require(not news, "rebuild", "a restart would decide more", news)
    require(_counts(engine) == _counts(twin), "rebuild", "the counts differ", _counts(engine), _counts(twin))
    launched = {job_id for job_id, task in engine.jobs_out().items() if task.launch == job_id}
    require(launched == after.launches.keys(), "rebuild", "the launches differ", launched)
    if wake := twin.next_wake():
        require((engine.next_wake() or wake + MINUTE) <= wake, "rebuild", "a timer is missing", wake)


def _counts(engine: Engine) -> dict[object, object]:
    shared = engine._shared
    counts: dict[object, object] = {name: pool.used for name, pool in shared.pools.items() if pool.used}
    counts["site"] = engine.launches
    for dag_id, dag in engine._dags.items():
        counts[dag_id] = (dag.task_slots.used, len(dag.active_runs), sum(map(len, dag._started.values())))
    for pk, run in shared.runs.items():
        if run.record.state is RunState.RUNNING:
            tallies = [
                (node.own._counts, node.parents.tally._counts) for node in run.progress.nodes.values() if node.in_dag
            ]
            counts[pk] = (run.progress.unfinished, run.progress.in_motion, tallies)
    return counts
