"""Users' values as text: XComs, run configuration, params and what a deferred task carries.

Plain JSON is written as it is. Anything else becomes `{"__tw__": kind, "value": ...}`. The text is always strictly
valid JSON, encodable as UTF-8 and free of NUL, so that every database and transport takes it.
"""

import base64
import dataclasses
import io
import json
import math
import sys
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import partial
from importlib import import_module
from itertools import chain
from pathlib import Path, PosixPath, PurePosixPath
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import msgspec

from tradewind.model.errors import UserError

MAX_DEPTH = 100
MAX_SIZE = 512 * 1024 * 1024  # characters of text
TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep"

_TAG = "__tw__"
_MAX_INT_BITS = 10_000  # Python refuses to convert much longer integers to or from decimal
_MICROSECOND = timedelta(microseconds=1)
_CONTAINERS = (list, dict, tuple, set, frozenset, range)
_WORTH_NOTING = 64  # a smaller part is quicker to measure again than to remember
_CLASS_KINDS = ("dataclass", "attrs", "pydantic", "custom")


class UnsupportedValueError(UserError, TypeError):
    """The value cannot be stored, or cannot be rebuilt here."""


def encode(value: Any, dialect: int | None = None) -> str:
    """The text form of a value, from which `decode` gives an equal one.

    With a `dialect`, the value changes as that version's XComs do: numbers, booleans and None become strings when
    they are keys, and in dialect 2 a tuple inside a list or a dict becomes a list.
    """
    _check_size(value)
    flatten_tuples = dialect == 2 and isinstance(value, list | dict)
    return msgspec.json.encode(_pack(value, 0, dialect, flatten_tuples)).decode()


def is_longer(value: Any, size: int) -> bool:
    """Whether any text of the value must be longer than this, found without making one.

    A value that holds the same part many times is small in memory, and its text may fit in none.
    """
    if isinstance(value, _CONTAINERS):
        return _least_size(value, size, {}, 0) > size
    return isinstance(value, str) and len(value) > size


def _least_size(value: Any, enough: int, known: dict[int, int], depth: int) -> int:
    if isinstance(value, range):
        return len(value[: enough + 1])
    if id(value) in known or depth >= MAX_DEPTH:
        return known.get(id(value), 0)
    known[id(value)], size = 0, len(value)
    for item in chain(value, value.values()) if isinstance(value, dict) else value:
        if type(item) is str:
            size += len(item)
        elif isinstance(item, _CONTAINERS) and (size := size + _least_size(item, enough, known, depth + 1)) > enough:
            break
    if size < _WORTH_NOTING:
        del known[id(value)]
    else:
        known[id(value)] = size
    return size


def _check_size(value: Any) -> Any:
    if is_longer(value, MAX_SIZE):
        raise UnsupportedValueError(
            f"The value takes more than {MAX_SIZE >> 20} MB as text, which is the limit. Write the data to a file or "
            "an object store, and pass on its location."
        )
    return value


def decode(text: str, *, classes: bool = False) -> Any:
    """The value that `text` stands for.

    An instance of a user's class comes back as a dict of its fields, unless `classes` is set. Only a process that
    runs users' code may set it, and even then no module is imported because the text names it.
    """
    if _TAG not in text:
        return msgspec.json.decode(text)
    return json.loads(text, object_hook=partial(_unpack, classes))


def to_plain(text: str) -> Any:
    """The value as data for showing, which any JSON encoder writes as strictly valid JSON."""
    if _TAG not in text:
        return msgspec.json.decode(text)
    return json.loads(text, object_hook=_show)


def split(text: str) -> list[str]:
    """The encoded items of a list or a tuple, or the encoded (key, value) tuples of a dict."""
    parts: list[msgspec.Raw] | dict[str, msgspec.Raw] = (
        msgspec.json.decode(text, type=list[msgspec.Raw] | dict[str, msgspec.Raw])
        if text[:1] in "[{"
        else {_TAG: _NULL}
    )
    if isinstance(parts, list):
        return [bytes(item).decode() for item in parts]
    if _TAG not in parts:
        return [msgspec.json.encode(_tagged("tuple", pair)).decode() for pair in parts.items()]
    kind = msgspec.json.decode(parts[_TAG])
    if kind not in ("tuple", "dict"):
        raise UnsupportedValueError(f"Only a list, a tuple or a dict has items to expand over, not {text[:60]}")
    items = msgspec.json.decode(parts["value"], type=list[msgspec.Raw])
    return [msgspec.json.encode(item if kind == "tuple" else _tagged("tuple", item)).decode() for item in items]


