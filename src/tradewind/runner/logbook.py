"""The file in which a supervisor says where it listens and, when it leaves, what it had not yet handed over."""

import fcntl
import os
import socket
from pathlib import Path
from typing import Self

from msgspec import Struct, json

from tradewind.model.jobs import Result

_NAME = "supervisor.json"
LOCK = "supervisor.lock"  # held by the folder's supervisor while it lives


class Logbook(Struct):
    address: str
    key: str
    worker: str
    results: dict[str, Result] = {}
    complete: bool = False  # it left in good order, so every job that it began is committed or among `results`
    predecessors: tuple[str, ...] = ()  # see `Welcome`

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        try:
            return json.decode((folder / _NAME).read_bytes(), type=cls)
        except FileNotFoundError:
            return None

    def answers(self) -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(self.address) == 0

    def write(self, folder: Path) -> None:
        """Durably: after a power cut, an old `complete` would have a task that had begun taken for one that had not."""
        draft = folder / f"{_NAME}.new"
        draft.touch(0o600)
        draft.write_bytes(json.encode(self))
        _sync(draft)
        draft.replace(folder / _NAME)
        _sync(folder)


def is_held(folder: Path) -> bool:
    with (folder / LOCK).open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
