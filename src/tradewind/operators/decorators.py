"""`@task` and its flavours."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from tradewind.operators.python import PythonOperator
from tradewind.sdk import providers
from tradewind.sdk.callables import complete
from tradewind.sdk.decorator import DecoratedOperator, TaskDecorator, task_decorator_factory
from tradewind.sdk.exceptions import AirflowSkipException

if TYPE_CHECKING:
    from tradewind.sdk.context import Context

# Whether it holds, and perhaps a message for the log if that skips the task.
Condition = Callable[["Context"], bool | tuple[bool, str | None]]

IN_PROVIDERS = {
    "docker": "docker",
    "pyspark": "apache-spark",
    "sftp_sensor": "sftp",
    "snowpark": "snowflake",
    "sql": "common-sql",
}


class DecoratedCall(DecoratedOperator):
    """For flavours whose operator takes the function as its `python_callable`."""

    def __init__(self, *, python_callable: Callable[..., Any], **kwargs: Any) -> None:
        upstream = {"python_callable": python_callable}
        super().__init__(python_callable=python_callable, kwargs_to_upstream=upstream, **kwargs)


class _PythonDecoratedOperator(DecoratedCall, PythonOperator):
    template_fields: Sequence[str] = PythonOperator.template_fields
    custom_operator_name = "@task"
    _ignores_arguments_until_run = True  # so it can be built before they are known. Subclasses do not inherit this


def _flavour(operator: str, module: str = "operators.flavours") -> Callable[..., Any]:
    """The operator is looked up on use, so that a file with only plain tasks does not import the others."""

    def decorator(python_callable: Callable[..., Any] | None = None, **kwargs: Any) -> Any:
        operator_class = getattr(import_module(f"tradewind.{module}"), operator)
        return task_decorator_factory(python_callable, decorated_operator_class=operator_class, **kwargs)

    return decorator


bash_task = _flavour("_BashDecoratedOperator")
branch_task = _flavour("_BranchPythonDecoratedOperator")
short_circuit_task = _flavour("_ShortCircuitDecoratedOperator")
sensor_task = _flavour("DecoratedSensorOperator")
virtualenv_task = _flavour("_PythonVirtualenvDecoratedOperator")
external_python_task = _flavour("_PythonExternalDecoratedOperator")
branch_virtualenv_task = _flavour("_BranchPythonVirtualenvDecoratedOperator")
branch_external_python_task = _flavour("_BranchExternalPythonDecoratedOperator")
kubernetes_task = _flavour("_KubernetesDecoratedOperator", "integrations.kubernetes.decorators")
kubernetes_cmd_task = _flavour("_KubernetesCmdDecoratedOperator", "integrations.kubernetes.decorators")
_UNLESS_PROVIDED = {"kubernetes": kubernetes_task, "kubernetes_cmd": kubernetes_cmd_task}


class TaskDecoratorCollection:
    """Turns a function into a task. It works bare, as `@task`, and with an operator's arguments."""

    bash = staticmethod(bash_task)
    branch = staticmethod(branch_task)
    short_circuit = staticmethod(short_circuit_task)
    sensor = staticmethod(sensor_task)
    virtualenv = staticmethod(virtualenv_task)
    external_python = staticmethod(external_python_task)
    branch_virtualenv = staticmethod(branch_virtualenv_task)
    branch_external_python = staticmethod(branch_external_python_task)

    def python(self, python_callable: Callable[..., Any] | None = None, **kwargs: Any) -> Any:
        return task_decorator_factory(python_callable, decorated_operator_class=_PythonDecoratedOperator, **kwargs)

    __call__ = python

    def run_if(self, condition: Condition, skip_message: str | None = None) -> Callable[[Any], TaskDecorator]:
        return partial(_guarded, "run_if", condition, skip_message)

    def skip_if(self, condition: Condition, skip_message: str | None = None) -> Callable[[Any], TaskDecorator]:
        return partial(_guarded, "skip_if", condition, skip_message)

    def __getattr__(self, name: str) -> Any:
        if name == "stub":
            raise AttributeError("@task.stub is for tasks in other languages, which are not supported yet.")
        entries = [] if name.startswith("_") else providers.offered("task-decorators")
        provided = {entry["name"]: entry["class-name"] for entry in entries}
        if name in provided:
            return resolve_name(provided[name])
        if name in _UNLESS_PROVIDED:
            return _UNLESS_PROVIDED[name]
        if name in IN_PROVIDERS:
            raise AttributeError(providers.lacking(f"@task.{name}", IN_PROVIDERS[name]))
        every = sorted({*dir(type(self)), *_UNLESS_PROVIDED, *provided})
        flavours = ", ".join(each for each in every if not each.startswith("_"))
        raise AttributeError(f"@task.{name} is not supported. The flavours are: {flavours}.")


def _guarded(kind: str, condition: Condition, message: str | None, decorated: Any) -> TaskDecorator:
    if not isinstance(decorated, TaskDecorator):
        raise TypeError(f"@task.{kind} works on a task. Put it above @task.")
    earlier = decorated.kwargs.get("pre_execute")

    def pre_execute(context: Context) -> None:
        if earlier:
            complete(earlier(context), context)
        answer = condition(context)
        holds, own_message = answer if isinstance(answer, tuple) else (answer, None)
        if bool(holds) == (kind == "skip_if"):
            raise AirflowSkipException(own_message or message or f"The {kind} condition gave {holds!r}.")

    return decorated.override(pre_execute=pre_execute)


task = TaskDecoratorCollection()
