"""The context that a task, its templates and its callbacks see. Each value is worked out when it is first read."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator, Mapping, MutableMapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from lazy_object_proxy import Proxy  # type: ignore[import-untyped]

from tradewind.sdk.arguments import InvalidValue

_running: list[Context] = []


class Names(NamedTuple):
    """What a kind of context can give."""

    # Each is given the task instance, not the context, in which a task's arguments may have taken any name.
    makers: Mapping[str, Callable[[Any], Any]]
    listed: Collection[str]  # those that it shows when iterated; the others answer only when asked for by name
    costly: Collection[str]  # those that take a request or a walk along the timetable


_NO_NAMES = Names({}, (), ())


class Context(MutableMapping[str, Any]):
    def __init__(self, values: Mapping[str, Any] | None = None, /, **kwargs: Any) -> None:
        self._values = {**(values or {}), **kwargs}
        self._names = _NO_NAMES
        self._ti: Any = None

    @classmethod
    def lazy(cls, names: Names, ti: Any, values: Mapping[str, Any]) -> Context:
        context = cls(values)
        context._names, context._ti = names, ti
        return context

    def __getitem__(self, name: str) -> Any:
        if name in self._values:
            return self._values[name]
        value = self._names.makers[name](self._ti)
        if name in self._names.listed:
            self._values[name] = value
        return value

    def get(self, name: str, default: Any = None) -> Any:
        """The state stores only refuse to be used. Providers ask for them in this way, and can do without."""
        try:
            return self._values[name] if name in ("task_state_store", "asset_state_store") else self[name]
        except KeyError:
            return default

    def update(self, other: Any = (), /, **kwargs: Any) -> None:
        self._values.update(other, **kwargs)

    def __setitem__(self, name: str, value: Any) -> None:
        self._values[name] = value

    def __delitem__(self, name: str) -> None:
        if name not in self:
            raise KeyError(name)
        self._values.pop(name, None)
        makers = {other: maker for other, maker in self._names.makers.items() if other != name}
        self._names = Names(makers, [other for other in self._names.listed if other != name], self._names.costly)

    def __contains__(self, name: object) -> bool:
        return name in self._values or name in self._names.makers

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*self._names.listed, *self._values]))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __bool__(self) -> bool:
        return bool(self._values)

    def __repr__(self) -> str:
        return repr(dict(self))

    def __or__(self, other: Mapping[str, Any]) -> Context:
        return Context.lazy(self._names, self._ti, {**self._values, **other})

    def copy(self) -> Context:
        return self | {}

    __copy__ = copy

    def lists(self, name: str) -> bool:
        return name in self._values or name in self._names.listed

    def unpacked(self, mentioned: Collection[str]) -> dict[str, Any]:
        """The context as `**kwargs`, for a function whose code holds the strings in `mentioned`.

        A costly value goes as a proxy, unless the function names it: `is None` cannot see through a proxy.
        """
        deferred = set(self._names.costly).difference(mentioned, self._values)
        return {name: Proxy(lambda name=name: self[name]) if name in deferred else self[name] for name in self}


def get_current_context() -> Context:
    if not _running:
        raise InvalidValue("get_current_context() works only while a task is running, and none is.")
    return _running[-1]


def running_context() -> Context | None:
    return _running[-1] if _running else None


class set_current_context:
    def __init__(self, context: Context) -> None:
        self._context = context

    def __enter__(self) -> Context:
        _running.append(self._context)
        return self._context

    def __exit__(self, *_: object) -> None:
        _running.pop()


def context_merge(context: MutableMapping[str, Any], *args: Any, **kwargs: Any) -> None:
    context.update(*args, **kwargs)


def context_copy_partial(source: Mapping[str, Any], keys: Collection[str]) -> Context:
    return Context({key: source[key] for key in keys if key in source})


def context_to_airflow_vars(context: Mapping[str, Any], in_env_var_format: bool = False) -> dict[str, str]:
    """What identifies the task to the programs that it starts: `AIRFLOW_CTX_DAG_ID` or `airflow.ctx.dag_id`."""
    ti, task, run = context.get("task_instance"), context.get("task"), context.get("dag_run")
    # The stored date spares every task the making of a pendulum one.
    date = getattr(getattr(run, "record", run), "logical_date", None)
    found = {
        "dag_id": getattr(ti, "dag_id", None),
        "task_id": getattr(ti, "task_id", None),
        "try_number": getattr(ti, "try_number", None),
        "dag_run_id": getattr(run, "run_id", None),
        "dag_owner": getattr(task, "owner", None),
        "dag_email": getattr(task, "email", None),
    }
    found["logical_date" if getattr(run, "dialect", 2) == 3 else "execution_date"] = date and date.isoformat()
    return {
        f"AIRFLOW_CTX_{name.upper()}" if in_env_var_format else f"airflow.ctx.{name}": (
            ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
        )
        for name, value in found.items()
        if value
    }


@contextmanager
def patch_environ(new_env_variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in new_env_variables}
    os.environ.update(new_env_variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


class AirflowParsingContext(NamedTuple):
    dag_id: str | None = None
    task_id: str | None = None


def get_parsing_context() -> AirflowParsingContext:
    """One evaluation of a file serves many tasks, so it is never made for one DAG alone."""
    return AirflowParsingContext()
