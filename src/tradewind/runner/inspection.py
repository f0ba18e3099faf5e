"""Looking through an evaluated file for what would fail once its tasks run. No task's code is called."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, partial
from importlib import import_module
from typing import Any

from jinja2 import TemplateError
from msgspec.structs import replace

from tradewind import settings
from tradewind.model.jobs import Finding, Loaded
from tradewind.model.records import Run, TaskInstance
from tradewind.model.schedules import Unscheduled
from tradewind.model.spec import DagSpec
from tradewind.model.states import RunType
from tradewind.runner import callbacks
from tradewind.runner.rendered import safe_text
from tradewind.sdk.context import set_current_context
from tradewind.sdk.dag import DAG
from tradewind.sdk.exceptions import AirflowNotFoundException
from tradewind.sdk.mapping import MappedOperator
from tradewind.sdk.operator import BaseOperator
from tradewind.sdk.params import merge_params
from tradewind.sdk.references import leaves_of
from tradewind.sdk.secrets import find_connection, find_variable
from tradewind.sdk.templates import has_markup

# Quoting it for a shell has to change it, whatever quotes the template puts around it.
_CONF = "<conf's value>"
_LATER = "<unknown>"
_KNOWN_LATER = (
    "triggering_dataset_events triggering_asset_events inlet_events prev_data_interval_start_success "
    "prev_data_interval_end_success prev_start_date_success prev_end_date_success prev_execution_date_success"
)
_NARROWING = {"enum", "const", "pattern", "format"}


class _Unknown(str):
    """Stands for a value that only a real run has. All that a template gets from it is as unknown."""

    uses = 0

    def __call__(self, *_: Any, **__: Any) -> _Unknown:
        _Unknown.uses += 1
        return self

    def __getattr__(self, name: str) -> _Unknown:
        if name.startswith(("_", "jinja_")) or name in ("unsafe_callable", "alters_data"):  # Jinja's own questions
            raise AttributeError(name)
        return self()

    def __getitem__(self, _: Any) -> _Unknown:
        return self()

    def __iter__(self) -> Iterator[_Unknown]:
        return iter([self()])

    def __contains__(self, _: object) -> bool:
        return True

    def items(self) -> list[tuple[_Unknown, _Unknown]]:
        return [(self(), self)]


class _Noting:
    """`var.value`, `var.json` or `conn`, which notes what is missing and goes on, so as to find it all at once."""

    def __init__(self, real: Any, missing: Callable[[str], Finding | None], found: list[Finding]) -> None:
        self._real, self._missing, self._found = real, missing, found

    def __getitem__(self, key: str) -> Any:
        if isinstance(key, _Unknown):
            return key()
        if finding := self._missing(key):
            self._found.append(finding)
            return _Unknown(_LATER)()
        return self._real[key]

    def get(self, key: str, *default: Any, **named: Any) -> Any:
        optional = default or named or self._missing is _missing_connection
        return self._real.get(key, *default, **named) if optional else self[key]


def inspect(dags: Mapping[str, DAG], loaded: Loaded) -> tuple[Finding, ...]:
    found = []
    for spec in loaded.dags:
        for task in dags[spec.dag_id].tasks:
            found += [replace(each, dag_id=spec.dag_id, task_id=task.task_id) for each in _in_task(spec, task)]
    told = {each.text for each in found}
    return (*found, *(each for each in _in_source(loaded.source) if each.text not in told))


def _in_task(spec: DagSpec, task: BaseOperator) -> list[Finding]:
    given = _arguments(task)
    found: list[Finding] = []
    rendered: dict[str, Any] = {}
    for field in task.template_fields:
        for text in leaves_of(given.get(field)):
            if isinstance(text, str) and (has_markup(text) or task._names_file(text)):
                rendered[text] = _render(spec, task, field, text, found)
                if _takes_conf_unquoted(spec, task, field, text):
                    warning = (
                        f"Whoever triggers a run can put commands into {field}, which takes conf or params unquoted. "
                        'Pass the value in env, and write "$NAME".'
                    )
                    found.append(Finding(level="warning", kind="shell", text=warning, facts={"field": field}))
    for name, value in given.items():
        if name.endswith("conn_id") and isinstance(value, str):
            conn_id = rendered.get(value, None if has_markup(value) else value)
            if conn_id and _LATER not in str(conn_id):
                found += filter(None, [_missing_connection(str(conn_id))])
    return list({each.text: each for each in found}.values())


def _arguments(task: BaseOperator) -> dict[str, Any]:
    if not isinstance(task, MappedOperator):
        return vars(task) | {name: getattr(task, name, None) for name in task.template_fields}
    expanded = task.expand_input.value
    return task.partial_kwargs | (expanded if isinstance(expanded, dict) else {})


def _takes_conf_unquoted(spec: DagSpec, task: BaseOperator, field: str, text: str) -> bool:
    kind = task.operator_class if isinstance(task, MappedOperator) else task
    if field != "bash_command" and kind.template_fields_renderers.get(field) != "bash":
        return False
    may_read_conf = task._names_file(text) or any(word in text for word in ("dag_run", "params", "{%", "("))
    return may_read_conf and _CONF in str(_render(spec, task, field, text, [], hostile=True)).lower()


def _render(
    spec: DagSpec, task: BaseOperator, field: str, text: str, found: list[Finding], hostile: bool = False
) -> Any:
    """With `hostile`, for a run whose conf sets all that it can. Gives None if it does not render."""
    uses = _Unknown.uses
    try:
        with set_current_context(_context(spec, task, found, hostile)) as context:
            return task.render_template(text, context)
    except Exception as error:
        if isinstance(error, TemplateError) or uses == _Unknown.uses:  # or else a real value might have done
            cause = safe_text(" ".join([f"{type(error).__name__}: {error}", *getattr(error, "__notes__", ())]))
            text = f"{field} does not render: {cause}"
            found.append(Finding(level="error", kind="template", text=text, facts={"field": field}))
        return None


def _context(spec: DagSpec, task: BaseOperator, found: list[Finding], hostile: bool) -> Any:
    now, unknown, scheduled = datetime.now(UTC), _Unknown(_LATER), not isinstance(spec.schedule, Unscheduled)
    run = Run(dag_id=spec.dag_id, run_id="plan", run_after=now, queued_at=now, start_date=now)
    run.run_type = RunType.SCHEDULED if scheduled else RunType.MANUAL
    if scheduled or spec.always_dated or not spec.assets:
        run.logical_date = run.data_interval_start = run.data_interval_end = now
    ti: Any = callbacks.instance(task.dag, run, TaskInstance(run=0, task_id=task.task_id, start_date=now), {})
    ti.xcom_pull = unknown
    context = ti.get_template_context()
    context.update({name: unknown for name in _KNOWN_LATER.split() if name in context})
    if isinstance(task, MappedOperator):
        context["task"] = unknown
    try:
        context["params"]
    except Exception:  # one has no default, so a run is given it
        context["params"] = unknown
    if hostile and settings.current().getboolean("core", "dag_run_conf_overrides_params"):
        declared = merge_params(task.dag.params, task.params if isinstance(task.params, Mapping) else None)
        free = (name for name, param in zip(declared, declared.values(), strict=True) if _takes_any_text(param.schema))
        context["params"] = {name: context["params"][name] for name in declared} | dict.fromkeys(free, _Unknown(_CONF))
    if hostile or not scheduled:
        ti.dag_run.conf = _Unknown(_CONF) if hostile else unknown
    noting = partial(_Noting, found=found)
    context["var"] = {name: noting(real, _missing_variable) for name, real in context["var"].items()}
    context["conn"] = noting(context["conn"], _missing_connection)
    return context


def _takes_any_text(schema: Mapping[str, Any]) -> bool:
    kinds = schema.get("type", "string")
    return _NARROWING.isdisjoint(schema) and any(kind in kinds for kind in ("string", "array", "object"))


def _in_source(source: str) -> Iterator[Finding]:
    """What functions ask for by a literal name, other than inside a `try`."""
    if not any(word in source for word in ("Variable", "conn", "airflow.providers")):
        return
    with suppress(SyntaxError):  # the modules of a zip file need not make one
        nodes = list(ast.walk(ast.parse(source)))
        excused = {inner for node in nodes if isinstance(node, ast.Try) for inner in ast.walk(node)}
        functions = (node for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef))
        later = {inner for function in functions for inner in ast.walk(function)}
        # Any other import has been made already, or is in a branch that is not taken.
        excused |= {node for node in nodes if isinstance(node, ast.ImportFrom)} - later
        for node in nodes:
            if node not in excused and (finding := _needed_by(node, source)):
                yield replace(finding, line=getattr(node, "lineno", None))


def _needed_by(node: ast.AST, source: str) -> Finding | None:
    match node:
        case ast.Call(ast.Attribute(ast.Name("Variable"), "get"), [ast.Constant(str(key))], keywords):
            optional = any(each.arg != "deserialize_json" for each in keywords)
            set_here = any(f"Variable.set({quote}{key}{quote}" in source for quote in "'\"")
            return None if optional or set_here else _missing_variable(key)
        case ast.Call(ast.Attribute(attr="get_connection" | "get_hook"), [ast.Constant(str(conn_id))]):
            return _missing_connection(conn_id)
        case ast.Call(ast.Name(hook) | ast.Attribute(attr=hook), arguments, keywords) if hook.endswith("Hook"):
            named = [each.value for each in keywords if (each.arg or "").endswith("conn_id")]
            match named or ([] if hook.startswith("Http") else arguments):  # those take the method first
                case [ast.Constant(str(conn_id)), *_] if re.fullmatch(r"[\w.-]+", conn_id):
                    return _missing_connection(conn_id)
        case ast.ImportFrom(str(module)) if module.startswith("airflow.providers."):
            try:
                import_module(module)
            except Exception as error:
                return Finding(level="error", kind="provider", text=str(error))
    return None


@cache
def _missing_variable(key: str) -> Finding | None:
    if find_variable(key) is not None:
        return None
    text = f"There is no Variable {key!r}. Add it with `tradewind variables set`."
    return Finding(level="error", kind="variable", text=text, facts={"name": key})


@cache
def _missing_connection(conn_id: str) -> Finding | None:
    try:
        find_connection(conn_id)
    except AirflowNotFoundException:
        text = f"There is no Connection {conn_id!r}. Add it with `tradewind connections add`."
        usual = conn_id.endswith("_default")  # many hooks do without theirs, and take the machine's credentials
        return Finding(level="warning" if usual else "error", kind="connection", text=text, facts={"name": conn_id})
    except Exception as error:
        return Finding(level="error", kind="connection", text=safe_text(str(error)), facts={"name": conn_id})
    return None
