"""The real store, in memory, and the places at which the scheduler is joined to simulated parts."""

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from unittest.mock import patch

from sqlalchemy import StaticPool, create_engine

from reliability.simulation.clock import START, Clock
from reliability.simulation.picture import Camera
from reliability.simulation.processes import REMOTE
from tradewind.model.records import Pool
from tradewind.scheduler import remote
from tradewind.scheduler.lease import Lease
from tradewind.settings import Settings
from tradewind.store import pools, schema, tables
from tradewind.store.database import Db, Store

POOLS = (Pool("small", 2), Pool("large", 4, include_deferred=True))
_READ_THE_DATE = (
    *(f"scheduler.{name}" for name in ("commit", "scheduler", "step")),
    *(f"service.{name}" for name in ("backfills", "runs", "tasks", "workers")),
)


class WatchedLease(Lease):
    """Lets a history see each of the scheduler's transactions, and break it before or after its commit."""

    around: Callable[[], AbstractContextManager[None]] = nullcontext
    before_commit: Callable[[], None] = staticmethod(lambda: None)

    @contextmanager
    def transaction(self) -> Iterator[Db]:
        with self.around(), super().transaction() as db:
            yield db
            self.before_commit()


class Stage(ExitStack):
    """Set up once for many histories, each of which begins with `reset`."""

    def __init__(self) -> None:
        super().__init__()
        self.clock = Clock()
        self.fleet: object = None
        self._memories = count()
        self._open_store(Path(self.enter_context(TemporaryDirectory(prefix="tradewind-simulation-"))))
        self.lease = WatchedLease(self.store)
        self.lease.acquire()
        self.callback(self.lease.release)

        out = remote._Out
        stand_ins = {f"{module}.datetime": self.clock for module in _READ_THE_DATE} | {
            "scheduler.remote.time": self.clock,
            "scheduler.remote._Out": lambda standing: out(standing, self.clock.monotonic()),
            "scheduler.scheduler.asyncio": SimpleNamespace(get_running_loop=lambda: self.clock),
            "scheduler.scheduler.Fleet": lambda *_: self.fleet,
            "scheduler.step.secrets": SimpleNamespace(token_hex=lambda _: f"m{next(self._memories)}"),
        }
        for name, stand_in in stand_ins.items():
            self.enter_context(patch(f"tradewind.{name}", stand_in))

    def reset(self) -> None:
        self._connection.executescript(self._restore)
        self.clock.moment, self._memories = START, count()

    def _open_store(self, home: Path) -> None:
        environment = {"TRADEWIND_HOME": str(home), "TRADEWIND__CORE__EXECUTOR": f"LocalExecutor,{REMOTE}"}
        self.enter_context(patch.dict(os.environ, environment, clear=True))
        self.store = store = self.enter_context(closing(Store(Settings.load(), home)))
        schema.migrate(store)
        self._connection = connection = sqlite3.connect(":memory:", isolation_level=None)
        with store.read() as db:
            db.connection.connection.backup(connection)
        store.close()
        store.engine = create_engine("sqlite://", creator=lambda: connection, poolclass=StaticPool)
        store.bell = SimpleNamespace(statement=None, ring=lambda: None)
        with store.write() as db:
            for pool in POOLS:
                pools.put(db, pool)
        self.camera = Camera(connection, store.engine.dialect)
        emptied = [table.name for table in tables.metadata.tables.values() if table is not tables.site]
        connection.execute(f"CREATE TABLE first_pools AS SELECT * FROM {tables.pool.name}")
        self._restore = "".join(f"DELETE FROM {name};" for name in (*emptied, "sqlite_sequence"))
        self._restore += f"INSERT INTO {tables.pool.name} SELECT * FROM first_pools"
