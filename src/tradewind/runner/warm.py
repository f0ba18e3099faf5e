"""Every process under a supervisor runs this one loop, and becomes what it is told to.

The first is a fresh interpreter. A fork of it may preload a set of libraries, a fork of that may evaluate a DAG file,
and a fork of that performs one job. Each inherits the work of those before it.
"""

import atexit
import faulthandler
import gc
import io
import logging
import os
import select
import socket
import sys
import threading
import traceback
from importlib import import_module
from typing import NoReturn

from msgspec import msgpack

from tradewind import compat, settings
from tradewind.model.environment import TOKEN_VARIABLE
from tradewind.model.jobs import Job, Watch
from tradewind.runner import forking, interruptions
from tradewind.runner.channel import Channel, frame, take_standard_input
from tradewind.runner.client import Client
from tradewind.runner.evaluation import Evaluation, descriptors, fit_to_fork
from tradewind.runner.logs import log_to_stdout
from tradewind.runner.messages import (
    BIND_NOW,
    WARM_COMMAND,
    Children,
    Evaluate,
    Fork,
    Hold,
    Perform,
    Preload,
    Preloaded,
    Reap,
    Report,
    Retire,
    ToProcess,
)
from tradewind.runner.perform import perform
from tradewind.runner.rehearsal import MAX_REPORT, stage
from tradewind.sdk import site

_ORDERS = msgpack.Decoder(ToProcess)
_PR_SET_CHILD_SUBREAPER = 36
_MOST_DESCRIPTORS = 1024
_SHORTEST_SLEEP, _LONGEST_SLEEP = 0.001, 0.5
_ALMOST_ALWAYS_NEEDED = (
    "pendulum",
    "tradewind.operators.bash",
    "tradewind.operators.decorators",
    "tradewind.operators.empty",
    "tradewind.operators.python",
)


