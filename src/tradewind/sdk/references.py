"""Stand-ins for values that exist only when a task runs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tradewind.sdk.node import TaskNode


class Reference:
    """In a template field, this is replaced with what `resolve` gives, which is not rendered any further."""

    def resolve(self, context: Any) -> Any:
        raise NotImplementedError

    def iter_references(self) -> Iterator[tuple[TaskNode, str]]:
        """The tasks, with XCom keys, that the value comes from."""
        return iter(())


class LiteralValue(Reference):
    def __init__(self, value: Any) -> None:
        self.value = value

    def resolve(self, context: Any) -> Any:
        return self.value


def literal(value: Any) -> LiteralValue:
    """Pass a value through a template field as it is."""
    return LiteralValue(value)


def leaves_of(value: Any) -> Iterator[Any]:
    """Everything that rendering would visit in containers and in objects with `template_fields` of their own."""
    pending, seen = [value], {}
    while pending:
        value = pending.pop()
        if isinstance(value, str | Reference):
            yield value
        elif id(value) not in seen:
            seen[id(value)] = value
            if isinstance(value, dict):
                pending += value.values()
            elif isinstance(value, list | tuple | set):
                pending += value
            else:
                pending += [getattr(value, name, None) for name in nested_fields(value)]


def nested_fields(value: object) -> list[str] | tuple[str, ...]:
    fields = None if isinstance(value, type) else getattr(value, "template_fields", None)
    return fields if isinstance(fields, list | tuple) else ()


def sources_of(value: Any) -> list[TaskNode]:
    """The tasks whose outputs a value refers to."""
    return [task for leaf in leaves_of(value) if isinstance(leaf, Reference) for task, _ in leaf.iter_references()]
