"""Waiting for files on the local file system."""

from __future__ import annotations

import os
from collections.abc import Sequence
from datetime import timedelta
from functools import cached_property
from glob import iglob
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tradewind.sdk.hook import BaseHook
from tradewind.sdk.sensor import BaseSensorOperator, defers
from tradewind.sdk.triggers import BaseEventTrigger, PollingTrigger

if TYPE_CHECKING:
    from tradewind.sdk.context import Context


class FSHook(BaseHook):
    """A connection whose `path` extra names a base folder."""

    conn_name_attr = "fs_conn_id"
    default_conn_name = "fs_default"
    conn_type = "fs"
    hook_name = "File (path)"

    def __init__(self, fs_conn_id: str = default_conn_name, *, conn_id: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.conn = self.get_connection(conn_id or fs_conn_id)
        self.basepath: str = self.conn.extra_dejson.get("path", "")

    def get_conn(self) -> None:
        """There is nothing to connect to."""

    def get_path(self) -> str:
        return self.basepath

    def test_connection(self) -> tuple[bool, str]:
        found = bool(self.basepath) and Path(self.basepath).exists()
        return found, f"The path {self.basepath!r} {'exists' if found else 'does not exist'}."


class FileTrigger(PollingTrigger):
    """Fires when a pattern matches a file, or a folder with a file somewhere in it."""

    arguments = ("filepath", "recursive", "poke_interval")

    def __init__(self, filepath: str, recursive: bool = False, poke_interval: float = 5.0) -> None:
        super().__init__()
        self.filepath = filepath
        self.recursive = recursive
        self.poke_interval = poke_interval

    def check(self) -> bool | None:
        for match in iglob(self.filepath, recursive=self.recursive):  # noqa: PTH207 (the pattern may be absolute)
            if Path(match).is_file() or any(files for _, _, files in os.walk(match)):
                return True
        return None


class FileDeleteTrigger(PollingTrigger, BaseEventTrigger):
    """Fires when a file appears, and deletes it."""

    arguments = ("filepath", "poke_interval")

    def __init__(self, filepath: str, poke_interval: float = 5.0) -> None:
        super().__init__()
        self.filepath = filepath
        self.poke_interval = poke_interval

    def check(self) -> bool | None:
        try:
            Path(self.filepath).unlink()
        except FileNotFoundError:
            return None
        return True


class FileSensor(BaseSensorOperator):
    """Waits until a pattern, relative to the connection's folder, matches a file or a folder that holds one."""

    template_fields: Sequence[str] = ("filepath", "fs_conn_id")
    ui_color = "#91818a"

    def __init__(
        self,
        *,
        filepath: str,
        fs_conn_id: str = "fs_default",
        recursive: bool = False,
        deferrable: bool | None = None,
        start_from_trigger: bool = False,
        trigger_kwargs: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.filepath = filepath
        self.fs_conn_id = fs_conn_id
        self.recursive = recursive
        self.deferrable = defers(deferrable)

    @cached_property
    def path(self) -> str:
        # Joined as text, because a closing slash means that only folders match.
        return os.path.join(FSHook(self.fs_conn_id).get_path(), self.filepath)  # noqa: PTH118

    def poke(self, context: Context) -> bool:
        self.log.info("Looking for %s.", self.path)
        return bool(self._trigger().check())

    def execute(self, context: Context) -> Any:
        if not self.deferrable:
            return super().execute(context)
        if not self._poke_once(context):
            self.defer(trigger=self._trigger(), method_name="execute_complete", timeout=timedelta(seconds=self.timeout))
        return None

    def execute_complete(self, context: Context, event: bool | None = None) -> None:
        self.log.info("Found %s.", self.path)

    def _trigger(self) -> FileTrigger:
        return FileTrigger(self.path, self.recursive, self.poke_interval)
