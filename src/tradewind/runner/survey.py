"""Inspecting several files in one process, for as long as none can have affected the next."""

import ast
import sys
import time
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from tradewind.model.jobs import Loaded
from tradewind.runner.evaluation import Evaluation
from tradewind.runner.inspection import inspect
from tradewind.runner.interruptions import Interruptible
from tradewind.runner.tracking import INSTALLED

_LONGEST = 1.0  # seconds after which no file is begun, as they all share one timeout
_MUTATORS = {"add", "append", "clear", "extend", "insert", "pop", "remove", "setdefault", "update"}
_PATCHERS = {"chdir", "delattr", "exec", "filterwarnings", "patch", "setattr", "simplefilter", "unsetenv"}


def survey(evaluation: Evaluation, then: Iterable[str]) -> Loaded:
    """A later file that does not load is left out, so that its error comes from a process of its own."""
    first, deadline = _inspected(evaluation), time.monotonic() + _LONGEST
    for path in then:
        if not (evaluation.summary.shareable and evaluation.tidy) or time.monotonic() > deadline:
            break
        if any(map(_patches, _forget_own_modules(evaluation.inherited))):
            break
        evaluation = Evaluation(path, evaluation.client)
        if evaluation.summary.error:
            break
        first.then += (_inspected(evaluation),)
    return first


def _inspected(evaluation: Evaluation) -> Loaded:
    loaded = evaluation.describe()
    with Interruptible("Rendering took longer than dagbag_import_timeout allows."):
        loaded.findings, loaded.source = inspect(evaluation.dags, loaded), ""
    return loaded


def _forget_own_modules(inherited: set[str]) -> list[str]:
    """The modules that a file brought in and that are not installed. Returns their files."""
    own = {}
    for name in sys.modules.keys() - inherited:
        names = getattr(sys.modules[name], "__dict__", {})
        place = names.get("__file__") or next(iter(names.get("__path__", ())), None)  # a package may have no file
        if place and not place.startswith(INSTALLED):
            own[name] = names.get("__file__")
    for name in own:
        del sys.modules[name]
    return list(filter(None, own.values()))


@cache
def _patches(path: str) -> bool:
    """Whether its code may change something that it imports, which would outlast it."""
    try:
        nodes = list(ast.walk(ast.parse(Path(path).read_bytes())))
    except (OSError, SyntaxError, ValueError):  # it is not Python source
        return True
    imported = {(node.asname or node.name).partition(".")[0] for node in nodes if isinstance(node, ast.alias)}
    for node in nodes:
        match node:
            case ast.Assign([ast.Name(name)], value) if _root(value) in imported:
                imported.add(name)
            case ast.Attribute(value, attr) if attr in _MUTATORS and _root(value) in imported:
                return True
            case ast.Attribute(ctx=ast.Store() | ast.Del()) | ast.Subscript(ctx=ast.Store() | ast.Del()):
                if _root(node) in imported:
                    return True
            case ast.Name(name) | ast.Attribute(attr=name) if name in _PATCHERS:
                return True
    return False


def _root(node: ast.expr) -> str | None:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None
