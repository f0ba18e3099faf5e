"""What every kind of `@task` is made of, and `@task_group`, `@setup` and `@teardown`."""

from __future__ import annotations

import copy
import inspect
import textwrap
import typing
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import partial, update_wrapper
from importlib import import_module
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Self

from tradewind.sdk import scope
from tradewind.sdk.arguments import NOTSET, InvalidArguments, InvalidValue, not_supported, refuse_unknown
from tradewind.sdk.assets import Asset
from tradewind.sdk.callables import parameters_of
from tradewind.sdk.context_values import KNOWN_CONTEXT_KEYS, reserved_names
from tradewind.sdk.default_args import argument_names
from tradewind.sdk.expansion import Expansion, MappedArgument, Product, Rows
from tradewind.sdk.mapping import MappedOperator, refuse_overlap
from tradewind.sdk.operator import BaseOperator
from tradewind.sdk.task_group import MappedTaskGroup, TaskGroup
from tradewind.sdk.xcom_arg import PlainXComArg

if TYPE_CHECKING:
    from tradewind.sdk.dag import DAG


def get_unique_task_id(task_id: str, dag: DAG | None = None, task_group: TaskGroup | None = None) -> str:
    _, group = scope.placement(dag, task_group)
    return group.unused_label(task_id) if group else task_id


