"""What the commands that run until they are stopped have in common: options, a log and a pid file."""

import fcntl
import json
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import click

from tradewind import settings
from tradewind.cli import options
from tradewind.model.errors import ConflictError, NotFoundError

_FOREGROUND = "Tradewind runs in the foreground. Leave it to systemd, a container or nohup to detach it."
_FORMAT = logging.Formatter("%(asctime)s %(levelname)-7s %(message)s", "%Y-%m-%d %H:%M:%S")
_NEW_FILE = click.Path(dir_okay=False, path_type=Path)

_log = logging.getLogger("tradewind")


class _Stderr(logging.Handler):
    """Looks the stream up each time, because a progress bar replaces it while it is shown."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            print(self.format(record), file=sys.stderr, flush=True)
        except OSError:
            self.handleError(record)


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "timestamp": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "event": record.getMessage(),
        }
        return json.dumps(fields | ({"exception": self.formatException(record.exc_info)} if record.exc_info else {}))


def log_to_stderr(level: str, log_files: Sequence[Path | None] = ()) -> None:
    formatter = _Json() if settings.current().getboolean("logging", "json_logs") else _FORMAT
    _log.setLevel("DEBUG" if click.get_current_context().meta.get("verbose") else level)
    _log.handlers, _log.propagate = [_Stderr()], False
    _log.handlers[0].setFormatter(formatter)
    for path in log_files:
        if path and str(path) != "-":
            _log.addHandler(logging.FileHandler(path, encoding="utf-8"))
            _log.handlers[-1].setFormatter(formatter)


def in_foreground(command: options.Function) -> options.Function:
    """The options of a command that runs until it is stopped."""
    for option in (
        options.refused("--stderr", value=True, because=_FOREGROUND),
        options.refused("--stdout", value=True, because=_FOREGROUND),
        options.refused("-D", "--daemon", because=_FOREGROUND),
        click.option("--pid", type=_NEW_FILE, help="Keep the process id in this file while it runs."),
        click.option("-l", "--log-file", type=_NEW_FILE, help="Also append the log to this file."),
    ):
        command = option(command)
    return command


@contextmanager
def pid_file(path: Path) -> Iterator[None]:
    with path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ConflictError(f"{path} belongs to a process that is running. Give this one another.") from None
        file.truncate(0)
        print(os.getpid(), file=file, flush=True)
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


def pid_in(path: Path) -> int:
    """A file that nobody holds is stale, and its number may be another process's by now."""
    with suppress(FileNotFoundError), path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return int(file.read())
    raise NotFoundError(f"No running process has the pid file {path}. Give the options that it was started with.")
