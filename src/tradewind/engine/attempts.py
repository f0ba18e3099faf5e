"""A run's task instances from the moment that they may go: slots, launches, outcomes, retries and deferrals."""

from __future__ import annotations

import math
from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from tradewind.engine import transitions
from tradewind.engine.decisions import Start
from tradewind.engine.limits import Claim, Limit
from tradewind.engine.retries import retry_delay
from tradewind.model.jobs import Callback, Died, Fired, Launch, NotStarted, Outcome, Result, Watch
from tradewind.model.records import UNMAPPED, TaskInstance
from tradewind.model.spec import TaskSpec
from tradewind.model.states import UNDER_WAY, RunState, TaskState

if TYPE_CHECKING:
    from tradewind.engine.runs import LiveRun

RESEND_DELAY = timedelta(seconds=1)
_SLEEPING = (TaskState.UP_FOR_RETRY, TaskState.UP_FOR_RESCHEDULE, TaskState.DEFERRED)


class Attempts:
    def __init__(self, run: LiveRun) -> None:
        self.run = run
        self.dag = run.dag
        self.shared = run.shared
        self.closed = False
        self.launches = 0
        self.job_ids: set[str] = set()
        self._watches: dict[tuple[str, int], str] = {}
        self._held: dict[tuple[str, int], Claim] = {}
        self._limits: dict[str | None, Limit] = {}

    def adopt(self, stored: Iterable[TaskInstance]) -> None:
        """Account for the jobs that are already out there, and stop the launches whose task was cleared or marked."""
        for task in stored:
            if task.launch:
                self._track_launch(task)
                if task.state not in UNDER_WAY:
                    self._revoke(task)
            elif task.state is TaskState.DEFERRED and task.deferral and task.deferral.trigger:
                self._track_watch(task)

    def resume(self, task: TaskInstance) -> None:
        """Queue the instance, or set its timers, as its state calls for."""
        if task.state is TaskState.SCHEDULED:
            self._enqueue(task)
        elif task.state in _SLEEPING:
            self._sleep(task)

    def close(self) -> None:
        self.closed = True
        for claim in self._held.values():
            self.shared.dispatcher.release(claim)
        for job_id in self.job_ids:
            del self.shared.jobs[job_id]
        self.shared.timers.cancel_all(self)

    def recount_deferred(self) -> None:
        """A pool has begun or ceased to count deferred tasks."""
        if self.run.record.state is RunState.RUNNING:
            for task in self.run.progress:
                if task.state is TaskState.DEFERRED:
                    self._hold_while_deferred(task)

    def claim(self, task: TaskInstance) -> Claim:
        """The slots that the instance needs in order to run. No edit moves a live process to another pool."""
        spec, dag, record = self._spec(task), self.run.dag, self.run.record
        limits = [*dag.gates(record), self.shared.dispatcher.site]
        if dag.spec.max_active_tasks_per_run:
            limits.append(self._limit(None, dag.spec.max_active_tasks))
        else:
            limits.append(dag.task_slots)
        limits += self._instance_limits(spec)
        pool = self.shared.pool(task.pool if task.launch else spec.pool)
        return (*((limit, 1) for limit in limits), (pool, spec.pool_slots))

    def holding(self, limit: Limit) -> list[tuple[str, int]]:
        """The task id and map index of each instance that has slots of this limit."""
        return [key for key, claim in self._held.items() if any(each is limit for each, _ in claim)]

    def ready(self, task: TaskInstance) -> None:
        """Its dependencies are met."""
        spec = self._spec(task)
        self.shared.out.change(task)
        if spec.empty:
            self._begin_try(task, spec)
            self.run.move(task, TaskState.SUCCESS)
        else:
            task.queued_at = task.queued_at if task.mid_try else self.shared.now
            self.run.move(task, TaskState.SCHEDULED)

    def launch(self, task: TaskInstance) -> None:
        """Its slots are free."""
        node = self.run.progress.nodes[task.task_id]
        remote = self.shared.remote(node.spec.executor)
        self.run.move(task, TaskState.QUEUED if remote else TaskState.RUNNING)
        if not task.mid_try:
            self._begin_try(task, node.spec)
            if remote:
                task.start_date = None
        if task.deferral is None and (task.try_number > 1 or task.reschedules):
            self.shared.out.stale_xcoms.append(task)
        task.launch, task.version = self.shared.new_id(), self.run.record.version
        task.worker = None if remote else self.shared.worker
        task.pool, task.wake_at, task.error = node.spec.pool, None, None
        self._track_launch(task)
        work = Launch(self.run.record, task, node.lengths or {})
        self.shared.out.starts.append(Start(task.launch, work, node.spec, self.run.revision))

    def claimed(self, task: TaskInstance, worker: str, at: datetime) -> None:
        if task.state is TaskState.QUEUED:
            self.run.move(task, TaskState.RUNNING)
            transitions.claim(task, worker, at)

    def ended(self, job_id: str, task: TaskInstance, result: Result) -> None:
        self._untrack(job_id)
        self.shared.out.change(task)
        if job_id != task.launch:
            self._watch_ended(task, result)
            return
        task.launch = None
        self.launches -= 1
        self._hold(task, ())
        if task.state is TaskState.RESTARTING:
            self.run.move(task, TaskState.NONE)
        elif task.state in UNDER_WAY:
            self._launch_ended(task, result)
            if task.state in _SLEEPING:
                self.run.readiness.remove_if_unwanted(task)
        if self.run.record.state is not RunState.RUNNING:
            self.run.dag.stopped(self.run)
            return
        self.run.stir()  # with this process gone, it may give way to an earlier run
        if task.map_index == UNMAPPED:
            self.run.readiness.expand_again(task)

    def moved(self, task: TaskInstance, before: TaskState) -> None:
        if before in _SLEEPING:
            self._wake(task)
        if task.launch and task.state is not TaskState.RUNNING:
            self._revoke(task)
        self.resume(task)

    def _launch_ended(self, task: TaskInstance, result: Result) -> None:
        match result:
            case Outcome():
                self._apply(task, result)
            case Died(cause):
                self.fail(task, cause, final=False)
                if self._spec(task).has_failure_callbacks:
                    self.run.call_back(Callback("task_died", self.run.record, task, cause))
            case NotStarted(cause):
                if not task.reschedules and task.deferral is None:
                    task.try_number -= 1
                    task.start_date = None
                task.error, task.wake_at = cause, self.shared.now + timedelta(seconds=result.delay)
                self.run.move(task, TaskState.UP_FOR_RESCHEDULE)

    def _apply(self, task: TaskInstance, outcome: Outcome) -> None:
        out = self.shared.out
        out.xcoms.extend((task, key, value) for key, value in outcome.xcoms.items())
        task.rendered, task.map_label = outcome.rendered or task.rendered, outcome.map_label or task.map_label
        task.links = outcome.links or task.links
        task.wake_at, task.deferral = outcome.wake_at, outcome.deferral
        if outcome.state is TaskState.FAILED:
            self.fail(task, outcome.error, final=outcome.final)
            return
        if outcome.state is TaskState.SUCCESS:
            task.map_length, task.skips = outcome.map_length, outcome.skips
            out.assets.extend((self.run.record, task, update) for update in outcome.assets)
        elif outcome.state is TaskState.UP_FOR_RESCHEDULE:
            task.reschedules += 1
        elif task.deferral:
            task.deferral.id = self.shared.new_id()
        self.run.move(task, outcome.state)
        if task.skips:
            self.run.readiness.skip(task, task.skips)

    def fail(self, task: TaskInstance, error: str | None, *, final: bool) -> None:
        task.error, task.end_date, task.deferral = error, self.shared.now, None
        if task.can_retry and not final:
            self.shared.out.past_tries.append(replace(task, state=TaskState.FAILED))
            task.wake_at = self.shared.now + retry_delay(self._spec(task), task)
            self.run.move(task, TaskState.UP_FOR_RETRY)
        else:
            self.run.move(task, TaskState.FAILED)
            if self.run.dag.spec.fail_fast:
                self.run.fail_fast()

    def _begin_try(self, task: TaskInstance, spec: TaskSpec) -> None:
        transitions.forget_try(task)
        if not task.try_number:
            task.max_tries = spec.retries
        task.try_number += 1
        task.start_date, task.pool, task.version = self.shared.now, spec.pool, self.run.record.version

    def _enqueue(self, task: TaskInstance) -> None:
        record = self.run.record
        rank = (record.backfill is not None, -self._spec(task).priority, record.date, task.map_index)
        self.shared.dispatcher.add((self, task), self.claim(task), rank)

    def _sleep(self, task: TaskInstance) -> None:
        timers, key, deferral = self.shared.timers, (task.task_id, task.map_index), task.deferral
        if task.state is TaskState.DEFERRED and deferral:
            self._hold_while_deferred(task)
            if deferral.timeout_at:
                timers.set(self, (key, "timeout"), deferral.timeout_at, partial(self._time_out, task))
            if deferral.trigger:
                self._watch(task)
                return
        timers.set(self, key, task.wake_at or self.shared.now, partial(self.run.move, task, TaskState.NONE))

    def _hold_while_deferred(self, task: TaskInstance) -> None:
        spec = self._spec(task)
        claim = [(limit, 1) for limit in self._instance_limits(spec) if self.run.dag.spec.deferred_tis_are_active]
        if task.pool in self.shared.pools_counting_deferred:
            claim.append((self.shared.pool(task.pool), spec.pool_slots))
        self._hold(task, tuple(claim))

    def _wake(self, task: TaskInstance) -> None:
        key = (task.task_id, task.map_index)
        self.shared.timers.cancel(self, key)
        self.shared.timers.cancel(self, (key, "timeout"))
        self._hold(task, ())
        if (job_id := self._watches.pop(key, None)) in self.job_ids:
            self._untrack(job_id)
            self.shared.out.stops.append((job_id, None))

    def _watch(self, task: TaskInstance) -> None:
        job_id = self._track_watch(task)
        self.shared.out.starts.append(Start(job_id, Watch(self.run.record, task), self._spec(task), self.run.revision))

    def _watch_ended(self, task: TaskInstance, result: Result) -> None:
        assert task.deferral is not None
        if isinstance(result, Fired):
            task.deferral = replace(task.deferral, event=result.event, error=result.error, end_state=result.end_state)
            self.run.move(task, TaskState.NONE)
        else:
            key = (task.task_id, task.map_index)
            self.shared.timers.set(self, key, self.shared.now + RESEND_DELAY, partial(self._watch, task))

    def _time_out(self, task: TaskInstance) -> None:
        assert task.deferral is not None
        task.deferral = replace(task.deferral, event=None, end_state=None, error="Trigger timeout", timed_out=True)
        self.run.move(task, TaskState.NONE)

    def _revoke(self, task: TaskInstance) -> None:
        assert task.launch is not None
        self.shared.out.stops.append((task.launch, task.state))

    def _track_launch(self, task: TaskInstance) -> None:
        assert task.launch is not None
        self.launches += 1
        self._track(task.launch, task)
        self._hold(task, self.claim(task))

    def _track_watch(self, task: TaskInstance) -> str:
        assert task.deferral is not None
        job_id = self._watches[task.task_id, task.map_index] = task.deferral.id
        self._track(job_id, task)
        return job_id

    def _track(self, job_id: str, task: TaskInstance) -> None:
        self.job_ids.add(job_id)
        self.shared.jobs[job_id] = (self, task)

    def _untrack(self, job_id: str) -> None:
        self.job_ids.remove(job_id)
        del self.shared.jobs[job_id]

    def _hold(self, task: TaskInstance, claim: Claim) -> None:
        """Exchange the slots that the instance holds for these."""
        key = (task.task_id, task.map_index)
        self.shared.dispatcher.release(self._held.pop(key, ()))
        if claim:
            self._held[key] = claim
            self.shared.dispatcher.take(claim)

    def _instance_limits(self, spec: TaskSpec) -> list[Limit]:
        limits = []
        if spec.max_active_tis_per_dag is not None:
            limits.append(self.run.dag.instance_slots(spec))
        if spec.max_active_tis_per_dagrun is not None:
            limits.append(self._limit(spec.task_id, spec.max_active_tis_per_dagrun))
        return limits

    def _limit(self, task_id: str | None, size: int) -> Limit:
        if task_id not in self._limits:
            run_id = self.run.record.run_id
            if task_id is None:
                self._limits[None] = Limit("max_active_tasks", f"run {run_id!r}", size or math.inf)
            else:
                self._limits[task_id] = Limit("max_active_tis_per_dagrun", f"task {task_id!r}", size)
        return self._limits[task_id]

    def _spec(self, task: TaskInstance) -> TaskSpec:
        return self.run.progress.nodes[task.task_id].spec
