"""Ending or pausing a process together with all that it started."""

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
    _signal_until_none(lambda: descendants(pid))


def pause(pid: int) -> None:
    seen: set[psutil.Process] = set()

    def unseen() -> list[psutil.Process]:
        found = [each for each in _family(pid) if each not in seen]
        seen.update(found)
        return found

    _signal_until_none(unseen, signal.SIGSTOP)


def resume(pid: int) -> None:
    for process in reversed(_family(pid)):
        _signal(process, signal.SIGCONT)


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

    _signal_until_none(marked)


def _family(pid: int) -> list[psutil.Process]:
    try:
        return [psutil.Process(pid), *descendants(pid)]
    except psutil.Error:
        return []


def _signal_until_none(find: Callable[[], list[psutil.Process]], number: signal.Signals = signal.SIGKILL) -> None:
    """One round is not enough: a process can fork between being found and being signalled."""
    deadline = time.monotonic() + _PATIENCE
    while [process for process in find() if _signal(process, number)] and time.monotonic() < deadline:
        time.sleep(0.002)


def _signal(process: psutil.Process, number: signal.Signals) -> bool:
    """Returns whether it was still alive."""
    try:
        alive = process.status() != psutil.STATUS_ZOMBIE
        try:
            process.send_signal(number)
        except psutil.AccessDenied:  # it was started through sudo, for `run_as_user`
            command = ["sudo", "-n", "-u", process.username(), "--", "sh", "-c", f"kill -{number:d} {process.pid}"]
            return subprocess.run(command, capture_output=True).returncode == 0 and alive
    except (psutil.Error, OSError):
        return False
    return alive
