"""A task's rendered fields as data that is safe to store and to show."""

import math
from collections.abc import Mapping
from itertools import takewhile
from typing import Any

import msgspec

from tradewind import settings
from tradewind.model.masking import MASK
from tradewind.sdk import site
from tradewind.sdk.operator import BaseOperator
from tradewind.sdk.references import nested_fields
from tradewind.sdk.sensitive import should_hide_value_for_key
from tradewind.sdk.xcom import LazyXComSequence

_DEPTH = 12


def safe_text(text: str) -> str:
    return site.masker.mask(text).encode(errors="backslashreplace").decode()


def fields(task: BaseOperator) -> dict[str, Any]:
    return {name: _Shown(math.inf).of(getattr(task, name)) for name in task.template_fields}


def summary(task: BaseOperator) -> str | None:
    """The fields as JSON, each cut short: the cost does not grow with the data that a task is given."""
    given = {name: getattr(task, name) for name in task.template_fields}
    if all(value is None or (type(value) in (tuple, list, dict) and not value) for value in given.values()):
        return None
    room = settings.current().max_templated_field_length
    shown = {name: _Shown(room).of(value) for name, value in given.items()}
    return msgspec.json.encode(shown).decode()


class _Shown:
    def __init__(self, room: float) -> None:
        self.room = room

    def of(self, value: Any, depth: int = 0) -> Any:
        self.room -= 4
        if value is None or type(value) in (bool, int, float):
            return value
        if isinstance(value, LazyXComSequence):  # showing it would fetch it
            return "<the outputs of a mapped task>"
        if depth > _DEPTH:
            return "..."
        if names := nested_fields(value):
            value = {name: getattr(value, name, None) for name in names}
        if isinstance(value, Mapping):
            return {
                self._text(str(key)): MASK if should_hide_value_for_key(key) else self.of(item, depth + 1)
                for key, item in takewhile(self._has_room, value.items())
            }
        if isinstance(value, list | tuple | set | frozenset):
            items = [self.of(item, depth + 1) for item in takewhile(self._has_room, value)]
            return items if len(items) == len(value) else [*items, "..."]
        try:
            return self._text(str(value))
        except Exception:  # showing a value must not fail the task
            return f"<{type(value).__name__}>"

    def _has_room(self, item: object) -> bool:
        return self.room > 0

    def _text(self, text: str) -> str:
        text = safe_text(text)
        if len(text) > self.room:
            text = text[: max(0, int(self.room))] + "..."
        self.room -= len(text)
        return text
