import asyncio
import sys
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from tradewind.model import values
from tradewind.model.jobs import Fired, Watch
from tradewind.model.records import Deferral
from tradewind.operators.clock import DateTimeTrigger
from tradewind.operators.empty import EmptyOperator
from tradewind.runner.triggers import TASK_STOPPED, watch
from tradewind.sdk.triggers import BaseTrigger, TaskSkippedEvent, TriggerEvent


@pytest.fixture
def calls():
    return []


@pytest.fixture
def watching(dag, launch, calls, monkeypatch):
    """Watches a trigger that has the given `run`, and whose cleanup fails."""

    def start(run):
        class Custom(BaseTrigger):
            def serialize(self):
                return "users_code.Custom", {}

            def run(self):
                return run(self)

            async def on_kill(self):
                calls.append("on_kill")

            async def cleanup(self):
                calls.append("cleanup")
                raise OSError

        monkeypatch.setitem(sys.modules, "users_code", SimpleNamespace(Custom=Custom))
        _, work = launch(EmptyOperator(task_id="t"), deferral=Deferral(method="execute", trigger="users_code.Custom"))
        return watch(dag, Watch(work.run, work.task))

    return start


def test_the_first_event_is_kept_and_the_trigger_is_cleaned_up(watching, calls):
    async def run(trigger):
        try:
            yield TriggerEvent((trigger.task_instance.task_id, 1))
            yield TriggerEvent("second")
        finally:
            calls.append("closed")

    assert asyncio.run(watching(run)) == Fired(event=values.encode(("t", 1)))
    assert calls == ["closed", "cleanup"]


def test_an_event_can_end_the_task(watching):
    async def run(trigger):
        yield TaskSkippedEvent(xcoms={"why": "holiday"})

    fired = asyncio.run(watching(run))
    assert (fired.end_state, values.decode(fired.event)) == ("skipped", {"why": "holiday"})


@pytest.mark.parametrize("error", [ValueError("boom"), SystemExit("boom"), asyncio.CancelledError("boom")])
def test_whatever_a_trigger_raises_becomes_its_error(watching, calls, error):
    async def run(trigger):
        raise error
        yield

    assert asyncio.run(watching(run)) == Fired(error=f"{type(error).__name__}: boom")
    assert calls == ["cleanup"]


@pytest.mark.parametrize(("events", "cause"), [([], "without yielding"), (["bare"], "Wrap it in a TriggerEvent")])
def test_a_trigger_that_gives_no_event_says_so(watching, events, cause):
    async def run(trigger):
        for event in events:
            yield event

    assert cause in asyncio.run(watching(run)).error


@pytest.mark.parametrize(("message", "expected"), [(None, ["cleanup"]), (TASK_STOPPED, ["on_kill", "cleanup"])])
def test_on_kill_is_called_when_the_task_is_stopped_but_not_at_shutdown(watching, calls, message, expected):
    waiting = asyncio.Event()

    async def run(trigger):
        waiting.set()
        yield await asyncio.Future()

    async def cancel():
        task = asyncio.create_task(watching(run))
        await waiting.wait()
        task.cancel(message)
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(cancel())
    assert calls == expected


def test_a_time_trigger_with_a_run_of_its_own_is_not_left_to_the_timer():
    class Checking(DateTimeTrigger):
        async def run(self):
            async for event in super().run():
                yield TriggerEvent(event.payload.year)

    trigger = Checking(datetime(2024, 1, 1, tzinfo=UTC))
    assert trigger.fires_at is None
    assert asyncio.run(asyncio.wait_for(anext(trigger.run()), 60)) == TriggerEvent(2024)
