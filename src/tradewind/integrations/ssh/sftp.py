"""Files on a server: a hook, a transfer and a sensor."""

import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from datetime import UTC, datetime
from fnmatch import fnmatch
from itertools import zip_longest
from pathlib import Path, PurePosixPath
from typing import Any
from uuid import uuid4

from tradewind.integrations.ssh.hook import SSHHook
from tradewind.integrations.ssh.operator import task_hook
from tradewind.integrations.waiting import RemoteSensor, note_not_deferred
from tradewind.sdk.arguments import InvalidValue, as_list, moment, not_supported
from tradewind.sdk.callables import determine_kwargs
from tradewind.sdk.exceptions import AirflowException
from tradewind.sdk.operator import BaseOperator
from tradewind.sdk.sensor import PokeReturnValue


class SFTPHook(SSHHook):
    """Its methods share one session, until `close_conn`."""

    default_conn_name = "sftp_default"
    conn_type = "sftp"
    conn_name_attr = "ssh_conn_id"
    hook_name = "SFTP"

    def __init__(
        self,
        ssh_conn_id: str | None = default_conn_name,
        host_proxy_cmd: str | None = None,
        *,
        ssh_hook: Any = None,
        ftp_conn_id: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(None if ssh_hook else ftp_conn_id or ssh_conn_id, host_proxy_cmd=host_proxy_cmd, **kwargs)
        self.ssh_hook = ssh_hook
        self.conn: Any = None

    def get_conn(self) -> Any:
        """A `paramiko.SFTPClient`."""
        if not (self.client and self.conn) or self.conn.sock.closed:
            self.client = self.ssh_hook.get_conn() if self.ssh_hook else super().get_conn()
            self.conn = self.client.open_sftp()
        return self.conn

    def get_managed_conn(self) -> Any:
        return closing(self.get_conn())

    def _stat(self, path: str) -> Any:
        """None only if there is no such file. A lost connection must not look like one."""
        conn = self.get_conn()
        with suppress(FileNotFoundError):
            return conn.stat(path)

    def path_exists(self, path: str) -> bool:
        return self._stat(path) is not None

    def isdir(self, path: str) -> bool:
        return bool((found := self._stat(path)) and stat.S_ISDIR(found.st_mode))

    def isfile(self, path: str) -> bool:
        return bool((found := self._stat(path)) and stat.S_ISREG(found.st_mode))

    def get_mod_time(self, path: str) -> str:
        return _stamp(self.get_conn().stat(path))

    def list_directory(self, path: str) -> list[str]:
        return sorted(self.get_conn().listdir(path))

    def list_directory_with_attr(self, path: str) -> list[Any]:
        return sorted(self.get_conn().listdir_attr(path), key=lambda entry: entry.filename)

    def describe_directory(self, path: str) -> dict[str, dict[str, Any]]:
        return {
            entry.filename: {"size": entry.st_size, "type": "dir" if _is_folder(entry) else "file"}
            | {"modify": _stamp(entry)}
            for entry in self.list_directory_with_attr(path)
        }

    def get_files_by_pattern(self, path: str, fnmatch_pattern: str) -> list[str]:
        return [name for name in self.list_directory(path) if fnmatch(name, fnmatch_pattern)]

    def get_file_by_pattern(self, path: str, fnmatch_pattern: str) -> str:
        return next(iter(self.get_files_by_pattern(path, fnmatch_pattern)), "")

    def mkdir(self, path: str, mode: int = 0o777) -> None:
        self.get_conn().mkdir(path, mode)

    def create_directory(self, path: str, mode: int = 0o777) -> None:
        """With its parents."""
        folder = PurePosixPath(path)
        if folder != folder.parent and not self.isdir(path):
            self.create_directory(str(folder.parent), mode)
            try:
                self.mkdir(path, mode)
            except OSError:
                if not self.isdir(path):  # another task may have made it meanwhile
                    raise

    def delete_file(self, path: str) -> None:
        self.get_conn().remove(path)

    def delete_directory(self, path: str, include_files: bool = False) -> None:
        for entry in self._entries(path) if include_files else ():
            inner = f"{path}/{entry.filename}"
            self.delete_directory(inner, True) if _is_folder(entry) else self.delete_file(inner)
        self.get_conn().rmdir(path)

    def store_file(self, remote_full_path: str, local_full_path: Any, confirm: bool = True) -> None:
        """From a path, or an open binary file."""
        conn = self.get_conn()
        (conn.putfo if hasattr(local_full_path, "read") else conn.put)(
            local_full_path, remote_full_path, confirm=confirm
        )

    def retrieve_file(self, remote_full_path: str, local_full_path: Any, prefetch: bool = True) -> None:
        """Into an open binary file, or to a path. What was there stays until the whole file has arrived."""
        if hasattr(local_full_path, "write"):
            self.get_conn().getfo(remote_full_path, local_full_path, prefetch=prefetch)
            return
        target = Path(local_full_path).resolve()
        draft = target.with_name(f".{uuid4().hex}.part")
        try:
            self.get_conn().get(remote_full_path, str(draft), prefetch=prefetch)
            if target.exists():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)

    def store_directory(self, remote_full_path: str, local_full_path: str, confirm: bool = True) -> None:
        self.create_directory(remote_full_path)
        for local in Path(local_full_path).iterdir():
            store = self.store_directory if local.is_dir() else self.store_file
            store(f"{remote_full_path}/{local.name}", str(local), confirm)

    def retrieve_directory(self, remote_full_path: str, local_full_path: str, prefetch: bool = True) -> None:
        Path(local_full_path).mkdir(parents=True, exist_ok=True)
        for entry in self._entries(remote_full_path):
            retrieve = self.retrieve_directory if _is_folder(entry) else self.retrieve_file
            retrieve(f"{remote_full_path}/{entry.filename}", str(Path(local_full_path, entry.filename)), prefetch)

    def _entries(self, path: str) -> Iterator[Any]:
        for entry in self.list_directory_with_attr(path):
            if "/" in entry.filename:  # it would lead out of the folder
                raise InvalidValue(f"The server lists {entry.filename!r} in {path}, which is not the name of a file.")
            yield entry


