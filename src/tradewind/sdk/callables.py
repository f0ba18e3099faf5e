"""Calling users' functions with the parts of the context that they ask for."""

import inspect
import logging
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import wraps
from types import CodeType, CoroutineType, FunctionType, GeneratorType
from typing import Any, NamedTuple, Self, TypeVar

from tradewind.sdk.assets import Metadata
from tradewind.sdk.context import Context

Result = TypeVar("Result")

log = logging.getLogger(__name__)


class Parameters(NamedTuple):
    names: tuple[str, ...]  # without *args and **kwargs
    positional: int  # how many of them can be given by position
    defaults: dict[str, Any]
    wildcard: bool  # it takes **kwargs

    @property
    def required(self) -> set[str]:
        return set(self.names) - self.defaults.keys()


def parameters_of(func: Callable[..., Any]) -> Parameters:
    if type(func) is FunctionType and not func.__dict__:
        # In a fresh fork, `inspect.signature` would cost more than a trivial task does.
        code = func.__code__
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        last = dict(zip(reversed(names[: code.co_argcount]), reversed(func.__defaults__ or ()), strict=False))
        wildcard = bool(code.co_flags & inspect.CO_VARKEYWORDS)
        return Parameters(names, code.co_argcount, last | (func.__kwdefaults__ or {}), wildcard)
    try:
        every = inspect.signature(func).parameters.values()
    except ValueError:  # some built-in functions have no signature
        return Parameters((), 0, {}, wildcard=False)
    named = [each for each in every if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    return Parameters(
        names=tuple(each.name for each in named),
        positional=sum(each.kind != each.KEYWORD_ONLY for each in named),
        defaults={each.name: each.default for each in named if each.default is not each.empty},
        wildcard=any(each.kind == each.VAR_KEYWORD for each in every),
    )


def determine_kwargs(func: Callable[..., Any], args: Collection[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `kwargs` that `func` can take after `args`."""
    accepted = parameters_of(func)
    filled = accepted.names[: min(len(args), accepted.positional)]
    offered = kwargs.lists if isinstance(kwargs, Context) else kwargs.__contains__
    for name in filter(offered, filled):
        raise ValueError(
            f"The parameter {name!r} gets its value from the context, so op_args cannot fill it. Rename it."
        )
    chosen: dict[str, Any] = {}
    if accepted.wildcard:
        chosen = kwargs.unpacked(set(_strings_in(func))) if isinstance(kwargs, Context) else dict(kwargs)
    for name in accepted.names[len(filled) :]:
        # A name that the dialect has dropped gives way to a default of the function's own.
        if offered(name) or (name in kwargs and accepted.defaults.get(name) is None):
            chosen[name] = kwargs[name]
    return chosen


def _strings_in(func: Callable[..., Any]) -> Iterator[str]:
    pending = [getattr(inspect.unwrap(func), "__code__", None)]
    while pending:
        constant = pending.pop()
        if isinstance(constant, str):
            yield constant
        elif isinstance(constant, CodeType | tuple):
            pending += constant.co_consts if isinstance(constant, CodeType) else constant


class KeywordParameters:
    """`determine_kwargs`, in the form that operators written for Airflow call."""

    def __init__(self, kwargs: Mapping[str, Any]) -> None:
        self._kwargs = kwargs

    @classmethod
    def determine(cls, func: Callable[..., Any], args: Collection[Any], kwargs: Mapping[str, Any]) -> Self:
        return cls(determine_kwargs(func, args, kwargs))

    def unpacking(self) -> Mapping[str, Any]:
        return self._kwargs

    serializing = unpacking


def make_kwargs_callable(func: Callable[..., Any]) -> Callable[..., Any]:
    """A version of `func` that ignores the keyword arguments that it does not take."""

    @wraps(func)
    def tolerant(*args: Any, **kwargs: Any) -> Any:
        return func(*args, **determine_kwargs(func, args, kwargs))

    return tolerant


def is_async_callable(func: Any) -> bool:
    return inspect.iscoroutinefunction(inspect.unwrap(getattr(func, "function", func)))


async def in_thread(function: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Result:
    import asyncio

    return await asyncio.to_thread(function, *args, **kwargs)


def complete(result: Any, context: Mapping[str, Any]) -> Any:
    """Run a coroutine or a generator to its end, noting the asset `Metadata` that it yields. Returns its value."""
    if isinstance(result, CoroutineType):
        import asyncio

        return asyncio.run(result)
    # A generator expression is data that was returned, and draining it here would lose its items.
    while isinstance(result, GeneratorType) and result.gi_code.co_name != "<genexpr>":
        try:
            item = next(result)
        except StopIteration as end:
            return end.value
        if isinstance(item, Metadata):
            context["outlet_events"].note(item)
        else:
            log.warning("Ignoring a yielded %s: a task may yield only asset Metadata.", type(item).__name__)
    return result


def call_each(callbacks: Any, *args: Any) -> None:
    """Call one callback or a list of them. A failure is logged, and stops nothing."""
    for callback in callbacks if isinstance(callbacks, list | tuple) else filter(None, [callbacks]):
        try:
            complete(callback(*args), {})
        except (Exception, SystemExit):
            log.exception("The callback %s failed.", getattr(callback, "__name__", type(callback).__name__))
