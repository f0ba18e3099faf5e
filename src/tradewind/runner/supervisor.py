"""Runs all of a host's jobs. It outlives the scheduler, and keeps each result until it has been committed."""

import asyncio
import fcntl
import logging
import math
import os
import resource
import secrets
import shutil
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path

import uvloop
from msgspec import Raw, msgpack

from tradewind.model.environment import ADDRESS_VARIABLE
from tradewind.model.jobs import Job, Launch, NotStarted, Result, Watch
from tradewind.model.requests import Mask, WhyStopped
from tradewind.model.states import TaskState
from tradewind.runner import trees
from tradewind.runner.channel import take_standard_input
from tradewind.runner.link import Link
from tradewind.runner.logbook import LOCK, Logbook
from tradewind.runner.messages import (
    Abandon,
    Ask,
    Attach,
    FromScheduler,
    Orders,
    Printed,
    Question,
    Reply,
    Report,
    Welcome,
)
from tradewind.runner.nursery import Nursery
from tradewind.runner.processes import Process
from tradewind.runner.supervision import Attempt, TriggerHost, Workshop

_LONGEST_PAUSE = 3600  # seconds, as a paused task keeps its memory and its locks
_CRASHES_KEPT = 100  # as the next may crash too, before a scheduler has heard from it
_CALLERS = msgpack.Decoder(FromScheduler | Ask)
Caller = Link[FromScheduler | Ask]


class Supervisor:
    def __init__(self, logbook: Logbook, *, private: bool) -> None:
        self.logbook = logbook
        self.finished = asyncio.Event()
        self._private = private  # it serves one command, and its jobs end with that command
        self._scheduler: Caller | None = None
        self._workshop: Workshop | None = None
        self._processes: dict[str, Process] = {}
        self._attempts: dict[str, Attempt] = {}
        self._watches: dict[str, TriggerHost] = {}
        self._hosts: dict[tuple[str, str | None], TriggerHost] = {}
        self._questions: dict[int, tuple[Question, Caller]] = {}
        self._numbers = count()
        self._permit = math.inf
        self._lapse: asyncio.TimerHandle | None = None

    def accept(self, connection: socket.socket) -> None:
        caller: Caller = Link(
            connection, _CALLERS, lambda message: self._received(caller, message), lambda: self._lost(caller)
        )

    def terminate(self) -> None:
        """A scheduler that is there decides for itself what a signal means."""
        if self._scheduler is None:
            self._stop_all()

    async def close(self) -> None:
        if self._workshop:
            self._workshop.nursery.close()
        for _ in range(200):
            if not self._processes:
                return
            await asyncio.sleep(0.005)
        trees.kill_descendants(os.getpid())

    def _received(self, caller: Caller, message: FromScheduler | Ask) -> None:
        if isinstance(message, Ask):
            self._ask(caller, message)
        elif isinstance(message, Attach) and self._may_attach(message):
            self._attach(caller, message)
        elif isinstance(message, Abandon) and message.key == self.logbook.key:
            self.terminate()
        elif caller is not self._scheduler:
            caller.close()
        elif isinstance(message, Orders):
            self._obey(message)
        elif isinstance(message, Reply) and message.number in self._questions:
            self._questions.pop(message.number)[1].send(message)

    def _may_attach(self, config: Attach) -> bool:
        if self._workshop is None:
            return self._scheduler is None and config.key in ("", self.logbook.key)
        current = self._workshop.config.generation if self._scheduler else 0
        return config.key == self.logbook.key and config.generation >= current and not self.finished.is_set()

    def _attach(self, caller: Caller, config: Attach) -> None:
        if self._scheduler:
            self._scheduler.close()
        if self._workshop:
            self._workshop.nursery.close()
        self._scheduler = caller
        config.environment[os.fsencode(ADDRESS_VARIABLE)] = os.fsencode(self.logbook.address)
        self._workshop = Workshop(config, Nursery(self._processes, config), self._report, self._echo)
        results = self.logbook.results
        jobs = [*self._attempts, *self._watches, *results]
        caller.send(Welcome(self.logbook.worker, jobs, self.logbook.predecessors))
        for job_id, result in results.items():
            caller.send(Report(job_id, result))
        for question, _ in self._questions.values():
            caller.send(question)

    def _lost(self, caller: Caller) -> None:
        self._questions = {number: each for number, each in self._questions.items() if each[1] is not caller}
        if caller is self._scheduler or self._workshop is None:
            self._scheduler = None
            for job_id in list(self._watches):  # the next scheduler starts them again
                self._stop(job_id, None)
                del self.logbook.results[job_id]
            if self._private:
                self._stop_all()
            self._finish_if_idle()

    def _obey(self, orders: Orders) -> None:
        for job_id in orders.committed:
            self.logbook.results.pop(job_id, None)
        deadlines = {job_id: stop_at for job_id, stop_at, _ in orders.leases}
        for job in orders.jobs:
            if job.id in self._attempts or job.id in self._watches or job.id in self.logbook.results:
                continue
            if isinstance(job.work, Launch) and time.monotonic() > deadlines.get(job.id, self._permit):
                self._report(job.id, NotStarted("It reached its supervisor too late to be started safely."))
            else:
                self._start(job)
        for job_id, state in orders.stops:
            self._stop(job_id, state)
        for job_id, stop_at, kill_at in orders.leases:
            if job_id in self._attempts:
                self._attempts[job_id].keep_until(stop_at, kill_at)
        if orders.permit:  # after the stops, so that a task that has been given up does not run again
            if (left := orders.permit - time.monotonic()) > 0:
                self._set_paused(False)
            self._permit = orders.permit
            self._on_lapse(left, self._pause)

    def _pause(self) -> None:
        """From here a partition looks like an outage. Killing would be safe too, but would make outages cost tries."""
        self._set_paused(True)
        self._on_lapse(_LONGEST_PAUSE, self._stop_all)

    def _set_paused(self, paused: bool) -> None:
        for attempt in list(self._attempts.values()):
            attempt.set_paused(paused)

    def _on_lapse(self, seconds: float, action: Callable[[], None]) -> None:
        if self._lapse:
            self._lapse.cancel()
        self._lapse = asyncio.get_running_loop().call_later(seconds, action)

    def _start(self, job: Job) -> None:
        assert self._workshop is not None
        if not isinstance(job.work, Watch):
            self._attempts[job.id] = Attempt(self._workshop, job)
            self._workshop.nursery.serve(self._attempts[job.id])
        elif (host := self._hosts.get((job.code.path, job.code.digest))) and host.jobs:
            self._watches[job.id] = host
            host.add(job)
        else:
            self._hosts = {code: each for code, each in self._hosts.items() if each.jobs}
            self._hosts[job.code.path, job.code.digest] = self._host([job], suspected=False)

    def _host(self, jobs: list[Job], *, suspected: bool = True) -> TriggerHost:
        assert self._workshop is not None
        host = TriggerHost(self._workshop, jobs, self._host, suspected=suspected)
        self._watches.update(dict.fromkeys(host.jobs, host))
        self._workshop.nursery.serve(host)
        return host

    def _stop(self, job_id: str, state: TaskState | None) -> None:
        if job_id in self._attempts:
            self._attempts[job_id].stop(state)
        elif job_id in self._watches:
            self._watches[job_id].cancel(job_id, for_good=self._scheduler is not None)

    def _stop_all(self) -> None:
        for job_id in list(self._attempts):
            self._stop(job_id, None)

    def _report(self, job_id: str, result: Result) -> None:
        self.logbook.results[job_id] = result
        if self._scheduler:
            self._scheduler.send(Report(job_id, result))
        self._attempts.pop(job_id, None)
        self._watches.pop(job_id, None)
        self._finish_if_idle()

    def _echo(self, job_id: str, text: str) -> None:
        if self._scheduler:
            self._scheduler.send(Printed(job_id, text))

    def _ask(self, caller: Caller, ask: Ask) -> None:
        process, request = self._processes.get(ask.token), ask.request
        if process is None:
            caller.close()
        elif isinstance(request, Mask):
            process.output.masker.add(filter(None, request.secrets))
            caller.send(Reply(0))
        elif isinstance(request, WhyStopped):
            attempt = self._attempts.get(process.job_id or "")
            caller.send(Reply(0, Raw(msgpack.encode(attempt and attempt.stopped_as))))
        else:
            question = Question(next(self._numbers), process.job_id, request)
            self._questions[question.number] = (question, caller)
            if self._scheduler:
                self._scheduler.send(question)

    def _finish_if_idle(self) -> None:
        if self._scheduler is None and not self._attempts:
            self.finished.set()


