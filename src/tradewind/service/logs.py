"""Reading the log of one try."""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tradewind.model import naming
from tradewind.model.errors import NotFoundError
from tradewind.model.records import TaskInstance
from tradewind.model.states import ACTIVE, FINISHED, UNDER_WAY, RunState
from tradewind.service import lookup
from tradewind.service.log_archive import archive_of
from tradewind.store import runs, tasks
from tradewind.store.database import Store

STAMPED = re.compile(
    r"\[(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z)\] ([A-Z]+) - ", re.ASCII
)  # the start of a logged line

_PIECE = 64 * 1024
_POLL_SECONDS = 0.1
_ERROR = re.compile(rb"^\[[^]\n]{1,40}\] (?:ERROR|CRITICAL) - ", re.MULTILINE)
_ERROR_REACH = 64 * _PIECE  # from the end


@dataclass(frozen=True)
class Excerpt:
    pieces: Iterator[bytes]
    end: int  # the offset from which to ask for more
    complete: bool  # there will be no more


class Log:
    """A try's log as far as it has got, to be read a page at a time. A line is known by its offset."""

    def __init__(self, store: Store, task: TaskInstance, try_number: int) -> None:
        try_number = _begun(task, try_number)
        so_far = excerpt(store, task, try_number, 0)
        self.size, self.complete = so_far.end, so_far.complete
        self._path = _path(store, task, try_number)

    def after(self, start: int) -> bytes:
        """Whole lines, unless one line is longer than a page."""
        page = self._read(start, start + _PIECE)
        return page if start + len(page) >= self.size else page[: page.rfind(b"\n") + 1] or page

    def before(self, end: int, most: int = _PIECE) -> bytes:
        page = self._read(max(0, end - most), end)
        return page if end <= most else page[page.find(b"\n", 0, -1) + 1 :]

    def last_error(self) -> int | None:
        tail = self.before(self.size, _ERROR_REACH)
        return max((self.size - len(tail) + found.start() for found in _ERROR.finditer(tail)), default=None)

    def search(self, text: str) -> Iterator[int]:
        """The lines that hold the text, in any case."""
        wanted, start = text.lower(), 0
        while page := self.after(start):
            if wanted in page.decode(errors="replace").lower():
                yield from (offset for offset, line in lines(page, start) if wanted in line.lower())
            start += len(page)

    def _read(self, start: int, end: int) -> bytes:
        end = min(end, self.size)
        return b"".join(_pieces(self._path, start, end)) if start < end else b""


def lines(page: bytes, start: int) -> Iterator[tuple[int, str]]:
    for line in page.splitlines(keepends=True):
        yield start, line.decode(errors="replace").rstrip("\r\n")
        start += len(line)


def read(store: Store, task: TaskInstance, try_number: int | None = None) -> Iterator[bytes]:
    """What a try, by default the latest, has logged so far."""
    try_number = _begun(task, try_number)
    path = _path(store, task, try_number)
    if not path.exists():
        raise NotFoundError(f"Try {try_number} of task {task.task_id!r} has no log: there is no {path}.")
    return _pieces(path, 0)


def excerpt(store: Store, task: TaskInstance, try_number: int, offset: int) -> Excerpt:
    """What a try has logged from `offset` on. A line that is still being written is left for the next excerpt."""
    try_number = _begun(task, try_number)
    complete, path = _has_ended(store, task, try_number), _path(store, task, try_number)
    end = path.stat().st_size if path.exists() else 0
    if end > offset and not complete:
        tail = b"".join(_pieces(path, max(offset, end - _PIECE), end))
        if b"\n" in tail or len(tail) < _PIECE:
            end -= len(tail.rpartition(b"\n")[2])
    return Excerpt(_pieces(path, offset, end), end, complete) if end > offset else Excerpt(iter(()), offset, complete)


def follow(store: Store, task: TaskInstance, try_number: int | None = None) -> Iterator[bytes]:
    """The log as it grows, until the try ends. By default the try in progress, or the one that the task waits for."""
    between_tries = task.state not in FINISHED | UNDER_WAY and not task.mid_try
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


def _begun(task: TaskInstance, try_number: int | None) -> int:
    if not task.try_number:
        raise NotFoundError(f"Task {task.task_id!r} has no log, as it has not been run. Its state is {task.state}.")
    if try_number and try_number > task.try_number:
        raise lookup.no_try(task, try_number)
    return try_number or task.try_number


def _path(store: Store, task: TaskInstance, try_number: int) -> Path:
    name = naming.log_name(task, try_number)
    if (archive := archive_of(store)) and not (task.launch and try_number == task.try_number):  # it is being written
        archive.restore(name)
    return store.settings.log_folder / name


def _pieces(path: Path, offset: int, end: int | None = None) -> Iterator[bytes]:
    with path.open("rb") as log:
        log.seek(offset)
        while piece := log.read(_PIECE if end is None else min(_PIECE, end - log.tell())):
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
