"""Ending a process together with all that it started."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

import psutil

_PATIENCE = 1.0


def descendants(pid: int) -> list[psutil.Process]:
    """Each is known by its start time as well as its pid, so it is safe to kill later."""
    try:
        return psutil.Process(pid).children(recursive=True)
    except psutil.Error:
        return []


def kill_descendants(pid: int) -> None:
    _kill_until_none(lambda: descendants(pid))


def kill_group(pid: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)


def kill_marked(variable: str, value: str, also: Iterable[psutil.Process] = ()) -> None:
    """Kill the processes that inherited this variable. That finds those whose ancestors are already gone."""
    spared = {os.getpid(), *(ancestor.pid for ancestor in psutil.Process().parents())}
    known = list(also)

    def marked() -> list[psutil.Process]:
        everyone = psutil.process_iter(["environ"], ad_value={})
        found = [each for each in everyone if (each.info["environ"] or {}).get(variable) == value]
        return [each for each in (*known, *found) if each.pid not in spared]

    _kill_until_none(marked)


def _kill_until_none(find: Callable[[], list[psutil.Process]]) -> None:
    """One round is not enough: a process can fork between being found and being killed."""
    deadline = time.monotonic() + _PATIENCE
    while [process for process in find() if _kill(process)] and time.monotonic() < deadline:
        time.sleep(0.002)


def _kill(process: psutil.Process) -> bool:
    """Returns whether it was still alive."""
    try:
        alive = process.status() != psutil.STATUS_ZOMBIE
        try:
            process.kill()
        except psutil.AccessDenied:  # it was started through sudo, for `run_as_user`
            command = ["sudo", "-n", "-u", process.username(), "--", "sh", "-c", f"kill -KILL {process.pid}"]
            return subprocess.run(command, capture_output=True).returncode == 0 and alive
    except (psutil.Error, OSError):
        return False
    return alive
