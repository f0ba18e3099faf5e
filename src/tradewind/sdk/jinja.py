"""The sandboxed Jinja environment of a DAG."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template, TemplateNotFound
from jinja2.nativetypes import NativeEnvironment
from jinja2.sandbox import SandboxedEnvironment, is_internal_attribute

if TYPE_CHECKING:
    from tradewind.sdk.dag import DAG


def _date_filter(show: Callable[[Any], str]) -> Callable[[Any], str | None]:
    return lambda value: None if value is None else show(value)


FILTERS = {
    "ds": _date_filter(lambda value: value.strftime("%Y-%m-%d")),
    "ds_nodash": _date_filter(lambda value: value.strftime("%Y%m%d")),
    "ts": _date_filter(lambda value: value.isoformat()),
    "ts_nodash": _date_filter(lambda value: value.strftime("%Y%m%dT%H%M%S")),
    "ts_nodash_with_tz": _date_filter(lambda value: value.isoformat().replace("-", "").replace(":", "")),
}


class TextSandbox(SandboxedEnvironment):
    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        """Templates may read `_private` attributes, but not the interpreter's."""
        return not is_internal_attribute(obj, attr)


class NativeSandbox(NativeEnvironment, TextSandbox):
    pass


@lru_cache(maxsize=256)
def environment(dag: DAG | None, native: bool | None = None) -> Environment:
    options: dict[str, Any] = {"undefined": StrictUndefined, "extensions": ["jinja2.ext.do"], "cache_size": 0}
    if dag is not None:
        native = dag.render_template_as_native_obj if native is None else native
        options["loader"] = FileSystemLoader([dag.folder, *(dag.template_searchpath or ())], encoding="utf-8-sig")
        options["undefined"] = dag.template_undefined or StrictUndefined
        options |= dag.jinja_environment_kwargs or {}
    env = NativeSandbox(**options) if native else TextSandbox(**options)
    env.filters.update(FILTERS)
    if dag is not None:
        env.globals.update(dag.user_defined_macros or {})
        env.filters.update(dag.user_defined_filters or {})
    return env


@lru_cache(maxsize=256)
def compiled(env: Environment, source: str) -> Template:
    return env.from_string(source)


def load(env: Environment, name: str) -> Template:
    try:
        return env.get_template(name)
    except TemplateNotFound as error:
        error.add_note("A value with this ending names a template file. If it is not one, end it with a space.")
        raise


def source_or_name(env: Environment, name: str) -> str:
    try:
        return env.loader.get_source(env, name)[0] if env.loader else name
    except TemplateNotFound:
        return name


def render(template: Template, context: Mapping[str, Any]) -> Any:
    # `Template.render` would copy the context into a dict, and so work out every lazy value in it.
    names: Any = ChainMap(context, template.globals)  # type: ignore[arg-type]
    try:
        result: Any = template.environment.concat(template.root_render_func(template.new_context(names, shared=True)))
    except Exception:
        template.environment.handle_exception()
    return str(result) if isinstance(result, StrictUndefined) else result  # which raises the error that it stands for
