"""Runs jobs one at a time in the caller's own thread, where a debugger and a test's mocks can reach them."""

import asyncio
import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from queue import SimpleQueue

from msgspec import msgpack

from tradewind.executors.base import Listener
from tradewind.model.jobs import Job, Launch, Load, Result, Watch, dag_id_of
from tradewind.runner.messages import Orders, Reply, Report, Welcome
from tradewind.runner.perform import carry_out
from tradewind.runner.triggers import watch
from tradewind.sdk.dag import DAG
from tradewind.sdk.exceptions import AirflowTaskTimeout


class InlineExecutor:
    """The scheduler runs on another thread, while this one calls `serve`."""

    def __init__(self, dags: Mapping[str, DAG]) -> None:
        self.current: str | None = None  # the job that is running
        self._dags = dags
        self._jobs: SimpleQueue[Job | None] = SimpleQueue()
        self._watches: dict[str, asyncio.Task[None]] = {}
        self._report: Callable[[str, Result], object] = lambda *_: None

    def connect(self, generation: int, listener: Listener) -> None:
        loop = asyncio.get_running_loop()
        self._report = lambda job_id, result: loop.call_soon_threadsafe(listener, Report(job_id, result))
        loop.call_soon(listener, Welcome("inline", []))

    def send(self, message: Orders | Reply) -> None:
        assert isinstance(message, Orders)
        for job in message.jobs:
            if isinstance(job.work, Watch):
                self._watches[job.id] = asyncio.create_task(self._watch(job.id, job.work))
            else:
                self._jobs.put(msgpack.decode(msgpack.encode(job), type=Job))  # a copy that the engine cannot change
        for job_id, _ in message.stops:
            if job_id in self._watches:
                self._watches.pop(job_id).cancel()

    def close(self) -> None:
        self._jobs.put(None)

    def serve(self) -> None:
        """Returns when the scheduler has ended."""
        while job := self._jobs.get():
            work = job.work
            assert not isinstance(work, Load | Watch)
            self.current = job.id
            with time_limit(job.timeout if isinstance(work, Launch) else None):
                result = carry_out(work, self._dags[dag_id_of(work)], lambda _: None)
            self._report(job.id, result)

    async def _watch(self, job_id: str, work: Watch) -> None:
        self._report(job_id, await watch(self._dags[work.run.dag_id], work))


@contextmanager
def time_limit(seconds: float | None) -> Iterator[None]:
    """`execution_timeout` for a task that has no supervisor."""
    if not seconds or threading.current_thread() is not threading.main_thread():
        yield
        return

    def expire(*_: object) -> None:
        raise AirflowTaskTimeout(f"It took longer than its timeout of {seconds:g} s.")

    handler = signal.signal(signal.SIGALRM, expire)
    timer = signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, *timer)
