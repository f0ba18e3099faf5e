"""Parts of Airflow's core that only provider packages use."""

import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any, NamedTuple, NoReturn

from tradewind.sdk import providers
from tradewind.sdk.arguments import not_supported

DEFAULT_FORMAT_PREFIX = "airflow.ctx."
# The two spellings of each name that `context_to_airflow_vars` gives.
AIRFLOW_VAR_NAME_FORMAT_MAPPING = {
    f"AIRFLOW_CONTEXT_{name.upper()}": {
        "default": DEFAULT_FORMAT_PREFIX + name,
        "env_var_format": f"AIRFLOW_CTX_{name.upper()}",
    }
    for name in ("dag_id", "task_id", "logical_date", "try_number", "dag_run_id", "dag_owner", "dag_email")
}


class HookInfo(NamedTuple):
    connection_type: str
    hook_class_name: str
    package_name: str


class DialectInfo(NamedTuple):
    name: str
    dialect_class_name: str
    provider_name: str


class ProvidersManager:
    @property
    def providers(self) -> dict[str, providers.Provider]:
        return providers.installed()

    @property
    def hooks(self) -> dict[str, HookInfo]:
        return {row[0]: HookInfo(*row) for row in _rows("connection-types", "connection-type", "hook-class-name")}

    @property
    def dialects(self) -> dict[str, DialectInfo]:
        return {row[0]: DialectInfo(*row) for row in _rows("dialects", "dialect-type", "dialect-class-name")}


def _rows(kind: str, key: str, value: str) -> list[tuple[str, str, str]]:
    every = providers.installed().items()
    return [(entry[key], entry[value], name) for name, provider in every for entry in provider.data.get(kind, ())]


class NoOpCollector:
    """Hooks report what they read and write to this. As on an Airflow with no reader of lineage, it keeps nothing."""

    collected_assets = None
    has_collected = False
    _extra = None  # without it, common-compat patches the class

    def add_extra(self, *args: object, **kwargs: object) -> None:
        pass

    add_input_asset = add_output_asset = add_input_dataset = add_output_dataset = create_asset = add_extra


def add_deprecated_classes(
    module_imports: Mapping[str, Mapping[str, str]], package: str, override_deprecated_classes: object = None
) -> None:
    """Keep modules that a provider has renamed importable. `module_imports` says where each of their names is now."""
    for name, moves in module_imports.items():
        path = package if name == package else f"{package}.{name}"
        module = sys.modules.setdefault(path, ModuleType(path))
        vars(module)["__getattr__"] = partial(_moved, path, moves)


def _moved(path: str, moves: Mapping[str, str], name: str) -> Any:
    if name in moves:
        return resolve_name(moves[name])
    if "*" in moves and not name.startswith("__"):
        return resolve_name(f"{moves['*']}:{name}")
    raise AttributeError(f"module {path!r} has no attribute {name!r}")


def renew_from_kt(*args: object, **kwargs: object) -> NoReturn:
    not_supported("Renewing a Kerberos ticket", "Run kinit or k5start beside the workers.")


_SCRIPT = """\
from __future__ import annotations
import sys
import {pickling_library}

{python_callable_source}

with open(sys.argv[1], "rb") as _file:
    _given = {pickling_library}.load(_file) if _file.peek(1) else dict(args=[], kwargs=dict())
_result = {python_callable}(*_given["args"], **_given["kwargs"])
with open(sys.argv[2], "wb") as _file:
    if _result is not None:
        {pickling_library}.dump(_result, _file)
"""


def write_python_script(jinja_context: Mapping[str, Any], filename: str) -> None:
    """The program that `@task.docker` runs in its container, with the files of its arguments and of its result."""
    Path(filename).write_text(_SCRIPT.format_map(jinja_context), encoding="utf-8")
