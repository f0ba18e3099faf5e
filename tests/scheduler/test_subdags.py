"""Tasks that run other DAGs, or wait for them."""

from datetime import UTC, datetime

import pytest

from tradewind.service import tasks

DATE = datetime(2024, 1, 2, tzinfo=UTC)
SUBDAG = """
from airflow.operators.subdag import SubDagOperator
with DAG("d", schedule=None, start_date=START):
    child = DAG("d.section", schedule="@daily", start_date=START)
    for name in "ab":
        py(name, work, dag=child)
    SubDagOperator(task_id="section", subdag=child, poke_interval=0.05) >> py("after")
"""


def test_a_subdag_runs_its_tasks_in_parallel(site):
    site.dag("d", 'def work(ti): note(ti.task_id), wait_for("a"), wait_for("b")' + SUBDAG)
    site.start()
    run = site.run("d")
    (child,) = site.runs("d.section")
    assert (run.state, child.state, child.logical_date) == ("success", "success", run.logical_date)


def test_a_subdag_needs_only_one_slot_and_a_clear_reruns_what_failed_in_it(site):
    site.configure(core__parallelism=1)
    site.dag("d", 'def work(ti): assert ti.task_id == "a" or ti.try_number > 1' + SUBDAG)
    site.start()
    run = site.run("d")
    assert site.states(run) == {"section": "failed", "after": "upstream_failed"}
    site.do(tasks.clear, [run], tasks.Selection(only_failed=True))
    assert site.finished(run).state == "success"
    assert [each.try_number for each in site.tasks(site.runs("d.section")[0]).values()] == [1, 2]


@pytest.mark.parametrize("deferrable", [False, True])
def test_a_task_triggers_a_run_and_shares_its_fate(site, deferrable):
    site.dag(
        "d",
        f"""
        from airflow.operators.trigger_dagrun import TriggerDagRunOperator
        with DAG("target", schedule=None):
            py("t", lambda dag_run: 1 / int(dag_run.conf["n"]))
        with DAG("d", schedule=None):
            for name, n in [("good", "{{{{ 1 + 1 }}}}"), ("bad", 0)]:
                TriggerDagRunOperator(task_id=name, trigger_dag_id="target", conf={{"n": n}},
                                      wait_for_completion=True, poke_interval=0.05, deferrable={deferrable})
        """,
    )
    site.start()
    assert site.states(site.run("d")) == {"good": "success", "bad": "failed"}
    assert sorted(run.state for run in site.runs("target")) == ["failed", "success"]


def test_a_sensor_waits_for_another_dags_task_and_is_cleared_through_its_marker(site):
    site.dag(
        "d",
        """
        from airflow.sensors.external_task import ExternalTaskMarker, ExternalTaskSensor
        with DAG("first", schedule=None):
            py("work") >> ExternalTaskMarker(task_id="marker", external_dag_id="second", external_task_id="sensor")
        with DAG("second", schedule=None):
            ExternalTaskSensor(task_id="sensor", external_dag_id="first", external_task_id="marker",
                               mode="reschedule", poke_interval=0.05) >> py("use")
        """,
    )
    site.start()
    second = site.trigger("second", logical_date=DATE)
    site.wait(lambda: site.tasks(second)["sensor"].reschedules)
    first = site.run("first", logical_date=DATE)
    assert site.finished(second).state == "success"
    site.do(tasks.clear, [first], tasks.Selection(task_ids=["work"], downstream=True))
    assert site.finished(second).state == "success"
    assert [each.try_number for each in site.tasks(second).values()] == [2, 2]
