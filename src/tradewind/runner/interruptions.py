"""The supervisor's two signals, raised as exceptions in the main thread."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

from tradewind.sdk.exceptions import AirflowTaskTerminated, AirflowTaskTimeout

happened = False


@contextmanager
def interruptible(timeout_message: str) -> Iterator[None]:
    def interrupt(number: int, _: object) -> None:
        global happened
        happened = True
        if number == signal.SIGTERM:
            raise AirflowTaskTerminated("The task was stopped (SIGTERM).")
        raise AirflowTaskTimeout(timeout_message)

    # SIGALRM is left to users' code.
    signal.signal(signal.SIGUSR1, interrupt)
    signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
