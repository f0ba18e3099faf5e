"""`with setup >> teardown:` blocks, which put the tasks made inside them between the two."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self

from tradewind.sdk import scope
from tradewind.sdk.arguments import InvalidValue
from tradewind.sdk.wiring import DependencyMixin, chain_linear

if TYPE_CHECKING:
    from tradewind.sdk.node import TaskNode


class SetupTeardownContext:
    setups: list[TaskNode]
    teardowns: list[TaskNode]

    def __init__(self, ends: Iterable[DependencyMixin]) -> None:
        named = [task for end in ends for task in end.roots]
        if all(task.is_teardown for task in named):
            self.teardowns = named
            self.setups = [parent for task in named for parent in task.upstream_list if parent.is_setup]
        elif all(task.is_setup for task in named):
            self.setups = named
            self.teardowns = [child for task in named for child in task.downstream_list if child.is_teardown]
        else:
            raise InvalidValue(f"`with` needs setup tasks or teardown tasks, and only one kind, but got {named}.")
        self.members: list[TaskNode] = []
        self._nested: list[TaskNode] = []  # the setups and teardowns of the blocks inside this one

    def add_task(self, task: DependencyMixin) -> None:
        """Include a task that was made outside the block."""
        self.members += task.roots

    def __enter__(self) -> Self:
        for outer in scope.setups:
            outer.members += self.setups + self.teardowns
            outer._nested += self.setups + self.teardowns
        scope.setups.append(self)
        return self

    def __exit__(self, *error: object) -> None:
        scope.setups.pop()
        ids = {task.task_id for task in self.members}
        roots = [task for task in self.members if task.upstream_task_ids.isdisjoint(ids)]
        leaves = [task for task in self.members if task.downstream_task_ids.isdisjoint(ids)]
        chain_linear(self.setups, self._enclosed(roots))
        chain_linear(self._enclosed(leaves), self.teardowns)

    def _enclosed(self, ends: list[TaskNode]) -> list[TaskNode]:
        """As in Airflow, a setup or a teardown that is wired by hand stays out, if there is other work to enclose."""
        return [task for task in ends if task in self._nested or not (task.is_setup or task.is_teardown)] or ends


class context_wrapper(list[Any]):
    """A list of setups or of teardowns that can head a `with` block."""

    def __enter__(self) -> SetupTeardownContext:
        return SetupTeardownContext(self).__enter__()

    def __exit__(self, *error: object) -> None:
        scope.setups[-1].__exit__()
