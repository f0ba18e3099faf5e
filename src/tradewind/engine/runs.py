"""One run in memory, from its start to its end, with its timeout, deadlines and callbacks."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from tradewind.engine import transitions
from tradewind.engine.attempts import Attempts
from tradewind.engine.graph import belongs, first_instances
from tradewind.engine.progress import Node, Progress
from tradewind.engine.readiness import Readiness
from tradewind.model.jobs import Callback
from tradewind.model.records import Run, TaskInstance
from tradewind.model.spec import Deadline
from tradewind.model.states import ACTIVE, FAILURES, FINISHED, RunState, RunType, TaskState

if TYPE_CHECKING:
    from tradewind.engine.dags import LiveDag


class LiveRun:
    def __init__(self, dag: LiveDag, record: Run, tasks: list[TaskInstance], revision: int) -> None:
        self.dag = dag
        self.shared = dag.shared
        self.record = record
        self.revision = revision
        self._stored = tasks
        self._progress: Progress | None = None
        self._under_way = False
        self.readiness = Readiness(self)
        self.attempts = Attempts(self)
        self.attempts.adopt(tasks)

    @property
    def progress(self) -> Progress:
        """Built when first needed, so that a long queue of runs is cheap."""
        if self._progress is None:
            self._progress = Progress(self.dag.graph, self.record, self._stored, self._turned)
        return self._progress

    @property
    def active(self) -> bool:
        return self.record.state in ACTIVE

    @property
    def stalled(self) -> bool:
        """Nothing in it can move until an earlier run does."""
        held = self.readiness.held_by_past
        if not held or self.progress.in_motion or self.progress.to_check:
            return False
        return not all(node.own.done for node in held)

    @property
    def _times_out_at(self) -> datetime | None:
        began, timeout = self.record.start_date, self.dag.spec.dagrun_timeout
        return began + timedelta(seconds=timeout) if began and timeout is not None else None

    def open(self) -> None:
        """Pick up where the store says that the run is."""
        if self.record.state is RunState.RUNNING:
            self._get_under_way()
        for deadline in self.dag.spec.deadlines if self.active else ():
            self._arm(deadline)

    def close(self) -> None:
        self.attempts.close()
        self.shared.timers.cancel_all(self)
        self.shared.stirred_runs.pop(self, None)
        self.shared.unopened.pop(self, None)

    def start(self) -> None:
        self._set_state(RunState.RUNNING)
        self.record.start_date = self.record.start_date or self.shared.now
        self._get_under_way()
        if (deadline := self._times_out_at) and deadline <= self.shared.now:  # while it had given way
            self._time_out()

    def give_way(self) -> None:
        self._set_state(RunState.QUEUED)

    def stir(self) -> None:
        self.shared.stirred_runs[self] = None

    def recheck(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            self.progress.to_check[node, None] = None
            self.stir()

    def settle(self) -> None:
        """Follow through on every change since the last call."""
        if self.record.state is not RunState.RUNNING:
            return
        progress = self.progress
        while progress.to_check:
            batch, progress.to_check = progress.to_check, {}
            for node, index in batch:
                self.readiness.check(node, index)
        if progress.in_motion:
            return
        if not progress.unfinished:
            self._conclude()
        elif self.stalled:
            self.dag.stir()
        else:
            self.end(RunState.FAILED, "all_tasks_deadlocked")

    def move(self, task: TaskInstance, state: TaskState) -> None:
        """The one place where the engine changes a task instance's state."""
        transitions.check(task, state)
        progress, before = self.progress, task.state
        self.shared.out.change(task)
        if state in FINISHED and state is not TaskState.REMOVED:
            transitions.end(task, state, self.shared.now)
        task.state = state
        progress.moved(task, before)
        self.attempts.moved(task, before)
        if state is TaskState.NONE:
            progress.to_check[progress.nodes[task.task_id], task.map_index] = None
        self.stir()

    def save(self) -> None:
        self.shared.out.runs[self.record.pk] = self.record

    def fail_fast(self) -> None:
        for task in list(self.progress):
            if task.state not in FINISHED and not self.progress.nodes[task.task_id].spec.is_teardown:
                self.move(task, TaskState.FAILED if task.launch else TaskState.SKIPPED)

    def _get_under_way(self) -> None:
        if not self._under_way:
            self._under_way = True
            unmoved = [task for task in self.progress if task.state is not TaskState.REMOVED]  # a move resumes its task
            self.readiness.adopt_version()
            for task in unmoved:
                self.attempts.resume(task)
                if task.skips and task.state is TaskState.SUCCESS:  # a clear does not free its children from its choice
                    self.readiness.skip(task, set(task.skips).intersection(self.dag.graph.children[task.task_id]))
        if deadline := self._times_out_at:
            self.shared.timers.set(self, "timeout", deadline, self._time_out)
        self.recheck(self.progress.nodes.values())
        self.stir()

    def _turned(self, node: Node) -> None:
        """A task has finished, or has had its first instance end in some way."""
        if self._under_way and self.dag.past.matters:
            self.dag.past.notify(self, node.spec)

    def _conclude(self) -> None:
        nodes = self.progress.nodes
        leaves = self.dag.graph.leaves(task_id for task_id, node in nodes.items() if node.instances)
        if self.record.ends_as:
            self.end(self.record.ends_as, "marked")
        elif any(nodes[leaf].own.failed for leaf in leaves):
            self.end(RunState.FAILED, "task_failure")
        else:
            self.end(RunState.SUCCESS, "success")

    def _time_out(self) -> None:
        if self.record.state is RunState.RUNNING and self.progress.unfinished:
            for task in list(self.progress):
                reached = task.state is not TaskState.NONE or task.mid_try
                if task.state not in FINISHED and (reached or self.dag.spec.timeout_skips_all):
                    self.move(task, TaskState.SKIPPED)
            self.end(RunState.FAILED, "timed_out")

    def end(self, state: RunState, reason: str) -> None:
        self._set_state(state)
        self.record.end_date = self.shared.now
        self.shared.out.ended_runs.append(self.record)
        self.shared.timers.cancel_all(self)
        self.dag.stopped(self)
        spec = self.dag.spec
        if spec.has_success_callback if state is RunState.SUCCESS else spec.has_failure_callback:
            self.call_back(Callback("run_ended", self.record, self._most_telling_task(), reason))

    def _most_telling_task(self) -> TaskInstance | None:
        """The task that a DAG callback's context is about: the last to fail, or else the last to end."""
        return max(
            (task for task in reversed(list(self.progress)) if task.task_id in self.dag.graph.tasks),
            key=lambda task: (task.state is TaskState.FAILED, task.state in FAILURES, task.end_date or self.shared.now),
            default=None,
        )

    def call_back(self, callback: Callback) -> None:
        if callback.task:
            node = self.progress.nodes[callback.task.task_id]
            lengths = node.lengths or self.progress.output_lengths(node)
            callback.lengths = lengths if isinstance(lengths, dict) else {}
            callback.task = replace(callback.task)
        callback.run = replace(callback.run)
        self.shared.out.callbacks[self.shared.new_id()] = callback

    def _set_state(self, state: RunState) -> None:
        self.record.state = state
        self.save()

    def _arm(self, deadline: Deadline) -> None:
        since = getattr(self.record, deadline.since) if deadline.since else deadline.at
        applies = deadline.task_id is None or self.record.run_type is RunType.SCHEDULED
        if since and applies and deadline.name not in self.record.missed_deadlines:
            due = since + timedelta(seconds=deadline.seconds)
            self.shared.timers.set(self, deadline, due, partial(self._miss, deadline))

    def _miss(self, deadline: Deadline) -> None:
        late = None
        if deadline.task_id is not None:
            node = self.progress.nodes[deadline.task_id]
            tasks = list(node.instances.values())
            if not tasks and belongs(node.spec, self.record):  # the run has not even started
                tasks = first_instances(node.spec, self.record)
            late = next((task for task in tasks if task.state not in (TaskState.SUCCESS, TaskState.SKIPPED)), None)
            if late is None:
                return
        self.record.missed_deadlines += (deadline.name,)
        self.save()
        self.call_back(Callback("deadline_missed", self.record, late, deadline.name))
