"""Files of Variables and Connections, in .json, .yaml or .env form, as people write them and Airflow exports them."""

import json
import re
from os import PathLike
from pathlib import Path
from typing import Any

from tradewind.model.errors import UserError
from tradewind.model.records import VariableRecord
from tradewind.sdk.connection import Connection, InvalidConnection
from tradewind.sdk.exceptions import AirflowException

# A value of an .env file goes as far as a space and a `#`, unless those are in quotes, its own or its JSON's.
_ENV_VALUE = re.compile(r"""((?:\s*'[^']*')?(?:"(?:\\.|[^"\\])*"|(?!\s#).)*)""")
_MOST_REPEATED = 2_000_000  # characters that a YAML file's aliases may add to it


class InvalidFile(AirflowException, UserError):
    """The message gives the file and the line, and never a value."""


def read_variables(path: str | PathLike[str]) -> list[VariableRecord]:
    """Values that are not text become JSON. An object of `value` and `description` is a described Variable."""
    variables = []
    for key, value in _read(Path(path), typed=True).items():
        description = None
        if isinstance(value, dict) and value.keys() == {"value", "description"}:
            value, description = value["value"], value["description"]
        text = value if isinstance(value, str) else json.dumps(value, indent=2)
        variables.append(VariableRecord(key, text, None if description is None else str(description)))
    return variables


def read_connections(path: str | PathLike[str]) -> list[Connection]:
    connections = []
    for conn_id, value in _read(Path(path), typed=False).items():
        if isinstance(value, list) and len(value) == 1:  # Airflow 1.10 allowed several under one id
            value = value[0]
        try:
            read = Connection.parse if isinstance(value, str) else Connection.from_dict
            connections.append(read(value, conn_id))
        except InvalidConnection as error:
            raise InvalidFile(f"{path}: {error}") from None
    return connections


def _read(path: Path, *, typed: bool) -> dict[str, Any]:
    kind = path.name.lower().rpartition(".")[2]
    if kind not in ("json", "yaml", "yml", "env"):
        raise InvalidFile(f"{path}: the name must end in .json, .yaml, .yml or .env, to show the format")
    try:
        text = path.read_text(encoding="utf-8-sig")
        if kind != "env" and not text.strip():
            raise ValueError("it is empty")
        entries = _env(text) if kind == "env" else _json(text) if kind == "json" else _yaml(text, typed)
    except OSError as error:
        raise InvalidFile(f"Cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InvalidFile(f"{path} is not UTF-8 text. Save it as UTF-8") from None
    except json.JSONDecodeError as error:
        raise InvalidFile(f"{path} is not valid JSON: {error}") from None
    except ValueError as error:
        raise InvalidFile(f"{path}: {error}") from None
    except RecursionError:
        raise InvalidFile(f"{path} is nested too deeply, or refers to itself") from None
    if not isinstance(entries, dict):
        raise InvalidFile(f"{path} must hold one object that maps names to values")
    return entries


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for key, value in pairs:
        if key in entries:
            raise ValueError(f"{key!r} is given twice; remove one")
        entries[key] = value
    return entries


def _json(text: str) -> Any:
    return json.loads(text, object_pairs_hook=_unique)


def _env(text: str) -> dict[str, str]:
    pairs = []
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if not line or line.startswith("#"):
            continue
        key, equals, rest = line.removeprefix("export ").partition("=")
        if not key.strip() or not equals:
            raise ValueError(f"line {number} must look like name=value")
        _, value, comment = _ENV_VALUE.split(rest, maxsplit=1)
        value = value.strip()
        quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
        if not quoted and re.match(r"\s#[^\s#]", comment):
            raise ValueError(
                f"line {number} has a # that may be part of the value or start a comment. Put the value in quotes, or "
                "a space after the #"
            )
        pairs.append((key.strip(), value[1:-1] if quoted else value))
    return _unique(pairs)


def _yaml(text: str, typed: bool) -> Any:
    """YAML would read the password 0123 as 83 and the key `no` as False, so only JSON's own spellings get a type."""
    import yaml

    room = len(text) + _MOST_REPEATED

    def build(node: Any, typed: bool) -> Any:
        nonlocal room
        if node and (room := room - 1 - len(node.value)) < 0:
            raise ValueError(f"its aliases repeat more than {_MOST_REPEATED:,} characters; use fewer")
        if isinstance(node, yaml.MappingNode):
            merged: dict[str, Any] = {}
            own = []
            for key, item in node.value:
                value = build(item, typed or key.value in ("extra", "extra_dejson"))
                if key.tag.endswith(":merge"):
                    for base in value if isinstance(value, list) else [value]:
                        if not isinstance(base, dict):
                            raise ValueError(f"line {key.start_mark.line + 1} must have a mapping after <<")
                        merged = base | merged
                elif isinstance(key, yaml.ScalarNode):
                    room -= len(key.value)
                    own.append((key.value, value))
                else:
                    raise ValueError(f"line {key.start_mark.line + 1} has braces or brackets that need quotes around")
            return merged | _unique(own)
        if isinstance(node, yaml.SequenceNode):
            return [build(item, typed) for item in node.value]
        if node is None or node.tag.endswith(":null"):
            return None
        if typed and node.tag.endswith((":int", ":float", ":bool")):
            try:
                value = json.loads(node.value.lower())
            except ValueError:
                return node.value
            return value if json.dumps(value) == node.value.lower() else node.value
        return node.value

    try:
        return build(yaml.compose(text, yaml.SafeLoader), typed)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ValueError(f"line {line} is not valid YAML: {error.problem}") from None
    except yaml.YAMLError:
        raise ValueError("it holds a control character") from None