_NULL = msgspec.Raw(b"null")


def _tagged(kind: str, value: Any) -> dict[str, Any]:
    return {_TAG: kind, "value": value}


def _pack(value: Any, depth: int, dialect: int | None, flatten_tuples: bool = False) -> Any:
    kind = type(value)
    if kind is str:
        return (
            value if value.isascii() or _is_unicode(value) else _tagged("str", value.encode("unicode_escape").decode())
        )
    if kind is int:
        return value if value.bit_length() <= _MAX_INT_BITS else _tagged("int", hex(value))
    if kind is float:
        return value if math.isfinite(value) else _tagged("float", json.dumps(value))
    if value is None or kind is bool:
        return value
    if depth >= MAX_DEPTH:
        raise UnsupportedValueError(f"The value contains itself, or {TOO_DEEP}")
    depth += 1
    if kind is list or (flatten_tuples and isinstance(value, list | tuple)):
        return [_pack(item, depth, dialect, flatten_tuples) for item in value]
    if isinstance(value, dict):
        return _pack_dict(value, depth, dialect, flatten_tuples)
    if isinstance(value, tuple | set | frozenset):
        name = "tuple" if isinstance(value, tuple) else "set" if isinstance(value, set) else "frozenset"
        items = [_pack(item, depth, dialect) for item in value]
        # A set's own order differs from process to process, and the text must not.
        return _tagged(name, items if name == "tuple" else sorted(items, key=msgspec.json.encode))
    return _pack_scalar(value) or _pack_object(value, partial(_pack, depth=depth, dialect=dialect))


