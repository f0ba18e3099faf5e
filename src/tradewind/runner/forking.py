"""A fork that skips Python's own tidying up, when there is nothing to tidy.

After `os.fork` the standard library forgets other threads and renews their locks. That copies enough pages to cost a
fifth of a trivial task, and a warm parent has no other threads. Once anything else has asked to hear of forks, this
is plain `os.fork`.
"""

import ctypes
import os
import random
import sys
import threading
from typing import Any

libc = ctypes.PyDLL(None, use_errno=True)  # its calls keep hold of the interpreter's lock

_register_at_fork = os.register_at_fork
_quick = False
_generator: random.Random = random.seed.__self__  # type: ignore[attr-defined]
_reseed = super(random.Random, _generator).seed  # the part that is written in C


def allow_shortcut() -> None:
    """Call this once Tradewind's own modules are imported, and before any of users' are."""
    global _quick
    _quick = sys.platform == "linux" and threading.active_count() == 1
    os.register_at_fork = _register


def _register(**hooks: Any) -> None:
    global _quick
    _quick = False
    _register_at_fork(**hooks)


def fork() -> int:
    """The caller has to be the only thread."""
    pid: int = libc.fork() if _quick else os.fork()
    if pid < 0:
        raise OSError(ctypes.get_errno(), "Cannot fork")
    if not pid:
        if _quick:
            _reseed()
            _generator.gauss_next = None  # type: ignore[attr-defined]
        if numpy_random := sys.modules.get("numpy.random"):
            numpy_random.seed()
    return pid
