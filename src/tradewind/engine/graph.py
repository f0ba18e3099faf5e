"""A DAG's edges, looked up in both directions."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from tradewind.model.records import UNMAPPED, Run, TaskInstance
from tradewind.model.spec import DagSpec, Length, TaskSpec, length_of
from tradewind.model.states import RunType


class Graph:
    def __init__(self, spec: DagSpec) -> None:
        self.tasks = {task.task_id: task for task in spec.tasks}
        self.children: dict[str, list[str]] = defaultdict(list)
        for task in spec.tasks:
            for parent in task.upstream:
                self.children[parent].append(task.task_id)

    def aligned(self, one: str, other: str) -> bool:
        """Whether the two are in one mapped group, where an instance depends only on those with its own index."""
        group = self.tasks[one].mapped_group
        return group is not None and group == self.tasks[other].mapped_group

    def leaves(self, among: Iterable[str]) -> list[str]:
        """The tasks whose states decide a run's. A teardown counts only if it asks to."""
        present = [task_id for task_id in among if task_id in self.tasks]
        counted = {
            task_id
            for task_id in present
            if not self.tasks[task_id].is_teardown or self.tasks[task_id].on_failure_fail_dagrun
        } or set(present)
        return [task_id for task_id in present if task_id in counted and counted.isdisjoint(self.children[task_id])]


def belongs(task: TaskSpec, run: Run) -> bool:
    """Whether the run has this task at all."""
    if run.only_tasks is not None and task.task_id not in run.only_tasks:
        return False
    date = run.logical_date
    if date is None or run.run_type is RunType.BACKFILL:
        return True
    return (task.start_date or date) <= date <= (task.end_date or date)


def first_instances(task: TaskSpec, run: Run) -> list[TaskInstance]:
    """A mapped task whose length is not known yet has one unmapped instance, which stands in for the others."""
    length = 0 if task.expand is None or any(sources(task.expand)) else length_of(task.expand, {})
    return [new_instance(task, run, index) for index in range(length) or [UNMAPPED]]


def new_instance(task: TaskSpec, run: Run, index: int) -> TaskInstance:
    return TaskInstance(
        run=run.pk, task_id=task.task_id, map_index=index, max_tries=task.retries, version=run.version, pool=task.pool
    )


def sources(length: Length) -> Iterator[str]:
    """The tasks whose outputs a length depends on."""
    if isinstance(length, str):
        yield length
    elif not isinstance(length, int):
        for part in length.parts:
            yield from sources(part)
