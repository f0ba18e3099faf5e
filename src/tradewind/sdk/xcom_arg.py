"""The future output of a task, and what `map`, `zip` and `concat` make of it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, NoReturn, Self

from tradewind.model.records import RETURN_KEY
from tradewind.model.requests import GetItem
from tradewind.model.spec import Combined, Length, length_of
from tradewind.sdk import site, xcom
from tradewind.sdk.arguments import NOTSET, InvalidArguments, InvalidValue
from tradewind.sdk.exceptions import XComNotFound
from tradewind.sdk.references import Reference
from tradewind.sdk.teardowns import SetupTeardownContext
from tradewind.sdk.wiring import DependencyMixin

if TYPE_CHECKING:
    from tradewind.sdk.node import TaskNode
    from tradewind.sdk.operator import BaseOperator


def items_of(value: Any) -> Sequence[Any]:
    """What mapping sees in a value: a dict gives its (key, value) pairs."""
    return list(value.items()) if isinstance(value, Mapping) else value


class XComArg(Reference, DependencyMixin):
    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return super().__new__(PlainXComArg if cls is XComArg else cls)

    def length(self) -> Length:
        """How many items there will be to expand over."""
        raise NotImplementedError

    def item(self, position: int, context: Any) -> Any:
        """One of those items, fetched without the others."""
        raise NotImplementedError

    @property
    def roots(self) -> list[TaskNode]:
        return [task for task, _ in self.iter_references()]

    @property
    def leaves(self) -> list[TaskNode]:
        return self.roots

    def map(self, f: Callable[[Any], Any]) -> XComArg:
        if hasattr(f, "expand_kwargs"):
            raise InvalidValue("map() takes a plain function. To run a @task on each item, use its expand().")
        return MapXComArg(self, f)

    def zip(self, *others: XComArg, fillvalue: Any = NOTSET) -> XComArg:
        return ZipXComArg([self, *others], fillvalue)

    def concat(self, *others: XComArg) -> XComArg:
        return ConcatXComArg([self, *others])

    def as_setup(self) -> Self:
        for task in self.roots:
            task.as_setup()
        return self

    def as_teardown(self, *, setups: Any = NOTSET, on_failure_fail_dagrun: Any = NOTSET) -> Self:
        for task in self.roots:
            task.as_teardown(setups=setups, on_failure_fail_dagrun=on_failure_fail_dagrun)
        return self

    def __enter__(self) -> SetupTeardownContext:
        return SetupTeardownContext([self]).__enter__()

    def __exit__(self, *error: object) -> None:
        self.roots[0].__exit__()

    def __iter__(self) -> NoReturn:
        raise InvalidArguments(
            "A task's output has no items until the task has run, so it cannot be looped over or unpacked here. "
            "Use expand(), or pass it to another task."
        )


class PlainXComArg(XComArg):
    def __init__(self, operator: BaseOperator, key: str = RETURN_KEY) -> None:
        self.operator = operator
        self.key = key

    def __getitem__(self, item: str) -> PlainXComArg:
        if not isinstance(item, str):
            raise InvalidValue(f"The output of {self.operator.task_id!r} can be indexed only by a key, not {item!r}.")
        return PlainXComArg(self.operator, item)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PlainXComArg) and (self.operator, self.key) == (other.operator, other.key)

    def __hash__(self) -> int:
        return hash((id(self.operator), self.key))

    def __repr__(self) -> str:
        return f"XComArg({self.operator!r})" if self.key == RETURN_KEY else f"XComArg({self.operator!r}, {self.key!r})"

    def __str__(self) -> str:
        """A template, so that an output can be put into a formatted string."""
        arguments = f"task_ids={self.operator.task_id!r}, dag_id={self.operator.dag_id!r}, key={self.key!r}"
        return f"{{{{ task_instance.xcom_pull({arguments}) }}}}"

    is_setup = property(
        lambda self: self.operator.is_setup, lambda self, value: setattr(self.operator, "is_setup", value)
    )
    is_teardown = property(
        lambda self: self.operator.is_teardown, lambda self, value: setattr(self.operator, "is_teardown", value)
    )

    def iter_references(self) -> Iterator[tuple[TaskNode, str]]:
        yield self.operator, self.key

    def resolve(self, context: Any) -> Any:
        ti, source = context["ti"], self.operator
        group = source.get_closest_mapped_task_group()
        own_lane = group is not None and group is ti.task.get_closest_mapped_task_group()
        if source.get_needs_expansion() and not own_lane and source.dag.dialect == 3:
            return ti.xcom_sequence(source.task_id, self.key)
        value = ti.xcom_pull(
            task_ids=source.task_id, key=self.key, default=NOTSET, map_indexes=ti.map_index if own_lane else None
        )
        if value is not NOTSET:
            return value
        if self.key == RETURN_KEY or source.multiple_outputs:
            return None
        raise XComNotFound(source.dag_id, source.task_id, self.key)

    def length(self) -> Length:
        if self.key != RETURN_KEY:
            raise InvalidValue(
                f"Only a task's whole return value can be expanded over, not key {self.key!r} of "
                f"{self.operator.task_id!r}. Add a task that returns that value."
            )
        return self.operator.task_id

    def item(self, position: int, context: Any) -> Any:
        if xcom.custom_backend() and not self.operator.get_needs_expansion():
            return items_of(self.resolve(context))[position]  # the store holds only the backend's reference
        return xcom.download(site.ask(GetItem(self.operator.task_id, position)))


class _Derived(XComArg):
    def __init__(self, args: list[XComArg]) -> None:
        for arg in args:
            if not isinstance(arg, XComArg):
                raise InvalidArguments(f"zip() and concat() combine the outputs of tasks, and {arg!r} is not one.")
        self.args = args

    def iter_references(self) -> Iterator[tuple[TaskNode, str]]:
        for arg in self.args:
            yield from arg.iter_references()

    def _sequences(self, context: Any) -> list[Sequence[Any]]:
        return [items_of(arg.resolve(context) or ()) for arg in self.args]

    def _counts(self, context: Any) -> list[int]:
        return [length_of(arg.length(), context["ti"].lengths) for arg in self.args]


class MapXComArg(_Derived):
    def __init__(self, arg: XComArg, function: Callable[[Any], Any]) -> None:
        super().__init__([arg])
        self.function = function

    def resolve(self, context: Any) -> Any:
        return [self.function(item) for item in self._sequences(context)[0]]

    def length(self) -> Length:
        return self.args[0].length()

    def item(self, position: int, context: Any) -> Any:
        return self.function(self.args[0].item(position, context))


class ZipXComArg(_Derived):
    def __init__(self, args: list[XComArg], fillvalue: Any = NOTSET) -> None:
        super().__init__(args)
        self.fillvalue = fillvalue

    def resolve(self, context: Any) -> Any:
        if self.fillvalue is NOTSET:
            return list(zip(*self._sequences(context), strict=False))
        return list(zip_longest(*self._sequences(context), fillvalue=self.fillvalue))

    def length(self) -> Length:
        return Combined("min" if self.fillvalue is NOTSET else "max", tuple(arg.length() for arg in self.args))

    def item(self, position: int, context: Any) -> Any:
        counted = zip(self.args, self._counts(context), strict=True)
        return tuple(arg.item(position, context) if position < count else self.fillvalue for arg, count in counted)


class ConcatXComArg(_Derived):
    def resolve(self, context: Any) -> Any:
        return [item for sequence in self._sequences(context) for item in sequence]

    def length(self) -> Length:
        return Combined("sum", tuple(arg.length() for arg in self.args))

    def item(self, position: int, context: Any) -> Any:
        for arg, count in zip(self.args, self._counts(context), strict=True):
            if position < count:
                return arg.item(position, context)
            position -= count
        raise IndexError("The joined outputs have fewer items than when this task was expanded.")
