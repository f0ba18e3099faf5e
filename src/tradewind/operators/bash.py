"""Tasks that run a shell command."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Container, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from tradewind.operators.processes import SubprocessHook, SubprocessResult, ending, exit_codes
from tradewind.sdk.context import Context, context_to_airflow_vars
from tradewind.sdk.exceptions import AirflowException, AirflowFailException, AirflowSkipException
from tradewind.sdk.operator import BaseOperator
from tradewind.sdk.sensor import BaseSensorOperator

LONGEST_ARGUMENT = 100_000  # bytes; Linux refuses a single argument of more than 128 KiB


class _Shell(BaseOperator):
    bash_command: str
    output_encoding: str

    @cached_property
    def subprocess_hook(self) -> SubprocessHook:
        return SubprocessHook()

    def on_kill(self) -> None:
        self.subprocess_hook.send_sigterm()

    def _run_shell(self, env: Mapping[str, str] | None, cwd: str | None = None) -> SubprocessResult:
        if not isinstance(self.bash_command, str):
            raise TypeError(f"bash_command is {self.bash_command!r}. It has to be text.")
        for name, value in (env or {}).items():
            if not isinstance(value, str | bytes | os.PathLike):
                raise TypeError(f"env[{name!r}] is of type {type(value).__name__}. Environment variables are text.")

        def run(*arguments: str) -> SubprocessResult:
            # Found here, because `env` may have no PATH.
            command = [shutil.which("bash") or "bash", *arguments]
            return self.subprocess_hook.run_command(
                command=command, env=env, output_encoding=self.output_encoding, cwd=cwd
            )

        self.log.info("Running: %s", self.bash_command)
        script = os.fsencode(self.bash_command)
        if len(script) <= LONGEST_ARGUMENT:
            return run("-c", self.bash_command)
        with NamedTemporaryFile(suffix=".sh") as file:
            file.write(script)
            file.flush()
            return run(file.name)


class BashOperator(_Shell):
    """Runs a command or a `.sh` template, and returns the last line that it prints."""

    template_fields: Sequence[str] = ("bash_command", "env", "cwd")
    template_fields_renderers = {"bash_command": "bash", "env": "json"}  # noqa: RUF012
    template_ext: Sequence[str] = (".sh", ".bash")
    ui_color = "#f0ede4"

    def __init__(
        self,
        *,
        bash_command: str,
        env: dict[str, str] | None = None,
        append_env: bool = False,
        output_encoding: str = "utf-8",
        skip_on_exit_code: int | Container[int] | None = 99,
        cwd: str | None = None,
        output_processor: Callable[[str], Any] = str,
        skip_exit_code: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.bash_command = bash_command
        self.env = env
        self.append_env = append_env
        self.output_encoding = output_encoding
        self.skip_on_exit_code = exit_codes(skip_on_exit_code if skip_exit_code is None else skip_exit_code)
        self.cwd = cwd
        self.output_processor = output_processor

    def get_env(self, context: Context) -> dict[str, str]:
        inherited = os.environ if self.env is None or self.append_env else {}
        about_task = context_to_airflow_vars(context or {}, in_env_var_format=True)
        return {**inherited, **(self.env or {}), **about_task}

    def execute(self, context: Context) -> Any:
        if self.cwd is not None and not Path(self.cwd).is_dir():
            raise AirflowException(f"cwd is {str(self.cwd)!r}, which is not a folder. Create it, or leave cwd out.")
        result = self._run_shell(self.get_env(context), self.cwd)
        if result.exit_code in self.skip_on_exit_code:
            raise AirflowSkipException(f"The command {ending(result.exit_code)}, which means skip.")
        if result.exit_code:
            raise AirflowException(f"Bash command failed: it {ending(result.exit_code)}.")
        return self.output_processor(result.output)


class BashSensor(_Shell, BaseSensorOperator):
    """Waits until a command succeeds. With `retry_exit_code`, any other failure is final."""

    template_fields: Sequence[str] = ("bash_command", "env")

    def __init__(
        self,
        *,
        bash_command: str,
        env: dict[str, str] | None = None,
        output_encoding: str = "utf-8",
        retry_exit_code: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.bash_command = bash_command
        self.env = env
        self.output_encoding = output_encoding
        self.retry_exit_code = retry_exit_code

    def poke(self, context: Context) -> bool:
        code = self._run_shell(self.env).exit_code
        if code and self.retry_exit_code not in (None, code):
            raise AirflowFailException(f"The command {ending(code)}, and retry_exit_code is {self.retry_exit_code}.")
        return code == 0
