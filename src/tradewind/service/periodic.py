"""Duties that a scheduler or a server repeats beside its own work."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Thread

from sqlalchemy.exc import DBAPIError

log = logging.getLogger(__name__)

_SOON = 1  # the most seconds until the first turn, and between looks at whether it is this process's
_GRACE = 5  # for a turn that is under way at the end


@contextmanager
def repeating(
    what: str, seconds: float, duty: Callable[[], None], when: Callable[[], bool] = lambda: True
) -> Iterator[None]:
    """On a thread of its own, so that a slow one holds up nothing else. A turn that is due waits for `when`."""
    stopping = Event()

    def repeat() -> None:
        pause = soon = min(seconds, _SOON)
        while not stopping.wait(pause):
            pause = seconds
            try:
                if when():
                    duty()
                else:
                    pause = soon
            except DBAPIError as error:
                log.warning("Cannot %s while the database is away: %s", what, error.orig)
            except Exception:
                log.exception("Failed to %s, and will try again.", what)

    thread = Thread(target=repeat, name=what, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join(_GRACE)