class DecoratedOperator(BaseOperator):
    """Comes first among the bases of a decorator's operator, before the one that does the work."""

    template_fields: Collection[str] = ("op_args", "op_kwargs")
    template_fields_renderers: ClassVar[dict[str, str]] = {"op_args": "py", "op_kwargs": "py"}
    shallow_copy_attrs = ("python_callable",)

    def __init__(
        self,
        *,
        python_callable: Callable[..., Any],
        task_id: str,
        op_args: Collection[Any] | None = None,
        op_kwargs: Mapping[str, Any] | None = None,
        kwargs_to_upstream: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        if self._stands_for is None:
            task_id = get_unique_task_id(task_id, kwargs.get("dag"), kwargs.get("task_group"))
        op_args = op_args or ()
        # `default_args` reach the function's own parameters too.
        defaults = kwargs["default_args"]
        unfilled = parameters_of(python_callable).names[len(op_args) :]
        op_kwargs = {name: defaults[name] for name in unfilled if name in defaults} | dict(op_kwargs or {})
        self.python_callable, self.op_args, self.op_kwargs = python_callable, op_args, op_kwargs
        super().__init__(task_id=task_id, **(kwargs_to_upstream or {}), **kwargs)
        self.op_args, self.op_kwargs = op_args, op_kwargs
        if self._stands_for is None:
            self._check_call()

    def _check_call(self) -> None:
        accepted = parameters_of(self.python_callable)
        for name in reserved_names(self._dag.dialect if self._dag else 2).intersection(accepted.defaults):
            if accepted.defaults[name] is not None:
                raise InvalidValue(
                    f"The parameter {name!r} of task {self.task_id!r} gets its value from the context, so its default "
                    "would never be used. Make the default None, or rename the parameter."
                )
        try:
            given = inspect.signature(self.python_callable).bind_partial(*self.op_args, **self.op_kwargs).arguments
        except TypeError as error:
            raise InvalidArguments(f"Task {self.task_id!r} is called wrongly: {error}.") from None
        if missing := sorted(accepted.required - given.keys() - KNOWN_CONTEXT_KEYS):
            raise InvalidArguments(f"Task {self.task_id!r} is called without its argument {missing[0]!r}.")

    def execute(self, context: Any) -> Any:
        for argument in (*self.op_args, *self.op_kwargs.values()):
            if isinstance(argument, Asset):
                self.inlets.append(argument)
        return super().execute(context)

    def get_python_source(self) -> str:
        """The function's source without the decorators that made it a task, for running it elsewhere."""
        import ast

        source = textwrap.dedent(inspect.getsource(self.python_callable))
        lines = source.splitlines(keepends=True)
        for decorator in reversed(getattr(ast.parse(source).body[0], "decorator_list", [])):
            names = ast.unparse(getattr(decorator, "func", decorator)).split(".")
            if not {"task", "setup", "teardown"}.isdisjoint(names):
                del lines[decorator.lineno - 1 : decorator.end_lineno]
        return "".join(lines)


class DecoratedMappedOperator(MappedOperator):
    """What is expanded over are the function's arguments, not the operator's."""

    _built: list[Any] | None = None  # holds one operator, until this task or any copy of it takes that

    def build_ahead(self) -> None:
        if vars(self.operator_class).get("_ignores_arguments_until_run"):
            with suppress(Exception):  # each instance then meets the error itself, and logs it
                self._built = [super().unmap({})]

    def unmap(self, resolve: Mapping[str, Any]) -> BaseOperator:
        if self._strict:
            refuse_overlap(self.partial_kwargs["op_kwargs"], resolve)
        if not self._built:
            return super().unmap(resolve)
        operator: DecoratedOperator = self._built.pop()
        operator.op_kwargs = {**operator.op_kwargs, **resolve}
        return operator

    def _merged(self, mapped: Mapping[str, Any]) -> dict[str, Any]:
        return self.partial_kwargs | {"op_kwargs": {**self.partial_kwargs["op_kwargs"], **mapped}}

    @property
    def python_callable(self) -> Any:
        return self.partial_kwargs["python_callable"]


class _Factory:
    """A decorated function. Calling it, or expanding it, adds to the DAG."""

    def __init__(self, function: Callable[..., Any], kwargs: dict[str, Any]) -> None:
        if not callable(function):
            raise InvalidArguments(f"The decorator takes keyword arguments only, and got {function!r}.")
        update_wrapper(self, function, updated=())
        self.function = function
        self.kwargs = kwargs
        self._shared: dict[str, Any] = {}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def _expand(self, expansion: Expansion, strict: bool) -> Any:
        raise NotImplementedError

    def __get__(self, instance: object, owner: type | None = None) -> Self:
        """Decorating a method works too."""
        if instance is None:
            return self
        bound = self.override()
        bound.function = self.function.__get__(instance, owner)
        return bound

    def override(self, **kwargs: Any) -> Self:
        changed = copy.copy(self)
        changed.kwargs = self.kwargs | kwargs
        return changed

    def partial(self, **kwargs: Any) -> Self:
        self._check_names(kwargs)
        changed = self.override()
        changed._shared = self._shared | kwargs
        return changed

    def expand(self, **kwargs: Any) -> Any:
        self._check_names(kwargs)
        refuse_overlap(self._shared, kwargs)
        return self._expand(Product(kwargs), strict=False)

    def expand_kwargs(self, kwargs: Any, *, strict: bool = True) -> Any:
        return self._expand(Rows(kwargs), strict)

    def _check_names(self, names: Collection[str]) -> None:
        accepted = parameters_of(self.function)
        if not accepted.wildcard and (unknown := set(names).difference(accepted.names)):
            refuse_unknown(f"{self.function.__name__}()", unknown, accepted.names)


class TaskDecorator(_Factory):
    is_setup = False
    is_teardown = False
    on_failure_fail_dagrun = False
    _airflow_is_task_decorator = True

    def __init__(
        self, function: Callable[..., Any], operator_class: type[BaseOperator], kwargs: dict[str, Any]
    ) -> None:
        super().__init__(function, kwargs)
        self.operator_class = operator_class
        kwargs.setdefault("task_id", getattr(function, "__name__", None))
        if kwargs.get("multiple_outputs") is None:
            kwargs["multiple_outputs"] = _returns_mapping(function)

    @property
    def multiple_outputs(self) -> bool:
        return bool(self.kwargs["multiple_outputs"])

    def __call__(self, *args: Any, **kwargs: Any) -> PlainXComArg:
        return self._output(self.operator_class(**self._arguments(kwargs), op_args=args))

    def _expand(self, expansion: Expansion, strict: bool) -> PlainXComArg:
        arguments = self._arguments({})
        known = argument_names(self.operator_class)
        if unknown := arguments.keys() - known - {"provide_context"}:
            refuse_unknown(f"Task {arguments['task_id']!r}", unknown, known)
        arguments["task_id"] = get_unique_task_id(
            arguments["task_id"], arguments.get("dag"), arguments.get("task_group")
        )
        return self._output(DecoratedMappedOperator(self.operator_class, arguments, expansion, strict))

    def _arguments(self, call: dict[str, Any]) -> dict[str, Any]:
        op_kwargs = {**self.kwargs.get("op_kwargs", {}), **self._shared, **call}
        arguments = self.kwargs | {"python_callable": self.function, "op_kwargs": op_kwargs}
        arguments.pop("on_failure_fail_dagrun", None)
        return arguments

    def _output(self, operator: BaseOperator) -> PlainXComArg:
        if self.is_setup:
            operator.as_setup()
        if self.is_teardown:
            if "trigger_rule" in self.kwargs:
                raise InvalidValue(f"Task {operator.task_id!r} is a teardown, which has its own trigger rule.")
            operator.as_teardown()
        operator.on_failure_fail_dagrun = self.kwargs.get("on_failure_fail_dagrun", self.on_failure_fail_dagrun)
        if not any((operator.doc, operator.doc_md, operator.doc_json, operator.doc_yaml, operator.doc_rst)):
            operator.doc_md = self.function.__doc__
        return operator.output


def _returns_mapping(function: Callable[..., Any]) -> bool:
    """Whether the return annotation is a kind of dict. The others are not evaluated, as their names may not exist."""
    annotation = getattr(function, "__annotations__", {}).get("return")
    if isinstance(annotation, str):
        holder = SimpleNamespace(__annotations__={"return": annotation})
        try:
            annotation = typing.get_type_hints(holder, inspect.unwrap(function).__globals__)["return"]
        except (NameError, AttributeError, SyntaxError, TypeError):
            return False
    kind = typing.get_origin(annotation) or annotation
    return isinstance(kind, type) and issubclass(kind, Mapping)


def task_decorator_factory(
    python_callable: Callable[..., Any] | None = None,
    *,
    multiple_outputs: bool | None = None,
    decorated_operator_class: type[BaseOperator],
    **kwargs: Any,
) -> Any:
    """A decorator for this class of operator, usable both bare and with arguments."""

    def decorate(function: Callable[..., Any]) -> TaskDecorator:
        return TaskDecorator(function, decorated_operator_class, kwargs | {"multiple_outputs": multiple_outputs})

    return decorate if python_callable is None else decorate(python_callable)


class TaskGroupDecorator(_Factory):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._fill(TaskGroup(**self._arguments()), args, kwargs)

    def _expand(self, expansion: Expansion, strict: bool) -> Any:
        accepted = parameters_of(self.function)
        if isinstance(expansion, Product):
            mapped = {name: MappedArgument(expansion, name) for name in expansion.value}
        elif accepted.wildcard:
            raise InvalidArguments(
                f"expand_kwargs() cannot fill the **kwargs of {self.function.__name__}(). Name them."
            )
        else:
            names = [name for name in accepted.names if name not in self._shared]
            mapped = {name: MappedArgument(expansion, name, accepted.defaults.get(name, NOTSET)) for name in names}
        return self._fill(MappedTaskGroup(expand_input=expansion, **self._arguments()), (), mapped)

    def loop(self, *args: object, **kwargs: object) -> NoReturn:
        not_supported(f"Running the group {self.function.__name__!r} in a loop")

    def _arguments(self) -> dict[str, Any]:
        tooltip = inspect.getdoc(self.function) or ""
        return {"group_id": self.function.__name__, "tooltip": tooltip, "add_suffix_on_collision": True} | self.kwargs

    def _fill(self, group: TaskGroup, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        """What the function returns stands for the group in `>>`. If that is nothing, the group does."""
        with group:
            result = self.function(*args, **{**self._shared, **kwargs})
        return group if result is None else result


def task_group(python_callable: Any = None, **kwargs: Any) -> Any:
    if callable(python_callable):
        return TaskGroupDecorator(python_callable, kwargs)
    named = {} if python_callable is None else {"group_id": python_callable}
    return partial(TaskGroupDecorator, kwargs=named | kwargs)


def _as_task(function: Any) -> TaskDecorator:
    if isinstance(function, TaskGroupDecorator):
        raise InvalidValue("A task group cannot be a setup or a teardown. Mark the tasks in it.")
    if not isinstance(function, TaskDecorator):
        function = import_module("tradewind.operators.decorators").task(function)
    return typing.cast(TaskDecorator, function).override()


def setup(func: Any) -> TaskDecorator:
    marked = _as_task(func)
    marked.is_setup = True
    return marked


def teardown(_func: Any = None, *, on_failure_fail_dagrun: bool = False) -> Any:
    if _func is None:
        return partial(teardown, on_failure_fail_dagrun=on_failure_fail_dagrun)
    marked = _as_task(_func)
    marked.is_teardown, marked.on_failure_fail_dagrun = True, on_failure_fail_dagrun
    return marked
