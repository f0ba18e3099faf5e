"""The operators behind `@task.bash`, `@task.branch` and the rest. Policies test for these class names."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tradewind.operators.bash import BashOperator
from tradewind.operators.decorators import DecoratedCall
from tradewind.operators.interpreters import (
    BranchExternalPythonOperator,
    BranchPythonVirtualenvOperator,
    ExternalPythonOperator,
    PythonVirtualenvOperator,
)
from tradewind.operators.python import BranchPythonOperator, PythonOperator, PythonSensor, ShortCircuitOperator
from tradewind.sdk.callables import complete, determine_kwargs
from tradewind.sdk.decorator import DecoratedOperator

if TYPE_CHECKING:
    from tradewind.sdk.context import Context


class _BashDecoratedOperator(DecoratedOperator, BashOperator):
    """The function returns the command, which is then rendered as a template."""

    template_fields: Sequence[str] = ("op_args", "op_kwargs", *BashOperator.template_fields)
    custom_operator_name = "@task.bash"

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(bash_command="", **kwargs)

    def execute(self, context: Context) -> Any:
        context.update(self.op_kwargs)
        kwargs = determine_kwargs(self.python_callable, self.op_args, context)
        command = complete(self.python_callable(*self.op_args, **kwargs), context)
        if not isinstance(command, str) or not command.strip():
            raise TypeError(f"A @task.bash function has to return the command to run. This one returned {command!r}.")
        self.bash_command = self.render_template(command, context)
        return super().execute(context)


class _BranchPythonDecoratedOperator(DecoratedCall, BranchPythonOperator):
    template_fields: Sequence[str] = PythonOperator.template_fields
    custom_operator_name = "@task.branch"


class _ShortCircuitDecoratedOperator(DecoratedCall, ShortCircuitOperator):
    template_fields: Sequence[str] = PythonOperator.template_fields
    custom_operator_name = "@task.short_circuit"


class DecoratedSensorOperator(DecoratedCall, PythonSensor):
    template_fields: Sequence[str] = PythonSensor.template_fields
    custom_operator_name = "@task.sensor"


class _PythonVirtualenvDecoratedOperator(DecoratedCall, PythonVirtualenvOperator):
    template_fields: Sequence[str] = PythonVirtualenvOperator.template_fields
    custom_operator_name = "@task.virtualenv"


class _PythonExternalDecoratedOperator(DecoratedCall, ExternalPythonOperator):
    template_fields: Sequence[str] = ExternalPythonOperator.template_fields
    custom_operator_name = "@task.external_python"


class _BranchPythonVirtualenvDecoratedOperator(DecoratedCall, BranchPythonVirtualenvOperator):
    template_fields: Sequence[str] = PythonVirtualenvOperator.template_fields
    custom_operator_name = "@task.branch_virtualenv"


class _BranchExternalPythonDecoratedOperator(DecoratedCall, BranchExternalPythonOperator):
    template_fields: Sequence[str] = ExternalPythonOperator.template_fields
    custom_operator_name = "@task.branch_external_python"
