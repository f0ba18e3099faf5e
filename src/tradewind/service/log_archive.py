"""Copies of logs in object storage. A log only grows, so of two copies the longer is the newer."""

import logging
import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from msgspec import json

from tradewind.model.errors import UserError
from tradewind.settings.conf import bare
from tradewind.store import secrets
from tradewind.store.database import Store

log = logging.getLogger(__name__)


class Archive:
    """Trouble with the storage is logged, and holds up no task: the log is still on this machine."""

    def __init__(self, store: Store) -> None:
        import fsspec

        settings = store.settings
        self._store = store
        self._url = bare(settings.get("logging", "remote_base_log_folder")).rstrip("/")
        self._conn_id = bare(settings.get("logging", "remote_log_conn_id"))
        self._uploads = ThreadPoolExecutor(4)
        protocol, separator, _ = self._url.partition("://")
        if not separator:
            raise UserError("[logging] remote_logging is on. Set remote_base_log_folder to a URL like s3://bucket/logs")
        try:
            self._kind = fsspec.get_filesystem_class(protocol)
        except (ImportError, ValueError) as error:
            raise UserError(f"Logs cannot be kept in {self._url}: {error}") from None

    def keep(self, name: str) -> None:
        """Upload it in the background. The process waits for that before it exits."""
        self._uploads.submit(self._copy, name, up=True)

    def restore(self, name: str) -> None:
        self._copy(name, up=False)

    def _copy(self, name: str, *, up: bool) -> None:
        here, there = self._store.settings.log_folder / name, f"{self._url}/tradewind/{name}"
        try:
            files = self._kind(use_listings_cache=False, **self._options())
            ours, theirs = here.stat().st_size if here.exists() else 0, files.size(there) if files.exists(there) else 0
            if up and ours > theirs:
                files.put_file(str(here), there)
            elif not up and theirs > ours:
                _download(files, there, here)
        except Exception as error:
            log.error("Cannot copy the log %s %s %s: %s", here, "to" if up else "from", there, error)

    def _options(self) -> dict[str, Any]:
        """A Connection's extra holds fsspec's options. For S3 it may also be written as Airflow's AWS hook reads it."""
        if not self._conn_id:
            return {"auto_mkdir": True} if self._url.startswith("file:") else {}
        with self._store.read() as db:
            connection = secrets.get_connection(db, self._conn_id)
        if connection is None:
            raise UserError(f"[logging] remote_log_conn_id names {self._conn_id!r}. Add it with `connections add`.")
        options = json.decode(connection.extra or "{}", type=dict[str, Any])
        if self._url.startswith("s3"):
            options["key"] = connection.login or options.pop("aws_access_key_id", None)
            options["secret"] = connection.password or options.pop("aws_secret_access_key", None)
            if region := options.pop("region_name", None):
                options.setdefault("client_kwargs", {})["region_name"] = region
        return options


def _download(files: Any, there: str, here: Path) -> None:
    """Whole or not at all, as others may be reading it."""
    here.parent.mkdir(parents=True, exist_ok=True)
    with NamedTemporaryFile(dir=here.parent) as draft:
        files.get_file(there, draft.name)
        os.link(draft.name, whole := f"{draft.name}.whole")
        Path(whole).replace(here)


@cache
def archive_of(store: Store) -> Archive | None:
    return Archive(store) if not store.scratch and store.settings.getboolean("logging", "remote_logging") else None
