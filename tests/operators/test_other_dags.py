from datetime import UTC, datetime, timedelta

import pytest

from tradewind import DAG, TaskGroup
from tradewind.compat.client import Client
from tradewind.model import values
from tradewind.model.states import RunState, TaskState
from tradewind.operators.empty import EmptyOperator
from tradewind.operators.external_task import ExternalTaskMarker, ExternalTaskSensor
from tradewind.operators.subdag import SubDagOperator
from tradewind.operators.trigger_run import TriggerDagRunOperator
from tradewind.sdk.dag import SdkDAG
from tradewind.sdk.describe import describe
from tradewind.sdk.exceptions import AirflowException

TUESDAY = datetime(2024, 3, 5, tzinfo=UTC)


@pytest.fixture(autouse=True)
def other(site, dag):
    with DAG("other", start_date=datetime(2024, 1, 1), schedule=None) as other:
        EmptyOperator(task_id="a")
        EmptyOperator(task_id="b")
        with TaskGroup("g"), TaskGroup("inner"):
            EmptyOperator(task_id="c")
    site.add_dag(other)
    return other


def trigger(**options):
    return TriggerDagRunOperator(**{"task_id": "go", "trigger_dag_id": "other", **options})


@pytest.mark.parametrize("conf", [{"day": "{{ ds }}"}, '{"day": "{{ ds }}"}'])
def test_a_run_is_triggered_with_the_rendered_arguments(site, result, conf):
    result(trigger(trigger_run_id="for_{{ ds }}", execution_date="{{ ds }}", conf=conf, note="why"))
    [request] = site.triggered
    assert (request.run_id, request.logical_date, request.note) == ("for_2024-03-05", TUESDAY, "why")
    assert values.decode(request.conf) == {"day": "2024-03-05"}
    assert site.xcoms == {"trigger_run_id": "for_2024-03-05", "trigger_logical_date_iso": TUESDAY.isoformat()}


@pytest.mark.parametrize(
    ("kind", "options", "dated"),
    [(DAG, {"logical_date": None}, True), (SdkDAG, {}, True), (SdkDAG, {"logical_date": None}, False)],
)
def test_only_dialect_3_can_trigger_a_run_without_a_date(site, result, kind, options, dated):
    result(trigger(dag=kind("parent", schedule=None), **options))
    assert (site.triggered[0].logical_date is not None) == dated


@pytest.mark.parametrize(
    ("options", "state"),
    [
        ({}, "failed"),
        ({"reset_dag_run": True}, "success"),
        ({"skip_when_already_exists": True}, "skipped"),
        ({"skip_when_already_exists": "{{ 1 > 2 }}"}, "failed"),
    ],
)
def test_a_run_that_exists_already(site, attempt, options, state):
    site.add_run("other", "taken")
    outcome = attempt(trigger(trigger_run_id="taken", **options))
    assert outcome.state == state
    assert ("already has the run 'taken'" in (outcome.error or "")) == (state == "failed")


def test_a_missing_or_paused_dag_is_named(site, other, attempt):
    site.add_dag(other, paused=True)
    assert "'other' is paused" in attempt(trigger(fail_when_dag_is_paused=True)).error
    assert "DagNotFound" in attempt(trigger(task_id="lost", trigger_dag_id="nowhere")).error
    assert site.triggered == []


@pytest.mark.parametrize("deferrable", [False, True])
@pytest.mark.parametrize("state", [RunState.SUCCESS, RunState.FAILED])
def test_waiting_for_a_run_ends_as_that_run_does(site, attempt, resumed, deferrable, state):
    site.add_run("other", "r", state=state)
    go = trigger(trigger_run_id="r", reset_dag_run=True, wait_for_completion=True, deferrable=deferrable)
    outcome = attempt(go)
    assert (resumed(go, outcome) if deferrable else outcome).state == state.value


def test_the_local_client_triggers_a_run(site):
    answer = Client(None, None).trigger_dag("other", run_id="r", conf={"n": 1})
    assert (answer["dag_run_id"], values.decode(site.triggered[0].conf)) == ("r", {"n": 1})


def test_a_1_10_callable_decides_whether_and_what_to_trigger(site, result):
    def order(context, run):
        run.payload = {"day": context["ds"]}
        return run

    result(trigger(task_id="never", python_callable=lambda context, run: None))
    result(trigger(python_callable=order))
    assert [values.decode(request.conf) for request in site.triggered] == [{"day": "2024-03-05"}]


