"""Dependencies: `>>`, labels and the helpers that wire many tasks at once."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self, TypeVar

from tradewind.sdk.arguments import InvalidArguments, InvalidValue

if TYPE_CHECKING:
    from tradewind.sdk.node import TaskNode

Other = TypeVar("Other")


class DependencyMixin:
    """Something that can stand beside `>>`: edges enter it at its roots, and leave it at its leaves."""

    @property
    def roots(self) -> Sequence[TaskNode]:
        raise NotImplementedError

    @property
    def leaves(self) -> Sequence[TaskNode]:
        raise NotImplementedError

    def set_downstream(self, task_or_task_list: Any, edge_modifier: EdgeModifier | None = None) -> None:
        _connect([self], _ends(task_or_task_list), edge_modifier)

    def set_upstream(self, task_or_task_list: Any, edge_modifier: EdgeModifier | None = None) -> None:
        _connect(_ends(task_or_task_list), [self], edge_modifier)

    def __rshift__(self, other: Other) -> Other:
        self.set_downstream(other)
        return other

    def __lshift__(self, other: Other) -> Other:
        self.set_upstream(other)
        return other

    def __rrshift__(self, other: object) -> Self:
        self.set_upstream(other)
        return self

    def __rlshift__(self, other: object) -> Self:
        self.set_downstream(other)
        return self


class EdgeModifier(DependencyMixin):
    """A label in the middle of an edge. It remembers both sides, and joins them once it has both."""

    def __init__(self, label: str | None = None) -> None:
        self.label = label
        self._parents: list[DependencyMixin] = []
        self._children: list[DependencyMixin] = []

    def _add(self, parents: Sequence[DependencyMixin] = (), children: Sequence[DependencyMixin] = ()) -> None:
        self._parents += parents
        _connect(parents, self._children, self)
        self._children += children
        _connect(self._parents, children, self)


def Label(label: str) -> EdgeModifier:
    return EdgeModifier(label)


def _ends(value: Any) -> list[DependencyMixin]:
    single = isinstance(value, DependencyMixin | str) or not isinstance(value, Iterable)
    ends = [value] if single else list(value)
    for end in ends:
        if not isinstance(end, DependencyMixin):
            advice = "Call it first." if callable(end) else "Use tasks, their outputs, groups or flat lists of these."
            raise InvalidArguments(f"A dependency cannot be set on {end!r}. {advice}")
    return ends


def _connect(
    parents: Sequence[DependencyMixin], children: Sequence[DependencyMixin], modifier: EdgeModifier | None
) -> None:
    if not (parents and children):
        return
    leaves: list[TaskNode] = []
    roots: list[TaskNode] = []
    for parent in parents:
        if isinstance(parent, EdgeModifier):
            parent._add(children=children)
        else:
            leaves += parent.leaves
    for child in children:
        if isinstance(child, EdgeModifier):
            child._add(parents=parents)
        else:
            roots += child.roots
    for leaf in leaves:
        for root in roots:
            leaf._add_child(root, modifier.label if modifier else None)


def chain(*tasks: Any) -> None:
    """Wire each element to the next. Two lists in a row are wired item by item."""
    for parents, children in pairwise(tasks):
        if isinstance(parents, DependencyMixin) or isinstance(children, DependencyMixin):
            _connect(_ends(parents), _ends(children), None)
            continue
        parents, children = _ends(parents), _ends(children)
        if len(parents) != len(children):
            raise InvalidValue(
                f"chain() wires neighbouring lists item by item, but these have {len(parents)} and {len(children)} "
                "items. Use chain_linear() to wire every item to every item."
            )
        for parent, child in zip(parents, children, strict=True):
            parent.set_downstream(child)


def chain_linear(*elements: Any) -> None:
    """Wire every task of each element to every task of the next."""
    for parents, children in pairwise(map(_ends, elements)):
        _connect(parents, children, None)


def cross_downstream(from_tasks: Any, to_tasks: Any) -> None:
    chain_linear(from_tasks, to_tasks)
