"""A DAG as it is drawn: a tree of groups and tasks, the edges that are left when groups fold, and states summed up."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from tradewind.model.spec import DagSpec, GroupSpec, TaskSpec
from tradewind.model.states import TaskState

# Where several instances share a cell, it shows the first of these that any of them is in.
URGENCY = (
    TaskState.FAILED,
    TaskState.UPSTREAM_FAILED,
    TaskState.UP_FOR_RETRY,
    TaskState.RUNNING,
    TaskState.RESTARTING,
    TaskState.DEFERRED,
    TaskState.UP_FOR_RESCHEDULE,
    TaskState.QUEUED,
    TaskState.SCHEDULED,
    TaskState.NONE,
    TaskState.SUCCESS,
    TaskState.SKIPPED,
    TaskState.REMOVED,
)

Tally = dict[str, int]  # how many instances are in each state


class Node(NamedTuple):
    key: str  # its id, after the keys of the SubDAG tasks that it is inside
    dag_id: str
    id: str
    label: str
    parent: str | None  # the key of its group or SubDAG task
    depth: int
    task: TaskSpec | None  # None for a group
    mapped: bool


class Edge(NamedTuple):
    source: str
    target: str
    label: str = ""


def subdag_of(task: TaskSpec) -> str | None:
    return next((dag_id for dag_id, task_id in task.clears if task_id is None), None)


def tree(spec: DagSpec, *older: DagSpec) -> list[Node]:
    """Each group before its members, in the order of running. Tasks that only `older` versions have come last."""
    groups = {group.group_id: group for each in (*older, spec) for group in each.groups}
    members: defaultdict[str | None, dict[str, TaskSpec | GroupSpec]] = defaultdict(dict)
    tasks: dict[str, TaskSpec] = {}
    for task in (task for each in (spec, *older) for task in each.tasks):
        if task.task_id not in groups and tasks.setdefault(task.task_id, task) is task:
            members[task.group][task.task_id] = task
            group = groups.get(task.group or "")
            while group and group.group_id not in members[group.parent]:
                members[group.parent][group.group_id] = group
                group = groups.get(group.parent or "")

    def inside(parent: str | None, depth: int) -> Iterator[Node]:
        for name, member in members[parent].items():
            if isinstance(member, GroupSpec):
                yield Node(name, spec.dag_id, name, member.label or name, parent, depth, None, member.mapped)
                yield from inside(name, depth + 1)
            else:
                short = name.removeprefix(f"{parent}.") if parent else name
                label = str(member.details.get("task_display_name") or short)
                yield Node(name, spec.dag_id, name, label, parent, depth, member, member.expand is not None)

    return list(inside(None, 0))


def graph(spec: DagSpec, subdag: Callable[[str], DagSpec | None]) -> tuple[list[Node], list[Edge]]:
    """The tree with each SubDAG's own tree under its task, and the edges between the nodes that hold no others."""
    nodes: list[Node] = []
    edges: list[Edge] = []
    firsts, lasts = {}, {}
    for node in tree(spec):
        nodes.append(node)
        child_id = node.task and subdag_of(node.task)
        if child_id and (child := subdag(child_id)) and child.parent == spec.dag_id and child.tasks:
            inner, links = _under(node, *graph(child, subdag))
            nodes += inner
            edges += links
            tasks = {each.key for each in inner} - {each.parent for each in inner}
            firsts[node.key] = sorted(tasks - {link.target for link in links})
            lasts[node.key] = sorted(tasks - {link.source for link in links})
    labels = {(parent, child): label for parent, child, label in spec.edge_labels}
    edges += [
        Edge(source, target, labels.get((parent, task.task_id), ""))
        for task in spec.tasks
        for parent in task.upstream
        for source in lasts.get(parent, [parent])
        for target in firsts.get(task.task_id, [task.task_id])
    ]
    return nodes, edges


def _under(holder: Node, nodes: Iterable[Node], edges: Iterable[Edge]) -> tuple[list[Node], list[Edge]]:
    def key(name: str | None) -> str:
        return f"{holder.key}/{name}" if name else holder.key

    return (
        [
            node._replace(key=key(node.key), parent=key(node.parent), depth=holder.depth + 1 + node.depth)
            for node in nodes
        ],
        [Edge(key(source), key(target), label) for source, target, label in edges],
    )


def fold(
    nodes: Iterable[Node], edges: Iterable[Edge], is_open: Callable[[Node], bool]
) -> tuple[list[Node], list[Edge]]:
    """What can be seen when each node that is not open stands for everything inside it."""
    shown = []
    stand_in: dict[str | None, str] = {}
    for node in nodes:
        if node.parent in stand_in:
            stand_in[node.key] = stand_in[node.parent]
            continue
        shown.append(node)
        if not is_open(node):
            stand_in[node.key] = node.key
    labels: dict[tuple[str, str], str] = {}
    for source, target, label in edges:
        ends = stand_in.get(source, source), stand_in.get(target, target)
        if ends[0] != ends[1]:
            labels[ends] = labels.get(ends) or label
    return shown, [Edge(*ends, label) for ends, label in labels.items()]


def with_groups(nodes: Sequence[Node], tasks: Mapping[str, Tally]) -> dict[str, Tally]:
    """Tallies by the keys of tasks, with those of the groups added. A SubDAG's task keeps its own."""
    found = dict(tasks)
    groups = {node.key for node in nodes if not node.task}
    for node in reversed(nodes):
        if node.parent and node.parent in groups and node.key in found:
            total = found.setdefault(node.parent, {})
            for state, number in found[node.key].items():
                total[state] = total.get(state, 0) + number
    return found


def ranked(tally: Tally) -> list[tuple[str, int]]:
    return [(state, tally[state]) for state in URGENCY if state in tally]
