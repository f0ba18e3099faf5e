"""The engine's one face: tell it what has happened, then ask it what to do."""

import math
from collections.abc import Callable, Iterable
from datetime import datetime

from tradewind.engine.attempts import Attempts
from tradewind.engine.dags import LiveDag
from tradewind.engine.decisions import Decisions
from tradewind.engine.explain import no_run, reasons
from tradewind.engine.graph import first_instances
from tradewind.engine.limits import Dispatcher
from tradewind.engine.reasons import Reason
from tradewind.engine.runs import LiveRun
from tradewind.engine.shared import Duty, Shared, missing_pool
from tradewind.model.jobs import Result
from tradewind.model.records import Backfill, DagRecord, Pool, Run, TaskInstance
from tradewind.model.spec import AssetRef, TaskSpec
from tradewind.model.states import RunState, TaskState


class Engine:
    """Holds a copy of what is active in the store. Its decisions must be committed before it is told of the store."""

    def __init__(self, now: datetime, parallelism: int, new_id: Callable[[], str], duty: Duty = Duty.ALL) -> None:
        self._shared = Shared(now, new_id, Dispatcher(parallelism), duty)
        self.focus: LiveDag | None = None  # the DAG being worked on, which is the one to blame for an exception
        self._dags: dict[str, LiveDag] = {}
        self._let_go: set[str] = set()  # jobs of runs that were replaced, unless the replacement takes them over

    # What the store holds.

    def set_pools(self, pools: Iterable[Pool]) -> None:
        shared = self._shared
        stored = {pool.name: pool for pool in pools}
        counting = {name for name, pool in stored.items() if pool.include_deferred}
        if counting != shared.pools_counting_deferred:
            shared.pools_counting_deferred = counting
            for run in shared.runs.values():
                run.attempts.recount_deferred()
        for name in {*stored, *shared.pools}:
            limit, pool = shared.pool(name), stored.get(name)
            limit.closed = "" if pool else missing_pool(name)
            shared.dispatcher.resize(limit, 0 if pool is None else math.inf if pool.slots < 0 else pool.slots)

    def set_dag(self, dag_id: str, record: DagRecord | None) -> None:
        """Add, replace or remove a DAG. This forgets its runs and asset events: set them again."""
        if old := self._dags.pop(dag_id, None):
            self._let_go.update(job_id for run in old.runs for job_id in run.attempts.job_ids)
            old.close()
        if record:
            self._dags[dag_id] = LiveDag(self._shared, record)
            self._dags[dag_id].stir()

    def set_backfill(self, backfill: Backfill) -> None:
        self._shared.backfills[backfill.id] = backfill

    def set_assets(self, dag_id: str, arrived: set[AssetRef]) -> None:
        if dag := self._dags.get(dag_id):
            dag.planner.arrived = arrived
            dag.stir()

    def set_run(self, run: Run, tasks: list[TaskInstance], revision: int) -> None:
        self.forget_run(run.pk)
        dag = self._dags[run.dag_id]
        dag.add(LiveRun(dag, run, tasks, revision))

    def forget_run(self, pk: int) -> Run | None:
        if not (old := self._shared.runs.get(pk)):
            return None
        self._let_go |= old.attempts.job_ids
        old.dag.remove(old)
        return old.record

    # What has happened.

    def set_time(self, now: datetime) -> None:
        self._shared.now = now

    def set_worker(self, worker: str) -> None:
        self._shared.worker = worker

    def set_remote(self, remote: Callable[[str | None], bool]) -> None:
        self._shared.remote = remote

    def job_claimed(self, job_id: str, worker: str, at: datetime) -> None:
        self._open_runs()
        if entry := self._shared.jobs.get(job_id):
            entry[0].claimed(entry[1], worker, at)

    def job_waits(self, job_id: str, reason: str) -> None:
        if queued := self.queued(job_id):
            self._shared.out.change(queued[1])
            queued[1].error = reason

    def job_ended(self, job_id: str, result: Result) -> None:
        """A result that comes twice, or for a job that nobody waits for any more, is ignored."""
        self._open_runs()
        if entry := self._shared.jobs.get(job_id):
            self.focus = entry[0].dag
            entry[0].ended(job_id, entry[1], result)
            self.focus = None
        elif answered := self._shared.questions.pop(job_id, None):
            answered(result)

    def drain(self) -> None:
        """Start nothing more."""
        self._shared.draining = True

    # What to do.

    def decide(self) -> Decisions:
        shared = self._shared
        self._open_runs()
        shared.out.stops.extend((job_id, None) for job_id in self._let_go if job_id not in shared.jobs)
        self._let_go.clear()
        for owner, action in shared.timers.due(shared.now):
            self.focus = owner.dag
            action()
        to_plan = self._settle()
        if not shared.draining:
            for attempts, task in shared.dispatcher.admit(_still_waiting):
                self.focus = attempts.dag
                attempts.launch(task)
        shared.stirred_runs.clear()  # a launch frees no other task
        for dag in to_plan:
            self.focus = dag
            if dag.plan():
                dag.stir()  # a run that exists already is not made again, which would leave room for the next
        self.focus = None
        decisions, shared.out = shared.out, Decisions()
        decisions.starts = [start for start in decisions.starts if start.job_id in shared.jobs]  # a watch may be over
        return decisions

    def next_wake(self) -> datetime | None:
        """When `decide` will have something to say, if nothing else happens first."""
        return self._shared.now if self._shared.stirred_dags else self._shared.timers.next()

    def _open_runs(self) -> None:
        """Put off until the store has had its say: what was decided about a run would be stale if it were set again."""
        if unopened := self._shared.unopened:
            self._shared.unopened = {}
            for run in unopened:
                self.focus = run.dag
                run.dag.open(run)
            self.focus = None

    def _settle(self) -> dict[LiveDag, None]:
        shared, seen = self._shared, dict[LiveDag, None]()
        while shared.stirred_runs or shared.stirred_dags:
            if shared.stirred_runs:
                run, _ = shared.stirred_runs.popitem()
                self.focus = run.dag
                run.settle()
            else:
                dag, _ = shared.stirred_dags.popitem()
                self.focus, seen[dag] = dag, None
                dag.settle()
        return seen

    # What it knows.

    def dag(self, dag_id: str) -> DagRecord | None:
        return self._dags[dag_id].record if dag_id in self._dags else None

    def has_run(self, pk: int) -> bool:
        return pk in self._shared.runs

    def looks_back(self, dag_id: str) -> bool:
        return self._dags[dag_id].past.matters

    def jobs_out(self) -> dict[str, TaskInstance]:
        """The launches and watches whose results it waits for."""
        return {job_id: task for job_id, (_, task) in self._shared.jobs.items()}

    def queued(self, job_id: str) -> tuple[Run, TaskInstance, TaskSpec] | None:
        """None unless it is a launch that waits for a worker."""
        self._open_runs()
        attempts, task = self._shared.jobs.get(job_id) or (None, None)
        if attempts is None or task is None or task.state is not TaskState.QUEUED:
            return None
        return attempts.run.record, task, attempts.run.progress.nodes[task.task_id].spec

    @property
    def launches(self) -> int:
        return self._shared.dispatcher.site.used

    def why_no_run(self, dag_id: str) -> list[Reason]:
        self._open_runs()
        return no_run(self._dags[dag_id])

    def why_queued(self, pk: int) -> Reason | None:
        self._open_runs()
        run = self._shared.runs[pk]
        return run.dag.obstacle(run) if run.record.state is RunState.QUEUED else None

    def why_waiting(self, pk: int, task_id: str, map_index: int) -> list[Reason]:
        self._open_runs()
        run = self._shared.runs[pk]
        node = run.progress.nodes[task_id]
        return reasons(run, node.instances.get(map_index) or first_instances(node.spec, run.record)[0])


def _still_waiting(item: tuple[Attempts, TaskInstance]) -> bool:
    attempts, task = item
    return not attempts.closed and task.state is TaskState.SCHEDULED
