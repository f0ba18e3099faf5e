"""Calls a task's function in another interpreter, where it is run from a copy in the folder of its input.

That interpreter may be an old one with nothing installed, so this uses only old parts of the standard library.
"""

import __future__

import ast
import importlib
import inspect
import sys
from datetime import datetime
from pathlib import Path
from typing import Any

PICKLE_PROTOCOL = 4


def revive_date(reference: Any) -> Any:
    """Pendulum's dates travel as text, because it may be missing here or pickle them differently."""
    text, zone = reference
    try:
        import pendulum
    except ImportError:
        return datetime.fromisoformat(text)
    date = pendulum.instance(datetime.fromisoformat(text))
    return date.in_timezone(zone) if zone else date


def dump(serializer: Any, value: Any, path: Path) -> None:
    class Pickler(serializer.Pickler):  # type: ignore[misc]
        def persistent_id(self, item: Any) -> Any:
            if isinstance(item, datetime) and item.tzinfo and type(item).__module__.startswith("pendulum"):
                return item.isoformat(), getattr(item.tzinfo, "key", None)
            return None

    # dill would otherwise give a lambda's globals by the name of its DAG file's module, which only one side has.
    options = {"recurse": True} if serializer.__name__ == "dill" else {}
    with path.open("wb") as file:
        Pickler(file, PICKLE_PROTOCOL, **options).dump(value)


def load(serializer: Any, path: Path) -> Any:
    # cloudpickle has no unpickler of its own.
    base = getattr(serializer, "Unpickler", importlib.import_module("pickle").Unpickler)
    unpickler = type("Unpickler", (base,), {"persistent_load": staticmethod(revive_date)})
    with path.open("rb") as file:
        return unpickler(file).load()


def define(call: Any) -> Any:
    """The function, without its decorators, and under its own file name and line numbers for tracebacks."""
    source, line = call["source"], call["line"]
    if source[0].isspace():  # removing the indentation would also change the text of multi-line strings
        source, line = "if True:\n" + source, line - 1
    tree = ast.increment_lineno(ast.parse(source), line - 1)
    definition = next(node for node in ast.walk(tree) if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)))
    definition.decorator_list = []
    namespace = {"__name__": "__main__", "sys": sys, "virtualenv_string_args": call["string_args"]}
    exec(compile(tree, call["file"], "exec", __future__.annotations.compiler_flag), namespace)
    return namespace[definition.name]


def perform(call: Any) -> Any:
    result = define(call)(*call["args"], **call["kwargs"])
    return importlib.import_module("asyncio").run(result) if inspect.iscoroutine(result) else result


def main(folder: Path, serializer_name: str) -> None:
    try:
        serializer = importlib.import_module(serializer_name)
        dump(serializer, perform(load(serializer, folder / "call")), folder / "result")
    except Exception as error:
        (folder / "error").write_text(f"{type(error).__name__}: {error}", "utf-8", "backslashreplace")
        raise


if __name__ == "__main__":
    main(Path(__file__).parent, sys.argv[1])
