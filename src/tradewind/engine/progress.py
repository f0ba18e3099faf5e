"""The task instances of one run, with running counts of the states that each task's trigger rule looks at."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass, field

from tradewind.engine.graph import Graph, sources
from tradewind.engine.rules import Tally, Verdict, verdict
from tradewind.model.records import UNMAPPED, Run, TaskInstance
from tradewind.model.spec import TaskSpec
from tradewind.model.states import FINISHED, TaskState


@dataclass(eq=False, slots=True)
class Inputs:
    """The tasks that one task waits for. Those in its own mapped group count only at its own index."""

    tally: Tally = field(default_factory=Tally)
    aligned: list[Node] = field(default_factory=list)

    def at(self, index: int) -> Tally:
        if not self.aligned:
            return self.tally
        return self.tally.plus(node.state_at(index) for node in self.aligned)


@dataclass(eq=False, slots=True)
class Node:
    """One task in one run."""

    spec: TaskSpec
    in_dag: bool = True  # false for a task that the file no longer has
    instances: dict[int, TaskInstance] = field(default_factory=dict)
    own: Tally = field(default_factory=Tally)
    parents: Inputs = field(default_factory=Inputs)
    setups: Inputs = field(default_factory=Inputs)
    listeners: list[tuple[Node, Tally]] = field(default_factory=list)
    followers: list[Node] = field(default_factory=list)  # those for which it is an aligned input
    expanders: list[Node] = field(default_factory=list)  # those that expand over its output
    ruled_out: set[int | None] = field(default_factory=set)  # indexes that a branch has skipped, or None for all
    lengths: dict[str, int] | None = None  # of the outputs that it was expanded over
    indexes: Container[int] | None = None  # that it should have, once that is known

    @property
    def expanded(self) -> bool:
        return 0 in self.instances

    def state_at(self, index: int) -> TaskState:
        """An index that it finished without, because the list has grown since, counts as skipped."""
        if task := self.instances.get(index) or self.instances.get(UNMAPPED):
            return task.state
        return TaskState.SKIPPED if self.instances and self.own.done else TaskState.NONE

    def verdict(self, index: int) -> Verdict:
        return verdict(self.spec.trigger_rule, self.parents.at(index), self.setups.at(index))


class Progress:
    """A change to one instance costs work in proportion to its task's edges, however many instances there are."""

    def __init__(self, graph: Graph, run: Run, tasks: Iterable[TaskInstance], turned: Callable[[Node], None]) -> None:
        self.nodes = {task_id: Node(spec) for task_id, spec in graph.tasks.items()}
        self.unfinished = 0
        self.in_motion = 0  # unfinished, and past waiting for their dependencies
        self.to_check: dict[tuple[Node, int | None], None] = {}  # an index of None stands for all of them
        self._turned = turned
        wanted = None if run.only_tasks is None else set(run.only_tasks)
        for node in self.nodes.values():
            parents = node.spec.upstream + node.spec.scope
            for inputs, task_ids in ((node.parents, parents), (node.setups, node.spec.setups)):
                for task_id in task_ids:
                    if wanted is not None and task_id not in wanted:
                        continue
                    other = self.nodes[task_id]
                    if graph.aligned(node.spec.task_id, task_id):
                        inputs.aligned.append(other)
                        other.followers.append(node)
                    else:
                        other.listeners.append((node, inputs.tally))
            for task_id in () if node.spec.expand is None else sources(node.spec.expand):
                self.nodes[task_id].expanders.append(node)
        for task in tasks:
            if task.task_id not in self.nodes:
                self.nodes[task.task_id] = Node(TaskSpec(task_id=task.task_id, operator="", pool=task.pool), False)
            self.add(task)

    def __iter__(self) -> Iterator[TaskInstance]:
        return (task for node in self.nodes.values() for task in node.instances.values())

    def add(self, task: TaskInstance) -> None:
        node = self.nodes[task.task_id]
        node.instances[task.map_index] = task
        self._count(node, task.map_index, task.state, 1)

    def drop(self, task: TaskInstance) -> None:
        node = self.nodes[task.task_id]
        del node.instances[task.map_index]
        self._count(node, task.map_index, task.state, -1)

    def moved(self, task: TaskInstance, before: TaskState) -> None:
        if task.state in FINISHED or before in FINISHED:
            node = self.nodes[task.task_id]
            self._count(node, task.map_index, before, -1)
            self._count(node, task.map_index, task.state, 1)
        else:
            self.in_motion += (task.state is not TaskState.NONE) - (before is not TaskState.NONE)

    def never_finishes(self, node: Node) -> None:
        """A task that its dates keep out of the run: those after it wait in vain, as they do in Airflow."""
        for _, tally in node.listeners:
            tally.add(TaskState.NONE, 1)

    def output_lengths(self, node: Node) -> dict[str, int] | Verdict:
        """The lengths of the outputs that a mapped task expands over, or what it means that one is not known."""
        lengths = {}
        for task_id in () if node.spec.expand is None else sources(node.spec.expand):
            source = self.nodes[task_id]
            if not source.own.done:
                return Verdict.WAIT
            known = [
                task.map_length
                for task in source.instances.values()
                if task.state is TaskState.SUCCESS and task.map_length is not None
            ]
            if not known and (source.spec.expand is None or UNMAPPED in source.instances):
                return Verdict.SKIP if source.own.any(TaskState.SKIPPED) else Verdict.UPSTREAM_FAILED
            if not known and source.own.failed:
                return Verdict.UPSTREAM_FAILED
            lengths[task_id] = sum(known)
        return lengths

    def _count(self, node: Node, index: int, state: TaskState, count: int) -> None:
        if state not in FINISHED:
            self.unfinished += count
            self.in_motion += count * (state is not TaskState.NONE)
        if node.own.add(state, count):
            self._turned(node)
            for other in (*node.expanders, *node.followers):
                self.to_check[other, None] = None
        for listener, tally in node.listeners:
            if tally.add(state, count):
                self.to_check[listener, None] = None
        for follower in node.followers:
            self.to_check[follower, None if index == UNMAPPED else index] = None
