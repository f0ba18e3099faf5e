"""Harmless jobs, with which a process warms up before it is forked for real ones.

The first attempt in a process fills the interpreter's caches. Done ahead, that is not paid for again in each fork,
where every page that it writes to would have to be copied.
"""

import io
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from msgspec import msgpack

from tradewind import settings
from tradewind.model.jobs import Code, Job, Launch
from tradewind.model.records import UNMAPPED, Payload, Run, TaskInstance
from tradewind.model.requests import GetItem
from tradewind.operators.decorators import task
from tradewind.operators.python import PythonOperator
from tradewind.runner.evaluation import Evaluation
from tradewind.sdk import scope
from tradewind.sdk.dag import DAG

MAX_REPORT = 64 * 1024

_ROUNDS = 10  # the interpreter specialises code that has run a few times


@contextmanager
def stage() -> Iterator[tuple[Evaluation, Iterator[Job]]]:
    """The jobs make no request, and leave nothing in the log or the environment."""
    (handler,) = logging.getLogger().handlers
    assert isinstance(handler, logging.StreamHandler)
    stream, environment = handler.setStream(io.StringIO()), dict(os.environ)
    evaluation = Evaluation.__new__(Evaluation)
    yield evaluation, _jobs(evaluation)
    handler.setStream(stream)
    for name in os.environ.keys() - environment.keys():
        del os.environ[name]
    os.environ.update(environment.items() - os.environ.items())
    scope.single_use = False


def _jobs(evaluation: Evaluation) -> Iterator[Job]:
    now = datetime(2000, 1, 1, tzinfo=UTC)
    run = Run(dag_id="rehearsal", run_id="rehearsal", logical_date=now, run_after=now, queued_at=now)
    for _ in range(_ROUNDS):
        evaluation.dags = {run.dag_id: (dag := _dag(run.dag_id))}
        evaluation.prepare_for_tasks()
        for task_id, operator in dag.task_dict.items():
            instance = TaskInstance(
                run=0, task_id=task_id, map_index=0 if operator.is_mapped else UNMAPPED, try_number=1
            )
            answers = {msgpack.encode(GetItem("plain", 0)): msgpack.encode(Payload("1"))}
            yield Job("rehearsal", Code(""), Launch(run, instance, {"plain": 1}), answers=answers)


def _dag(dag_id: str) -> DAG:
    with DAG(dag_id, schedule=None, catchup=False, auto_register=False) as dag:
        PythonOperator(task_id="classic", python_callable=lambda value: None, op_args=[1])
        if not settings.current().xcom_backend:
            values = task(_echo, task_id="plain")(["text", 1], more={"key": 1.0})
            task(_echo, task_id="mapped").expand(value=values)
    return dag


def _echo(value: object, **context: object) -> object:
    return value
