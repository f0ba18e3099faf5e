"""Which other tasks an operation on some tasks carries on to."""

from collections.abc import Callable, Iterable

from tradewind.engine.graph import Graph
from tradewind.model.records import UNMAPPED, TaskInstance

# A task and one of its map indexes, or None for all of them.
Target = tuple[str, int | None]


def covers(targets: set[Target], instances: Iterable[TaskInstance]) -> list[TaskInstance]:
    """An unmapped instance of a mapped task stands in for every index."""
    task_ids = {task_id for task_id, _ in targets}
    return [
        each
        for each in instances
        if (each.task_id, None) in targets
        or (each.task_id, each.map_index) in targets
        or (each.map_index == UNMAPPED and each.task_id in task_ids)
    ]


def ancestors(graph: Graph, targets: set[Target]) -> set[Target]:
    """The targets and everything above them."""
    return _reach(graph, targets, lambda task_id: graph.tasks[task_id].upstream)


def descendants(graph: Graph, targets: set[Target]) -> set[Target]:
    """The targets and everything below them."""
    return _reach(graph, targets, graph.children.__getitem__)


def with_setups(graph: Graph, targets: set[Target]) -> set[Target]:
    """A task needs its setups to run again before it, and a setup needs its teardowns to run again after it."""

    def setups(task_id: str) -> Iterable[str]:
        task = graph.tasks[task_id]
        if task.is_setup or task.is_teardown:
            return ()
        return (*task.setups, *(parent for parent in task.upstream if graph.tasks[parent].is_setup))

    def teardowns(task_id: str) -> Iterable[str]:
        children = graph.children[task_id] if graph.tasks[task_id].is_setup else ()
        return (child for child in children if graph.tasks[child].is_teardown)

    return _reach(graph, _reach(graph, targets, setups), teardowns)


def _reach(graph: Graph, start: set[Target], neighbours: Callable[[str], Iterable[str]]) -> set[Target]:
    """An index is kept along an edge inside a mapped group. Any other edge leads to all of a task's instances."""
    found, to_visit = set(start), list(start)
    while to_visit:
        task_id, index = to_visit.pop()
        for other in neighbours(task_id):
            target = (other, index if index != UNMAPPED and graph.aligned(task_id, other) else None)
            if target not in found:
                found.add(target)
                to_visit.append(target)
    return found