@pytest.mark.parametrize(
    ("options", "state"),
    [
        ({}, "up_for_reschedule"),
        ({"allowed_states": ["running"]}, "success"),
        ({"external_task_id": "a"}, "success"),
        ({"external_task_id": "{{ 'a' }}"}, "success"),
        ({"external_task_id": "unknown"}, "up_for_reschedule"),
        ({"external_task_id": "unknown", "check_existence": True}, "failed"),
        ({"external_task_ids": ["a", "b"]}, "up_for_reschedule"),
        ({"external_task_ids": ["a", "b"], "failed_states": ["failed"]}, "failed"),
        ({"external_task_ids": ["a", "b"], "failed_states": ["failed"], "soft_fail": True}, "skipped"),
        ({"external_task_group_id": "g", "skipped_states": ["skipped"]}, "skipped"),
        ({"external_task_id": "a", "execution_delta": timedelta(days=1)}, "up_for_reschedule"),
        ({"external_task_id": "a", "execution_date_fn": lambda logical_date, ds: [logical_date]}, "success"),
        ({"external_task_id": "a", "execution_date_fn": lambda date: [date, date.add(days=1)]}, "up_for_reschedule"),
    ],
)
def test_waiting_for_another_dag(site, attempt, options, state):
    tasks = [("a", TaskState.SUCCESS), ("b", TaskState.FAILED), ("g.inner.c", TaskState.SKIPPED)]
    site.add_run("other", state=RunState.RUNNING, tasks=tasks)
    assert (
        attempt(ExternalTaskSensor(task_id="wait", external_dag_id="other", mode="reschedule", **options)).state
        == state
    )


def test_a_deferred_wait_for_another_dag(site, attempt, resumed):
    wait = ExternalTaskSensor(task_id="wait", external_dag_id="other", external_task_id="a", deferrable=True)
    outcome = attempt(wait)
    site.add_run("other", tasks=[("a", TaskState.SUCCESS)])
    assert resumed(wait, outcome).state == "success"


def test_a_state_that_cannot_be_reached_is_refused():
    with pytest.raises(ValueError, match="'skipped'"):
        ExternalTaskSensor(task_id="wait", external_dag_id="other", allowed_states=["skipped"])


def test_a_marker_carries_a_clear_to_the_same_date_only(dag):
    target = {"external_dag_id": "other", "external_task_id": "a"}
    ExternalTaskMarker(task_id="marker", execution_date="{{ execution_date.isoformat() }}", **target)
    assert describe(dag).tasks[0].clears == (("other", "a"),)
    with pytest.raises(ValueError, match="logical_date="):
        ExternalTaskMarker(task_id="later", logical_date="{{ next_ds }}", **target)


@pytest.fixture
def child(site):
    child = DAG("example.section", start_date=datetime(2024, 1, 1), schedule=None)
    EmptyOperator(task_id="leaf", dag=child)
    site.add_dag(child)
    return child


@pytest.mark.parametrize("state", [RunState.SUCCESS, RunState.FAILED])
def test_a_subdag_runs_for_the_same_interval_while_its_task_is_deferred(site, child, attempt, resumed, state):
    section = SubDagOperator(task_id="section", subdag=child, executor=object())
    outcome = attempt(section)
    [request] = site.triggered
    assert (request.dag_id, request.logical_date, request.data_interval) == (child.dag_id, TUESDAY, (TUESDAY, TUESDAY))
    assert request.reset and request.only_failed
    site.runs[0].state = state
    assert resumed(section, outcome).state == state.value


def test_a_subdag_can_pass_on_a_skip(site, child, attempt, resumed):
    site.add_run(child.dag_id, "this", state=RunState.SUCCESS, tasks=[("leaf", TaskState.SKIPPED)])
    section = SubDagOperator(task_id="section", subdag=child, propagate_skipped_state="any_leaf")
    section >> EmptyOperator(task_id="after")
    assert resumed(section, attempt(section)).skips == ("after",)


def test_a_subdag_is_named_after_its_task(child):
    with pytest.raises(AirflowException, match=r"Use 'example\.part'"):
        SubDagOperator(task_id="part", subdag=child)
