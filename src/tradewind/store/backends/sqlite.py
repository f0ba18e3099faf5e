import sqlite3
from collections.abc import Sequence
from pathlib import Path

from sqlalchemy import URL, create_engine, event

from tradewind.store.backends.base import LOCK_WAIT, Backend
from tradewind.store.bell import PipeBell


class Sqlite(Backend):
    reading = ("BEGIN",)

    def __init__(self, url: URL, *, durable: bool = True) -> None:
        path = Path(url.database or "")
        if not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.touch(mode=0o600)
        self.engine = create_engine(url, connect_args={"timeout": LOCK_WAIT})
        # Beside the database, so that whoever uses it finds its running processes, and nobody else does.
        self.run_folder = Path(f"{path.resolve()}-run")
        self.bell = PipeBell(self.run_folder / "wake")

        @event.listens_for(self.engine, "connect")
        def configure(connection: sqlite3.Connection, _: object) -> None:
            connection.isolation_level = None  # transactions begin where `Store` says so
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'OFF'}")
            connection.execute(f"PRAGMA fullfsync = {int(durable)}")  # macOS does not reach the disk without it
            # A log that wraps round soon is overwritten in place, which syncs more quickly than a growing file.
            connection.execute("PRAGMA wal_autocheckpoint = 250")

    def locking(self, patience: int) -> Sequence[str]:
        return ("BEGIN IMMEDIATE",)  # a read that upgrades to a write can fail at once, whatever the timeout
