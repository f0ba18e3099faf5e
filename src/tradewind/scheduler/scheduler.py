"""The leading scheduler's event loop."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from typing import Any

from msgspec.structs import replace
from sqlalchemy.exc import DBAPIError

from tradewind.engine.decisions import Decisions
from tradewind.engine.shared import Duty
from tradewind.executors.base import Executor
from tradewind.loader.scanning import Differences
from tradewind.loader.watching import Watcher
from tradewind.model import naming
from tradewind.model.jobs import FileRecord
from tradewind.model.requests import Request
from tradewind.runner.messages import Orders, Printed, Question, Reply, Report, ToScheduler, Welcome
from tradewind.scheduler import commit
from tradewind.scheduler.fleet import Fleet
from tradewind.scheduler.lease import DeposedError, Lease
from tradewind.scheduler.step import Memory
from tradewind.service import requests
from tradewind.service.errands import reply_to
from tradewind.service.log_archive import Archive, archive_of
from tradewind.store import site
from tradewind.store.database import Db, Store

log = logging.getLogger(__name__)

_TICK = 1.0
_MARGIN = 1.0  # by which tasks are paused before a leader on another host gives them up
# While this many jobs have only just been sent, the machine is busy, and a result can wait a moment to share a commit.
_BUSY_JOBS, _JUST_NOW, _MOMENT = 6, 0.05, 0.02


@dataclass(frozen=True, slots=True)
class Role:
    """What sets the site's scheduler apart from the ones that a backfill or a trial runs."""

    parallelism: int
    duty: Duty = Duty.ALL
    watches_files: bool = True
    committed: Callable[[Decisions], None] = lambda _: None
    printed: Callable[[str, str], None] = lambda *_: None
    other_store: Callable[[Request[Any]], Store | None] = lambda _: None  # that should answer this request


