"""Reading the log of one try."""

import time
from collections.abc import Iterator
from pathlib import Path

from tradewind.model import naming
from tradewind.model.errors import NotFoundError
from tradewind.model.records import TaskInstance
from tradewind.model.states import ACTIVE, FINISHED, RunState
from tradewind.store import runs, tasks
from tradewind.store.database import Store

_PIECE = 64 * 1024
_POLL_SECONDS = 0.1


def read(store: Store, task: TaskInstance, try_number: int | None = None) -> Iterator[bytes]:
    """What a try, by default the latest, has logged so far."""
    try_number = try_number or task.try_number
    if not task.try_number:
        raise NotFoundError(f"Task {task.task_id!r} has no log, as it has not been run. Its state is {task.state}.")
    if try_number > task.try_number:
        raise NotFoundError(f"Task {task.task_id!r} has no try {try_number}. Its latest is {task.try_number}.")
    path = _path(store, task, try_number)
    if not path.exists():
        raise NotFoundError(f"Try {try_number} of task {task.task_id!r} has no log: there is no {path}.")
    return _pieces(path, 0)


def follow(store: Store, task: TaskInstance, try_number: int | None = None) -> Iterator[bytes]:
    """The log as it grows, until the try ends. By default the try in progress, or the one that the task waits for."""
    between_tries = task.state not in FINISHED and not task.mid_try
    try_number = try_number or task.try_number + between_tries
    if _has_ended(store, task, try_number):
        yield from read(store, task, min(try_number, task.try_number) if between_tries else try_number)
        return
    path, offset, ended = _path(store, task, try_number), 0, False
    while not ended:
        ended = _has_ended(store, task, try_number)  # asked before reading, so that the last lines are not missed
        for piece in _pieces(path, offset) if path.exists() else ():
            offset += len(piece)
            yield piece
        time.sleep(0 if ended else _POLL_SECONDS)


def _path(store: Store, task: TaskInstance, try_number: int) -> Path:
    return store.settings.log_folder / naming.log_name(task, try_number)


def _pieces(path: Path, offset: int) -> Iterator[bytes]:
    with path.open("rb") as log:
        log.seek(offset)
        while piece := log.read(_PIECE):
            yield piece


def _has_ended(store: Store, task: TaskInstance, try_number: int) -> bool:
    """True also of a try that will never begin."""
    with store.read() as db:
        run, now = runs.get(db, task.run), tasks.get(db, task)
    if run is None or now is None:  # a backfill's run gets its instances when it starts
        return run is None or run.state is not RunState.QUEUED
    if now.try_number > try_number:
        return True
    if now.launch:
        return False
    return now.state in FINISHED or run.state not in ACTIVE or (now.try_number == try_number and not now.mid_try)
