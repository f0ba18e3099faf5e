"""Running a DAG file and collecting the DAGs that it makes."""

import ast
import hashlib
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from typing import Any

from tradewind import settings
from tradewind.sdk import plugins, policies, scope
from tradewind.sdk.arguments import InvalidValue, not_supported
from tradewind.sdk.dag import DAG
from tradewind.sdk.discovery import is_zip, might_contain_dag
from tradewind.sdk.mapping import MappedOperator
from tradewind.sdk.operator import BaseOperator
from tradewind.sdk.params import ParamsDict, merge_params
from tradewind.sdk.references import leaves_of
from tradewind.sdk.sensitive import mask_settings
from tradewind.sdk.templates import has_markup

_AIRFLOW_3 = ("airflow.sdk", "airflow.providers.standard")
_STATE_STORES = ("task_state_store", "asset_state_store")


def prepare_path() -> None:
    site = settings.current()
    for folder in map(str, (site.dags_folder, site.config_folder, site.plugins_folder)):
        if folder not in sys.path:
            sys.path.append(folder)


def evaluate(path: str) -> dict[str, DAG]:
    """The valid DAGs of a `.py` or `.zip` file, SubDAGs included, by id. Raises on any fault."""
    prepare_path()
    mask_settings()
    site = settings.current()
    if Path(path).is_relative_to(site.plugins_folder) and not site.dags_folder.is_relative_to(site.plugins_folder):
        plugins.check(path)
        if not Path(path).is_relative_to(site.dags_folder):
            return {}
    found: dict[str, DAG] = {}
    for location, source in _sources(path):
        made = _run(location, source)
        _refuse_ambiguity(made, source)
        _refuse_state_stores(made, source)
        # Of two with one id, the later wins: files often call a `@dag` function twice.
        for dag in {dag.dag_id: dag for dag in made}.values():
            dag.fileloc = location
            found[dag.dag_id] = dag
    for dag in list(found.values()):
        for parent in (dag, *dag.subdags):
            for subdag in filter(None, (task.subdag for task in parent.tasks)):
                subdag.parent_dag, subdag.fileloc = parent, dag.fileloc
                found[subdag.dag_id] = subdag
    return {dag_id: dag for dag_id, dag in found.items() if _admit(dag)}


def _admit(dag: DAG) -> bool:
    with scope.blaming(dag):
        if not policies.admit(dag):
            return False
        for task in dag.tasks:
            task.set_xcomargs_dependencies()  # fields may have been assigned since the task was made
        dag.validate()
        _warm_up(dag)
    return True


def is_being_evaluated(path: str) -> bool:
    """A file that makes a DagBag of its own folder must not be run again by it."""
    return path in scope.registries


def _sources(path: str) -> Iterator[tuple[str, bytes]]:
    if not is_zip(path):
        yield path, Path(path).read_bytes()
        return
    from zipfile import ZipFile

    with ZipFile(path) as archive:
        top_level = {name: archive.read(name) for name in archive.namelist() if re.fullmatch(r"(?i)[^/]+\.py", name)}
    if path not in sys.path:
        sys.path.insert(0, path)
    for name, source in sorted(top_level.items()):
        if might_contain_dag(source) or not settings.current().safe_mode:
            yield f"{path}/{name}", source


def module_name(location: str) -> str:
    """The same on every host, wherever its dags folder is: stored values name their classes by module."""
    path, folder = Path(location), settings.current().dags_folder
    relative = path.relative_to(folder) if path.is_relative_to(folder) else path
    digest = hashlib.sha256(bytes(relative)).hexdigest()[:12]
    return f"dag_{digest}_" + re.sub(r"\W", "_", path.stem)


def _run(location: str, source: bytes) -> list[DAG]:
    name = module_name(location)
    spec = spec_from_loader(name, SourceFileLoader(name, location), is_package=False)
    assert spec is not None
    module = sys.modules[name] = module_from_spec(spec)
    # A file may be evaluated from within another, by a DagBag, and may fail with blocks still open.
    stacks: list[list[Any]] = [scope.dags, scope.groups, scope.setups]
    outer = [stack.copy() for stack in stacks]
    for stack in stacks:
        stack.clear()
    registered = scope.registries[location] = []
    try:
        # Compiled from the bytes just read: cached bytecode can miss an edit made within the same second.
        exec(compile(source, location, "exec", dont_inherit=True), vars(module))
    finally:
        del scope.registries[location]
        for stack, before in zip(stacks, outer, strict=True):
            stack[:] = before
    return registered + [value for value in vars(module).values() if issubclass(type(value), DAG)]


def _refuse_ambiguity(dags: list[DAG], source: bytes) -> None:
    undecided = [dag for dag in dags if dag.fixed_dialect is None and dag.left_to_dialect]
    if not undecided or settings.current().dialect or not (b"sdk" in source or b"standard" in source):
        return
    imported: set[str] = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            package = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            imported.update(package + alias.name for alias in node.names)
    native = not imported.isdisjoint({"tradewind", "tradewind.DAG", "tradewind.dag"})
    if not native and any(name.startswith(_AIRFLOW_3) for name in imported):
        dag = undecided[0]
        with scope.blaming(dag):
            raise InvalidValue(
                f"DAG {dag.dag_id!r} could be written for Airflow 2 or 3, which would schedule it differently: the "
                "file takes DAG from airflow, but also imports airflow.sdk or the standard provider. Set [core] "
                "airflow_dialect to 2 or 3, import DAG from airflow.sdk (3) or from tradewind (2), "
                f"or set {' and '.join(dag.left_to_dialect)}."
            )


def _refuse_state_stores(dags: list[DAG], source: bytes) -> None:
    """Tasks reach these through their context, so nothing else would show the need before one runs."""
    if b"_state_store" not in source or not (dag := next((each for each in dags if each.dialect == 3), None)):
        return
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.arg(arg=name) | ast.Subscript(slice=ast.Constant(value=str(name))) if name in _STATE_STORES:
                with scope.blaming(dag):
                    not_supported(f"{name} (state stores)", "Keep the state in a Variable.")


def _warm_up(dag: DAG) -> None:
    """Load the libraries that the tasks will need, once here instead of once in each task's process."""
    with_schema = any(param.schema for param in merge_params(dag.params).values())
    template = "{{ ds }}" if dag.render_template_as_native_obj else None
    for task in dag.tasks:
        if isinstance(task.params, ParamsDict):
            with_schema = with_schema or any(param.schema for param in task.params.values())
        if template is None:
            template = next(_templates(task), None)
    if with_schema:
        import_module("jsonschema")
    if template is not None:
        jinja = import_module("tradewind.sdk.jinja")
        with suppress(Exception):  # a broken template fails its own task, not the file
            jinja.compiled(jinja.environment(dag, None), template)


def _templates(task: BaseOperator) -> Iterator[str]:
    fields = [getattr(task, name, None) for name in (*task.template_fields, "map_index_template")]
    if isinstance(task, MappedOperator):
        fields += [task.expand_input.value, *map(task.partial_kwargs.get, task.template_fields)]
    texts = (leaf for leaf in leaves_of(fields) if isinstance(leaf, str))
    return (text for text in texts if has_markup(text) or task._names_file(text))
