"""Running a command from a task."""

import os
import signal
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from subprocess import PIPE, STDOUT, Popen
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from tradewind.model.environment import ADDRESS_VARIABLE, TOKEN_VARIABLE
from tradewind.sdk.hook import BaseHook


class SubprocessResult(NamedTuple):
    exit_code: int
    output: str  # the last line


class SubprocessHook(BaseHook):
    """Runs one command at a time, and copies what it prints into the log."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.sub_process: Popen[bytes] | None = None

    def run_command(
        self,
        command: Sequence[str],
        env: Mapping[str, str] | None = None,
        output_encoding: str = "utf-8",
        cwd: str | None = None,
    ) -> SubprocessResult:
        """`env` replaces the environment. Without `cwd`, the command runs in an empty folder that is then removed."""
        if env is not None:
            marks = {name: os.environ[name] for name in (ADDRESS_VARIABLE, TOKEN_VARIABLE) if name in os.environ}
            env = {**env, **marks}
        with working_directory(cwd) as folder:
            # A session of its own lets `send_sigterm` reach the command's children too.
            process = Popen(command, stdout=PIPE, stderr=STDOUT, cwd=folder, env=env, start_new_session=True)
            self.sub_process = process
            assert process.stdout is not None
            line = ""
            with process.stdout:
                for raw in process.stdout:
                    line = raw.decode(output_encoding, "backslashreplace").rstrip()
                    self.log.info("%s", line)
            return SubprocessResult(process.wait(), line)

    def send_sigterm(self) -> None:
        if self.sub_process is not None:
            with suppress(ProcessLookupError):
                os.killpg(self.sub_process.pid, signal.SIGTERM)


@contextmanager
def working_directory(cwd: str | None = None) -> Iterator[str]:
    if cwd is not None:
        yield cwd
        return
    with TemporaryDirectory(prefix="tradewind-", ignore_cleanup_errors=True) as folder:
        yield folder


def exit_codes(codes: int | Container[int] | None) -> Container[int]:
    if codes is None:
        return []
    return [codes] if isinstance(codes, int) else codes


def ending(exit_code: int) -> str:
    """How a process ended, to follow its name in a sentence."""
    if exit_code < 0:
        return f"was killed by signal {-exit_code} ({signal.strsignal(-exit_code)})"
    return f"exited with code {exit_code}"
