"""The input of `expand` or `expand_kwargs`: how many instances it makes, and the arguments of each."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tradewind.model.spec import Combined, Length, length_of
from tradewind.sdk.arguments import NOTSET, InvalidArguments, InvalidValue
from tradewind.sdk.references import Reference, sources_of
from tradewind.sdk.xcom_arg import XComArg, items_of

if TYPE_CHECKING:
    from tradewind.sdk.node import TaskNode


class Expansion:
    value: Any

    def length(self) -> Length:
        raise NotImplementedError

    def arguments(self, context: Any) -> tuple[dict[str, Any], set[str]]:
        """The running instance's arguments, and the names of those that came from tasks and so are not templates."""
        raise NotImplementedError

    def sources(self) -> list[TaskNode]:
        return sources_of(self.value)


def _checked(name: str, value: Any) -> XComArg | Sequence[Any]:
    if isinstance(value, XComArg):
        value.length()  # refuses an output that cannot be expanded over
        for task in value.roots:
            task._feeds_mapping = True
        return value
    if isinstance(value, str | bytes) or not isinstance(value, Sequence | Mapping):
        raise InvalidValue(
            f"{name} must be a list, a dict or a task's output to be expanded over, not {type(value).__name__}. "
            "Give arguments that every instance shares to partial()."
        )
    return items_of(value)


def _length(source: XComArg | Sequence[Any]) -> Length:
    return source.length() if isinstance(source, XComArg) else len(source)


def _resolved(literal: Mapping[str, Any], context: Any) -> tuple[dict[str, Any], set[str]]:
    fetched = {name: value.resolve(context) for name, value in literal.items() if isinstance(value, Reference)}
    return {**literal, **fetched}, set(fetched)


class Product(Expansion):
    """`expand(a=..., b=...)`: every combination, with the last argument changing fastest."""

    def __init__(self, value: dict[str, Any]) -> None:
        if not value:
            raise InvalidArguments("expand() needs at least one argument to expand over.")
        self.value = value
        self._axes = {name: _checked(f"The argument {name!r}", axis) for name, axis in value.items()}

    def length(self) -> Length:
        parts = tuple(map(_length, self._axes.values()))
        return parts[0] if len(parts) == 1 else Combined("product", parts)

    def arguments(self, context: Any) -> tuple[dict[str, Any], set[str]]:
        ti = context["ti"]
        rest = ti.map_index
        arguments: dict[str, Any] = dict.fromkeys(self._axes)
        final = set()
        for name, axis in reversed(self._axes.items()):
            rest, position = divmod(rest, length_of(_length(axis), ti.lengths))
            if isinstance(axis, XComArg):
                arguments[name] = axis.item(position, context)
            elif isinstance(item := axis[position], Reference):
                arguments[name] = item.resolve(context)
            else:
                arguments[name] = item
                continue
            final.add(name)
        return arguments, final


class Rows(Expansion):
    """`expand_kwargs(...)`: one dict of arguments for each instance."""

    def __init__(self, value: Any) -> None:
        self.value = _checked("The argument of expand_kwargs()", value)
        if not isinstance(value, XComArg) and not all(isinstance(row, Mapping | XComArg) for row in self.value):
            raise InvalidArguments("expand_kwargs() needs a list of dicts, or the output of a task that returns one.")

    def length(self) -> Length:
        return _length(self.value)

    def arguments(self, context: Any) -> tuple[dict[str, Any], set[str]]:
        position = context["ti"].map_index
        if isinstance(self.value, XComArg):
            row = self.value.item(position, context)
        elif isinstance(self.value[position], XComArg):
            row = self.value[position].resolve(context)
        else:
            return _resolved(self.value[position], context)
        if not isinstance(row, Mapping) or not all(isinstance(name, str) for name in row):
            raise InvalidValue(f"expand_kwargs() needs dicts with string keys, but item {position} is not one.")
        return dict(row), set()  # Airflow renders these, and tasks build commands with templates in them


class MappedArgument(Reference):
    """An argument of a mapped `@task_group` function: its value for the running instance."""

    def __init__(self, expansion: Expansion, name: str, default: Any = NOTSET) -> None:
        self._expansion = expansion
        self._name = name
        self._default = default

    def iter_references(self) -> Iterator[tuple[TaskNode, str]]:
        return ((task, "") for task in self._expansion.sources())

    def resolve(self, context: Any) -> Any:
        arguments, _ = self._expansion.arguments(context)
        if self._name not in arguments and self._default is NOTSET:
            raise InvalidValue(f"Item {context['ti'].map_index} of the group's input has no key {self._name!r}.")
        return arguments.get(self._name, self._default)
