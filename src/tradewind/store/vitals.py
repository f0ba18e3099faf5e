"""How the site is doing now, for alerts and metrics. No query here grows with history."""

from collections import Counter
from datetime import datetime
from statistics import median

from sqlalchemy import func, select

from tradewind.model.records import Run
from tradewind.model.states import ACTIVE, RunState
from tradewind.store.database import Db
from tradewind.store.runs import RUNS
from tradewind.store.tables import dag, run

_SAMPLE, _LEAST_SAMPLE = 10, 3
_ON = dag.c.present & ~dag.c.paused


def active_runs(db: Db) -> Counter[tuple[str, RunState]]:
    query = select(run.c.dag_id, run.c.state, func.count()).where(run.c.state.in_(ACTIVE))
    return Counter({(row[0], row[1]): row[2] for row in db.execute(query.group_by(run.c.dag_id, run.c.state))})


def latest_runs(db: Db, state: RunState) -> list[Run]:
    """Of each DAG, the last by date that is in this state."""
    last = select(run.c.pk).where(run.c.state == state, run.c.dag_id == dag.c.dag_id).order_by(run.c.date.desc())
    pks = list(db.execute(select(last.limit(1).scalar_subquery()).where(dag.c.present)).scalars())
    return db.all(Run, RUNS.where(run.c.pk.in_([pk for pk in pks if pk])))


def next_runs(db: Db) -> dict[str, datetime]:
    """When each DAG that is not paused is due its next scheduled run."""
    query = select(dag.c.dag_id, dag.c.next_run_after).where(_ON, dag.c.next_run_after.is_not(None))
    return {row.dag_id: row.next_run_after for row in db.execute(query)}


def queued_since(db: Db, moment: datetime) -> list[Run]:
    """Runs of DAGs that are not paused, oldest last. A backfill's runs are meant to wait their turn."""
    query = RUNS.where(run.c.state == RunState.QUEUED, run.c.backfill.is_(None), dag.c.dag_id == run.c.dag_id, _ON)
    return db.all(Run, query.where(run.c.run_after < moment, run.c.queued_at < moment).order_by(run.c.date.desc()))


def running_since(db: Db, moment: datetime) -> list[Run]:
    query = RUNS.where(run.c.state == RunState.RUNNING, dag.c.dag_id == run.c.dag_id, _ON)
    return db.all(Run, query.where(run.c.start_date < moment))


def usual_seconds(db: Db, dag_id: str) -> float | None:
    """The median of the DAG's latest successful runs, if it has had enough."""
    query = select(run.c.start_date, run.c.end_date).where(run.c.state == RunState.SUCCESS, run.c.dag_id == dag_id)
    rows = db.execute(query.order_by(run.c.date.desc()).limit(_SAMPLE))
    seconds = [(end - start).total_seconds() for start, end in rows if start and end]
    return median(seconds) if len(seconds) >= _LEAST_SAMPLE else None