class WarmProcess:
    def __init__(self, connection: socket.socket) -> None:
        self.channel: Channel[ToProcess] = Channel(connection, _ORDERS)
        self.client = Client()
        self.evaluation: Evaluation | None = None
        self.children: dict[int, str] = {}
        self.prepared = False
        self.retiring = False
        site.connect(self.client)

    def serve(self) -> NoReturn:
        """Children are reaped whenever it wakes. A handler for SIGCHLD would cost each of them more than that does."""
        patience = _LONGEST_SLEEP
        while self.children or not self.retiring:
            if self.children and not select.select([self.channel.socket], [], [], patience)[0]:
                patience = min(2 * patience, _LONGEST_SLEEP)
                self._reap({}, {})
                continue
            message, passed = self.channel.receive()
            match message:
                case Fork():
                    self._fork(message, passed)
                case Perform(job):
                    self._perform(job)
                    break
                case Evaluate(path):
                    self.evaluation = Evaluation(path, self.client)
                    interruptions.install()  # the file may have set handlers of its own
                    self.channel.send(self.evaluation.summary)
                case Preload(libraries):
                    self.channel.send(Preloaded(self._preload(libraries)))
                case Reap():
                    patience = _SHORTEST_SLEEP
                case Retire():
                    self.retiring, patience = True, _SHORTEST_SLEEP
        os._exit(0)

    def rehearse(self) -> None:
        """Take some harmless jobs all the way through this process, as its forks will take real ones."""
        real, (theirs, ours) = self.channel, socket.socketpair()
        with theirs, ours, stage() as (self.evaluation, jobs):
            self.channel = Channel(ours, _ORDERS)
            for job in jobs:
                gc.freeze()
                theirs.sendall(frame(Perform(job)))
                self._perform(self.channel.receive()[0].job)  # type: ignore[union-attr]
                theirs.recv(MAX_REPORT)
        self.channel, self.evaluation, self.client.used, self.client.answers = real, None, False, {}

    def _preload(self, libraries: tuple[str, ...]) -> str | None:
        """Returns the first library that cannot be shared, if there is one."""
        before = descriptors()
        for library in libraries:
            try:
                import_module(library)
            except BaseException:
                return library
            if self.client.used or not fit_to_fork(before):
                return library
        return None

    def _fork(self, order: Fork, passed: list[int]) -> None:
        """Each fork makes this process copy again every page that it writes to, so the loop does little else."""
        if self.evaluation and len(order.tokens) > 1 and not self.prepared:  # it is serving many jobs
            self.evaluation.prepare_for_tasks()
            self.prepared = True
        gc.freeze()  # a collection in a child would otherwise copy every page that holds an object
        born, unborn = {}, {}
        for at, token in enumerate(order.tokens):
            try:
                born[token] = forking.fork()
            except OSError:  # out of memory or processes: its channel is closed unread, so its job is sent again
                unborn[token] = 1
                continue
            if not born[token]:
                _inherited, self.children = self.children, {}
                self._become_child(order, at, passed)
                self.serve()  # from here, as returning would free what it inherited, and copy those pages to do so
        for descriptor in passed:
            os.close(descriptor)
        self.children.update(zip(born.values(), born, strict=True))
        self._reap(born, unborn)

    def _become_child(self, order: Fork, at: int, passed: list[int]) -> None:
        os.dup2(passed[2 * at], self.channel.socket.fileno(), inheritable=False)
        os.dup2(passed[2 * at + 1], 1)
        os.dup2(1, 2)
        for descriptor in passed:
            os.close(descriptor)
        os.setpgid(0, 0)
        if sys.platform == "linux":  # so that a daemon started from here stays a descendant, and can be stopped
            forking.libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self.client.token = os.environ[TOKEN_VARIABLE] = order.tokens[at]
        if order.fresh:
            paths = [f"{name}={os.environ[name]}" for name in ("PATH", "PYTHONPATH")]  # sudo resets these even with -E
            sudo = ["sudo", "-n", "-E", "-H", "-u", order.sudo, "--", "env", *paths] if order.sudo else []
            command = [*sudo, *WARM_COMMAND]
            os.dup2(self.channel.socket.fileno(), 0)
            try:
                os.execvp(command[0], command)
            except OSError as error:
                print(f"Cannot run {command[0]}: {error.strerror}.", flush=True)
                os._exit(127)

    def _reap(self, born: dict[str, int], exited: dict[str, int]) -> None:
        while self.children and (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if token := self.children.pop(ended[0], None):
                exited[token] = os.waitstatus_to_exitcode(ended[1])
        if born or exited:
            self.channel.send(Children(born, exited))

    def _perform(self, job: Job) -> None:
        assert self.evaluation is not None
        if isinstance(job.work, Watch):
            import asyncio

            from tradewind.runner.trigger_host import host

            asyncio.run(host(self.channel.socket, job, self.evaluation))
            return
        pid, self.client.answers = os.getpid(), job.answers
        result = perform(job, self.evaluation, lambda outcome: self.channel.send(Hold(outcome)))
        if os.getpid() == pid:  # and not a fork of the task's that has run off the end of its code
            if threading.active_count() == 1:  # free its locks now, as the next task may start before it has gone
                os.closerange(self.channel.socket.fileno() + 1, _MOST_DESCRIPTORS)
            self.channel.send(Report(job.id, result, interruptions.happened))
            if interruptions.happened:  # stay the ancestor of whatever is left, until it has all been killed
                self.channel.receive()


def main() -> NoReturn:
    """The channel to the supervisor arrives as standard input."""
    process = WarmProcess(take_standard_input())
    if os.environ.get(BIND_NOW) == "tradewind":
        del os.environ[BIND_NOW]
    for stream in (sys.stdout, sys.stderr):
        assert isinstance(stream, io.TextIOWrapper)
        stream.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True, write_through=False)
    faulthandler.enable()
    interruptions.install()
    settings.current().check()
    log_to_stdout()
    atexit.unregister(logging.shutdown)  # `perform` calls it where there are handlers that need it
    compat.install()
    for module in _ALMOST_ALWAYS_NEEDED:
        import_module(module)
    process.rehearse()
    forking.allow_shortcut()
    gc.freeze()
    try:
        process.serve()
    except (EOFError, ConnectionError):
        if process.children:  # the supervisor has died, and nobody could record what they go on to do
            import_module("tradewind.runner.trees").kill_descendants(os.getpid())
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


if __name__ == "__main__":
    main()
