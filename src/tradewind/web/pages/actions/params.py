"""A DAG's params as the fields of a form, and the filled form as a run's conf."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from tradewind.model import values
from tradewind.model.errors import UserError
from tradewind.model.masking import MASK
from tradewind.model.spec import ParamSpec
from tradewind.web.pages.actions.dialog import Fields

_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", type(None): "string"}


@dataclass(frozen=True)
class Input:
    name: str
    param: ParamSpec

    @property
    def key(self) -> str:
        return f"param.{self.name}"

    @property
    def default(self) -> Any:
        return values.to_plain(self.param.default or "null")

    @property
    def types(self) -> list[str]:
        given = self.param.schema.get("type", [])
        return [given] if isinstance(given, str) else given

    @property
    def options(self) -> list[Any]:
        """The values to choose from. For a list, each is an item."""
        schema = self.param.schema
        if "array" in self.types:
            items = schema.get("items")
            return list(schema.get("examples") or (items.get("enum", []) if isinstance(items, dict) else []))
        return list(schema.get("enum", []))

    @property
    def kind(self) -> str:
        """One of choice, choices, boolean, number, string and json."""
        if self.options:
            return "choices" if "array" in self.types else "choice"
        types = [each.replace("integer", "number") for each in self.types if each != "null"]
        kinds = set(types or [_TYPES.get(type(self.default), "json")])
        if kinds == {"boolean"} and self.default is None:  # a checkbox cannot say "neither"
            return "json"
        return kinds.pop() if len(kinds) == 1 and kinds <= {"boolean", "number", "string"} else "json"

    def text(self, value: Any) -> str:
        if value is None:
            return ""
        if self.kind == "string" and isinstance(value, str):
            return value
        return json.dumps(value, ensure_ascii=False, indent=2 if self.kind == "json" else None)

    def read(self, fields: Fields) -> Any:
        text = fields.get(self.key, "")
        match self.kind:
            case "boolean":
                return bool(text)
            case "choices":
                chosen = [_parsed(f"Param {self.name!r}", each) for each in fields.getlist(self.key)]
                usual = self.default or []
                return self.default if sorted(map(repr, chosen)) == sorted(map(repr, usual)) else chosen
            case _ if text == self.text(self.default):
                return self.default
            case "string":
                return None if not text and "null" in self.types else text
        return _parsed(f"Param {self.name!r}", text) if text.strip() else None


def form(params: Mapping[str, ParamSpec], conf: dict[str, Any]) -> dict[str, Any]:
    """Each input with the value that it starts with, and the rest of `conf`."""
    inputs = [Input(name, param) for name, param in params.items()]
    return {
        "inputs": [(each, conf.get(each.name, each.default)) for each in inputs],
        "extra": {name: value for name, value in conf.items() if name not in params},
    }


def conf(params: Mapping[str, ParamSpec], fields: Fields, *, only_changed: bool = False) -> dict[str, Any]:
    """Params that were left as they are go in too, as DAGs that read `dag_run.conf` expect."""
    found = {}
    for name, param in params.items():
        field = Input(name, param)
        value = field.read(fields)
        # The DAG's own value is better than a mask, or than a date that the form has turned into text.
        faithful = value != MASK and values.encode(value) == param.default
        if value != field.default or (faithful and not only_changed):
            found[name] = value
    extra = _parsed("The conf", fields.get("conf", "").strip() or "{}")
    if not isinstance(extra, dict):
        raise UserError('The conf must be a JSON object, such as {"key": "value"}.')
    return found | extra


def _parsed(what: str, text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        raise UserError(f"{what} cannot be read. {error}. JSON has text in double quotes, and no last comma.") from None
