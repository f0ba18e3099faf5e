"""The file in which a supervisor says where it listens and, when it leaves, what it had not yet handed over."""

import os
from pathlib import Path
from typing import Self

from msgspec import Struct, json

from tradewind.model.jobs import Result

_NAME = "supervisor.json"


class Logbook(Struct):
    address: str
    key: str
    worker: str
    results: dict[str, Result] = {}
    complete: bool = False  # it left in good order, so every job that it began is committed or among `results`

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        try:
            return json.decode((folder / _NAME).read_bytes(), type=cls)
        except FileNotFoundError:
            return None

    def write(self, folder: Path) -> None:
        """Durably: after a power cut, an old `complete` would have a task that had begun taken for one that had not."""
        draft = folder / f"{_NAME}.new"
        draft.touch(0o600)
        draft.write_bytes(json.encode(self))
        _sync(draft)
        draft.replace(folder / _NAME)
        _sync(folder)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
