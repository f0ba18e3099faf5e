import asyncio
from datetime import UTC, datetime

import msgspec
import pytest

from tradewind import DAG, settings
from tradewind.model import requests, values
from tradewind.model.errors import ConflictError, NotFoundError
from tradewind.model.jobs import Launch, Watch
from tradewind.model.records import Run, TaskInstance
from tradewind.runner.attempt import run_attempt
from tradewind.runner.triggers import watch
from tradewind.sdk import site as door
from tradewind.sdk.describe import describe

TUESDAY = datetime(2024, 3, 5, tzinfo=UTC)


class Site:
    """What a task can learn about other DAGs, set up by the test, and what it has asked for."""

    def __init__(self):
        self.dags, self.runs, self.tasks, self.triggered, self.xcoms = {}, [], [], [], {}

    def add_dag(self, dag, paused=False):
        self.dags[dag.dag_id] = requests.DagStatus(describe(dag), "dag.py", paused)

    def add_run(self, dag_id, run_id="run", logical_date=TUESDAY, tasks=(), **fields):
        times = {"logical_date": logical_date, "run_after": TUESDAY, "queued_at": TUESDAY}
        self.runs.append(run := Run(pk=len(self.runs) + 1, dag_id=dag_id, run_id=run_id, **times, **fields))
        self.tasks += [TaskInstance(run=run.pk, task_id=name, state=state) for name, state in tasks]
        return run

    def __call__(self, request):
        msgspec.msgpack.encode(request)  # it has to be able to leave the task's process
        match request:
            case requests.GetDag():
                return self.dags.get(request.dag_id)
            case requests.FindRuns():
                return [
                    run
                    for run in self.runs
                    if run.dag_id == request.dag_id
                    and (request.run_ids is None or run.run_id in request.run_ids)
                    and (request.logical_dates is None or run.logical_date in request.logical_dates)
                ]
            case requests.FindTasks():
                return [task for task in self.tasks if task.run == request.run and task.task_id in request.task_ids]
            case requests.TriggerRun():
                return self._trigger(request)
            case requests.PutXCom():
                self.xcoms[request.key] = values.decode(request.value.text)
        return None

    def _trigger(self, request):
        if request.dag_id not in self.dags:
            raise NotFoundError(f"There is no DAG {request.dag_id!r}.")
        self.triggered.append(request)
        for run in self(requests.FindRuns(request.dag_id, (request.run_id or "",))):
            if not request.reset:
                raise ConflictError("The run exists.")
            return run
        return self.add_run(request.dag_id, request.run_id or "new", request.logical_date)


@pytest.fixture(autouse=True)
def site(tmp_path, monkeypatch):
    monkeypatch.setenv("TRADEWIND_HOME", str(tmp_path / "home"))
    settings.current.cache_clear()
    with door.connected(backend := Site()):
        yield backend
    settings.current.cache_clear()


@pytest.fixture
def dag(site):
    with DAG("example", start_date=datetime(2024, 1, 1), schedule=None) as dag:
        yield dag


@pytest.fixture
def launch():
    """The launch of a task, or of the task behind an output, in a run for Tuesday 5 March 2024."""

    def build(task, run=None, **instance):
        task = getattr(task, "operator", task)
        dates = dict.fromkeys(("logical_date", "data_interval_start", "data_interval_end", "run_after"), TUESDAY)
        record = Run(
            **{"pk": 99, "dag_id": task.dag_id, "run_id": "this", "queued_at": TUESDAY, **dates, **(run or {})}
        )
        instance = {"start_date": datetime.now(UTC), "try_number": 1, **instance}
        return task.dag, Launch(record, TaskInstance(run=99, task_id=task.task_id, **instance))

    return build


@pytest.fixture
def attempt(launch):
    return lambda task, **options: run_attempt(*launch(task, **options), hold=lambda outcome: None)


@pytest.fixture
def result(attempt):
    """What a task returns. It has to succeed."""

    def of(task, **options):
        outcome = attempt(task, **options)
        assert (outcome.state, outcome.error) == ("success", None)
        return values.decode(outcome.xcoms["return_value"].text) if outcome.xcoms else None

    return of


@pytest.fixture
def resumed(launch, attempt):
    """The outcome of a deferred task once its trigger has fired."""

    def after(task, outcome):
        assert outcome.state == "deferred", outcome.error
        deferral = outcome.deferral
        if deferral.trigger:
            dag, work = launch(task, deferral=deferral)
            fired = asyncio.run(watch(dag, Watch(work.run, work.task)))
            deferral.event, deferral.error, deferral.end_state = fired.event, fired.error, fired.end_state
        return attempt(task, deferral=deferral)

    return after
