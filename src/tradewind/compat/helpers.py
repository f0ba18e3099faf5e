"""The small functions of `airflow.utils` that DAG files and their operators use."""

import getpass
import hashlib
import os
import pkgutil
import re
import secrets
import socket
import string
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial, reduce
from importlib import import_module
from types import ModuleType
from typing import Any, TypeVar

Item = TypeVar("Item")

TemporaryDirectory = tempfile.TemporaryDirectory
getuser = getpass.getuser
get_hostname = socket.getfqdn
md5 = partial(hashlib.md5, usedforsecurity=False)


def is_container(obj: object) -> bool:
    return isinstance(obj, Iterable) and not isinstance(obj, str)


def as_tuple(obj: Any) -> tuple[Any, ...]:
    return tuple(obj) if is_container(obj) else (obj,)


def as_flattened_list(iterable: Iterable[Iterable[Item]]) -> list[Item]:
    return [item for part in iterable for item in part]


def chunks(items: Sequence[Item], chunk_size: int) -> Iterator[Sequence[Item]]:
    if chunk_size < 1:
        raise ValueError(f"chunk_size must be at least 1, not {chunk_size}.")
    return (items[start : start + chunk_size] for start in range(0, len(items), chunk_size))


def reduce_in_chunks(fn: Callable[..., Any], iterable: Sequence[Any], initializer: Any, chunk_size: int = 0) -> Any:
    return reduce(fn, chunks(iterable, chunk_size or len(iterable) or 1), initializer)


def partition(pred: Callable[[Item], object], iterable: Iterable[Item]) -> tuple[Iterator[Item], Iterator[Item]]:
    """The items that fail the test, and those that pass it."""
    failed: list[Item] = []
    passed: list[Item] = []
    for item in iterable:
        (passed if pred(item) else failed).append(item)
    return iter(failed), iter(passed)


def exactly_one(*args: object) -> bool:
    if args and is_container(args[0]):
        raise ValueError("exactly_one takes separate arguments. Unpack the collection with *.")
    return sum(map(bool, args)) == 1


def at_most_one(*args: object) -> bool:
    from tradewind.sdk.arguments import NOTSET

    return sum(arg is not NOTSET and bool(arg) for arg in args) <= 1


def merge_dicts(dict1: Mapping[Any, Any], dict2: Mapping[Any, Any]) -> dict[Any, Any]:
    """A deep merge, in which the second wins."""
    merged = dict(dict1)
    for key, value in dict2.items():
        both = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merge_dicts(merged[key], value) if both else value
    return merged


def prune_dict(val: Any, mode: str = "strict") -> Any:
    """Without None, or in `truthy` mode without anything false, at any depth."""
    if mode not in ("strict", "truthy"):
        raise ValueError(f"mode must be 'strict' or 'truthy', not {mode!r}.")

    def kept(item: object) -> bool:
        return item is not None if mode == "strict" else bool(item)

    if isinstance(val, dict):
        return {key: pruned for key, item in val.items() if kept(pruned := prune_dict(item, mode))}
    if isinstance(val, list):
        return [pruned for item in val if kept(pruned := prune_dict(item, mode))]
    return val


def convert_camel_to_snake(camel_str: str) -> str:
    return re.sub(r"(?<!^)[A-Z]+", r"_\g<0>", camel_str).lower()


def parse_template_string(template_string: str) -> tuple[str | None, Any]:
    """The text and None, or None and a template."""
    from jinja2 import Template

    return (None, Template(template_string)) if "{{" in template_string else (template_string, None)


def render_template_to_string(template: Any, context: Mapping[str, Any]) -> str:
    return str(template.render(context))


def to_boolean(astring: str | None) -> bool:
    return (astring or "").strip().lower() in ("true", "t", "y", "yes", "1")


def get_random_string(length: int = 8, choices: str = string.ascii_letters + string.digits) -> str:
    return "".join(secrets.choice(choices) for _ in range(length))


def import_string(dotted_path: str) -> Any:
    module, _, name = dotted_path.rpartition(".")
    if not module:
        raise ImportError(f"{dotted_path!r} is not a path such as 'package.module.name'.")
    try:
        return getattr(import_module(module), name)
    except AttributeError:
        raise ImportError(f"The module {module!r} has no {name!r}.") from None


def is_valid_dotpath(path: object) -> bool:
    return isinstance(path, str) and all(map(str.isidentifier, path.split(".")))


def qualname(o: Any) -> str:
    named = o if hasattr(o, "__qualname__") else type(o)
    return f"{named.__module__}.{named.__qualname__}".removeprefix("__main__.")


def iter_namespace(ns: ModuleType) -> Iterator[pkgutil.ModuleInfo]:
    return pkgutil.iter_modules(ns.__path__, f"{ns.__name__}.")


def mkdirs(path: str, mode: int) -> None:
    os.makedirs(path, mode, exist_ok=True)  # noqa: PTH103


def is_venv_installed() -> bool:
    """uv, which builds them, is one of Tradewind's own requirements."""
    return True
