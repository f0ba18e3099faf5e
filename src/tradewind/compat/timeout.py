"""`airflow.utils.timeout`."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from tradewind.sdk.arguments import not_supported
from tradewind.sdk.exceptions import AirflowTaskTimeout


@contextmanager
def timeout(seconds: float = 1, error_message: str = "Timeout") -> Iterator[None]:
    """Raise `AirflowTaskTimeout` inside a block that takes longer than this."""
    if threading.current_thread() is not threading.main_thread():
        not_supported("timeout() outside the main thread", "Give the call itself a timeout.")

    def expire(*_: object) -> None:
        raise AirflowTaskTimeout(error_message)

    handler = signal.signal(signal.SIGALRM, expire)
    outer, _ = signal.setitimer(signal.ITIMER_REAL, seconds)
    if nested := 0 < outer <= seconds:  # an enclosing limit comes first, and stays in charge
        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, outer)
    try:
        yield
    finally:
        if not nested:
            left, _ = signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, handler)
            signal.setitimer(signal.ITIMER_REAL, outer and outer - seconds + left)
