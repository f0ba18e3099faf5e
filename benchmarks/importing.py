"""An Airflow database with a long history, and the time and memory that importing it takes."""

import sqlite3
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import psutil

from benchmarks.systems.airflow import SETTINGS, Airflow
from benchmarks.systems.base import BenchmarkError, System

TASKS = 20  # in each run

_RUNS = """
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < :runs),
    hours(i, at) AS (SELECT i, datetime('2020-01-01', i || ' hours') || '.000000' FROM n)
INSERT INTO dag_run (id, dag_id, run_id, run_type, state, conf, log_template_id, logical_date, data_interval_start,
    data_interval_end, run_after, queued_at, start_date, end_date)
SELECT i, :dag_id, 'scheduled__' || replace(substr(at, 1, 19), ' ', 'T') || '+00:00', 'scheduled', 'success', '{}', 1,
    at, at, at, at, at, at, at
FROM hours WHERE i > :had
"""
_TASKS = """
WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < :tasks)
INSERT INTO task_instance (id, dag_id, run_id, task_id, state, try_number, max_tries, hostname, unixname, pool,
    pool_slots, queue, priority_weight, executor_config, custom_operator_name, queued_dttm, start_date, end_date)
SELECT printf('%032x', id * :tasks + i), dag_id, run_id, 't' || i, 'success', 1, 0, 'worker-1', 'airflow',
    'default_pool', 1, 'default', 1, x'', '', queued_at, start_date, end_date
FROM dag_run CROSS JOIN n WHERE id > :had
"""
_XCOMS = """
INSERT INTO xcom_v2 (id, task_instance_id, key, value, timestamp)
SELECT printf('%032x', id), printf('%032x', id * :tasks), 'return_value', json_object('rows', id), end_date
FROM dag_run WHERE id > :had
"""


def empty_database(system: System) -> Path:
    (home := system.folder / "airflow").mkdir()
    airflow = Airflow(home, system.options, system.cleanup)
    airflow.env |= {f"AIRFLOW__{key}": value for key, value in SETTINGS.items()}
    airflow.env |= {"AIRFLOW_HOME": str(home), "DO_NOT_TRACK": "1", "SCARF_ANALYTICS": "false"}
    airflow.call(*airflow.command, "db", "migrate")
    return home / "airflow.db"


def fill(source: Path, dag_id: str, size: int) -> None:
    with closing(sqlite3.connect(source)) as db, db:
        (had,) = db.execute("SELECT count(*) FROM dag_run").fetchone()
        for statement in (_RUNS, _TASKS, _XCOMS):
            db.execute(statement, {"dag_id": dag_id, "runs": size // TASKS, "tasks": TASKS, "had": had})


def timed(system: System, source: Path, size: int) -> tuple[float, int]:
    """Seconds, and bytes of memory."""
    home = system.folder / f"import-{size}"
    env = system.env | {"TRADEWIND_HOME": str(home), "TRADEWIND__CORE__DAGS_FOLDER": str(system.folder / "dags")}
    start, most = time.monotonic(), 0
    with (system.folder / "import.log").open("w") as log:
        command = [sys.executable, "-m", "tradewind", "import-airflow", "--source", source]
        process = psutil.Popen(command, env=env, stdout=log, stderr=log)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            most = max(most, process.memory_info().rss)
        time.sleep(0.05)
    seconds = time.monotonic() - start
    with closing(sqlite3.connect(home / ".tradewind" / "tradewind.db")) as db:
        (arrived,) = db.execute("SELECT count(*) FROM tw_task WHERE state = 'success'").fetchone()
    if process.returncode or arrived != size // TASKS * TASKS:
        raise BenchmarkError(f"{arrived:,} of {size:,} task instances were imported. See import.log.")
    return seconds, most
