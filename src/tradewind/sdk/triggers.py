"""Triggers: what a deferred task waits for, on an event loop that it shares with other waiting tasks."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, ClassVar

from tradewind.model.states import TaskState
from tradewind.sdk.logs import LoggingMixin

FIRST_PAUSE = 0.05


class TriggerEvent:
    """Wakes the task, which resumes with `payload` as its `event`."""

    end_state: ClassVar[TaskState | None] = None

    def __init__(self, payload: Any) -> None:
        self.payload = payload

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TriggerEvent) and (self.end_state, self.payload) == (other.end_state, other.payload)

    def __repr__(self) -> str:
        return f"{type(self).__name__}<{self.payload!r}>"


class BaseTaskEndEvent(TriggerEvent):
    """Ends the task without resuming its code. The payload is the XComs to store."""

    def __init__(self, *, xcoms: dict[str, Any] | None = None) -> None:
        super().__init__(xcoms)
        self.xcoms = xcoms


class TaskSuccessEvent(BaseTaskEndEvent):
    end_state = task_instance_state = TaskState.SUCCESS


class TaskFailedEvent(BaseTaskEndEvent):
    end_state = task_instance_state = TaskState.FAILED


class TaskSkippedEvent(BaseTaskEndEvent):
    end_state = task_instance_state = TaskState.SKIPPED


@dataclass
class StartTriggerArgs:
    """What an operator with `start_from_trigger` waits for before any of its code runs."""

    trigger_cls: str
    next_method: str
    trigger_kwargs: dict[str, Any] | None = None
    next_kwargs: dict[str, Any] | None = None
    timeout: timedelta | None = None


class BaseTrigger(ABC, LoggingMixin):
    # A trigger that only waits for a time sets these two. The scheduler's timer then serves it, and it never runs.
    fires_at: datetime | None = None
    fires_with: TriggerEvent

    task_instance: Any = None
    trigger_id: int | None = None

    def __init__(self, **kwargs: Any) -> None:
        super().__init__()

    @abstractmethod
    def serialize(self) -> tuple[str, dict[str, Any]]:
        """The class's import path, and the arguments that build this trigger again."""

    @abstractmethod
    def run(self) -> AsyncIterator[TriggerEvent]:
        """An async generator. Its first event wakes the task."""

    async def cleanup(self) -> None:
        """Called when the trigger is no longer needed, for whatever reason."""

    async def on_kill(self) -> None:
        """Called before `cleanup` if the waiting task was cleared or marked."""

    def __repr__(self) -> str:
        path, arguments = self.serialize()
        return f"<{path} {', '.join(f'{name}={value}' for name, value in arguments.items())}>"


class BaseEventTrigger(BaseTrigger):
    """A trigger whose event tells of a change outside, rather than of a state that lasts."""


class PollingTrigger(BaseTrigger):
    """Repeats a blocking check, in a thread, until it has an answer. The answer is the event."""

    arguments: ClassVar[tuple[str, ...]]  # the attributes that build it again
    poke_interval: float

    @abstractmethod
    def check(self) -> Any:
        """None to go on waiting."""

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return class_path(self), {name: getattr(self, name) for name in self.arguments}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        import asyncio

        waits = pauses(self.poke_interval)
        while (answer := await asyncio.to_thread(self.check)) is None:
            await asyncio.sleep(next(waits))
        yield TriggerEvent(answer)


def class_path(trigger: BaseTrigger) -> str:
    return f"{type(trigger).__module__}.{type(trigger).__qualname__}"


def pauses(longest: float) -> Iterator[float]:
    """Pauses that double up to `longest`, so that a short wait is not stretched to a whole interval."""
    pause = FIRST_PAUSE
    while True:
        pause = min(pause, longest)
        yield pause
        pause *= 2
