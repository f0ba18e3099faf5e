"""Warming a process up before it is forked for tasks."""

import io
import logging
from datetime import UTC, datetime

from tradewind import settings
from tradewind.model.jobs import Launch
from tradewind.model.records import UNMAPPED, Run, TaskInstance
from tradewind.operators.decorators import task
from tradewind.operators.python import PythonOperator
from tradewind.runner.attempt import run_attempt
from tradewind.sdk.dag import DAG

_ROUNDS = 10  # the interpreter specialises code that has run a few times


def rehearse() -> None:
    """Run harmless tasks, which leave nothing in the log and make no request.

    The first attempt in a process fills the interpreter's caches. Done here, that is not paid for again in each
    fork, where every page that it writes to would have to be copied.
    """
    with DAG("rehearsal", schedule=None, catchup=False, auto_register=False) as dag:
        echo = task(_echo, do_xcom_push=not settings.current().get("core", "xcom_backend"))
        echo.override(task_id="plain")(["text", 1], more={"key": 1.0})
        echo.override(task_id="mapped").expand(value=[1])
        PythonOperator(task_id="classic", python_callable=lambda value: None, op_args=[1])
    now = datetime(2000, 1, 1, tzinfo=UTC)
    run = Run(dag_id=dag.dag_id, run_id="rehearsal", logical_date=now, run_after=now, queued_at=now)
    (handler,) = logging.getLogger().handlers
    assert isinstance(handler, logging.StreamHandler)
    stream = handler.setStream(io.StringIO())
    for task_id, index in [("plain", UNMAPPED), ("mapped", 0), ("classic", UNMAPPED)] * _ROUNDS:
        instance = TaskInstance(run=0, task_id=task_id, map_index=index, try_number=1)
        run_attempt(dag, Launch(run, instance), lambda outcome: None)
    handler.setStream(stream)


def _echo(value: object, **context: object) -> object:
    return value
