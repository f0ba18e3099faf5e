"""Callbacks with template fields."""

import copy
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tradewind.sdk.context import Context
from tradewind.sdk.templates import Templater

if TYPE_CHECKING:
    from tradewind.sdk.dag import DAG


class BaseNotifier(Templater):
    """Subclasses list `template_fields` and define `notify`. An instance can be given as any callback."""

    _dag: "DAG | None" = None

    def __init__(self, context: Mapping[str, Any] | None = None) -> None:
        self.context = context or {}

    def get_dag(self) -> "DAG | None":
        return self._dag

    def notify(self, context: Any) -> None:
        if type(self).async_notify is BaseNotifier.async_notify:
            raise NotImplementedError(f"{type(self).__name__} must define notify(self, context).")
        import asyncio

        asyncio.run(self.async_notify(context))

    async def async_notify(self, context: Any) -> None:
        self.notify(context)

    def __call__(self, *args: Any) -> None:
        # An SLA miss gives its callback several arguments instead of a context.
        names = ("dag", "task_list", "blocking_task_list", "slas", "blocking_tis")
        given = args[0] if len(args) == 1 else dict(zip(names, args, strict=False))
        context = (given if isinstance(given, Context) else Context(given)).copy()
        context.update({name: getattr(self, name) for name in self.template_fields})
        rendered = copy.copy(self)  # one notifier often serves many tasks
        rendered._dag = context.get("dag")
        rendered.render_template_fields(context)
        rendered.notify(context)
