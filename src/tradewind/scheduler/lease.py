"""Who leads. Every commit of the leader's begins by proving that it still does."""

import fcntl
import os
import secrets
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from tradewind.model.records import Leader
from tradewind.service.snapshot import LEASE, has_died
from tradewind.store import site
from tradewind.store.database import PATIENCE, Db, Store

# Seconds for which a leader may hold the write lock in silence. A frozen one has lost it when its lease runs out.
_SILENCE = LEASE.seconds - 1


class DeposedError(Exception):
    """Another scheduler has taken over."""


class Lease:
    def __init__(self, store: Store, *, guest: bool = False) -> None:
        self.generation = 0
        self.revision = -1  # of the transaction under way, or of the last one
        self.holder: Leader | None = None
        self.folder = store.run_folder  # of the supervisor to use
        self._store = store
        self._kept: Connection | None = None  # taking one from the pool for each step would slow every task
        self._seen: tuple[datetime | None, float] = (None, time.monotonic())
        store.run_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._path = store.run_folder / f"scheduler-{secrets.token_hex(4)}.lock"
        self._lock = self._path.open("w")
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        self._me = Leader(
            host=socket.gethostname(),
            pid=os.getpid(),
            lock=str(self._path),
            folder=str(self.folder),
            started_at=datetime.now(UTC),
            guest=guest,
            keys=() if store.scratch else store.cipher.fingerprints,
        )

    def acquire(self) -> bool:
        try:
            return self._acquire()
        except DBAPIError:
            self._seen = (None, time.monotonic())  # the leader cannot beat either, and gets its full time afterwards
            raise

    def _acquire(self) -> bool:
        with self._store.read() as db:
            state = site.get(db)
        self.holder = state.leader
        if not self._vacant(state):
            return False
        self.folder = self._within_reach(state.leader) or self._store.run_folder
        self._me.folder = str(self.folder)
        with self._store.write() as db:
            latest = site.get(db)
            if (latest.generation, latest.heartbeat) != (state.generation, state.heartbeat):
                return False
            site.set_leader(db, self._me, datetime.now(UTC))
        if state.leader and has_died(state.leader):
            with suppress(OSError):
                Path(state.leader.lock).unlink()
        self.generation, self.revision = state.generation + 1, -1
        return True

    @contextmanager
    def transaction(self) -> Iterator[Db]:
        """As the leader, with what others have posted since the last one in `db.notices`."""
        self._kept = self._kept or self._store.engine.connect()
        # The last one may have failed by thinking for too long, and the next has to read everything again.
        patience = PATIENCE if self.revision < 0 else _SILENCE
        with self._store.advancing(self._kept, self.revision, patience) as (db, undisturbed):
            if not undisturbed:
                state = site.get(db)
                if state.generation != self.generation:
                    raise DeposedError
                self.revision = state.revision
                site.advance(db)
                db.notices += site.take_notices(db)
            self.revision += 1
            yield db

    def lose_track(self) -> None:
        """After a commit that may have failed."""
        self.revision = -1

    def release(self) -> None:
        with suppress(DBAPIError):  # then the file stays, and its being unlocked says as much
            if self.generation:
                with self._store.write() as db:
                    if site.get(db).generation == self.generation:
                        site.set_leader(db, None, datetime.now(UTC))
            self._path.unlink(missing_ok=True)
        if self._kept:
            self._kept.close()
        self._lock.close()

    def _within_reach(self, leader: Leader | None) -> Path | None:
        """The folder of a leader on this host, even in another home: its tasks may still be running."""
        if not (leader and self._store.on_server and leader.host == self._me.host):
            return None
        # A folder is named after its database, and a copy of a database still names the original's leader.
        folder = Path(leader.folder)
        with suppress(OSError):
            if folder.name == self._store.run_folder.name and folder.stat().st_uid == os.geteuid():
                return folder
        return None

    def _vacant(self, state: site.Site) -> bool:
        leader = state.leader
        if leader is None or has_died(leader) or (leader.guest and not self._me.guest):
            return True
        # By our own clock, which need not agree with the leader's.
        if state.heartbeat != self._seen[0]:
            self._seen = (state.heartbeat, time.monotonic())
        return time.monotonic() - self._seen[1] > LEASE.total_seconds()
