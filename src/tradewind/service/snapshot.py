"""Filling an engine from the store. The scheduler does so in order to act, and others in order to explain."""

import fcntl
import socket
from collections import defaultdict, deque
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path

from tradewind.engine.engine import Engine
from tradewind.engine.past import preceding_types
from tradewind.engine.reasons import Reason
from tradewind.model.records import DagRecord, Leader, Run, TaskInstance
from tradewind.model.requests import FindRuns
from tradewind.model.states import FINISHED, TaskState
from tradewind.settings import Settings
from tradewind.store import assets, backfills, dags, pools, runs, site, tasks
from tradewind.store.database import Db

LEASE = timedelta(seconds=8)


def parallelism(settings: Settings) -> int:
    return 1 if settings.executor == "SequentialExecutor" else settings.parallelism


def engine_now(db: Db) -> Engine:
    """An engine that knows the runs in play as a scheduler would. Ask it why things wait, but not to decide."""
    engine = Engine(datetime.now(UTC), parallelism(db.store.settings), str)
    mirror = Mirror(engine, db, 0)
    mirror.pools()
    for dag_id in {run.dag_id for run in runs.in_play(db)}:
        mirror.dag(dag_id)
    return engine


def why_waiting(db: Db, run: Run, task: TaskInstance, *, errors: bool = True) -> list[Reason]:
    """Empty for an instance that is running or has finished."""
    if task.state in FINISHED or task.state is TaskState.RUNNING:
        return []
    engine = engine_now(db)
    if not engine.has_run(run.pk):
        return [Reason("run_ended", f"Its run has ended in {run.state}. Clear the task to run it.")]
    reasons = engine.why_waiting(run.pk, task.task_id, task.map_index)
    return reasons if errors else [reason.without(task.error) for reason in reasons]


class Mirror:
    """Copies parts of the store, as it is at `revision`, into an engine."""

    def __init__(self, engine: Engine, db: Db, revision: int) -> None:
        self._engine = engine
        self._db = db
        self._revision = revision
        self._copied: set[int] = set()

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
        if pk in self._copied and self._engine.has_run(pk):  # it came with its DAG
            return
        run = runs.get(self._db, pk)
        if run and self._engine.dag(run.dag_id):
            self._runs([run])
        elif gone := self._engine.forget_run(pk):
            self._load_previous([gone])  # which the runs after it now follow

    def assets(self, dag_id: str) -> None:
        self._engine.set_assets(dag_id, assets.pending(self._db, dag_id))

    def _dag(self, record: DagRecord, in_play: list[Run]) -> None:
        self._engine.set_dag(record.spec.dag_id, record)
        self._runs(in_play)
        if record.spec.assets:
            self.assets(record.spec.dag_id)

    def _runs(self, records: list[Run]) -> None:
        self._load(records)
        self._load_previous(records)

    def _load_previous(self, records: list[Run]) -> None:
        """Of runs of one DAG. They mostly follow one another, so one query tends to find what comes before each."""
        dag = self._engine.dag(records[0].dag_id) if records else None
        if dag is None or not self._engine.looks_back(dag.spec.dag_id):
            return
        wanted = FindRuns(dag.spec.dag_id, run_types=preceding_types(dag.spec), limit=len(records))
        earlier: deque[Run] = deque()
        for date in sorted((run.logical_date for run in records if run.logical_date), reverse=True):
            wanted.before = date
            while not (earlier and earlier[0].logical_date and earlier[0].date < date):
                if earlier:
                    wanted.before = min(date, earlier.popleft().date)
                elif not (earlier := deque(runs.find(self._db, wanted))):
                    return
            if not self._engine.has_run(earlier[0].pk):
                self._load([earlier[0]])

    def _load(self, records: Iterable[Run]) -> None:
        seen: set[int | None] = {None}
        for run in records:
            if run.backfill not in seen and (backfill := backfills.get(self._db, run.backfill or 0)):
                seen.add(run.backfill)
                self._engine.set_backfill(backfill)
            self._engine.set_run(run, tasks.of_run(self._db, run.pk), self._revision)
            self._copied.add(run.pk)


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
