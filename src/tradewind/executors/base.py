from collections.abc import Callable
from typing import Protocol

from tradewind.runner.messages import Orders, Reply, ToScheduler

# Given None when the connection to the supervisor is lost.
Listener = Callable[[ToScheduler | None], None]


class Executor(Protocol):
    """The scheduler's way to a supervisor. It is used from the scheduler's event loop."""

    def connect(self, generation: int, listener: Listener) -> None:
        """The listener hears a `Welcome` first."""

    def send(self, message: Orders | Reply) -> None: ...

    def close(self) -> None: ...
