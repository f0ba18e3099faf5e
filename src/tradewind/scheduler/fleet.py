"""The remote executors, each on a thread of its own, so that a broker that hangs holds up nothing else."""

import asyncio
import logging
import math
import threading
import time
from collections.abc import Callable, Collection
from contextlib import closing, suppress
from functools import cached_property, partial
from queue import SimpleQueue
from typing import Literal, NamedTuple

from tradewind.executors import remote
from tradewind.executors.line import Line, NoAnswerError, RefusedError
from tradewind.model.jobs import Result
from tradewind.store.database import Store

log = logging.getLogger(__name__)

_PAUSE = 2.0
_CLOSING = 5.0

Kind = Literal["waiting", "unsent", "failed", "died", "postscript"]


class Tiding(NamedTuple):
    kind: Kind
    launch: str
    text: str


class Courier:
    """Calls one executor, and passes on its news."""

    def __init__(self, name: str, executor: remote.RemoteExecutor, tell: Callable[[Tiding], None]) -> None:
        self.eager = executor.eager
        self._name = name
        self._executor = executor
        self._tell = tell
        self._errands: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._waiting: set[str] = set()  # deliveries that are among the errands
        self._unstarted: Collection[str] | None = None
        self._fault = ("", -math.inf)  # the last one, and when
        self._thread = threading.Thread(target=self._serve, daemon=True)

    def start(self, launches: Collection[str]) -> None:
        if self._thread.ident is None:
            self._unstarted = launches
            self._errands.put(lambda: None)
            self._thread.start()

    def deliver(self, delivery: remote.Delivery) -> None:
        if delivery.ticket.launch not in self._waiting:
            self._waiting.add(delivery.ticket.launch)
            self._errands.put(partial(self._deliver, delivery))

    def forget(self, launch: str, result: Result) -> None:
        self._errands.put(partial(self._executor.forget, launch, result))

    def close(self) -> None:
        if self._thread.is_alive():
            self._errands.put(None)
            self._thread.join(_CLOSING)

    def waiting(self, launch: str, reason: str) -> None:
        self._tell(Tiding("waiting", launch, reason))

    def failed(self, launch: str, cause: str) -> None:
        self._tell(Tiding("failed", launch, cause))

    def died(self, launch: str, cause: str) -> None:
        self._tell(Tiding("died", launch, cause))

    def postscript(self, launch: str, cause: str) -> None:
        self._tell(Tiding("postscript", launch, cause))

    def _serve(self) -> None:
        while errand := self._errands.get():
            if self._unstarted is not None and self._attempt(partial(self._executor.start, self, self._unstarted)):
                self._unstarted = None
            self._attempt(errand)
        self._attempt(self._executor.close)

    def _deliver(self, delivery: remote.Delivery) -> None:
        """After a fault the next ones are not tried for a moment, as each might wait for the same timeout."""
        self._waiting.discard(launch := delivery.ticket.launch)
        resting = self._unstarted is not None or time.monotonic() < self._fault[1] + _PAUSE / 4
        if resting or not self._attempt(partial(self._executor.deliver, delivery)):
            self._tell(Tiding("unsent", launch, self._fault[0]))

    def _attempt(self, action: Callable[[], None]) -> bool:
        try:
            action()
        except Exception as error:
            if (fault := f"{self._name} is in trouble, and will try again: {error}") != self._fault[0]:
                log.warning("%s", fault)
            self._fault = (fault, time.monotonic())
            return False
        return True


class Fleet:
    """It lasts for as long as the scheduler leads."""

    def __init__(self, store: Store, wake: Callable[[], None]) -> None:
        self.settings = store.settings
        self.tidings: list[Tiding] = []  # kept until a step that has seen them is committed
        self.api_fault: str | None = None
        self.api_missed = -math.inf
        self._scratch = bool(store.scratch)
        self._wake = wake
        self._probing: asyncio.Task[None] | None = None
        executors = {} if store.scratch else remote.create_all(self.settings)
        self.couriers = {
            name: Courier(name, executor, partial(self._tell, asyncio.get_running_loop()))
            for name, executor in executors.items()
        }

    def is_remote(self, executor: str | None) -> bool:
        return not self._scratch and self.settings.executors.get(executor) not in remote.LOCAL

    def probe(self) -> None:
        """Workers cannot be blamed for their silence while there is no server for them to call."""
        if not self._probing:
            self._probing = asyncio.create_task(self._probe())

    def close(self) -> None:
        for courier in self.couriers.values():
            courier.close()

    @cached_property
    def _line(self) -> Line:
        """Kept, as loading the certificates for HTTPS holds up the loop."""
        return Line(self.settings, self.settings.worker_api, _PAUSE)

    async def _probe(self) -> None:
        try:
            with closing(self._line) as line:
                await line.call("health")
            self.api_fault = None
        except (NoAnswerError, RefusedError, OSError) as error:
            fault = f"{error}. Start `tradewind webserver`, or correct [core] execution_api_server_url."
            if self.api_fault is None:
                log.warning("%s", fault)
            self.api_fault, self.api_missed = fault, time.monotonic()
        finally:
            self._probing = None

    def _tell(self, loop: asyncio.AbstractEventLoop, tiding: Tiding) -> None:
        def arrived() -> None:
            self.tidings.append(tiding)
            self._wake()

        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(arrived)
