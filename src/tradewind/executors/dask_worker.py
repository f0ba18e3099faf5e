"""What a Dask worker is asked to call."""

import atexit
import threading
from functools import cache

from tradewind import settings
from tradewind.executors.worker import Workers
from tradewind.model.tickets import Ticket

_lock = threading.Lock()


def run_ticket(launch: str, token: str, api: str) -> None:
    with _lock:
        workers = _workers()
    workers.run(Ticket(launch, token, api))


@cache
def _workers() -> Workers:
    workers = Workers(settings.current())
    atexit.register(workers.close)
    return workers
