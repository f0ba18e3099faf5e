"""Every process under a supervisor runs this one loop, and becomes what it is told to.

The first is a fresh interpreter. A fork of it may preload a set of libraries, a fork of that may evaluate a DAG file,
and a fork of that performs one job. Each inherits the work of those before it.
"""

import faulthandler
import gc
import io
import os
import select
import signal
import socket
import sys
import traceback
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

from msgspec import msgpack

from tradewind import compat, settings
from tradewind.model.jobs import Job, Watch
from tradewind.runner import interruptions
from tradewind.runner.channel import Channel
from tradewind.runner.client import Client
from tradewind.runner.evaluation import Evaluation, descriptors, fit_to_fork
from tradewind.runner.logs import log_to_stdout
from tradewind.runner.messages import (
    TOKEN_VARIABLE,
    WARM_COMMAND,
    Evaluate,
    Exited,
    Fork,
    Forked,
    Hold,
    Perform,
    Preload,
    Preloaded,
    Report,
    Retire,
    ToProcess,
)
from tradewind.runner.perform import libc, perform
from tradewind.runner.rehearsal import rehearse
from tradewind.sdk import site

_ORDERS = msgpack.Decoder(ToProcess)
_PR_SET_CHILD_SUBREAPER = 36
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
        self.retiring = False
        self._bell: tuple[int, int] | None = None  # a pipe that SIGCHLD writes to, once there are children
        site.connect(self.client)

    def serve(self) -> None:
        while self.children or not self.retiring:
            if self._bell and self._bell[0] in select.select([self._bell[0], self.channel.socket.fileno()], [], [])[0]:
                self._reap(self._bell[0])
                continue
            message, passed = self.channel.receive()
            match message:
                case Fork():
                    self._fork(message, *passed)
                case Perform(job):
                    self._perform(job)
                    return
                case Evaluate(path):
                    self.evaluation = Evaluation(path, self.client)
                    self.channel.send(self.evaluation.summary)
                case Preload(libraries):
                    self.channel.send(Preloaded(self._preload(libraries)))
                case Retire():
                    self.retiring = True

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

    def _fork(self, order: Fork, channel: int, output: int) -> None:
        if self._bell is None:
            self._prepare_for_children()
        if pid := os.fork():
            self.children[pid] = order.token
            os.close(channel)
            os.close(output)
            self.channel.send(Forked(order.token, pid))
        else:
            self._become_child(order, channel, output)

    def _prepare_for_children(self) -> None:
        self._bell = os.pipe()
        os.set_blocking(self._bell[1], False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(self._bell[1], warn_on_full_buffer=False)
        gc.freeze()  # a collection in a child would otherwise copy every page that holds an object

    def _become_child(self, order: Fork, channel: int, output: int) -> None:
        assert self._bell is not None
        self.children = {}
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.dup2(channel, self.channel.socket.fileno(), inheritable=False)
        os.dup2(output, 1)
        os.dup2(output, 2)
        for descriptor in (*self._bell, channel, output):
            os.close(descriptor)
        self._bell = None
        os.setpgid(0, 0)
        if sys.platform == "linux":  # so that a daemon started from here stays a descendant, and can be stopped
            libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self.client.token = os.environ[TOKEN_VARIABLE] = order.token
        if order.fresh:
            command = ["sudo", "-n", "-E", "-H", "-u", order.sudo, "--", *WARM_COMMAND] if order.sudo else WARM_COMMAND
            os.dup2(self.channel.socket.fileno(), 0)
            os.execvp(command[0], command)
        if numpy_random := sys.modules.get("numpy.random"):  # Python reseeds its own generator
            numpy_random.seed()

    def _reap(self, bell: int) -> None:
        os.read(bell, 4096)
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if token := self.children.pop(ended[0], None):
                    self.channel.send(Exited(token, os.waitstatus_to_exitcode(ended[1])))

    def _perform(self, job: Job) -> None:
        assert self.evaluation is not None
        if isinstance(job.work, Watch):
            import asyncio

            from tradewind.runner.trigger_host import host

            asyncio.run(host(self.channel.socket, job, self.evaluation))
            return
        pid = os.getpid()
        result = perform(job, self.evaluation, lambda outcome: self.channel.send(Hold(outcome)))
        if os.getpid() == pid:  # and not a fork of the task's that has run off the end of its code
            self.channel.send(Report(job.id, result, interruptions.happened))
            if interruptions.happened:  # stay the ancestor of whatever is left, until it has all been killed
                self.channel.receive()


def main() -> NoReturn:
    """The channel to the supervisor arrives as standard input."""
    process = WarmProcess(socket.socket(fileno=os.dup(0)))
    process.channel.socket.setblocking(True)
    with open(os.devnull) as nothing:  # noqa: PTH123
        os.dup2(nothing.fileno(), 0)
    for stream in (sys.stdout, sys.stderr):
        assert isinstance(stream, io.TextIOWrapper)
        stream.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True, write_through=False)
    faulthandler.enable()
    settings.current().check()
    log_to_stdout()
    compat.install()
    for module in _ALMOST_ALWAYS_NEEDED:
        import_module(module)
    rehearse()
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
