"""A task's place in its DAG: its edges, its group, and its part in setting up or tearing down."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self, cast

from tradewind.model.states import TriggerRule
from tradewind.sdk import scope
from tradewind.sdk.arguments import NOTSET, InvalidValue, as_list
from tradewind.sdk.exceptions import AirflowException
from tradewind.sdk.teardowns import SetupTeardownContext
from tradewind.sdk.wiring import DependencyMixin

if TYPE_CHECKING:
    from tradewind.sdk.dag import DAG
    from tradewind.sdk.operator import BaseOperator
    from tradewind.sdk.task_group import MappedTaskGroup, TaskGroup


class TaskNode(DependencyMixin):
    task_id: str
    owner: str
    trigger_rule: TriggerRule
    upstream_task_ids: set[str]
    downstream_task_ids: set[str]
    task_group: TaskGroup | None = None
    is_setup = False
    is_teardown = False
    on_failure_fail_dagrun = False
    _dag: DAG | None = None
    _feeds_mapping = False  # something expands over its return value

    @property
    def dag(self) -> DAG:
        if self._dag is None:
            raise AirflowException(f"Task {self.task_id!r} is in no DAG. Pass dag=, or make it inside `with DAG(...)`.")
        return self._dag

    @dag.setter
    def dag(self, dag: DAG | None) -> None:
        if dag is not None and dag is not self._dag:
            dag.add_task(cast("BaseOperator", self))

    def get_dag(self) -> DAG | None:
        return self._dag

    def has_dag(self) -> bool:
        return self._dag is not None

    @property
    def dag_id(self) -> str:
        return self._dag.dag_id if self._dag else f"adhoc_{self.owner}"

    @property
    def node_id(self) -> str:
        return self.task_id

    @property
    def label(self) -> str:
        """The id without the prefix that its group gave it."""
        return self.task_id.removeprefix(self.task_group.child_id("")) if self.task_group else self.task_id

    @property
    def roots(self) -> list[TaskNode]:
        return [self]

    @property
    def leaves(self) -> list[TaskNode]:
        return [self]

    def _add_child(self, child: TaskNode, label: str | None) -> None:
        dag = self._dag or child._dag
        if dag is None:
            raise InvalidValue(
                f"Neither {self.task_id!r} nor {child.task_id!r} is in a DAG, so one cannot depend on the other. "
                "Pass dag=, or make them inside `with DAG(...)`."
            )
        self.dag = child.dag = dag
        self.downstream_task_ids.add(child.task_id)
        child.upstream_task_ids.add(self.task_id)
        if label:
            dag.set_edge_info(self.task_id, child.task_id, {"label": label})

    @property
    def upstream_list(self) -> list[BaseOperator]:
        return self.get_direct_relatives(upstream=True)

    @property
    def downstream_list(self) -> list[BaseOperator]:
        return self.get_direct_relatives(upstream=False)

    def get_direct_relative_ids(self, upstream: bool = False) -> set[str]:
        return self.upstream_task_ids if upstream else self.downstream_task_ids

    def get_direct_relatives(self, upstream: bool = False) -> list[BaseOperator]:
        return [self.dag.task_dict[task_id] for task_id in sorted(self.get_direct_relative_ids(upstream))]

    def get_flat_relative_ids(self, upstream: bool = False) -> set[str]:
        """The ids of all ancestors, or of all descendants."""
        return self._dag.reachable(self.get_direct_relative_ids(upstream), upstream) if self._dag else set()

    def get_flat_relatives(self, upstream: bool = False) -> list[BaseOperator]:
        return [self.dag.task_dict[task_id] for task_id in sorted(self.get_flat_relative_ids(upstream))]

    def iter_mapped_task_groups(self) -> Iterator[MappedTaskGroup]:
        return self.task_group.iter_mapped_task_groups() if self.task_group else iter(())

    def get_closest_mapped_task_group(self) -> MappedTaskGroup | None:
        return self.task_group.mapped_group if self.task_group else None

    def as_setup(self) -> Self:
        if self.is_teardown:
            raise InvalidValue(f"Task {self.task_id!r} is a teardown, so it cannot also be a setup.")
        self.is_setup = True
        return self

    def as_teardown(self, *, setups: Any = NOTSET, on_failure_fail_dagrun: Any = NOTSET) -> Self:
        if self.is_setup:
            raise InvalidValue(f"Task {self.task_id!r} is a setup, so it cannot also be a teardown.")
        self.is_teardown = True
        self.trigger_rule = TriggerRule.ALL_DONE_SETUP_SUCCESS
        if on_failure_fail_dagrun is not NOTSET:
            self.on_failure_fail_dagrun = bool(on_failure_fail_dagrun)
        if setups is not NOTSET:
            for setup in as_list(setups):
                self.set_upstream(setup.as_setup())
        return self

    def __enter__(self) -> SetupTeardownContext:
        return SetupTeardownContext([self]).__enter__()

    def __exit__(self, *error: object) -> None:
        scope.setups[-1].__exit__()

    def get_upstreams_only_setups(self) -> list[BaseOperator]:
        """The setups above this task that are still in force when it runs: not yet torn down."""
        below = self.get_flat_relative_ids()
        return [
            setup
            for setup in self.get_flat_relatives(upstream=True)
            if setup.is_setup and (not setup._teardown_ids or not below.isdisjoint(setup._teardown_ids))
        ]

    def get_upstreams_only_setups_and_teardowns(self) -> list[BaseOperator]:
        return self._with_teardowns(self.get_upstreams_only_setups())

    def get_upstreams_follow_setups(self) -> list[BaseOperator]:
        return self._with_teardowns(self.get_flat_relatives(upstream=True))

    @property
    def _teardown_ids(self) -> list[str]:
        return [child.task_id for child in self.downstream_list if child.is_teardown] if self.is_setup else []

    def _with_teardowns(self, tasks: list[BaseOperator]) -> list[BaseOperator]:
        teardowns = {task_id for task in tasks for task_id in task._teardown_ids} - {self.task_id}
        return tasks + [self.dag.task_dict[task_id] for task_id in sorted(teardowns)]
