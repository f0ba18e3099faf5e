"""Capturing what a process writes, with its secrets masked."""

import asyncio
import codecs
import logging
import os
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from tradewind.model.masking import Masker

log = logging.getLogger(__name__)

_READ_SIZE = 64 * 1024
_TAIL_SIZE = 4000
_Decoder = codecs.getincrementaldecoder("utf-8")


class Output:
    """Reads a pipe. The text goes to `sink` if there is one, and its end is kept to explain a crash."""

    def __init__(self, pipe: int, masker: Masker) -> None:
        self.masker = masker
        self.sink: Callable[[str], None] | None = None
        self.tail = ""
        self._pipe: int | None = pipe
        self._decoder = _Decoder("backslashreplace")
        self._held_back = ""
        self._loop = asyncio.get_running_loop()
        os.set_blocking(pipe, False)
        self._loop.add_reader(pipe, self._read)

    def drain(self) -> None:
        """Take what has been written so far. A child that goes on writing cannot keep this from returning."""
        for _ in range(16):
            if not self._read():
                return

    def flush(self) -> None:
        """Give the sink the last that it gets."""
        self.drain()
        self._emit(self._held_back + self._decoder.decode(b"", final=True))
        self._held_back, self.sink = "", None

    def close(self) -> None:
        self.flush()
        self._stop_reading()

    def _read(self) -> bool:
        if self._pipe is None:
            return False
        try:
            data = os.read(self._pipe, _READ_SIZE)
        except BlockingIOError:
            return False
        if not data:
            self._stop_reading()
            return False
        text, self._held_back = self.masker.split(self._held_back + self._decoder.decode(data))
        self._emit(text)
        return True

    def _emit(self, text: str) -> None:
        if text:
            self.tail = (self.tail + text[-_TAIL_SIZE:])[-_TAIL_SIZE:]
            if self.sink:
                self.sink(text)

    def _stop_reading(self) -> None:
        if self._pipe is not None:
            self._loop.remove_reader(self._pipe)
            os.close(self._pipe)
            self._pipe = None


class LogFile:
    """A log that cannot be written, as on a full disk, is reported and does not fail its task."""

    def __init__(self, path: str, echo: Callable[[str], None] | None = None) -> None:
        self._path = path
        self._echo = echo
        self._descriptor: int | None = None
        self._line_open = False
        self._failed = False
        self._unwritten = ""

    @classmethod
    def add_note(cls, path: str, message: str, level: str) -> None:
        file = cls(path)
        file.note(message, level)
        file.close()

    def write(self, text: str, *, lazily: bool = False) -> None:
        self._line_open = not text.endswith("\n")
        if self._echo:
            self._echo(text)
        self._unwritten += text
        if not lazily:
            self.flush()

    def flush(self) -> None:
        text, self._unwritten = self._unwritten, ""
        try:
            if text:
                self._descriptor = open_log(self._path) if self._descriptor is None else self._descriptor
                os.write(self._descriptor, text.encode())
        except OSError as error:
            if not self._failed:
                log.error("Cannot write the log %s: %s", self._path, error)
            self._failed = True

    def note(self, message: str, level: str = "INFO", *, lazily: bool = False) -> None:
        now = datetime.now(UTC).isoformat(timespec="milliseconds").removesuffix("+00:00")
        self.write("\n" * self._line_open + f"[{now}Z] {level} - {message}\n", lazily=lazily)

    def close(self) -> None:
        self.flush()
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None


def open_log(path: str, flags: int = os.O_WRONLY | os.O_APPEND) -> int:
    """Creates it if need be, and its folder."""
    try:
        return os.open(path, flags | os.O_CREAT, 0o600)
    except FileNotFoundError:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        return os.open(path, flags | os.O_CREAT, 0o600)
