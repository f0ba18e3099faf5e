"""Which instances a run's tasks have, and which of them may go next."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

from tradewind.engine import transitions
from tradewind.engine.graph import belongs, first_instances, new_instance
from tradewind.engine.progress import Node
from tradewind.engine.rules import Verdict
from tradewind.model.records import UNMAPPED, TaskInstance
from tradewind.model.spec import length_of
from tradewind.model.states import FINISHED, TaskState

if TYPE_CHECKING:
    from tradewind.engine.runs import LiveRun

_ENDS = {Verdict.SKIP: TaskState.SKIPPED, Verdict.UPSTREAM_FAILED: TaskState.UPSTREAM_FAILED}
# A scheduled instance is still open to a verdict, since a clear or an edit can undo the one that it had.
_UNDECIDED = (TaskState.NONE, TaskState.SCHEDULED)


class Readiness:
    def __init__(self, run: LiveRun) -> None:
        self.run = run
        self.held_by_past: set[Node] = set()

    def adopt_version(self) -> None:
        """Make the run's instances match the DAG as it is now. What has finished is history, and stays."""
        run, record = self.run, self.run.record
        if edited := record.version != run.dag.record.version:
            record.version = run.dag.record.version
            run.save()
        for node in run.progress.nodes.values():
            if not node.in_dag:
                self._fit(node, ())
            elif not node.instances and not belongs(node.spec, record):
                run.progress.never_finishes(node)
            elif not node.instances:
                for task in first_instances(node.spec, record):
                    self._add(task)
            elif node.spec.expand is None:
                self._fit(node, (UNMAPPED,))
            elif edited:  # it may have been out of the file for a while
                self._fit(node, set(node.instances))

    def skip(self, source: TaskInstance, task_ids: Iterable[str]) -> None:
        """Skip what a branch or a short circuit ruled out, now or when it next waits to be launched."""
        nodes = self.run.progress.nodes
        for task_id in task_ids:
            node = nodes.get(task_id)
            if node and node.in_dag:
                # Between two mapped tasks the choice is for one index, which may not have an instance yet.
                index = None if source.map_index == UNMAPPED or node.spec.expand is None else source.map_index
                if index is not None or source.task_id in node.spec.upstream:
                    node.ruled_out.add(index)
                for task in _undecided(node, index):
                    self.run.move(task, TaskState.SKIPPED)

    def check(self, node: Node, index: int | None) -> None:
        """Decide on one of a task's instances, or on all of them."""
        if index is None:
            self.held_by_past.discard(node)
        if node.own.done:
            return
        whole = None if node.parents.aligned or node.setups.aligned else node.verdict(UNMAPPED)
        if_met = Verdict.RUN  # the verdict for an instance whose trigger rule is met
        if node.spec.expand is not None and node.lengths is None:
            # The tasks of a mapped group expand together, as each index goes through the group at its own pace.
            led = any(parent.expanded for parent in node.parents.aligned)
            due = led or node.expanded or node.verdict(UNMAPPED) is Verdict.RUN
            if_met = self._expand(node) if due else Verdict.WAIT
            if if_met is Verdict.RUN:
                index = None
            elif led and not node.expanded:
                whole, index = if_met, None
        held = if_met is Verdict.RUN and node.spec.depends_on_past and self.run.dag.past.obstacle(self.run, node.spec)
        for task in _undecided(node, index):
            if self.remove_if_unwanted(task):
                continue
            ruled_out = task.map_index in node.ruled_out or None in node.ruled_out
            verdict = Verdict.SKIP if ruled_out else whole or node.verdict(task.map_index)
            if verdict is Verdict.RUN and held:
                self.held_by_past.add(node)
                verdict = Verdict.WAIT
            self._follow(task, if_met if verdict is Verdict.RUN else verdict)

    def remove_if_unwanted(self, task: TaskInstance) -> bool:
        """For an instance that had a process when an edit or a shorter list did away with it."""
        indexes = self.run.progress.nodes[task.task_id].indexes
        if unwanted := indexes is not None and task.map_index not in indexes:
            self.run.move(task, TaskState.REMOVED)
        return unwanted

    def expand_again(self, task: TaskInstance) -> None:
        """For an instance that had a process when an edit made its task a mapped one, and so could not be dropped."""
        node = self.run.progress.nodes[task.task_id]
        if node.lengths is not None:
            node.lengths = None
            self.run.recheck([node])

    def _follow(self, task: TaskInstance, verdict: Verdict) -> None:
        if verdict is Verdict.RUN:
            if task.state is TaskState.NONE:
                self.run.attempts.ready(task)
        elif verdict is not Verdict.WAIT:
            self.run.move(task, _ENDS[verdict])
        elif task.state is TaskState.SCHEDULED:
            self.run.move(task, TaskState.NONE)

    def _expand(self, node: Node) -> Verdict:
        """Give a mapped task one instance for each item. Any verdict but RUN says why it could not have them."""
        assert node.spec.expand is not None
        run, stand_in = self.run, node.instances.get(UNMAPPED)
        if stand_in and not node.expanded and stand_in.state not in _UNDECIDED:
            return Verdict.WAIT  # it began before an edit made the task a mapped one
        lengths = run.progress.output_lengths(node)
        if isinstance(lengths, Verdict):
            return lengths
        length, most = length_of(node.spec.expand, lengths), run.dag.spec.max_map_length
        if not length:
            return Verdict.SKIP
        if length > most:
            for task in _undecided(node, None):
                run.attempts.fail(task, f"It would expand to {length} instances; max_map_length is {most}.", final=True)
            return Verdict.WAIT
        node.lengths = lengths
        self._fit(node, range(length))
        if stand_in and stand_in.state in FINISHED and not stand_in.launch:
            run.progress.drop(stand_in)
            run.shared.out.drop(stand_in)
        run.recheck(node.followers)
        return Verdict.RUN

    def _fit(self, node: Node, indexes: Collection[int]) -> None:
        """Give the task these instances, and remove any others that have yet to run."""
        node.indexes = indexes
        for task in node.instances.values():
            if task.map_index in indexes and task.state is TaskState.REMOVED:
                self.run.move(task, transitions.restored(task, self.run.shared.now))
            elif task.map_index not in indexes and task.state not in FINISHED and not task.launch:
                self.run.move(task, TaskState.REMOVED)
        for index in indexes:
            if index not in node.instances:
                self._add(new_instance(node.spec, self.run.record, index))

    def _add(self, task: TaskInstance) -> None:
        self.run.progress.add(task)
        self.run.shared.out.add(task)


def _undecided(node: Node, index: int | None) -> Iterable[TaskInstance]:
    """Each is looked at only when its turn comes, as deciding on one can end the others."""
    tasks = list(node.instances.values()) if index is None else [node.instances.get(index)]
    return (task for task in tasks if task and task.state in _UNDECIDED)
