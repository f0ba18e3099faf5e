"""Tasks that call a Python function."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tradewind.model.values import is_longer
from tradewind.operators.branch import BranchMixIn
from tradewind.sdk import site
from tradewind.sdk.callables import complete, determine_kwargs
from tradewind.sdk.exceptions import AirflowException
from tradewind.sdk.operator import BaseOperator
from tradewind.sdk.sensor import BaseSensorOperator, PokeReturnValue
from tradewind.sdk.skipping import SkipMixin

if TYPE_CHECKING:
    from tradewind.sdk.context import Context

LONGEST_LOGGED_VALUE = 2000
_TOO_LARGE_TO_LOG = 1_000_000


def _shown(value: Any) -> str:
    try:
        return f"<a large {type(value).__name__}>" if is_longer(value, _TOO_LARGE_TO_LOG) else str(value)
    except RecursionError:
        return f"<a deeply nested {type(value).__name__}>"


class _Calling(BaseOperator):
    """Calls a function with its arguments and with the parts of the context that it asks for."""

    template_fields: Sequence[str] = ("templates_dict", "op_args", "op_kwargs")
    shallow_copy_attrs = ("python_callable",)
    op_kwargs: Any  # may be an XComArg until it is rendered

    def __init__(
        self,
        *,
        python_callable: Callable[..., Any],
        op_args: Collection[Any] | None = None,
        op_kwargs: Mapping[str, Any] | None = None,
        templates_dict: dict[str, Any] | None = None,
        templates_exts: Sequence[str] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not callable(python_callable):
            raise AirflowException(
                f"Task {self.task_id!r} has python_callable={python_callable!r}, which is not callable. Pass the "
                "function itself, without brackets, and its arguments in op_args or op_kwargs."
            )
        self.python_callable = python_callable
        self.op_args = op_args or ()
        self.op_kwargs = op_kwargs or {}
        self.templates_dict = templates_dict
        if templates_exts:
            self.template_ext = templates_exts

    def determine_kwargs(self, context: Context) -> Mapping[str, Any]:
        return determine_kwargs(self.python_callable, self.op_args, context)

    def _offer(self, context: Context) -> Context:
        context.update(self.op_kwargs, templates_dict=self.templates_dict)
        return context


class PythonOperator(_Calling):
    """Calls a function, which may be `async`, and returns its result."""

    template_fields_renderers = {"templates_dict": "json", "op_args": "py", "op_kwargs": "py"}  # noqa: RUF012
    ui_color = "#ffefeb"

    def __init__(self, *, show_return_value_in_logs: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.show_return_value_in_logs = show_return_value_in_logs

    def execute(self, context: Context) -> Any:
        self.op_kwargs = self.determine_kwargs(self._offer(context))
        result = complete(self.execute_callable(), context)
        if result is not None and self.show_return_value_in_logs:
            # Masked first, as the log's own masking would not know a secret that was cut in two.
            self.log.info("Done. Returned value was: %s", site.masker.mask(_shown(result))[:LONGEST_LOGGED_VALUE])
        return result

    def execute_callable(self) -> Any:
        return self.python_callable(*self.op_args, **self.op_kwargs)


class BranchPythonOperator(PythonOperator, BranchMixIn):
    """Follows the children whose ids the function returns, and skips the others."""

    def execute(self, context: Context) -> Any:
        return self.do_branch(context, super().execute(context))


class ShortCircuitOperator(PythonOperator, SkipMixin):
    """Skips what comes after it if the function returns something false. Teardowns still run."""

    def __init__(self, *, ignore_downstream_trigger_rules: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.ignore_downstream_trigger_rules = ignore_downstream_trigger_rules

    def execute(self, context: Context) -> Any:
        condition = super().execute(context)
        if not condition and self.downstream_task_ids:
            after = self.get_flat_relatives() if self.ignore_downstream_trigger_rules else self.downstream_list
            self.skip(context["ti"], [task for task in after if not task.is_teardown])
        return condition


class PythonSensor(_Calling, BaseSensorOperator):
    """Waits until a function returns something true, or a `PokeReturnValue` that is done."""

    def poke(self, context: Context) -> PokeReturnValue:
        kwargs = self.determine_kwargs(self._offer(context))
        answer = complete(self.python_callable(*self.op_args, **kwargs), context)
        return answer if isinstance(answer, PokeReturnValue) else PokeReturnValue(bool(answer))