def _is_folder(entry: Any) -> bool:
    return stat.S_ISDIR(entry.st_mode)


def _stamp(entry: Any) -> str:
    return datetime.fromtimestamp(entry.st_mtime).strftime("%Y%m%d%H%M%S")


class SFTPOperation:
    PUT = "put"
    GET = "get"
    DELETE = "delete"


class SFTPOperator(BaseOperator):
    """Puts, gets or deletes files or folders. Returns `local_filepath`."""

    template_fields: Sequence[str] = ("local_filepath", "remote_filepath", "remote_host")

    def __init__(
        self,
        *,
        remote_filepath: str | list[str],
        local_filepath: str | list[str] | None = None,
        operation: str = SFTPOperation.PUT,
        ssh_conn_id: str | None = None,
        ssh_hook: SSHHook | None = None,
        sftp_hook: SFTPHook | None = None,
        remote_host: str | None = None,
        confirm: bool = True,
        create_intermediate_dirs: bool = False,
        prefetch: bool = True,
        concurrency: int = 1,
        deferrable: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.operation = operation.lower()
        if self.operation not in (SFTPOperation.PUT, SFTPOperation.GET, SFTPOperation.DELETE):
            raise InvalidValue(f"operation cannot be {operation!r}. Use put, get or delete.")
        if concurrency != 1:
            not_supported(f"concurrency (task {self.task_id!r})", "Map the task over the files.")
        self.local_filepath, self.remote_filepath = local_filepath, remote_filepath
        self.ssh_conn_id, self.remote_host = ssh_conn_id, remote_host
        self.ssh_hook, self.sftp_hook = ssh_hook, sftp_hook
        self.confirm, self.prefetch = confirm, prefetch
        self.create_intermediate_dirs = create_intermediate_dirs
        self.deferrable = deferrable

    def execute(self, context: Any) -> str | list[str] | None:
        note_not_deferred(self, self.deferrable)
        here, there = (list(map(str, as_list(paths))) for paths in (self.local_filepath, self.remote_filepath))
        if len(here) != (needed := 0 if self.operation == SFTPOperation.DELETE else len(there)):
            raise InvalidValue(f"local_filepath has {len(here)} paths, and this {self.operation} takes {needed}.")
        given = getattr(self.sftp_hook, "ssh_hook", None) or self.sftp_hook or self.ssh_hook
        hook = task_hook(given, self.ssh_conn_id, remote_host=self.remote_host)
        with hook if hasattr(hook, "store_file") else SFTPHook(ssh_hook=hook) as sftp:
            sftp.get_conn()
            for local, remote in zip_longest(here, there):
                action = f"{self.operation} {remote}" + (f" (here: {local})" if local else "")
                self.log.info("SFTP: %s", action)
                try:
                    getattr(self, f"_{self.operation}")(sftp, remote, local)
                except OSError as error:  # the server's errors name no file
                    raise AirflowException(f"SFTP could not {action}: {error}") from error
        return self.local_filepath

    def _put(self, sftp: SFTPHook, remote: str, local: str) -> None:
        if self.create_intermediate_dirs:
            sftp.create_directory(str(PurePosixPath(remote).parent))
        (sftp.store_directory if Path(local).is_dir() else sftp.store_file)(remote, local, confirm=self.confirm)

    def _get(self, sftp: SFTPHook, remote: str, local: str) -> None:
        if self.create_intermediate_dirs:
            Path(local).parent.mkdir(parents=True, exist_ok=True)
        (sftp.retrieve_directory if sftp.isdir(remote) else sftp.retrieve_file)(remote, local, prefetch=self.prefetch)

    def _delete(self, sftp: SFTPHook, remote: str, _: None) -> None:
        with suppress(FileNotFoundError):  # so that a retry can succeed
            if _is_folder(sftp.get_conn().lstat(remote)):
                sftp.delete_directory(remote, include_files=True)
            else:
                sftp.delete_file(remote)


class SFTPSensor(RemoteSensor):
    """Waits for a path, or for a file in it that matches `file_pattern`."""

    template_fields: Sequence[str] = ("path", "file_pattern", "newer_than")

    def __init__(
        self,
        *,
        path: str,
        file_pattern: str = "",
        newer_than: datetime | str | None = None,
        sftp_conn_id: str = SFTPHook.default_conn_name,
        python_callable: Callable[..., Any] | None = None,
        op_args: Sequence[Any] | None = None,
        op_kwargs: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.path, self.file_pattern, self.newer_than = path, file_pattern, newer_than
        self.sftp_conn_id = sftp_conn_id
        self.python_callable, self.op_args, self.op_kwargs = python_callable, op_args or (), op_kwargs or {}

    def poke(self, context: Any) -> bool | PokeReturnValue:
        since = moment("newer_than", self.newer_than)
        with SFTPHook(self.sftp_conn_id) as sftp:
            paths = [self.path]
            if self.file_pattern:
                names = sftp.get_files_by_pattern(self.path, self.file_pattern) if sftp.isdir(self.path) else []
                paths = [str(PurePosixPath(self.path, name)) for name in names]
            found = [
                path
                for path in paths
                if (entry := sftp._stat(path)) and (not since or datetime.fromtimestamp(entry.st_mtime, UTC) >= since)
            ]
        if not (found and self.python_callable):
            return bool(found)
        offered = determine_kwargs(self.python_callable, self.op_args, {"files_found": found})
        returned = self.python_callable(*self.op_args, **self.op_kwargs | offered)
        return PokeReturnValue(True, {"files_found": found, "decorator_return_value": returned})
