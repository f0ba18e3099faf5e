"""Finding each job a process of its own that has evaluated the job's DAG file, with as little work as is right.

Airflow evaluates the file anew for every task. Here tasks inherit one evaluation, but only while it cannot differ
from one of their own: see `_Evaluation.serves`.
"""

from __future__ import annotations

import asyncio
import os
import pwd
import signal
import site
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Protocol

from tradewind.model.jobs import Code, Job, Load
from tradewind.runner.channel import MAX_DESCRIPTORS
from tradewind.runner.freshness import fingerprint, unchanged
from tradewind.runner.messages import Attach, Evaluate, Evaluated, FromProcess, Preload, Preloaded
from tradewind.runner.processes import Process

_IDLE_LIBRARIES = 120
_HANG_GRACE = 2


class Customer(Protocol):
    job: Job

    def begin(self, process: Process) -> None: ...

    def refuse(self, cause: str) -> None: ...


class _Parent:
    """A process that forks ahead of need."""

    def __init__(self, process: Process, most_spares: int) -> None:
        self.process = process
        self.retired = False
        self._most_spares = most_spares
        self._served = 0
        self._spares: deque[Process] = deque()

    def child(self) -> Process:
        self._served += 1
        asyncio.get_running_loop().call_soon(self._fork_ahead)
        while True:
            if not self._spares:
                self._spares += self.process.fork(self._batch())
            if (spare := self._spares.popleft()).link.open:
                return spare

    def retire(self) -> None:
        self.retired = True
        for spare in self._spares:
            spare.release()
        self.process.retire()

    @property
    def usable(self) -> bool:
        return self.process.link.open and not self.retired

    def _batch(self) -> int:
        """Several forks at once are cheaper, and the more jobs there have been, the more are likely to come."""
        return min(1 + self._served // 2, self._most_spares)

    def _fork_ahead(self) -> None:
        if self.usable and len(self._spares) <= self._batch() // 3:
            with suppress(OSError):
                self._spares += self.process.fork(self._batch())


class _Libraries(_Parent):
    def __init__(self, process: Process) -> None:
        super().__init__(process, 1)
        self.waiting: list[Callable[[], None]] | None = []  # None once they are imported
        self.installed = _installed()
        self.timer: asyncio.TimerHandle | None = None


class _Evaluation(_Parent):
    def __init__(self, process: Process, code: Code, summary: Evaluated) -> None:
        super().__init__(process, MAX_DESCRIPTORS // 2)
        self.revision = code.revision
        self.summary = summary
        # This bounds the age of a reading of the clock or the network, which cannot be watched.
        self.lifetime = max(1, min(20 * summary.seconds, 30))
        self._expires = asyncio.get_running_loop().time() + self.lifetime

    def serves(self, code: Code) -> bool:
        reads = self.summary.reads
        return (
            self.usable
            and code.digest == self.summary.digest
            and code.not_before <= self.revision
            and (code.revision <= self.revision or not reads.outside)  # an earlier task may have changed its answers
            and (code.values_changed <= self.revision or not reads.values)
            and asyncio.get_running_loop().time() < self._expires
            and unchanged(reads)
        )


class Nursery:
    def __init__(self, registry: dict[str, Process], config: Attach) -> None:
        self._registry = registry
        self._config = config
        self._loop = asyncio.get_running_loop()
        self._root: _Parent | None = None
        self._libraries: dict[tuple[str, ...], _Libraries] = {}
        self._barred: set[str] = set()
        self._evaluations: dict[str, _Evaluation] = {}
        self._under_way: dict[str, tuple[Code, list[Customer]]] = {}
        self._unshareable: set[str] = set()
        self._closed = False
        with suppress(OSError):  # the first job reports it
            self._living_root()

    def serve(self, customer: Customer) -> None:
        try:
            self._serve(customer)
        except OSError as error:  # out of descriptors, memory or processes
            self._under_way.pop(customer.job.code.path, None)
            customer.refuse(f"No process could be started for it: {error}")

    def _serve(self, customer: Customer) -> None:
        job, code = customer.job, customer.job.code
        evaluation, under_way = self._evaluations.get(code.path), self._under_way.get(code.path)
        if isinstance(job.work, Load) or code.path in self._unshareable or self._fresh(job):
            self._evaluate([customer])
        elif evaluation and evaluation.serves(code):
            customer.begin(evaluation.child())
        elif under_way and code.not_before <= under_way[0].revision:
            under_way[1].append(customer)
        else:
            self._under_way[code.path] = (code, customers := [customer])
            self._evaluate(customers)

    def close(self) -> None:
        self._closed = True
        for parent in (*self._evaluations.values(), *self._libraries.values(), *filter(None, [self._root])):
            parent.retire()

    def _living_root(self) -> _Parent:
        if self._root is None or not self._root.usable:
            self._root = _Parent(Process.spawn(self._registry, self._config.environment, self._config.folder), 1)
        return self._root

    def _fresh(self, job: Job) -> bool:
        return self._config.fresh_interpreter or _needs_sudo(job.user)

    def _evaluate(self, customers: list[Customer]) -> None:
        """Evaluate the file for the first customer. More may join the list meanwhile."""
        job = customers[0].job
        if self._closed:
            self._fail(customers, "The scheduler was restarted.")
            return
        root = self._living_root()
        if self._fresh(job):
            (process,) = root.process.fork(fresh=True, sudo=job.user if _needs_sudo(job.user) else None)
        elif parent := self._parent_with(job.code.libraries, partial(self._serve_again, customers)):
            process = parent.child()
        else:
            return
        timeout = self._config.import_timeout
        timers = [
            self._loop.call_later(timeout, process.signal, signal.SIGUSR1),
            self._loop.call_later(timeout + _HANG_GRACE, process.kill),
        ] * (timeout > 0)

        def evaluated(message: FromProcess) -> None:
            for timer in timers:
                timer.cancel()
            if isinstance(message, Evaluated):
                self._evaluated(process, message, customers)

        def died(cause: str) -> None:
            for timer in timers:
                timer.cancel()
            if timers and self._loop.time() > timers[0].when():
                cause = f"Evaluating the file took longer than dagbag_import_timeout ({timeout:g} s)."
            elif _needs_sudo(job.user):
                cause = f"It could not be run as {job.user} through sudo, which must need no password. {cause}"
            process.kill()
            self._fail(customers, f"{cause}\n{process.output.tail or root.process.output.tail}".strip())

        process.on_message, process.on_death = evaluated, died
        process.link.send(Evaluate(job.code.path))

    def _serve_again(self, customers: list[Customer]) -> None:
        self._no_longer_under_way(customers)
        for customer in customers:
            self.serve(customer)

    def _evaluated(self, process: Process, summary: Evaluated, customers: list[Customer]) -> None:
        first, *others = customers
        job, code = first.job, first.job.code
        if isinstance(job.work, Load):
            first.begin(process)
            return
        if summary.error or summary.digest != code.digest:
            process.kill()
            process.release()
            problem = (
                f"does not load: {summary.error.message}"
                if summary.error
                else "is not the version that the scheduler loaded."
            )
            self._fail(customers, f"{code.path} {problem}")
            return
        self._no_longer_under_way(customers)
        (self._unshareable.discard if summary.shareable else self._unshareable.add)(code.path)
        if not summary.shareable or self._fresh(job) or self._closed:
            first.begin(process)
        else:
            evaluation = _Evaluation(process, code, summary)
            process.disown()
            self._expire(code.path, self._evaluations.get(code.path))
            self._evaluations[code.path] = evaluation
            self._loop.call_later(evaluation.lifetime, self._expire, code.path, evaluation)
            first.begin(evaluation.child())
        self._serve_again(others)

    def _fail(self, customers: list[Customer], cause: str) -> None:
        self._no_longer_under_way(customers)
        for customer in customers:
            customer.refuse(cause)

    def _no_longer_under_way(self, customers: list[Customer]) -> None:
        path = customers[0].job.code.path if customers else ""
        if path in self._under_way and self._under_way[path][1] is customers:
            del self._under_way[path]

    def _expire(self, path: str, evaluation: _Evaluation | None) -> None:
        if evaluation and self._evaluations.get(path) is evaluation:
            self._evaluations.pop(path).retire()

    def _parent_with(self, wanted: tuple[str, ...], try_again: Callable[[], None]) -> _Parent | None:
        """The parent that has these libraries imported. If it is not ready, `try_again` is called when it is."""
        libraries = tuple(name for name in wanted if name not in self._barred)
        if not libraries:
            return self._living_root()
        parent = self._libraries.get(libraries)
        if parent and parent.waiting is None and (not parent.usable or parent.installed != _installed()):
            self._evict(libraries, parent)
            parent = None
        if parent is None:
            parent = self._libraries[libraries] = self._preload(libraries)
        if parent.waiting is not None:
            parent.waiting.append(try_again)
            return None
        if parent.timer:
            parent.timer.cancel()
        parent.timer = self._loop.call_later(_IDLE_LIBRARIES, self._evict, libraries, parent)
        return parent

    def _preload(self, libraries: tuple[str, ...]) -> _Libraries:
        parent = _Libraries(self._living_root().child())
        timer = self._loop.call_later(max(self._config.import_timeout, 30), parent.process.kill)

        def settled(unsafe: tuple[str, ...]) -> None:
            timer.cancel()
            waiting, parent.waiting = parent.waiting or [], None
            parent.process.disown()
            if unsafe:
                self._barred.update(unsafe)
                parent.process.kill()
                self._evict(libraries, parent)
            for try_again in waiting:
                try_again()

        def preloaded(message: FromProcess) -> None:
            if isinstance(message, Preloaded):
                settled((message.unsafe,) if message.unsafe else ())

        parent.process.on_message, parent.process.on_death = preloaded, lambda _: settled(libraries)
        parent.process.link.send(Preload(libraries))
        return parent

    def _evict(self, libraries: tuple[str, ...], parent: _Libraries) -> None:
        if self._libraries.get(libraries) is parent:
            self._libraries.pop(libraries).retire()


def _installed() -> list[str]:
    """Changes when a package is installed, upgraded or removed."""
    return [fingerprint(folder, listing=True) for folder in site.getsitepackages()]


def _needs_sudo(user: str | None) -> bool:
    return user is not None and os.geteuid() != 0 and user != pwd.getpwuid(os.geteuid()).pw_name
