"""Runs jobs on this machine, under a supervisor that it starts if there is none."""

import os
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from msgspec import msgpack

from tradewind.compat import shim
from tradewind.executors.base import Listener
from tradewind.model.environment import TOKEN_VARIABLE
from tradewind.runner.channel import frame
from tradewind.runner.link import Link
from tradewind.runner.logbook import Logbook, is_held
from tradewind.runner.messages import Abandon, Attach, Orders, Reply, ToScheduler
from tradewind.settings import Settings

_JOBS_PER_MESSAGE = 16
_MESSAGES = msgpack.Decoder(ToScheduler)


class LocalExecutor:
    def __init__(self, settings: Settings, folder: Path, *, private: bool = False, echo: bool = False) -> None:
        """A `private` supervisor ends with its caller, and keeps its logs in `folder` with the rest of its files."""
        self._settings = settings
        self._private = private
        self._folder = folder
        self._log_folder = folder / "logs" if private else settings.log_folder
        self._echo = echo
        self._link: Link[ToScheduler] | None = None
        self._child: subprocess.Popen[bytes] | None = None

    def connect(self, generation: int, listener: Listener) -> None:
        settings = self._settings
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._log_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        environment = self._environment()
        connection, key = self._reach() or (self._start(), "")
        self._link = Link(connection, _MESSAGES, listener, lambda: listener(None))
        self._link.send(
            Attach(
                key=key,
                generation=generation,
                environment=environment,
                folder=str(_working_folder() or settings.home),
                log_folder=str(self._log_folder),
                import_timeout=settings.import_timeout,
                kill_grace=settings.kill_grace,
                overtime=settings.getfloat("core", "task_success_overtime"),
                fresh_interpreter=settings.fresh_interpreter,
                echo=self._echo,
            )
        )

    def send(self, message: Orders | Reply) -> None:
        assert self._link is not None
        while isinstance(message, Orders) and len(message.jobs) > _JOBS_PER_MESSAGE:  # each has its run's conf
            self._link.send(Orders(message.jobs[:_JOBS_PER_MESSAGE], leases=message.leases))
            del message.jobs[:_JOBS_PER_MESSAGE]
        self._link.send(message)

    def close(self) -> None:
        """A supervisor with nothing left to do exits, and this waits for that. One with tasks carries on."""
        if self._link:
            self._link.close()
        if self._child:
            with suppress(subprocess.TimeoutExpired):
                self._child.wait(2)

    def abandon(self) -> None:
        """Have the folder's supervisor, if there is one and it has no scheduler, stop its jobs."""
        if reached := self._reach():
            with suppress(OSError), reached[0] as connection:
                connection.sendall(frame(Abandon(reached[1])))

    def _reach(self) -> tuple[socket.socket, str] | None:
        logbook = Logbook.read(self._folder)
        if logbook is None or logbook.complete or not is_held(self._folder):  # it may be a copy of another's
            return None
        connection = socket.socket(socket.AF_UNIX)
        try:
            if Path(logbook.address).parent.stat().st_uid == os.geteuid():  # and not someone who took its place
                connection.connect(logbook.address)
                return connection, logbook.key
        except (FileNotFoundError, ConnectionError):
            pass
        connection.close()
        return None

    def _start(self) -> socket.socket:
        ours, theirs = socket.socketpair()
        command = [sys.executable, "-P", "-m", "tradewind.runner.supervisor", str(self._folder)]
        with theirs, (self._log_folder / "supervisor.log").open("ab") as log:
            self._child = subprocess.Popen(
                command + ["--private"] * self._private,
                stdin=theirs.fileno(),
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C is for the scheduler alone
            )
        return ours

    def _environment(self) -> dict[bytes, bytes]:
        """This process's own, with the shim in front so that a task's subprocesses find `airflow`."""
        environment = {name: value for name, value in os.environ.items() if name != TOKEN_VARIABLE}
        environment["TRADEWIND_HOME"] = str(self._settings.home)  # it may have been given as a relative path
        commands = shim.write_command(self._folder / "bin").parent
        for name, folder in (("PATH", commands), ("PYTHONPATH", shim.FOLDER)):
            environment[name] = os.pathsep.join(filter(None, [str(folder), environment.get(name)]))
        return {os.fsencode(name): os.fsencode(value) for name, value in environment.items()}


def _working_folder() -> Path | None:
    """None if it has been deleted or cannot be entered, as after `sudo -u` from someone else's home."""
    with suppress(OSError):
        if os.access(folder := Path.cwd(), os.X_OK):
            return folder
    return None
