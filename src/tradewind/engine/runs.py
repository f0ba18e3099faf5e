"""One run in memory: which of its tasks may go next, and when it is over."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from tradewind.engine import transitions
from tradewind.engine.attempts import Attempts
from tradewind.engine.graph import belongs, first_instances, length_of, new_instance
from tradewind.engine.progress import Node, Progress
from tradewind.engine.rules import Verdict
from tradewind.model.jobs import Callback
from tradewind.model.records import UNMAPPED, Run, TaskInstance
from tradewind.model.spec import Deadline
from tradewind.model.states import ACTIVE, FAILURES, FINISHED, RunState, RunType, TaskState

if TYPE_CHECKING:
    from tradewind.engine.dags import LiveDag

_ENDS = {Verdict.SKIP: TaskState.SKIPPED, Verdict.UPSTREAM_FAILED: TaskState.UPSTREAM_FAILED}


class LiveRun:
    def __init__(self, dag: LiveDag, record: Run, tasks: list[TaskInstance], revision: int) -> None:
        self.dag = dag
        self.shared = dag.shared
        self.record = record
        self.revision = revision
        self.held_by_past: set[Node] = set()
        self._awaiting_lengths: set[Node] = set()
        self._stored = tasks
        self._progress: Progress | None = None
        self._under_way = False
        self.attempts = Attempts(self)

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
        return bool(self.held_by_past) and not self.progress.in_motion and not self.progress.to_check

    def open(self) -> None:
        """Pick up where the store says that the run is."""
        self.attempts.adopt(task for task in self._stored if task.launch)
        if self.record.state is RunState.RUNNING:
            self._get_under_way()
        for deadline in self.dag.spec.deadlines if self.active else ():
            self._arm(deadline)

    def close(self) -> None:
        self.attempts.close()
        self.shared.timers.cancel_all(self)
        self.shared.stirred_runs.pop(self, None)

    def start(self) -> None:
        self._set_state(RunState.RUNNING)
        self.record.start_date = self.record.start_date or self.shared.now
        self._get_under_way()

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
                self._check(node, index)
        if not progress.unfinished:
            self._conclude()
        elif self.stalled:
            self.dag.stir()
        elif not progress.in_motion:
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

    def skip(self, source: TaskInstance) -> None:
        """Skip what a branch or a short circuit ruled out, unless it has already begun."""
        for task_id in source.skips or ():
            if node := self.progress.nodes.get(task_id):
                tasks = list(node.instances.values())
                if node.in_dag and self._aligned(source.task_id, task_id):
                    tasks = [task for task in tasks if task.map_index == source.map_index]
                for task in tasks:
                    if task.state in (TaskState.NONE, TaskState.SCHEDULED):
                        self.move(task, TaskState.SKIPPED)

    def fail_fast(self) -> None:
        for task in list(self.progress):
            if task.state not in FINISHED and not self.progress.nodes[task.task_id].spec.is_teardown:
                self.move(task, TaskState.FAILED if task.launch else TaskState.SKIPPED)

    def _aligned(self, one: str, other: str) -> bool:
        return one in self.dag.graph.tasks and self.dag.graph.aligned(one, other)

    def _get_under_way(self) -> None:
        record, timeout = self.record, self.dag.spec.dagrun_timeout
        if not self._under_way:
            self._under_way = True
            self._adopt_version()
            for task in list(self.progress):
                self.attempts.resume(task)
                if task.state is TaskState.SUCCESS:
                    self.skip(task)
        if timeout is not None and record.start_date:
            self.shared.timers.set(self, "timeout", record.start_date + timedelta(seconds=timeout), self._time_out)
        self.recheck(self.progress.nodes.values())
        self.stir()

    def _adopt_version(self) -> None:
        """Make the run's instances match the DAG as it is now. What has finished is history, and stays."""
        if self.record.version != self.dag.record.version:
            self.record.version = self.dag.record.version
            self.shared.out.runs[self.record.pk] = self.record
        for node in self.progress.nodes.values():
            if not node.in_dag:
                self._fit(node, [])
            elif not node.instances and not belongs(node.spec, self.record):
                self.progress.never_finishes(node)
            elif not node.instances:
                for task in first_instances(node.spec, self.record):
                    self._add(task)
            elif node.spec.expand is None:
                self._fit(node, [UNMAPPED])
            elif all(task.state is TaskState.REMOVED for task in node.instances.values()):
                self._fit(node, list(node.instances))

    def _check(self, node: Node, index: int | None) -> None:
        """Decide on those of a task's instances that wait for their dependencies."""
        if node.own.done:
            return
        if node.lengths is None and any(parent.lengths is not None for parent in node.parents.aligned):
            self._expand(node)
            index = None
        whole = None if node.parents.aligned or node.setups.aligned else node.verdict(UNMAPPED)
        if whole is Verdict.WAIT:
            return
        self.held_by_past.discard(node)
        for task in list(node.instances.values()) if index is None else [node.instances.get(index)]:
            if task is None or task.state is not TaskState.NONE:
                continue
            verdict = whole or node.verdict(task.map_index)
            if verdict is Verdict.RUN and node.spec.expand is not None and node.lengths is None:
                verdict = self._expand(node)
                if verdict is Verdict.RUN:
                    self.recheck([node])
                    return
            if verdict in _ENDS:
                self.move(task, _ENDS[verdict])
            elif verdict is Verdict.RUN and node.spec.depends_on_past and self.dag.past.obstacle(self, node.spec):
                self.held_by_past.add(node)
            elif verdict is Verdict.RUN:
                self.attempts.ready(task)

    def _expand(self, node: Node) -> Verdict:
        """Give a mapped task one instance for each item. Any verdict but RUN says why it could not have them."""
        assert node.spec.expand is not None
        lengths = self.progress.output_lengths(node)
        if isinstance(lengths, Verdict):
            if lengths is Verdict.WAIT:
                self._awaiting_lengths.add(node)
            return lengths
        length = length_of(node.spec.expand, lengths)
        if not length:
            return Verdict.SKIP
        if length > self.dag.spec.max_map_length:
            self._refuse(
                node, f"It would expand to {length} instances; max_map_length is {self.dag.spec.max_map_length}."
            )
            return Verdict.WAIT
        node.lengths = lengths
        if (placeholder := node.instances.get(UNMAPPED)) and not placeholder.launch:
            self.progress.drop(placeholder)
            self.shared.out.drop(placeholder)
        self._fit(node, range(length))
        self.recheck(node.followers)
        return Verdict.RUN

    def _refuse(self, node: Node, error: str) -> None:
        for task in node.instances.values():
            if task.state is TaskState.NONE:
                self.move(task, TaskState.FAILED)
                task.error = error

    def _fit(self, node: Node, indexes: range | list[int]) -> None:
        """Give the task these instances, and remove any others that have yet to run."""
        for task in node.instances.values():
            if task.map_index in indexes and task.state is TaskState.REMOVED:
                self.move(task, TaskState.NONE)
            elif task.map_index not in indexes and task.state not in FINISHED and not task.launch:
                self.move(task, TaskState.REMOVED)
        for index in indexes:
            if index not in node.instances:
                self._add(new_instance(node.spec, self.record, index))

    def _add(self, task: TaskInstance) -> None:
        self.progress.add(task)
        self.shared.out.add(task)

    def _turned(self, node: Node) -> None:
        """A task has finished, or has had its first instance end in some way."""
        if self._under_way:
            if self._awaiting_lengths:
                self.recheck(self._awaiting_lengths)
                self._awaiting_lengths = set()
            if self.dag.past.matters:
                self.dag.past.notify(self, node.spec)

    def _conclude(self) -> None:
        nodes = self.progress.nodes
        leaves = self.dag.graph.leaves(task_id for task_id, node in nodes.items() if node.instances)
        if any(nodes[leaf].own.failed for leaf in leaves):
            self.end(RunState.FAILED, "task_failure")
        else:
            self.end(RunState.SUCCESS, "success")

    def _time_out(self) -> None:
        if self.record.state is RunState.RUNNING:
            for task in list(self.progress):
                if task.state not in FINISHED:
                    self.move(task, TaskState.SKIPPED)
            self.end(RunState.FAILED, "timed_out")

    def end(self, state: RunState, reason: str) -> None:
        self._set_state(state)
        self.record.end_date = self.shared.now
        self.shared.out.ended_runs.append(self.record)
        self.shared.timers.cancel_all(self)
        self.dag.ended(self)
        spec = self.dag.spec
        if spec.has_success_callback if state is RunState.SUCCESS else spec.has_failure_callback:
            self.call_back(Callback("run_ended", self.record, self._most_telling_task(), reason))

    def _most_telling_task(self) -> TaskInstance | None:
        """The task that a DAG callback's context is about: the last to fail, or else the last to end."""
        return max(
            (task for task in self.progress if task.task_id in self.dag.graph.tasks),
            key=lambda task: (task.state is TaskState.FAILED, task.state in FAILURES, task.end_date or self.shared.now),
            default=None,
        )

    def call_back(self, callback: Callback) -> None:
        if callback.task:
            callback.lengths = self.progress.nodes[callback.task.task_id].lengths or {}
            callback.task = replace(callback.task)
        callback.run = replace(callback.run)
        self.shared.out.callbacks[self.shared.new_id()] = callback

    def _set_state(self, state: RunState) -> None:
        self.record.state = state
        self.shared.out.runs[self.record.pk] = self.record

    def _arm(self, deadline: Deadline) -> None:
        since = getattr(self.record, deadline.since) if deadline.since else deadline.at
        applies = deadline.task_id is None or self.record.run_type is RunType.SCHEDULED
        if since and applies and deadline.name not in self.record.missed_deadlines:
            due = since + timedelta(seconds=deadline.seconds)
            self.shared.timers.set(self, deadline, due, partial(self._miss, deadline))

    def _miss(self, deadline: Deadline) -> None:
        late = None
        if deadline.task_id is not None:
            tasks = self.progress.nodes[deadline.task_id].instances.values()
            late = next((task for task in tasks if task.state not in (TaskState.SUCCESS, TaskState.SKIPPED)), None)
            if late is None:
                return
        self.record.missed_deadlines += (deadline.name,)
        self.shared.out.runs[self.record.pk] = self.record
        self.call_back(Callback("deadline_missed", self.record, late, deadline.name))
