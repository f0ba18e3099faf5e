"""Being the site's scheduler: standing by, leading, and stopping when told to."""

import asyncio
import logging
import signal
import socket
from collections.abc import Callable
from contextlib import suppress

import uvloop
from sqlalchemy.exc import OperationalError

from tradewind.engine.decisions import Decisions
from tradewind.engine.shared import Duty
from tradewind.executors import remote
from tradewind.executors.local import LocalExecutor
from tradewind.model.states import UNDER_WAY, RunState, TaskState
from tradewind.scheduler.lease import DeposedError, Lease
from tradewind.scheduler.scheduler import Role, Scheduler
from tradewind.service import upkeep
from tradewind.service.snapshot import parallelism
from tradewind.store.database import Store

log = logging.getLogger(__name__)

_STANDBY_POLL = 0.25


def serve(store: Store) -> None:
    """Schedule until a signal says to stop."""
    with suppress(OSError):
        store.settings.dags_folder.mkdir(parents=True, exist_ok=True)
    with upkeep.of_scheduler(store):
        uvloop.run(Candidate(store, Role(parallelism(store.settings), committed=_narrate)).run())


def follow(store: Store, finished: Callable[[], bool], interrupted: Callable[[], None] = lambda: None) -> bool:
    """Wait until `finished`, running the backfills whenever no scheduler does. Returns False after a signal."""
    candidate = Candidate(store, Role(parallelism(store.settings), Duty.BACKFILLS), interrupted)
    asyncio.run(candidate.run(finished))
    return not candidate.signals


class Candidate:
    """Leads whenever it can. The first signal lets running tasks finish, and the second stops them."""

    def __init__(
        self, store: Store, role: Role, interrupted: Callable[[], None] = lambda: None, *, echo: bool = False
    ) -> None:
        if not store.scratch:
            remote.create_all(store.settings)  # a standby must not find out that it cannot lead only when it has to
        self.signals = 0
        self._store = store
        self._role = role
        self._interrupted = interrupted
        self._echo = echo
        self._guest = role.duty is not Duty.ALL
        self._scheduler: Scheduler | None = None
        self._leaving = False

    async def run(self, finished: Callable[[], bool] | None = None) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self._signalled)
        following = finished and asyncio.create_task(self._leave_when(finished))
        lease = Lease(self._store, guest=self._guest)
        try:
            while await self._stand_by(lease):
                await self._lead(lease)
        finally:
            lease.release()
        if following and following.done():
            following.result()

    def leave(self) -> None:
        self._leaving = True
        if self._scheduler:
            self._scheduler.drain()

    async def _stand_by(self, lease: Lease) -> bool:
        announced = self._guest
        while not self._leaving:
            try:
                if lease.acquire():
                    return True
            except OperationalError as error:
                log.error("Cannot use the database, and will keep trying: %s", error.orig)
                await asyncio.sleep(1)
            if lease.holder and lease.holder.host != socket.gethostname():
                LocalExecutor(self._store.settings, lease.folder).abandon()
            if lease.holder and not announced:
                announced = True
                log.info("Standing by: the scheduler with pid %d on %s leads.", lease.holder.pid, lease.holder.host)
            await asyncio.sleep(_STANDBY_POLL)
        return False

    async def _lead(self, lease: Lease) -> None:
        store = self._store
        executor = LocalExecutor(store.settings, lease.folder, private=bool(store.scratch), echo=self._echo)
        self._scheduler = Scheduler(self._store, lease, executor, self._role)
        if not self._guest:
            log.info("Scheduling the DAGs in %s.", self._store.settings.dags_folder)
        try:
            await self._scheduler.run()
        except DeposedError:
            log.info("Another scheduler has taken over.")
        finally:
            self._scheduler = None

    async def _leave_when(self, finished: Callable[[], bool]) -> None:
        try:
            while True:
                with suppress(OperationalError):
                    if finished():
                        return
                await asyncio.sleep(0.2)
        finally:
            self.leave()

    def _signalled(self) -> None:
        self.signals += 1
        if self.signals == 1:
            self._interrupted()
            if self._scheduler and (running := self._scheduler.running_tasks):
                log.warning("Waiting for %d running tasks to finish. Interrupt again to stop them.", running)
            self.leave()
        elif self._scheduler and self.signals == 2:
            log.warning("Stopping the running tasks.")
            self._scheduler.stop_tasks()
        else:
            raise SystemExit(1)


def _narrate(decisions: Decisions) -> None:
    for task, before in decisions.changed.values():
        if before in UNDER_WAY and task.error and task.state in (TaskState.FAILED, TaskState.UP_FOR_RETRY):
            log.warning("Task %s is %s after try %d: %s", task.task_id, task.state, task.try_number, task.error)
    for run in decisions.ended_runs:
        level = logging.INFO if run.state is RunState.SUCCESS else logging.WARNING
        log.log(level, "Run %s of %s ended in %s.", run.run_id, run.dag_id, run.state)
