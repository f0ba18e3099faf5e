"""Runs in Airflow's interpreter: `python -m reliability.oracle.in_airflow ANSWERS FILE ...`.

Each file's DAG is run by `dag.test()`, which is Airflow's own dependency rules and task runner, in one process.
"""

import gc
import json
import os
import runpy
import shutil
import signal
import sys
from pathlib import Path

from airflow import settings
from airflow.models import DagRun
from airflow.utils.session import create_session
from sqlalchemy import event

from reliability.oracle.outcome import DATE, Facts, facts

try:
    from airflow.models.xcom import XComModel
except ImportError:
    from airflow.models.xcom import BaseXCom as XComModel

PATIENCE = 60  # seconds of CPU time for one DAG


class Stuck(BaseException):
    """Not an Exception, which `dag.test()` would take for a task's."""


def give_up(*_: object) -> None:
    raise Stuck


def answer(path: Path) -> Facts:
    # Airflow 3 loads its whole DAGs folder for each test, so that holds one file at a time.
    copy = Path(shutil.copy(path, settings.DAGS_FOLDER))
    signal.setitimer(signal.ITIMER_VIRTUAL, PATIENCE)
    try:
        dag = runpy.run_path(str(copy))["dag"]
        dag.test(**{"execution_date" if hasattr(DagRun, "execution_date") else "logical_date": DATE})
    except (Exception, Stuck) as error:
        return {"run": f"no answer: {error!r}"}
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        settings.Session.remove()
        copy.unlink()
    with create_session() as session:
        (run,) = DagRun.find(dag_id=dag.dag_id, session=session)
        found = XComModel.get_many(run_id=run.run_id, dag_ids=dag.dag_id)
        rows = found if hasattr(found, "all") else session.scalars(found)
        xcoms = [(row.task_id, row.map_index, row.key, row.value) for row in rows]
        return facts(run, run.get_task_instances(session=session), xcoms)


def main(answers: str, *paths: str) -> None:
    sys.path.append(os.fspath(settings.DAGS_FOLDER))
    signal.signal(signal.SIGVTALRM, give_up)
    event.listen(settings.engine, "connect", lambda connection, _: connection.execute("PRAGMA synchronous=OFF"))
    for path in map(Path, paths):
        line = json.dumps([path.stem, answer(path)])
        with Path(answers).open("a") as file:
            print(line, file=file)
        gc.freeze()  # collecting among Airflow's modules again and again takes much of the time


if __name__ == "__main__":
    main(*sys.argv[1:])
