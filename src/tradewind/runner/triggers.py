"""Running the trigger of a deferred task. Many of these share one event loop."""

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable
from pkgutil import resolve_name
from typing import Any

from tradewind.model import values
from tradewind.model.jobs import Fired, Watch
from tradewind.sdk import site, xcom
from tradewind.sdk.dag import DAG
from tradewind.sdk.dag_run import DagRun
from tradewind.sdk.task_instance import TaskInstance
from tradewind.sdk.triggers import BaseTrigger, TriggerEvent

log = logging.getLogger(__name__)

CLEANUP_TIMEOUT = 30
# The message to cancel a watch with when its task was cleared or marked. Only then is the trigger's `on_kill` called:
# it ends work in other systems, which must outlast a restart of this one.
TASK_STOPPED = "task stopped"


async def watch(dag: DAG, work: Watch) -> Fired:
    """Wait for the trigger's first event. Cancel this when the task no longer waits."""
    try:
        event = await _first_event(_build(dag, work))
        return Fired(event=values.encode(event.payload), end_state=event.end_state)
    except (KeyboardInterrupt, GeneratorExit):
        raise
    except BaseException as error:  # users' code may raise SystemExit, or a cancellation of its own
        task = asyncio.current_task()
        if task is not None and task.cancelling():
            raise
        log.exception("The trigger of task %s failed.", work.task.task_id)
        return Fired(error=site.masker.mask(f"{type(error).__name__}: {error}"))


def _build(dag: DAG, work: Watch) -> BaseTrigger:
    deferral = work.task.deferral
    assert deferral is not None and deferral.trigger is not None
    trigger: BaseTrigger = resolve_name(deferral.trigger)(**xcom.decode(deferral.trigger_kwargs))
    trigger.task_instance = TaskInstance.of(work.task, DagRun.of(work.run, dag))
    return trigger


async def _first_event(trigger: BaseTrigger) -> TriggerEvent:
    name = type(trigger).__name__
    events = trigger.run()
    if inspect.iscoroutine(events):
        events.close()
    if not hasattr(events, "__anext__"):
        raise TypeError(f"{name}.run has to be an `async def` that yields a TriggerEvent.")
    try:
        event = await anext(events, None)
    except asyncio.CancelledError as cancelled:
        if TASK_STOPPED in cancelled.args:
            await _tidy(trigger.on_kill)
        raise
    finally:
        if inspect.isasyncgen(events):
            await _tidy(events.aclose)
        await _tidy(trigger.cleanup)
    if event is None:
        raise RuntimeError(f"{name}.run ended without yielding an event.")
    if not isinstance(event, TriggerEvent):
        raise TypeError(f"{name}.run yielded {event!r}. Wrap it in a TriggerEvent.")
    return event


async def _tidy(step: Callable[[], Awaitable[Any]]) -> None:
    """An event that has fired must not be lost to a fault in what follows it."""
    try:
        await asyncio.wait_for(step(), CLEANUP_TIMEOUT)
    except Exception:
        log.exception("A trigger's cleanup failed.")