class Scheduler:
    def __init__(self, store: Store, lease: Lease, executor: Executor, role: Role) -> None:
        self._store = store
        self._lease = lease
        self._executor = executor
        self._role = role
        self._loop = asyncio.get_running_loop()
        self._over: asyncio.Future[None] = self._loop.create_future()
        self._fleet = Fleet(store, self._soon)
        self._archive = archive_of(store)
        self._logs: dict[str, str] = {}  # of the jobs that are out, if they are to be archived
        self._memory: Memory | None = None
        self._watcher: Watcher | None = None
        self._connected = False
        self._worker: Welcome | None = None
        self._permitted_at = -math.inf
        self._at_worker: dict[str, float] = {}  # when each job was sent, in that order
        self._reports: list[Report] = []
        self._writes: list[Question] = []
        self._draining = False
        self._beat_due = True
        self._failing = False
        self._step_due = False
        self._linger: asyncio.TimerHandle | None = None
        self._alarm: tuple[datetime, asyncio.TimerHandle] | None = None

    async def run(self) -> None:
        """Returns once it has drained. Raises DeposedError if another scheduler takes over."""
        with ExitStack() as undo:
            undo.callback(self._executor.close)
            undo.callback(self._fleet.close)
            undo.enter_context(self._store.bell.listening(self._rung))
            if self._role.watches_files:
                self._watcher = Watcher(self._store.settings, self._known_files, self._files_changed)
                undo.callback(self._watcher.stop)
            while not self._over.done():
                self._tick()
                await asyncio.wait([self._over], timeout=_TICK)
            self._over.result()

    def drain(self) -> None:
        """Start nothing more, and end when the running tasks have."""
        self._draining = True
        self._soon()

    def stop_tasks(self) -> None:
        if self._worker:
            self._executor.send(Orders(stops=[(job_id, None) for job_id in self._at_worker]))
        self.drain()

    @property
    def running_tasks(self) -> int:
        """On this machine. Those on remote workers need no scheduler, so nothing waits for them."""
        memory = self._memory
        return max(0, memory.engine.launches - len(memory.remote.out) - len(memory.stranded)) if memory else 0

    def _tick(self) -> None:
        self._beat_due, self._failing = True, False
        if self._memory:
            self._memory.outbox.retry()
            self._memory.remote.review()
            if self._watcher and not self._draining:
                self._memory.loader.review()
        self._step()
        if not self._connected and not self._failing and not self._over.done():  # the step has shown that we lead
            try:
                self._executor.connect(self._lease.generation, self._received)
                self._connected = True
            except OSError as error:  # such as a full disk
                log.error("Cannot start a supervisor, and will keep trying: %s", error)

    def _received(self, message: ToScheduler | None) -> None:
        match message:
            case Report():
                self._reports.append(message)
                if self._busy():
                    self._linger = self._linger or self._loop.call_later(_MOMENT, self._step)
                    return
            case Question():
                if self._answer_at_once(message):
                    return
                self._writes.append(message)
            case Printed(job_id, text):
                self._role.printed(job_id, text)
                return
            case Welcome():
                self._worker, self._at_worker, self._memory = message, dict.fromkeys(message.jobs, 0), None
                self._permitted_at = -math.inf
            case None:
                log.warning("Lost the supervisor. Connecting again.")
                self._connected, self._worker, self._writes = False, None, []
        self._soon()

    def _busy(self) -> bool:
        sent = islice(reversed(self._at_worker.values()), _BUSY_JOBS + len(self._reports) - 1, None)
        return self._loop.time() - next(sent, -math.inf) < _JUST_NOW

    def _answer_at_once(self, question: Question) -> bool:
        """Writes to our own store wait for the next step, and share its commit."""
        other = self._role.other_store(question.request)
        if other is None and isinstance(question.request, requests.WRITES):
            return False
        answer = partial(requests.answer_alone, other or self._store, question.request, question.job_id)
        try:
            self._executor.send(reply_to(question, answer))
        except DBAPIError:
            self._loop.call_later(_TICK, self._received, question)
        return True

    def _rung(self) -> None:
        if self._memory:
            self._memory.remote.expect_results()
        self._soon()

    def _soon(self) -> None:
        """Everything that arrives in this turn of the loop goes into one step."""
        if not self._step_due:
            self._step_due = True
            self._loop.call_soon(self._step)

    def _step(self) -> None:
        if self._linger:
            self._linger.cancel()
        self._step_due, self._linger = False, None
        if self._failing or self._over.done():
            return
        try:
            with self._lease.transaction() as db:
                writes = db.writes
                work = self._work(db) if self._worker else None
                if self._beat_due:
                    site.beat(db, datetime.now(UTC), idle=db.writes == writes)
                led_at = time.monotonic()  # under the lock, so before any takeover
        except DeposedError as error:
            self._over.set_exception(error)
        except Exception as error:
            if isinstance(error, DBAPIError):
                log.error("Cannot use the database, and will keep trying: %s", error.orig)
            else:
                log.exception("A step failed. Starting again from the store.")
                if self._memory and (culprit := self._memory.engine.focus):
                    with suppress(DBAPIError), self._store.write() as db:
                        commit.set_aside(db, culprit.record, error)
            self._failing, self._memory = True, None
            self._lease.lose_track()
            if self._draining:
                log.warning("Leaving now. Running tasks carry on, and the next scheduler records how they end.")
                self._over.set_result(None)
        else:
            self._beat_due = False
            if work:
                self._permit(led_at, work[1])
                self._carry_out(*work)
            elif self._draining:
                self._over.set_result(None)

    def _work(self, db: Db) -> tuple[Decisions, Orders, list[Reply]]:
        memory = self._memory or self._remember(db)
        if self._draining:
            memory.engine.drain()
        replies = [reply_to(question, partial(_write, db, question)) for question in self._writes]
        return *memory.step(db, self._lease.revision, self._reports), replies

    def _remember(self, db: Db) -> Memory:
        assert self._worker is not None
        role, supervisor = self._role, replace(self._worker, jobs=list(self._at_worker))
        memory = self._memory = Memory(db, self._lease.revision, role.parallelism, role.duty, supervisor, self._fleet)
        if self._archive:
            adopted = memory.engine.jobs_out().items()
            self._logs.update(
                (job_id, naming.log_name(task, task.try_number))
                for job_id, task in adopted
                if job_id in self._at_worker
            )
        if self._watcher:
            memory.rescan = self._watcher.rescan
            memory.rescan()
        return memory

    def _permit(self, led_at: float, orders: Orders) -> None:
        """Where a scheduler on another host could take over, local tasks run only while this one is known to lead."""
        if self._store.on_server and led_at > self._permitted_at + _TICK / 2:
            self._permitted_at = led_at
            self._executor.send(Orders(stops=orders.stops, permit=led_at + self._store.settings.worker_lease - _MARGIN))

    def _carry_out(self, decisions: Decisions, orders: Orders, replies: list[Reply]) -> None:
        memory = self._memory
        assert memory is not None
        self._reports, self._writes = [], []
        for job_id in orders.committed:
            self._at_worker.pop(job_id, None)
        orders.jobs = [job for job in orders.jobs if job.id not in self._at_worker]
        self._at_worker.update((job.id, self._loop.time()) for job in orders.jobs)
        if orders.jobs or orders.stops or orders.committed:
            self._executor.send(orders)
        for reply in replies:
            self._executor.send(reply)
        memory.remote.committed()
        if self._archive:
            self._archive_logs(self._archive, orders)
        self._role.committed(decisions)

        if self._draining and not self.running_tasks and not memory.outbox.sent:
            self._over.set_result(None)
        elif memory.notices or memory.remote.changed:
            self._soon()
        else:
            self._set_alarm(memory.engine.next_wake())

    def _archive_logs(self, archive: Archive, orders: Orders) -> None:
        self._logs.update((job.id, job.log) for job in orders.jobs if job.log)
        for job_id in orders.committed:
            if name := self._logs.pop(job_id, None):
                archive.keep(name)

    def _set_alarm(self, when: datetime | None) -> None:
        if self._alarm and self._alarm[0] == when:
            return
        if self._alarm:
            self._alarm[1].cancel()
        self._alarm = None
        if when:
            self._alarm = (when, self._loop.call_later((when - datetime.now(UTC)).total_seconds(), self._ring))

    def _ring(self) -> None:
        self._alarm = None
        self._step()

    def _known_files(self) -> dict[str, FileRecord]:
        memory = self._memory
        return memory.loader.files.copy() if memory else {}

    def _files_changed(self, differences: Differences) -> None:
        if self._memory and not self._draining:
            self._memory.loader.apply(differences)
            self._soon()


def _write(db: Db, question: Question) -> Any:
    with db.connection.begin_nested():  # a refusal must not undo the rest of the step
        return requests.answer(db, question.request, question.job_id)
