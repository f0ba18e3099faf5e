"""Groups of tasks. Every DAG has a root group, which has no id."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

from tradewind.sdk import scope
from tradewind.sdk.arguments import InvalidValue, not_supported, validate_group_key
from tradewind.sdk.exceptions import NodeNotFound, TaskAlreadyInTaskGroup
from tradewind.sdk.logs import LoggingMixin
from tradewind.sdk.wiring import DependencyMixin

if TYPE_CHECKING:
    from tradewind.sdk.dag import DAG
    from tradewind.sdk.expansion import Expansion
    from tradewind.sdk.operator import BaseOperator


class TaskGroup(DependencyMixin, LoggingMixin):
    def __init__(
        self,
        group_id: str | None,
        prefix_group_id: bool = True,
        parent_group: TaskGroup | None = None,
        dag: DAG | None = None,
        default_args: dict[str, Any] | None = None,
        tooltip: str = "",
        ui_color: str = "CornflowerBlue",
        ui_fgcolor: str = "#000",
        add_suffix_on_collision: bool = False,
        *,
        group_display_name: str = "",
        doc_md: str | None = None,
    ) -> None:
        if group_id is not None:
            validate_group_key(group_id)
            dag, parent_group = scope.placement(dag, parent_group)
        if dag is None:
            raise InvalidValue(f"Task group {group_id!r} is in no DAG. Pass dag=, or make it inside `with DAG(...)`.")
        self.dag = dag
        self.parent_group = self.task_group = parent_group
        self.prefix_group_id = prefix_group_id
        self.default_args = dict(default_args or {})
        self.tooltip = tooltip
        self.ui_color = ui_color
        self.ui_fgcolor = ui_fgcolor
        self.group_display_name = group_display_name
        self.doc_md = doc_md
        self.children: dict[str, BaseOperator | TaskGroup] = {}
        self.mapped_group: MappedTaskGroup | None = None
        self.group_id = self._group_id = group_id
        if group_id is not None and parent_group is not None:
            self._group_id = parent_group.unused_label(group_id) if add_suffix_on_collision else group_id
            self.group_id = parent_group.child_id(self._group_id)
            dag.claim_id(self.group_id)
            dag.task_group_dict[self.group_id] = parent_group.children[self.group_id] = self
            self.default_args = parent_group.default_args | self.default_args
            self.mapped_group = parent_group.mapped_group

    @classmethod
    def create_root(cls, dag: DAG) -> Self:
        return cls(None, dag=dag)

    def __repr__(self) -> str:
        return f"<TaskGroup: {self.group_id}>"

    def __enter__(self) -> Self:
        scope.groups.append(self)
        return self

    def __exit__(self, *error: object) -> None:
        scope.groups.pop()

    def __iter__(self) -> Iterator[BaseOperator]:
        for child in self.children.values():
            if isinstance(child, TaskGroup):
                yield from child
            else:
                yield child

    def iter_tasks(self) -> Iterator[BaseOperator]:
        return iter(self)

    def iter_mapped_task_groups(self) -> Iterator[MappedTaskGroup]:
        if self.mapped_group is not None:
            yield self.mapped_group

    @property
    def is_root(self) -> bool:
        return self.group_id is None

    @property
    def node_id(self) -> str | None:
        return self.group_id

    @property
    def dag_id(self) -> str:
        return self.dag.dag_id

    @property
    def label(self) -> str | None:
        return self.group_display_name or self._group_id

    def child_id(self, label: str) -> str:
        return f"{self.group_id}.{label}" if self.prefix_group_id and self.group_id else label

    def unused_label(self, label: str) -> str:
        """The label itself if no child has it yet, and otherwise the next in the series `label__1`, `label__2`."""
        return self.dag.unused_id(self.child_id(label)).removeprefix(self.child_id(""))

    def add(self, task: BaseOperator) -> BaseOperator:
        """Move a task into this group. It keeps its id."""
        task.dag = self.dag
        if (previous := task.task_group) is not None and previous is not self:
            if not previous.is_root:
                raise TaskAlreadyInTaskGroup(task.task_id, previous.group_id, str(self.group_id))
            del previous.children[task.task_id]
        task.task_group = self
        self.children[task.task_id] = task
        return task

    def has_task(self, task: BaseOperator) -> bool:
        return any(member.task_id == task.task_id for member in self)

    def get_child_by_label(self, label: str) -> BaseOperator | TaskGroup:
        if (child := self.children.get(self.child_id(label))) is None:
            raise NodeNotFound(f"The group {self.group_id!r} has no task or group {label!r}.")
        return child

    __getitem__ = get_child_by_label

    def get_task_group_dict(self) -> dict[str | None, TaskGroup]:
        found = {self.group_id: self}
        for child in self.children.values():
            if isinstance(child, TaskGroup):
                found |= child.get_task_group_dict()
        return found

    @property
    def roots(self) -> list[BaseOperator]:
        members = {task.task_id: task for task in self}
        return [task for task in members.values() if members.keys().isdisjoint(task.upstream_task_ids)]

    @property
    def leaves(self) -> list[BaseOperator]:
        """The last tasks that do work: what follows a group does not wait for its teardowns."""
        members = {task.task_id: task for task in self}

        def is_last(task: BaseOperator) -> bool:
            children = [members[task_id] for task_id in task.downstream_task_ids if task_id in members]
            return not children or (not task.is_setup and all(child.is_teardown for child in children))

        return [task for task in members.values() if not task.is_teardown and is_last(task)]

    def get_roots(self) -> Iterator[BaseOperator]:
        return iter(self.roots)

    def get_leaves(self) -> Iterator[BaseOperator]:
        return iter(self.leaves)

    @property
    def upstream_task_ids(self) -> set[str]:
        return self._neighbours(upstream=True)

    @property
    def downstream_task_ids(self) -> set[str]:
        return self._neighbours(upstream=False)

    @property
    def upstream_group_ids(self) -> set[str]:
        return self._groups_of(self.upstream_task_ids)

    @property
    def downstream_group_ids(self) -> set[str]:
        return self._groups_of(self.downstream_task_ids)

    def _neighbours(self, upstream: bool) -> set[str]:
        related = {task_id for task in self for task_id in task.get_direct_relative_ids(upstream)}
        return related - {task.task_id for task in self}

    def _groups_of(self, task_ids: set[str]) -> set[str]:
        groups = (self.dag.task_dict[task_id].task_group for task_id in task_ids)
        return {group.group_id for group in groups if group and group.group_id}


class MappedTaskGroup(TaskGroup):
    """A group whose tasks all have one instance for each item of its input."""

    def __init__(self, *, expand_input: Expansion, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if self.mapped_group is not None:
            not_supported(f"Expanding group {self.group_id!r} inside the mapped group {self.mapped_group.group_id!r}")
        self.mapped_group = self
        self.expand_input = expand_input

    def __exit__(self, *error: object) -> None:
        super().__exit__()
        self.set_upstream(self.expand_input.sources())
