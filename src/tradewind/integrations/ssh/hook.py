"""Connecting to a server, and running a command on it."""

import getpass
import io
import logging
import os
import re
import select
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from tradewind.integrations.clients import extras_of, is_on, library
from tradewind.integrations.ssh import host_keys
from tradewind.sdk.arguments import NOTSET, InvalidValue, not_supported
from tradewind.sdk.connection import Connection
from tradewind.sdk.exceptions import AirflowException
from tradewind.sdk.hook import BaseHook

CLIENT_LIBRARIES = ("paramiko",)
_TIMEOUT = 10
_CHUNK = 65536


class SSHHook(BaseHook):
    """An argument takes the place of the connection's field, and that of what ~/.ssh/config says."""

    conn_name_attr = "ssh_conn_id"
    default_conn_name = "ssh_default"
    conn_type = "ssh"
    hook_name = "SSH"

    def __init__(
        self,
        ssh_conn_id: str | None = None,
        remote_host: str | None = None,
        username: str | None = None,
        password: str | None = None,
        key_file: str | None = None,
        port: int | None = None,
        conn_timeout: float | None = None,
        cmd_timeout: Any = NOTSET,
        keepalive_interval: int = 30,
        banner_timeout: float = 30.0,
        disabled_algorithms: dict[str, list[str]] | None = None,
        ciphers: list[str] | None = None,
        auth_timeout: float | None = None,
        host_proxy_cmd: str | None = None,
        *,
        no_host_key_check: bool | None = None,
        timeout: float | None = None,
    ) -> None:
        super().__init__()
        to = self.get_connection(ssh_conn_id) if ssh_conn_id else Connection()
        self.ssh_conn_id = ssh_conn_id
        self._extra = extra = extras_of(to)
        if no_host_key_check is not None:
            extra["no_host_key_check"] = no_host_key_check
        self.remote_host = remote_host or to.host
        self.port = port or to.port
        self.username = username or to.login
        self.password = password or to.password
        self.key_file = key_file or extra.get("key_file")
        self.conn_timeout = float(conn_timeout or timeout or extra.get("conn_timeout", extra.get("timeout", _TIMEOUT)))
        self.cmd_timeout = to.extra_dejson.get("cmd_timeout", _TIMEOUT) if cmd_timeout is NOTSET else cmd_timeout
        self.keepalive_interval = keepalive_interval
        self.banner_timeout, self.auth_timeout = banner_timeout, auth_timeout
        structured = to.get_extra_dejson(nested=True)
        self.disabled_algorithms = disabled_algorithms or structured.get("disabled_algorithms") or {}
        self.ciphers = ciphers or structured.get("ciphers")
        self.host_proxy_cmd = host_proxy_cmd
        self.client: Any = None

    def get_conn(self) -> Any:
        """A connected `paramiko.SSHClient`: the last one, while that is open."""
        if self.client and (transport := self.client.get_transport()) and transport.is_active():
            return self.client
        if not self.remote_host:
            raise InvalidValue("There is no host to connect to. Give remote_host, or a connection that has a host.")
        if not re.fullmatch(r"[\w:][\w.:%-]*", self.remote_host):  # ~/.ssh/config can put it into a command
            raise InvalidValue(f"{self.remote_host!r} is not a host. Give only its name or address.")
        paramiko = library("paramiko")
        client, policy = paramiko.SSHClient(), host_keys.HostKeyPolicy(self._extra)
        policy.apply_to(client)
        address = self._address()
        try:
            client.connect(
                **address,
                password=self.password or None,
                pkey=self._private_key(),
                passphrase=self._extra.get("private_key_passphrase"),
                look_for_keys=is_on(self._extra.get("look_for_keys", True)),
                compress=is_on(self._extra.get("compress", True)),
                timeout=self.conn_timeout,
                banner_timeout=self.banner_timeout,
                auth_timeout=self.auth_timeout,
                disabled_algorithms=self._disabled(policy),
            )
        except BaseException as error:
            client.close()
            if isinstance(error, paramiko.BadHostKeyException):
                remedy = f"remove the old one from {host_keys.remembered()} or ~/.ssh/known_hosts"
                raise host_keys.changed(error.hostname, error.key, remedy) from None
            error.add_note("This happened while connecting to {username}@{hostname}:{port}.".format(**address))
            raise
        client.get_transport().set_keepalive(self.keepalive_interval)
        self.client = client
        return client

    def _address(self) -> dict[str, Any]:
        paramiko, file = library("paramiko"), Path("~/.ssh/config").expanduser()
        text = file.read_text(encoding="utf-8-sig") if os.path.exists(file) else ""  # noqa: PTH110 - it may be unreadable
        config = paramiko.SSHConfig.from_text(text).lookup(self.remote_host)
        proxy = self.host_proxy_cmd or config.get("proxycommand")
        key_files = [str(Path(self.key_file).expanduser())] if self.key_file else None
        return {
            "hostname": config["hostname"],
            "port": int(self.port or config.get("port", 22)),
            "username": self.username or config.get("user") or getpass.getuser(),
            "key_filename": key_files or list(filter(os.path.exists, config.get("identityfile", ()))),
            "sock": paramiko.ProxyCommand(proxy) if proxy else None,
        }

    def _disabled(self, policy: host_keys.HostKeyPolicy) -> dict[str, list[str]]:
        transport, disabled = library("paramiko").Transport, dict(self.disabled_algorithms)
        disabled["keys"] = [*disabled.get("keys", ()), *policy.unwanted_types(transport._preferred_keys)]
        if self.ciphers:
            disabled["ciphers"] = [*disabled.get("ciphers", ()), *set(transport._preferred_ciphers) - {*self.ciphers}]
        return disabled

    def _private_key(self) -> Any:
        if not (text := self._extra.get("private_key")):
            return None
        paramiko = library("paramiko")
        for kind in (paramiko.Ed25519Key, paramiko.ECDSAKey, paramiko.RSAKey):
            with suppress(paramiko.SSHException, ValueError):
                return kind.from_private_key(io.StringIO(text.strip()), self._extra.get("private_key_passphrase"))
        raise InvalidValue(
            f"The private_key of connection {self.ssh_conn_id!r} cannot be read. Give the whole text of an RSA, "
            "ECDSA or Ed25519 key with its line breaks, and private_key_passphrase if it has one."
        )

    def close_conn(self) -> None:
        if self.client:
            self.client.close()
        self.client = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close_conn()

    def get_tunnel(self, *args: Any, **kwargs: Any) -> Any:
        not_supported("SSHHook.get_tunnel", "Run: tradewind providers install ssh")

    def exec_ssh_client_command(
        self,
        ssh_client: Any,
        command: str,
        get_pty: bool = False,
        environment: Mapping[str, str] | None = None,
        timeout: Any = NOTSET,
    ) -> tuple[int, bytes, bytes]:
        """The exit status, output and errors of a command. It may be silent for at most `timeout` seconds."""
        silence = float((self.cmd_timeout if timeout is NOTSET else timeout) or 0) or None
        self.log.info("Running: %s", command)
        stdin, stdout, _ = ssh_client.exec_command(command, get_pty=get_pty, environment=environment)
        stdin.close()
        with _ended_on_exit(stdout.channel) as channel:
            output, errors = _Stream(self.log, logging.INFO), _Stream(self.log, logging.WARNING)
            while True:
                ended = channel.eof_received or channel.closed  # asked first, so that nothing can follow the last read
                if channel.recv_ready() or channel.recv_stderr_ready():
                    output.add(channel.recv(_CHUNK) if channel.recv_ready() else b"")
                    errors.add(channel.recv_stderr(_CHUNK) if channel.recv_stderr_ready() else b"")
                elif ended or not select.select([channel], [], [], silence)[0]:
                    break
            printed = output.finish(), errors.finish()
            if not (ended and channel.status_event.wait(silence)):
                raise AirflowException(
                    f"The SSH command timed out: it printed nothing for {silence:g} s. Raise cmd_timeout, or set it "
                    "to None."
                )
            return channel.recv_exit_status(), *printed

    def test_connection(self) -> tuple[bool, str]:
        try:
            with self:
                self.get_conn()
        except Exception as error:
            return False, str(error)
        return True, "The server accepted the login."


