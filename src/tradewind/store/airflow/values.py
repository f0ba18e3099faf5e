"""Users' values as Airflow stores them. No class that they name is imported, and nothing is unpickled."""

import json
import pickletools
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import pendulum

_PICKLE = b"\x80"
_DAMAGE = (json.JSONDecodeError, UnicodeError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)
_CONSTANTS: dict[str, Callable[[], Any]] = {
    "NONE": lambda: None,
    "NEWTRUE": lambda: True,
    "NEWFALSE": lambda: False,
    "EMPTY_DICT": dict,
    "EMPTY_LIST": list,
    "EMPTY_TUPLE": tuple,
}
_LITERALS = {"BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT", "SHORT_BINUNICODE", "BINUNICODE"}
# How many items an opcode takes from the stack.
_TAKEN = {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3, "APPEND": 1, "SETITEM": 2}
_TAKEN_TO_MARK = {"TUPLE", "APPENDS", "SETITEMS"}


def read(stored: str | bytes | None) -> Any:
    """Raises ValueError, whose message completes "It is ...", for anything but data."""
    if stored is None:
        return None
    try:
        if isinstance(stored, bytes) and stored.startswith(_PICKLE):
            return _plain_pickle(stored)
        return json.loads(stored, object_hook=_rebuild)
    except _DAMAGE:
        raise ValueError("not valid JSON") from None


def _rebuild(data: dict[str, Any]) -> Any:
    if "__classname__" not in data or "__version__" not in data:
        return data
    if build := _BUILDERS.get(data["__classname__"]):
        return build(data["__data__"])
    raise ValueError(f"a {data['__classname__']}")


def _moment(data: dict[str, Any]) -> datetime:
    zone = data["tz"][0] if isinstance(data["tz"], tuple | list) else data["tz"]
    moment = datetime.fromtimestamp(data["timestamp"], UTC)
    return moment.replace(tzinfo=None) if zone is None else moment.astimezone(pendulum.timezone(zone))


_BUILDERS: dict[str, Callable[[Any], Any]] = {
    "builtins.tuple": tuple,
    "builtins.set": set,
    "builtins.frozenset": frozenset,
    "datetime.date": date.fromisoformat,
    "datetime.datetime": _moment,
    "datetime.timedelta": lambda seconds: timedelta(seconds=float(seconds)),
    "decimal.Decimal": lambda number: Decimal(str(number)),
    "pendulum.datetime.DateTime": lambda data: pendulum.instance(_moment(data), tz=None),
    "uuid.UUID": UUID,
}


def _plain_pickle(stored: bytes) -> Any:
    """Airflow 2 pickles every run's conf. This follows only the opcodes that make text, numbers and containers."""
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[Any, Any] = {}
    for opcode, argument, _ in pickletools.genops(stored):
        name = opcode.name
        if name in _LITERALS:
            stack.append(argument)
        elif name in _CONSTANTS:
            stack.append(_CONSTANTS[name]())
        elif name == "MARK":
            marks.append(len(stack))
        elif name in ("MEMOIZE", "BINPUT", "LONG_BINPUT"):
            memo[len(memo) if argument is None else argument] = stack[-1]
        elif name in ("BINGET", "LONG_BINGET"):
            stack.append(memo[argument])
        elif name in _TAKEN or name in _TAKEN_TO_MARK:
            start = len(stack) - _TAKEN[name] if name in _TAKEN else marks.pop()
            items, stack[start:] = stack[start:], []
            if name.startswith("TUPLE"):
                stack.append(tuple(items))
            elif name.startswith("APPEND"):
                stack[-1].extend(items)
            else:
                stack[-1].update(zip(items[::2], items[1::2], strict=True))
        elif name not in ("PROTO", "FRAME", "STOP"):
            raise ValueError("a pickled object")
    return stack.pop()
