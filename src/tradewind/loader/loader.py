"""Deciding which files to evaluate, and when."""

import logging
import os
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime

from msgspec import msgpack

from tradewind.loader import recording
from tradewind.loader.scanning import Differences
from tradewind.model.jobs import Code, Died, FileRecord, Job, Load, Loaded, LoadError, NotStarted, Result
from tradewind.model.reads import Reads
from tradewind.runner.freshness import digest, fingerprint, unchanged
from tradewind.store import dags, secrets
from tradewind.store.database import Db

log = logging.getLogger(__name__)

_AT_ONCE = 2 * (os.cpu_count() or 1)
_SLOW = 1.0  # a file that has taken this long no longer counts against the number being evaluated
_MOST_DISPUTES = 4
_MOST_PATIENCE = 20  # times `reload_interval`


@dataclass(slots=True)
class _Flight:
    path: str
    mark: str
    since: float = field(default_factory=time.monotonic)
    values_changed: set[str] = field(default_factory=set)


@dataclass(slots=True)
class _Memo:
    at: float = field(default_factory=time.monotonic)
    content: str = ""
    quiet: int = 0  # how many evaluations in a row have given that content
    dispute: tuple[str, float, int] = ("", 0, 0)  # about which source, when last, and over how many evaluations


class Loader:
    """Its copy of the stored files is good only as long as each of its transactions commits."""

    def __init__(self, db: Db, new_id: Callable[[], str]) -> None:
        self._settings = db.store.settings
        self._new_id = new_id
        self.files: dict[str, FileRecord] = {file.path: file for file in dags.files(db)}
        self._memos = {path: _Memo() for path in self.files}
        self._wanted: dict[str, None] = {}
        self._routine: dict[str, None] = {}
        self._flights: dict[str, _Flight] = {}
        self._arrived: dict[str, Loaded] = {}
        self._gone: list[str] = []
        stored = secrets.fingerprints(db)
        for file in self.files.values():
            if file.setting != recording.setting(self._settings, file.reads.values, stored):
                self._wanted[file.path] = None

    @property
    def idle(self) -> bool:
        return not (self._wanted or self._flights or self._arrived or self._gone)

    def apply(self, differences: Differences) -> None:
        busy = {flight.path for flight in self._flights.values()} | self._arrived.keys()
        for path in differences.changed:
            if path not in busy:  # those are checked when their result arrives
                self.want(path)
        self._gone += differences.gone

    def reload(self, paths: Iterable[str]) -> None:
        """Evaluate these at once, and store the result even if it is the same as before."""
        for path in paths:
            self._memos[path] = _Memo()
            self._wanted[path] = None

    def want(self, path: str) -> None:
        self._wanted[path] = None

    def disputed(self, path: str) -> bool:
        """A job found the file other than it is here. Returns whether that goes on however often it is loaded."""
        self.want(path)
        memo, file, now = self._memos.get(path), self.files.get(path), time.monotonic()
        if not memo or not file:
            return False
        digest, at, rounds = memo.dispute
        if file.error or digest != file.digest or now - at > 4 * self._settings.import_timeout:
            memo.dispute = (file.digest, now, 0)
        elif memo.at > at:
            memo.dispute = (digest, now, rounds + 1)
        return memo.dispute[2] >= _MOST_DISPUTES

    def value_changed(self, name: str) -> None:
        for flight in self._flights.values():
            flight.values_changed.add(name)
        for path, reads in [
            *((file.path, file.reads) for file in self.files.values()),
            *((path, loaded.reads) for path, loaded in self._arrived.items()),
        ]:
            if name in reads.values:
                self.want(path)

    def review(self) -> None:
        """Queue files that are due although nothing that they read has changed: the clock or a service may have."""
        now, interval = time.monotonic(), self._settings.reload_interval
        for path, file in self.files.items():
            memo = self._memos[path]
            patience = 1 if file.error or file.reads.outside else min(4**memo.quiet, _MOST_PATIENCE)
            if now - memo.at > interval * patience:
                self._routine[path] = None

    def jobs(self) -> list[Job]:
        if not self._wanted and not self._routine:
            return []
        now, jobs = time.monotonic(), list[Job]()
        busy = {flight.path for flight in self._flights.values()}
        quick = sum(now - flight.since < _SLOW for flight in self._flights.values())
        for queue, limit in ((self._wanted, _AT_ONCE), (self._routine, 1)):
            for path in queue:
                if quick + len(jobs) >= limit:
                    break
                if path not in busy and self._rested(path, now):
                    busy.add(path)
                    jobs.append(self._job(path))
        for job in jobs:
            self._wanted.pop(job.code.path, None)
            self._routine.pop(job.code.path, None)
        return jobs

    def ended(self, job_id: str, result: Result, *, chase: bool = True) -> bool:
        """Returns whether the job was the loader's. With `chase`, a file that changed meanwhile is evaluated again."""
        flight = self._flights.pop(job_id, None)
        if flight is None:
            return False
        if isinstance(result, Died | NotStarted):
            message, _, trace = result.cause.partition("\n")
            result = Loaded(error=LoadError(message, trace=trace), reads=Reads({flight.path: flight.mark}))
        assert isinstance(result, Loaded)
        self._arrived[flight.path] = result
        if chase and not (flight.values_changed.isdisjoint(result.reads.values) and unchanged(result.reads)):
            self.want(flight.path)
        return True

    def save(self, db: Db, now: datetime) -> None:
        if not self._gone and not self._arrived:
            return
        released: set[str] = set()
        self._gone += [path for path in self._arrived if not fingerprint(path)]
        for path in self._gone:  # first, so that a renamed file takes over its DAGs
            released.update(recording.forget(db, path, now))
            for kept in (self.files, self._memos, self._wanted, self._routine, self._arrived):
                kept.pop(path, None)
        news = {path: loaded for path, loaded in self._arrived.items() if self._is_news(path, loaded)}
        values = secrets.fingerprints(db) if any(loaded.reads.values for loaded in news.values()) else {}
        for path, loaded in news.items():
            before = self.files.get(path)
            self.files[path], dropped = recording.record(db, path, loaded, values, now)
            released.update(dropped)
            if (error := self.files[path].error) and not (before and before.error == error):
                log.warning("%s%s does not load: %s", path, f":{error.line}" if error.line else "", error.message)
        self._gone, self._arrived = [], {}
        if released:
            self.reload(path for path, file in self.files.items() if not released.isdisjoint(file.dag_ids))

    def _rested(self, path: str, now: float) -> bool:
        """A file whose inputs keep changing to no effect, as when it writes what it reads, is not chased."""
        memo, file = self._memos.get(path), self.files.get(path)
        if not memo or not file or memo.quiet < 3 or fingerprint(path) != file.reads.files.get(path):
            return True
        return now - memo.at > 1

    def _job(self, path: str) -> Job:
        file = self.files.get(path)
        job = Job(self._new_id(), Code(path, libraries=file.libraries if file else ()), Load())
        self._flights[job.id] = _Flight(path, fingerprint(path))
        return job

    def _is_news(self, path: str, loaded: Loaded) -> bool:
        memo = self._memos.setdefault(path, _Memo())
        content = digest(msgpack.encode([loaded.dags, loaded.error, loaded.digest, loaded.reads.content_digest]))
        same = content == memo.content
        memo.at, memo.content, memo.quiet = time.monotonic(), content, min(memo.quiet + 1, 10) if same else 0
        return not same or bool(loaded.reads.values) or self.files[path].reads != loaded.reads
