"""Virtual time, and an event loop that runs on it."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

START = datetime(2024, 6, 1, tzinfo=UTC)


@dataclass
class Timer:
    when: datetime
    action: Callable[[], None] | None

    def cancel(self) -> None:
        self.action = None


class Clock:
    """Stands in for `datetime`, `time` and the scheduler's loop."""

    create_future = Future

    def __init__(self) -> None:
        self.moment = START
        self._ready: deque[Callable[[], None]] = deque()
        self._timers: list[Timer] = []

    def now(self, _zone: object = None) -> datetime:
        return self.moment

    def time(self) -> float:
        return self.moment.timestamp()

    monotonic = time

    def call_soon(self, action: Callable[[], None]) -> None:
        self._ready.append(action)

    def call_later(self, seconds: float, action: Callable[[], None]) -> Timer:
        self._timers.append(Timer(self.moment + timedelta(seconds=seconds), action))
        return self._timers[-1]

    def next_timer(self) -> Timer | None:
        self._timers = [timer for timer in self._timers if timer.action]
        return min(self._timers, key=lambda timer: timer.when, default=None)

    def run_one(self) -> bool:
        """Returns whether anything was due."""
        if self._ready:
            self._ready.popleft()()
        elif (timer := self.next_timer()) and timer.when <= self.moment:
            self._timers.remove(timer)
            timer.action()
        else:
            return False
        return True

    def drop_callbacks(self) -> None:
        self._ready.clear()
        self._timers.clear()
