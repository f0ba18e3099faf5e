"""Noticing changes to the folders, on a thread of its own."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import watchfiles

from tradewind.loader.scanning import Differences, Scanner, site_folders
from tradewind.model.jobs import FileRecord
from tradewind.settings import Settings

log = logging.getLogger(__name__)
logging.getLogger("watchfiles").setLevel(logging.WARNING)


class Watcher(threading.Thread):
    """Scans when the system reports a change, when asked, and now and then for mounts that report nothing."""

    def __init__(
        self, settings: Settings, known: Callable[[], Mapping[str, FileRecord]], found: Callable[[Differences], None]
    ) -> None:
        super().__init__(name="watcher", daemon=True)
        self._settings = settings
        self._scanner = Scanner(settings, site_folders(settings))
        self._known = known
        self._found = found  # called on the event loop
        self._loop = asyncio.get_running_loop()
        self._interrupt = threading.Event()
        self._stopping = False
        self._scanned_at = 0.0
        self._complaint = ""

    def rescan(self) -> None:
        """The first call starts the thread."""
        if self.is_alive():
            self._interrupt.set()
        else:
            self.start()

    def stop(self) -> None:
        self._stopping = True
        self._interrupt.set()
        if self.is_alive():
            self.join()

    def run(self) -> None:
        while not self._stopping:
            self._interrupt.clear()
            self._scan()
            try:
                self._watch(self._targets())
            except (OSError, RuntimeError):  # no folder yet, or the system is out of watches
                self._interrupt.wait(1)

    def _watch(self, targets: list[Path]) -> None:
        """Returns when it is interrupted, or when a folder has appeared or a link to one has been swapped."""
        if not targets:
            raise FileNotFoundError
        settled = False
        for changes in watchfiles.watch(
            *targets,
            watch_filter=lambda _, path: "__pycache__" not in path,
            debounce=300,
            stop_event=self._interrupt,
            rust_timeout=500,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        ):
            if self._targets() != targets:
                return
            # The first time round covers whatever changed between the last scan and the start of this watch.
            if changes or not settled or time.monotonic() - self._scanned_at > self._settings.rescan_interval:
                self._scan()
            settled = True

    def _targets(self) -> list[Path]:
        folders = (self._settings.dags_folder, self._settings.plugins_folder, self._settings.config_folder)
        return [folder.resolve() for folder in folders if folder.is_dir()]

    def _scan(self) -> None:
        try:
            differences = self._scanner.scan(self._known())
        except Exception as error:  # such as a broken .airflowignore: the DAGs stay as they were
            if str(error) != self._complaint:
                log.error("Cannot scan for DAG files: %s", error)
            self._complaint = str(error)
        else:
            self._complaint = ""
            if differences.changed or differences.gone:
                self._loop.call_soon_threadsafe(self._found, differences)
        self._scanned_at = time.monotonic()
