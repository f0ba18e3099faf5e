"""The supervisor's two signals, raised as exceptions in the main thread. SIGALRM is left to users' code."""

import os
import signal

from tradewind.sdk.exceptions import AirflowTaskTerminated, AirflowTaskTimeout

happened = False
_armed: tuple[int, str] | None = None


def install() -> None:
    """Done before forking, as setting a handler costs a fresh fork more than a trivial task does."""
    signal.signal(signal.SIGUSR1, _interrupt)
    signal.signal(signal.SIGTERM, _interrupt)


class Interruptible:
    """Outside such a block, and in forks made within it, SIGTERM ends the process as usual."""

    def __init__(self, timeout_message: str) -> None:
        self._timeout_message = timeout_message

    def __enter__(self) -> None:
        global _armed
        _armed = (os.getpid(), self._timeout_message)

    def __exit__(self, *_: object) -> None:
        global _armed
        _armed = None


def _interrupt(number: int, _: object) -> None:
    global happened
    if _armed and _armed[0] == os.getpid():
        happened = True
        if number == signal.SIGTERM:
            raise AirflowTaskTerminated("The task was stopped (SIGTERM).")
        raise AirflowTaskTimeout(_armed[1])
    if number == signal.SIGTERM:
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
