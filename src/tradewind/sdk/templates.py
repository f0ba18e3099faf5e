"""Rendering template fields. Jinja is loaded only for text that needs it."""

from __future__ import annotations

import copy
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from tradewind.sdk.arguments import InvalidValue, as_list
from tradewind.sdk.logs import LoggingMixin
from tradewind.sdk.object_storage import ObjectStoragePath
from tradewind.sdk.references import Reference, nested_fields

if TYPE_CHECKING:
    from jinja2 import Environment

    from tradewind.sdk.dag import DAG

_SCALARS = (type(None), bool, int, float)


def has_markup(text: str) -> bool:
    return "{{" in text or "{%" in text or "{#" in text


class Templater(LoggingMixin):
    """An object whose `template_fields` are rendered before it is used."""

    template_fields: Collection[str] = ()
    template_ext: Sequence[str] = ()
    template_fields_renderers: ClassVar[dict[str, str]] = {}
    render_template_as_native_obj: bool | None = None  # None leaves it to the DAG
    _final_values: Sequence[Any] = ()  # they came from other tasks, so they are data, whatever they look like

    def get_dag(self) -> DAG | None:
        return None

    def get_template_env(self, dag: DAG | None = None) -> Environment:
        from tradewind.sdk.jinja import environment

        return environment(dag or self.get_dag(), self.render_template_as_native_obj)

    def prepare_template(self) -> None:
        """Called between reading template files and rendering."""

    def resolve_template_files(self) -> None:
        """Replace the names of template files with their text. A missing file is left for rendering to report."""
        if self.template_ext:
            for name in self.template_fields:
                value = getattr(self, name, None)
                if isinstance(value, list) and any(map(self._names_file, value)):
                    setattr(self, name, [self._file_text(item) for item in value])
                elif self._names_file(value):
                    setattr(self, name, self._file_text(value))
        self.prepare_template()

    def _names_file(self, value: object) -> bool:
        return isinstance(value, str) and value.endswith(tuple(as_list(self.template_ext or None)))

    def _file_text(self, value: Any) -> Any:
        from tradewind.sdk.jinja import source_or_name

        return source_or_name(self.get_template_env(), value) if self._names_file(value) else value

    def render_template_fields(self, context: Mapping[str, Any], jinja_env: Environment | None = None) -> None:
        final = set(map(id, self._final_values))
        self._do_render_template_fields(self, self.template_fields, context, jinja_env, final)

    def _do_render_template_fields(
        self,
        parent: Any,
        template_fields: Iterable[str],
        context: Mapping[str, Any],
        jinja_env: Environment | None,
        seen_oids: set[int],
    ) -> None:
        for name in template_fields:
            try:
                value = getattr(parent, name)
            except AttributeError:
                raise InvalidValue(
                    f"{type(parent).__name__} lists {name!r} in template_fields, but has no attribute of that name."
                ) from None
            try:
                if callable(value) and not isinstance(value, type):
                    rendered = value(context=context, jinja_env=jinja_env or self.get_template_env())
                else:
                    rendered = self.render_template(value, context, jinja_env, seen_oids)
            except Exception as error:
                error.add_note(f"This happened while rendering the template field {name!r}.")
                raise
            if rendered is not value:
                setattr(parent, name, rendered)

    def render_template(
        self,
        content: Any,
        context: Mapping[str, Any],
        jinja_env: Environment | None = None,
        seen_oids: set[int] | None = None,
    ) -> Any:
        """A rendered copy of `content`. Objects whose ids are in `seen_oids` are left as they are."""
        seen = set() if seen_oids is None else seen_oids
        if isinstance(content, _SCALARS) or id(content) in seen:
            return content
        if isinstance(content, str):
            return self._render_text(content, context, jinja_env)
        if isinstance(content, Reference):
            return content.resolve(context)
        if isinstance(content, dict):
            return {key: self.render_template(item, context, jinja_env, seen) for key, item in content.items()}
        for kind in (list, tuple, set):
            if isinstance(content, kind):
                items = [self.render_template(item, context, jinja_env, seen) for item in content]
                return getattr(content, "_make", kind)(items)
        return self._render_object(content, context, jinja_env, seen)

    def _render_object(self, original: Any, context: Mapping[str, Any], env: Environment | None, seen: set[int]) -> Any:
        if isinstance(original, ObjectStoragePath):
            return type(original)(self._render_text(str(original), context, env), **original.storage_options)
        # The original may be shared with other tasks, or with the next attempt in this process.
        value = copy.copy(original) if nested_fields(original) else original
        self._render_nested_template_fields(value, context, env, seen if value is original else seen | {id(original)})
        return value

    def _render_nested_template_fields(
        self, value: Any, context: Mapping[str, Any], jinja_env: Environment | None, seen_oids: set[int]
    ) -> None:
        self._do_render_template_fields(value, nested_fields(value), context, jinja_env, seen_oids)

    def _render_text(self, text: str, context: Mapping[str, Any], env: Environment | None) -> Any:
        is_file = self._names_file(text)
        if not (env or is_file or self._needs_jinja(text)):
            return text.removesuffix("\n") if text.endswith("\n") else text
        from tradewind.sdk import jinja

        env = env or self.get_template_env()
        return jinja.render(jinja.load(env, text) if is_file else jinja.compiled(env, text), context)

    def _needs_jinja(self, text: str) -> bool:
        """Otherwise all that Jinja would do is to drop one last newline."""
        dag = self.get_dag()
        unusual = dag is not None and (dag.render_template_as_native_obj or dag.jinja_environment_kwargs)
        return bool(unusual or self.render_template_as_native_obj or has_markup(text) or "\r" in text)