async def supervise(folder: Path, first_caller: socket.socket, *, private: bool) -> None:
    # Not in the home, whose path may be too long for a socket. Tasks that run as other users must be able to
    # connect, so what guards it is the key of a scheduler and the token of a process.
    place = Path(tempfile.mkdtemp(prefix="tradewind-", dir="/tmp"))
    place.chmod(0o711)
    listener = socket.create_server(str(place / "socket"), family=socket.AF_UNIX, backlog=4096)
    (place / "socket").chmod(0o666)

    previous = Logbook.read(folder)
    logbook = Logbook(str(place / "socket"), secrets.token_hex(16), f"{socket.gethostname()}/{secrets.token_hex(4)}")
    if previous:
        logbook.results = previous.results
        if previous.complete:
            logbook.worker, logbook.predecessors = previous.worker, previous.predecessors
        elif not previous.answers():  # if it does, this folder is a copy of a living supervisor's
            # It crashed, and none of its tasks may still be running when they are tried again.
            trees.kill_marked(ADDRESS_VARIABLE, previous.address)
            logbook.predecessors = (previous.worker, *previous.predecessors[:_CRASHES_KEPT])
            shutil.rmtree(Path(previous.address).parent, ignore_errors=True)
    _save(logbook, folder)

    loop, supervisor = asyncio.get_running_loop(), Supervisor(logbook, private=private)
    loop.add_signal_handler(signal.SIGTERM, supervisor.terminate)
    loop.add_reader(listener, lambda: supervisor.accept(listener.accept()[0]))
    supervisor.accept(first_caller)
    await supervisor.finished.wait()

    loop.remove_reader(listener)
    listener.close()
    shutil.rmtree(place)
    await supervisor.close()
    logbook.complete = True
    _save(logbook, folder)


def _save(logbook: Logbook, folder: Path) -> None:
    """Waits out a full disk: without the results in it, tasks that have succeeded would be tried again."""
    while folder.exists():
        try:
            logbook.write(folder)
            break
        except OSError as error:
            logging.error("Cannot write to %s, and will keep trying: %s", folder, error.strerror)
            time.sleep(1)


def main() -> None:
    """The first scheduler's connection arrives as standard input."""
    folder = Path(sys.argv[1])
    logging.basicConfig(format="[%(asctime)s] %(levelname)s - %(message)s")
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(10240, hard) if hard >= 0 else 10240), hard))
    with (folder / LOCK).open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # a predecessor may still be on its way out
        uvloop.run(supervise(folder, take_standard_input(), private="--private" in sys.argv))


if __name__ == "__main__":
    main()
