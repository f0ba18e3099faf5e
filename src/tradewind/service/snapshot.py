"""Filling an engine from the store. The scheduler does so in order to act, and others in order to explain."""

import fcntl
import socket
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path

from tradewind.engine.engine import Engine
from tradewind.engine.past import preceding_types
from tradewind.model.records import DagRecord, Leader, Run
from tradewind.model.requests import FindRuns
from tradewind.settings import Settings
from tradewind.store import assets, backfills, dags, pools, runs, site, tasks
from tradewind.store.database import Db

LEASE = timedelta(seconds=8)


def parallelism(settings: Settings) -> int:
    return 1 if settings.executor == "SequentialExecutor" else settings.parallelism


def engine_now(db: Db) -> Engine:
    """An engine that knows all that a scheduler would. Ask it why things wait, but not to decide."""
    engine = Engine(datetime.now(UTC), parallelism(db.store.settings), str)
    Mirror(engine, db, 0).everything()
    return engine


class Mirror:
    """Copies parts of the store, as it is at `revision`, into an engine."""

    def __init__(self, engine: Engine, db: Db, revision: int) -> None:
        self._engine = engine
        self._db = db
        self._revision = revision

    def everything(self) -> None:
        self.pools()
        in_play = defaultdict(list)
        for run in runs.in_play(self._db):
            in_play[run.dag_id].append(run)
        for record in dags.every(self._db):
            self._dag(record, in_play[record.spec.dag_id])

    def pools(self) -> None:
        self._engine.set_pools(pools.every(self._db))

    def dag(self, dag_id: str) -> None:
        if record := dags.get(self._db, dag_id):
            self._dag(record, runs.in_play(self._db, dag_id))
        else:
            self._engine.set_dag(dag_id, None)

    def run(self, pk: int) -> None:
        run = runs.get(self._db, pk)
        if run and self._engine.dag(run.dag_id):
            self._runs([run])
        elif (gone := self._engine.forget_run(pk)) and self._engine.looks_back(gone.dag_id):
            self._load_previous(gone)  # which the runs after it now follow

    def assets(self, dag_id: str) -> None:
        self._engine.set_assets(dag_id, assets.pending(self._db, dag_id))

    def _dag(self, record: DagRecord, in_play: list[Run]) -> None:
        self._engine.set_dag(record.spec.dag_id, record)
        self._runs(in_play)
        if record.spec.assets:
            self.assets(record.spec.dag_id)

    def _runs(self, records: list[Run]) -> None:
        self._load(records)
        for run in records:
            if run.logical_date and self._engine.looks_back(run.dag_id):
                self._load_previous(run)

    def _load_previous(self, run: Run) -> None:
        dag = self._engine.dag(run.dag_id)
        assert dag is not None
        wanted = FindRuns(run.dag_id, run_types=preceding_types(dag.spec), before=run.date, limit=1)
        while (found := runs.find(self._db, wanted)) and not found[0].logical_date:
            wanted.before = found[0].date
        self._load(each for each in found if not self._engine.has_run(each.pk))

    def _load(self, records: Iterable[Run]) -> None:
        seen: set[int | None] = {None}
        for run in records:
            if run.backfill not in seen and (backfill := backfills.get(self._db, run.backfill or 0)):
                seen.add(run.backfill)
                self._engine.set_backfill(backfill)
            self._engine.set_run(run, tasks.of_run(self._db, run.pk), self._revision)


def living_leader(db: Db) -> Leader | None:
    state = site.get(db)
    if state.leader is None or state.heartbeat is None or has_died(state.leader):
        return None
    return state.leader if datetime.now(UTC) - state.heartbeat < LEASE else None


def has_died(leader: Leader) -> bool:
    """Whether it is known to be dead, as it is when it ran on this host and nobody holds its lock."""
    if leader.host != socket.gethostname():
        return False
    try:
        with Path(leader.lock).open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError:
        return False
    return True