def _is_unicode(text: str) -> bool:
    """False if it holds a lone surrogate, as a file name that is not UTF-8 does."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


def _pack_dict(value: dict[Any, Any], depth: int, dialect: int | None, flatten_tuples: bool) -> Any:
    keys = [key if type(key) is str and key.isascii() else _pack_key(key, depth, dialect) for key in value]
    items = [_pack(item, depth, dialect, flatten_tuples) for item in value.values()]
    if set(map(type, keys)) <= {str}:
        packed = dict(zip(keys, items, strict=True))
        if len(packed) == len(keys) and _TAG not in packed:
            return packed
        keys = [_pack(key, depth, None) for key in value]  # so that 1 and "1" stay two keys
    return _tagged("dict", list(zip(keys, items, strict=True)))


def _pack_key(key: Any, depth: int, dialect: int | None) -> Any:
    packed = _pack(key, depth, dialect)
    if dialect is None or isinstance(packed, str | dict):
        return packed
    return json.dumps(packed) if dialect == 2 else str(packed)


def _pack_scalar(value: Any) -> dict[str, Any] | None:
    if isinstance(value, datetime):
        kind = "pendulum" if type(value).__module__.startswith("pendulum") else "datetime"
        zone = getattr(value.tzinfo, "key", None) or getattr(value.tzinfo, "zone", None)
        if value != value:
            raise UnsupportedValueError("pandas' NaT cannot be stored; use None")
        return _tagged(kind, [value.isoformat(), zone])
    if isinstance(value, date | time):
        return _tagged("date" if isinstance(value, date) else "time", value.isoformat())
    if isinstance(value, timedelta):
        return _tagged("timedelta", timedelta.__floordiv__(value, _MICROSECOND))
    if isinstance(value, Decimal | UUID):
        return _tagged("decimal" if isinstance(value, Decimal) else "uuid", str(value))
    if type(value) in (PosixPath, PurePosixPath):
        return _tagged("path", _pack(str(value), 0, None))
    if isinstance(value, ZoneInfo):
        return _tagged("zone", value.key)
    return None


def _pack_object(value: Any, pack: Callable[[Any], Any]) -> Any:
    cls = type(value)
    if isinstance(value, Enum):
        return pack(value.value)
    if cls.__module__ == "numpy" and value.ndim == 0:
        return pack(value.item())
    if isinstance(value, str):
        return pack(str.__str__(value))
    if isinstance(value, int | float):
        return pack(int(value) if isinstance(value, int) else float(value))
    if cls.__name__ == "DataFrame" and cls.__module__.startswith("pandas"):
        return _tagged("dataframe", base64.b64encode(value.to_parquet()).decode())
    if kind := _class_kind(cls):
        version = getattr(cls, "__version__", 0)
        return _tagged(kind, [cls.__module__, cls.__qualname__, pack(version), pack(_check_size(_fields(kind, value)))])
    if isinstance(value, bytes | bytearray | memoryview):
        raise UnsupportedValueError("Bytes cannot be stored; decode them to text, or encode them as base64")
    if isinstance(value, Mapping | Sequence):
        return pack(dict(value) if isinstance(value, Mapping) else list(value))
    raise UnsupportedValueError(
        f"A value of type {cls.__qualname__} cannot be stored; convert it to text, numbers, dates, lists, dicts "
        "or a dataclass"
    )


def _class_kind(cls: type) -> str | None:
    if hasattr(cls, "serialize") and hasattr(cls, "deserialize"):
        return "custom"
    if hasattr(cls, "__pydantic_validator__") and hasattr(cls, "model_dump"):
        return "pydantic"
    if dataclasses.is_dataclass(cls):
        return "dataclass"
    return "attrs" if hasattr(cls, "__attrs_attrs__") else None


def _declared(kind: str, cls: Any) -> Any:
    return dataclasses.fields(cls) if kind == "dataclass" else cls.__attrs_attrs__


def _fields(kind: str, value: Any) -> Any:
    if kind == "custom":
        return value.serialize()
    if kind == "pydantic":
        return value.model_dump(mode="json", by_alias=True, round_trip=True)
    return {field.name: getattr(value, field.name) for field in _declared(kind, type(value))}


class _Fields(dict[str, Any]):
    """Stands in for an object that was not built, also as a key or in a set."""

    def __hash__(self) -> int:  # type: ignore[override]
        return id(self)


def _build(kind: str, module: str, name: str, version: Any, fields: Any) -> Any:
    cls: Any = sys.modules.get(module)
    for part in name.split("."):
        cls = getattr(cls, "__dict__", {}).get(part)  # not getattr(cls, part): a lazy module would import it
    if not isinstance(cls, type) or _class_kind(cls) != kind:
        raise UnsupportedValueError(
            f"The value is a {module}.{name}, and this task has no such class. Define it at the top level of a "
            "module, and import that module in the DAG file."
        )
    target: Any = cls
    if kind == "custom":
        return target.deserialize(fields, version)
    if kind == "pydantic":
        return target.model_validate(fields, strict=False)
    declared = [field for field in _declared(kind, cls) if field.name in fields]
    built = cls(**{getattr(field, "alias", field.name): fields[field.name] for field in declared if field.init})
    for field in declared:  # the constructor leaves some fields out, and may convert others a second time
        object.__setattr__(built, field.name, fields[field.name])
    return built


def _datetime(value: list[Any]) -> datetime:
    moment = datetime.fromisoformat(value[0])
    return moment.astimezone(ZoneInfo(value[1])) if value[1] else moment


def _text(escaped: str) -> str:
    return escaped.encode().decode("unicode_escape")


_READERS: dict[str, Callable[[Any], Any]] = {
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "dict": dict,
    "str": _text,
    "int": partial(int, base=16),
    "float": float,
    "decimal": Decimal,
    "uuid": UUID,
    "path": Path,
    "zone": ZoneInfo,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "timedelta": lambda microseconds: timedelta(microseconds=microseconds),
    "datetime": _datetime,
    "pendulum": lambda value: import_module("pendulum").instance(_datetime(value), tz=None),
}


def _unpack(classes: bool, data: dict[str, Any]) -> Any:
    kind = data.get(_TAG)
    if kind is None:
        return data
    value = data["value"]
    if kind in _READERS:
        return _READERS[kind](value)
    if not classes:
        shown = _show(data)
        return _Fields(shown) if isinstance(shown, dict) else shown
    if kind == "dataframe":
        return import_module("pandas").read_parquet(io.BytesIO(base64.b64decode(value)))
    return _build(kind, *value)


def _show(data: dict[str, Any]) -> Any:
    kind = data.get(_TAG)
    if kind is None:
        return data
    value = data["value"]
    if kind in _CLASS_KINDS:
        return value[-1]
    match kind:
        case "dict":
            return {key if isinstance(key, str) else json.dumps(key): item for key, item in value}
        case "str":
            return _text(value).encode(errors="backslashreplace").decode()
        case "datetime" | "pendulum":
            return value[0]
        case "timedelta":
            return value / 1_000_000
        case "dataframe":
            return "<DataFrame>"
    return value
