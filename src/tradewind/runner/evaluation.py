"""Evaluating a DAG file in this process, and telling whether forks may inherit the result."""

import codecs
import io
import os
import sys
import threading
import time
import tokenize
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from msgspec.structs import replace

from tradewind.model.jobs import Loaded, LoadError
from tradewind.runner.client import Client
from tradewind.runner.freshness import digest
from tradewind.runner.interruptions import Interruptible
from tradewind.runner.messages import Evaluated
from tradewind.runner.tracking import Tracker, replaced
from tradewind.sdk import dagfile, site
from tradewind.sdk.dag import DAG
from tradewind.sdk.describe import describe
from tradewind.sdk.discovery import is_zip
from tradewind.sdk.mapping import MappedOperator

_OWN_CODE = (str(Path(__file__).parents[1]), "<frozen importlib")


class Evaluation:
    def __init__(self, path: str, client: Client) -> None:
        self.path = path
        self.client = client
        self.dags: dict[str, DAG] = {}
        self.inherited = set(sys.modules)
        self._content = b""
        error = None
        started, before = time.monotonic(), descriptors()
        dagfile.prepare_path()
        self._tracker = tracker = Tracker()
        try:
            with tracker.watching(), site.connected(tracker.through(client)), _guarded():
                tracker.depend_on(path)
                self._content = Path(path).read_bytes()
                if self._content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                    raise ValueError("The file is saved as UTF-16, which Python cannot run. Save it as UTF-8.")
                self.dags = dagfile.evaluate(path)
        except BaseException as fault:
            error = load_error(fault, path)
        client.hang_up()
        self.tidy = tracker.changed_nothing()
        shareable = not error and not tracker.drew_randomness and fit_to_fork(before)
        self.summary = Evaluated(digest(self._content), tracker.reads(), time.monotonic() - started, shareable, error)

    def prepare_for_tasks(self) -> None:
        site.masker.mask("")  # compiles its pattern, which each fork would otherwise do
        for dag in self.dags.values():
            for task in dag.task_dict.values():
                if isinstance(task, MappedOperator):
                    task.build_ahead()

    def describe(self) -> Loaded:
        reads = replace(self.summary.reads, content_digest=self._tracker.content_digest())
        loaded = Loaded((), self.summary.error, "", self.summary.digest, reads, tuple(self._tracker.libraries))
        try:
            if not loaded.error:
                loaded.dags = tuple(describe(dag) for dag in self.dags.values())
                loaded.source = self._source()
        except Exception as fault:
            loaded.dags, loaded.error = (), load_error(fault, self.path)
        return loaded

    def _source(self) -> str:
        if not is_zip(self.path):
            encoding, _ = tokenize.detect_encoding(io.BytesIO(self._content).readline)
            return self._content.decode(encoding)
        modules = {dag.fileloc for dag in self.dags.values()}
        return "\n".join(f"# {name}\n{_zipped_source(self.path, name)}" for name in sorted(modules))


def _zipped_source(archive: str, member: str) -> str:
    import zipfile

    return zipfile.Path(archive, member.removeprefix(f"{archive}/")).read_text("utf-8-sig", "replace")


def load_error(fault: BaseException, path: str) -> LoadError:
    """The cause in one line, the line of the file that led to it, and a traceback through users' code alone."""
    report = traceback.TracebackException.from_exception(fault)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(_OWN_CODE)]
    line = next((frame.lineno for frame in reversed(report.stack) if frame.filename.startswith(path)), None)
    if line is None and isinstance(blamed := getattr(fault, "line", None), int):  # found after the file had run
        line = blamed
    message = f"{type(fault).__name__}: {fault}"
    if isinstance(fault, SyntaxError) and fault.filename == path:
        line, message = fault.lineno, f"{type(fault).__name__}: {fault.msg}"
    elif isinstance(fault, SystemExit):
        message = f"The file exited, with status {fault.code!r}, while it was being evaluated."
    return LoadError(_storable(" ".join(message.split())), line, _storable("".join(report.format())))


def descriptors() -> int:
    return len(os.listdir("/dev/fd"))  # noqa: PTH208


def fit_to_fork(descriptors_before: int) -> bool:
    """Whether nothing was left behind that forks would share or lose: a descriptor, a child process or a thread."""
    with suppress(ChildProcessError):
        os.waitpid(-1, os.WNOHANG)
        return False
    if descriptors() > descriptors_before or threading.active_count() > 1:
        return False
    if _system_threads() > 1:  # a BLAS library's threads stop themselves at a fork, and start again when needed
        if not (pid := os.fork()):
            os._exit(0)
        os.waitpid(pid, 0)
    return _system_threads() == 1


def _system_threads() -> int:
    return len(os.listdir("/proc/self/task")) if sys.platform == "linux" else 1  # noqa: PTH208


def _storable(text: str) -> str:
    return site.masker.mask(text).encode(errors="backslashreplace").decode()[-20_000:]


@contextmanager
def _guarded() -> Iterator[None]:
    """Turn a hang or a hard exit into an exception, which has a line number."""
    pid, real_exit = os.getpid(), os._exit

    def leave(status: int) -> NoReturn:
        if evaluating and os.getpid() == pid:
            raise SystemExit(status)
        real_exit(status)

    evaluating = True
    try:
        # A cached module is only checked against its source to the second, which would miss a quick second edit.
        with (
            replaced(sys, "dont_write_bytecode", True),
            replaced(os, "_exit", leave),
            Interruptible("Evaluating the file took longer than dagbag_import_timeout allows."),
        ):
            yield
    finally:
        evaluating = False
