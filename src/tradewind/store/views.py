"""The read-only views that people may query. Their columns outlast any change to the tables behind them."""

from sqlalchemy import select

from tradewind.store.database import Db
from tradewind.store.sql import Seconds
from tradewind.store.tables import dag, run, task

# Each is a join, which is what keeps PostgreSQL from writing through it.
_VIEWS = {
    "tw_view_runs": select(
        *run.c["dag_id", "run_id", "run_type", "state", "logical_date", "data_interval_start", "data_interval_end"],
        *run.c["run_after", "queued_at", "start_date", "end_date"],
        Seconds(run.c.start_date, run.c.end_date).label("duration"),
        run.c.version.label("dag_version"),
        dag.c.paused.label("dag_is_paused"),
        *run.c["triggered_by", "note"],
    ).outerjoin_from(run, dag, dag.c.dag_id == run.c.dag_id),
    "tw_view_tasks": select(
        *run.c["dag_id", "run_id", "logical_date"],
        *task.c["task_id", "map_index", "state", "try_number", "pool", "worker", "queued_at", "start_date", "end_date"],
        Seconds(task.c.start_date, task.c.end_date).label("duration"),
        *task.c["error", "note"],
    ).join_from(task, run, run.c.pk == task.c.run),
}


def create(db: Db) -> None:
    dialect = db.connection.dialect
    verb = "CREATE OR REPLACE ALGORITHM = TEMPTABLE" if dialect.name == "mysql" else "CREATE"  # or it could be written
    for name, query in _VIEWS.items():
        db.connection.exec_driver_sql(f"{verb} VIEW {name} AS {query.compile(dialect=dialect)}")


def drop(db: Db) -> None:
    """A view would keep its tables from being changed."""
    for name in _VIEWS:
        db.connection.exec_driver_sql(f"DROP VIEW IF EXISTS {name}")
