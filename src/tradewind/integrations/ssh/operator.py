"""A task that runs a command on another machine."""

from base64 import b64encode
from collections.abc import Container, Sequence
from copy import copy
from functools import cached_property
from typing import Any

from tradewind.integrations.ssh.hook import SSHHook
from tradewind.operators.processes import exit_codes
from tradewind.sdk.arguments import NOTSET, InvalidValue
from tradewind.sdk.exceptions import AirflowException, AirflowSkipException
from tradewind.sdk.operator import BaseOperator


def task_hook(given: Any, ssh_conn_id: str | None, **overrides: Any) -> Any:
    """A hook for one task alone, since the one that it was given may serve others too."""
    if not (given or ssh_conn_id):
        raise InvalidValue("The task names no server. Give it ssh_conn_id or ssh_hook.")
    hook = copy(given) if given else SSHHook(ssh_conn_id)
    hook.client = None
    for name, value in overrides.items():
        if value:
            setattr(hook, name, value)
    return hook


class SSHOperator(BaseOperator):
    """Returns the command's output in base64, as Airflow does."""

    template_fields: Sequence[str] = ("command", "environment", "remote_host")
    template_fields_renderers = {"command": "bash"}  # noqa: RUF012
    template_ext: Sequence[str] = (".sh", ".bash", ".csh", ".zsh", ".dash", ".ksh")

    def __init__(
        self,
        *,
        ssh_hook: SSHHook | None = None,
        ssh_conn_id: str | None = None,
        remote_host: str | None = None,
        command: str | None = None,
        conn_timeout: float | None = None,
        cmd_timeout: Any = NOTSET,
        timeout: Any = NOTSET,
        environment: dict[str, str] | None = None,
        get_pty: bool = False,
        banner_timeout: float | None = None,
        skip_on_exit_code: int | Container[int] | None = None,
        **kwargs: Any,
    ) -> None:
        """`timeout` is Airflow 1.10's, and stands for both of the others."""
        super().__init__(**kwargs)
        self.ssh_hook, self.ssh_conn_id, self.remote_host = ssh_hook, ssh_conn_id, remote_host
        self.command, self.environment, self.get_pty = command, environment, get_pty
        self.conn_timeout = conn_timeout or (None if timeout is NOTSET else timeout)
        self.cmd_timeout = timeout if cmd_timeout is NOTSET else cmd_timeout
        self.banner_timeout = banner_timeout
        self.skip_on_exit_code = exit_codes(skip_on_exit_code)

    @cached_property
    def hook(self) -> Any:
        overrides = {name: getattr(self, name) for name in ("remote_host", "conn_timeout", "banner_timeout")}
        return task_hook(self.ssh_hook, self.ssh_conn_id, **overrides)

    def get_ssh_client(self) -> Any:
        return self.hook.get_conn()

    def execute(self, context: Any) -> str:
        if not self.command:
            raise InvalidValue(f"Task {self.task_id!r} has nothing to run. Give it a command.")
        with self.get_ssh_client() as client:
            return b64encode(self.run_ssh_client_command(client, self.command, context)).decode()

    def run_ssh_client_command(self, ssh_client: Any, command: str, context: Any = None) -> bytes:
        limit = {} if self.cmd_timeout is NOTSET else {"timeout": self.cmd_timeout}
        get_pty = self.get_pty or command.startswith("sudo")
        status, output, _ = self.hook.exec_ssh_client_command(ssh_client, command, get_pty, self.environment, **limit)
        if context and self.do_xcom_push:
            context["ti"].xcom_push("ssh_exit", status)
        if status in self.skip_on_exit_code:
            raise AirflowSkipException(f"The SSH command exited with code {status}.")
        if status < 0:
            raise AirflowException("The SSH command gave no exit code: it was killed, or the connection was lost.")
        if status:
            raise AirflowException(f"The SSH command exited with code {status}.")
        return bytes(output)
