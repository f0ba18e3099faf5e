"""A task's rendered fields as data that is safe to store and to show."""

import math
from collections.abc import Mapping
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
    shown, all_empty = {}, True
    for name in task.template_fields:
        value = shown[name] = getattr(task, name)
        if value is not None and (type(value) not in (tuple, list, dict) or value):
            shown[name], all_empty = _Shown(settings.current().max_templated_field_length).of(value), False
    return None if all_empty else msgspec.json.encode(shown).decode()


class _Shown:
    def __init__(self, room: float) -> None:
        self.room = room

    def of(self, value: Any, depth: int = 0) -> Any:
        self.room -= 4
        if value is None or type(value) in (bool, int, float):
            return value
        if type(value) is LazyXComSequence:  # showing it would fetch it
            return "<the outputs of a mapped task>"
        if depth > _DEPTH:
            return "..."
        if type(value) not in (str, list, tuple, dict) and (names := nested_fields(value)):
            value = {name: getattr(value, name, None) for name in names}
        if isinstance(value, (list, tuple, set, frozenset)):
            items: list[Any] = []
            for item in value:
                if self.room <= 0:
                    return [*items, "..."]
                items.append(self.of(item, depth + 1))
            return items
        if isinstance(value, (dict, Mapping)):
            pairs = {}
            for key, item in value.items():
                if self.room <= 0:
                    break
                name = self._text(str(key))
                pairs[name] = MASK if should_hide_value_for_key(key) else self.of(item, depth + 1)
            return pairs
        try:
            return self._text(str(value))
        except Exception:  # showing a value must not fail the task
            return f"<{type(value).__name__}>"

    def _text(self, text: str) -> str:
        text = safe_text(text)
        if len(text) > self.room:
            text = text[: max(0, int(self.room))] + "..."
        self.room -= len(text)
        return text