@contextmanager
def _ended_on_exit(channel: Any) -> Iterator[Any]:
    """A command without a terminal outlives its channel. Paramiko has no call for the signal of RFC 4254, 6.9."""
    with closing(channel):
        try:
            yield channel
        finally:
            if not channel.exit_status_ready():
                request = library("paramiko").Message()
                request.add_byte(library("paramiko.common").cMSG_CHANNEL_REQUEST)
                request.add(channel.remote_chanid, "signal", False, "TERM")
                with suppress(OSError, EOFError):
                    channel.transport._send_user_message(request)


class _Stream:
    """Keeps what a command prints, and logs it by whole lines, so that no character or secret is cut in two."""

    def __init__(self, log: logging.Logger, level: int) -> None:
        self._log, self._level = log, level
        self._data = bytearray()
        self._logged = 0

    def add(self, data: bytes) -> None:
        self._data += data
        if b"\n" in data:
            self._log_up_to(self._data.rindex(b"\n") + 1)

    def finish(self) -> bytes:
        self._log_up_to(len(self._data))
        return bytes(self._data)

    def _log_up_to(self, end: int) -> None:
        for line in self._data[self._logged : end].decode(errors="backslashreplace").splitlines():
            self._log.log(self._level, "%s", line)
        self._logged = end
