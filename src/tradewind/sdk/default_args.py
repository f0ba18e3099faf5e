"""How `default_args` and the site's settings reach the constructors of operators."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import cache, wraps
from typing import TYPE_CHECKING, Any

from tradewind import settings
from tradewind.sdk import scope
from tradewind.sdk.arguments import InvalidArguments
from tradewind.sdk.callables import Parameters, parameters_of

if TYPE_CHECKING:
    from tradewind.sdk.operator import BaseOperator

_FROM_SETTINGS = {
    "owner": ("get", "operators", "default_owner"),
    "queue": ("get", "operators", "default_queue"),
    "retries": ("getint", "core", "default_task_retries"),
    "retry_delay": ("getfloat", "core", "default_task_retry_delay"),
    "weight_rule": ("get", "core", "default_task_weight_rule"),
    "execution_timeout": ("getfloat", "core", "default_task_execution_timeout"),
    "run_as_user": ("get", "core", "default_impersonation"),
    "email_on_retry": ("getboolean", "email", "default_email_on_retry"),
    "email_on_failure": ("getboolean", "email", "default_email_on_failure"),
}


@cache
def site_defaults(site: settings.Settings) -> dict[str, Any]:
    return {
        argument: getattr(site, getter)(section, key)
        for argument, (getter, section, key) in _FROM_SETTINGS.items()
        if site.get(section, key, fallback=None)
    }


def defaults_for(kwargs: dict[str, Any]) -> dict[str, Any]:
    """The `default_args` in force for a task made with these arguments: its DAG's, its groups' and its own."""
    dag, group = scope.placement(kwargs.get("dag"), kwargs.get("task_group"))
    own = kwargs.get("default_args") or {}
    if not isinstance(own, dict):
        raise InvalidArguments(f"default_args must be a dict, not {type(own).__name__}.")
    return {**(dag.default_args if dag else {}), **(group.default_args if group else {}), **own}


def with_defaults(init: Callable[..., None], *, from_site: bool = False) -> Callable[..., None]:
    """Wrap an operator's `__init__`, so that the arguments that it names are filled in from the defaults."""
    accepted = parameters_of(init)
    names, required = frozenset(accepted.names[1:]), accepted.required - set(accepted.names[:1])

    @wraps(init)
    def construct(self: BaseOperator, *args: Any, **kwargs: Any) -> None:
        outermost = "_constructing" not in self.__dict__
        if args:
            raise InvalidArguments(f"{type(self).__name__} takes keyword arguments only, such as task_id='name'.")
        defaults = defaults_for(kwargs)
        if accepted.wildcard or "default_args" in names:
            kwargs["default_args"] = defaults
        else:
            kwargs.pop("default_args", None)
        if from_site:
            defaults = site_defaults(settings.current()) | defaults
        for name in (defaults.keys() & names) - kwargs.keys():
            kwargs[name] = defaults[name]
        if missing := sorted(required - kwargs.keys()):
            raise InvalidArguments(f"{type(self).__name__} is missing the argument {' and '.join(map(repr, missing))}.")
        self.__dict__["_constructing"] = True
        init(self, **kwargs)
        if outermost:
            del self.__dict__["_constructing"]
            self._constructed()

    construct.takes_defaults = True  # type: ignore[attr-defined]
    return construct


def argument_names(operator_class: type) -> set[str]:
    """Every argument that a constructor of this class or of its ancestors names."""
    inits = (vars(ancestor)["__init__"] for ancestor in operator_class.__mro__ if "__init__" in vars(ancestor))
    accepted: list[Parameters] = [parameters_of(init) for init in inits if inspect.isfunction(init)]
    return {name for parameters in accepted for name in parameters.names[1:]}


def apply_defaults(func: Callable[..., None]) -> Callable[..., None]:
    """Airflow 1.10 wanted this on every constructor. Subclassing an operator now has the same effect."""
    return func
