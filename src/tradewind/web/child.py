"""The server as a child of `standalone`: started again if it dies, and gone when its parent is, even by kill -9."""

import logging
import os
import signal
import socket
import subprocess
import sys
from threading import Event, Thread

log = logging.getLogger(__name__)

_PAUSE = 1  # seconds before a restart
_LAST_CHANCE = 10  # seconds until a server that has been told to stop is killed


class Child:
    """The child's standard input is a pipe that only the parent can write to, so it ends when the parent does."""

    def __init__(self, listener: socket.socket) -> None:
        self._listener = listener
        self._lifeline, self._held = os.pipe()
        self._stopping = Event()
        self._keeper = Thread(target=self._keep_running, daemon=True)

    def __enter__(self) -> None:
        self._keeper.start()

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        os.close(self._held)
        self._keeper.join()
        os.close(self._lifeline)

    def _keep_running(self) -> None:
        descriptor = self._listener.fileno()
        command = [sys.executable, "-P", "-m", "tradewind", "webserver", "--inherit", str(descriptor)]
        while not self._stopping.is_set():
            # In a session of its own, so that it goes on serving while the scheduler waits for tasks after Ctrl-C.
            status = subprocess.call(command, stdin=self._lifeline, pass_fds=[descriptor], start_new_session=True)
            if not self._stopping.wait(_PAUSE):
                log.warning("The server ended with status %d. Starting it again.", status)


def follow_parent() -> None:
    """In the child."""

    def wait() -> None:
        os.read(0, 1)
        signal.alarm(_LAST_CHANCE)
        os.kill(os.getpid(), signal.SIGTERM)

    Thread(target=wait, daemon=True).start()
