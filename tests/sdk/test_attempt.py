import os
from datetime import UTC, datetime

import pytest

from tradewind import DAG, Asset, AssetAlias, Metadata, get_current_context, task
from tradewind.model.jobs import Launch
from tradewind.model.masking import Masker
from tradewind.model.records import Run, TaskInstance
from tradewind.operators.empty import EmptyOperator
from tradewind.operators.python import PythonOperator
from tradewind.runner.attempt import run_attempt
from tradewind.sdk import site, task_instance, xcom
from tradewind.sdk.exceptions import DownstreamTasksSkipped
from tradewind.sdk.operator import BaseOperator
from tradewind.sdk.params import Param

DATE = datetime(2024, 3, 5, tzinfo=UTC)


@pytest.fixture(autouse=True)
def no_requests():
    asked = []
    with site.connected(asked.append):
        yield
    assert asked == []


@pytest.fixture
def dag():
    with DAG("attempted", schedule=None) as dag:
        yield dag


def attempt(dag, hold=lambda outcome: None, **instance):
    run = Run(pk=1, dag_id=dag.dag_id, run_id="r", logical_date=DATE, run_after=DATE, queued_at=DATE)
    return run_attempt(dag, Launch(run, TaskInstance(run=1, task_id=dag.task_ids[0], try_number=1, **instance)), hold)


def test_a_task_that_takes_the_whole_context_and_returns_a_value_makes_no_request(dag):
    task(lambda **context: context["ds"], task_id="t")()
    assert attempt(dag).xcoms["return_value"].text == '"2024-03-05"'


def test_an_attempt_leaves_the_task_and_the_environment_as_they_were(dag):
    output = task(lambda day: [day, os.environ["AIRFLOW_CTX_TASK_ID"]], task_id="t")("{{ ds }}")
    assert attempt(dag).xcoms["return_value"].text == '["2024-03-05","t"]'
    assert output.operator.op_args == ("{{ ds }}",)
    assert "AIRFLOW_CTX_TASK_ID" not in os.environ


def test_the_outcome_is_held_before_a_callback_runs(dag):
    order = []
    EmptyOperator(task_id="t", on_success_callback=[lambda context: 1 / 0, lambda context: order.append("callback")])
    assert attempt(dag, lambda outcome: order.append(outcome.state)).state == "success"
    assert order == ["success", "callback"]


def test_errors_and_rendered_fields_are_masked(dag, monkeypatch, caplog):
    caplog.set_level("CRITICAL")  # xdist cannot carry the lone surrogate that would be logged
    monkeypatch.setattr(site, "masker", Masker(["hunter2"]))

    @task
    def leak(text, password):
        raise ValueError(f"{text}\n\udc80")

    leak("is hunter2", password="other")
    outcome = attempt(dag)
    assert outcome.error == r"ValueError: is *** \udc80"
    assert outcome.rendered == '{"templates_dict":null,"op_args":["is ***"],"op_kwargs":{"password":"***"}}'


def test_a_value_over_the_limit_is_refused_before_any_of_it_is_sent(dag, monkeypatch):
    monkeypatch.setattr(xcom, "MAX_XCOM_SIZE", 2**20)
    task(lambda: "x" * 2**21, task_id="t")()
    assert "takes 2 MB, and the limit is 1 MB" in attempt(dag).error


def test_a_mapped_instance_has_its_label_and_what_was_set_on_the_task_afterwards(dag):
    @task(map_index_template="{{ name }}")
    def named(item):
        get_current_context()["name"] = item.upper()
        return item

    named.expand(item=["a", "b"]).operator.do_xcom_push = False
    outcome = attempt(dag, map_index=1)
    assert (outcome.map_label, outcome.map_length, outcome.xcoms) == ("B", 0, {})


def test_yielded_metadata_and_aliases_become_asset_updates(dag):
    @task(outlets=[Asset("direct"), AssetAlias("alias"), AssetAlias("unused")])
    def produce():
        yield Metadata(Asset("direct"), {"rows": 1})
        yield Metadata(Asset("found"), {"rows": 2}, alias="alias")

    produce()
    assert [(update.asset.name, update.extra, update.aliases) for update in attempt(dag).assets] == [
        ("direct", '{"rows":1}', ()),
        ("found", '{"rows":2}', ("alias",)),
    ]


@pytest.mark.parametrize("name", ["logical_date", "ts", "task", "dag", "dag_run", "ti"])
def test_an_argument_with_a_name_from_the_context_changes_no_other_value(dag, name):
    ended = []

    def show(**context):
        return [context[name], context["ds_nodash"], context["ts_nodash_with_tz"], context["params"], context["run_id"]]

    mapped = PythonOperator.partial(task_id="t", python_callable=show, on_success_callback=ended.append)
    mapped.expand(op_kwargs=[{name: "mine"}])
    assert attempt(dag, map_index=0).xcoms["return_value"].text == '["mine","20240305","20240305T000000+0000",{},"r"]'
    assert len(ended) == 1


def test_execute_is_given_the_context_by_keyword(dag):
    class Loose(BaseOperator):
        def execute(self, **kwargs):
            return kwargs["context"]["ds"]

    Loose(task_id="t")
    assert attempt(dag).xcoms["return_value"].text == '"2024-03-05"'


def test_a_returned_generator_expression_fails_rather_than_vanish(dag):
    task(lambda: (n for n in (1, 2)), task_id="t")()
    outcome = attempt(dag)
    assert outcome.state == "failed"
    assert "generator" in outcome.error


def test_raising_downstream_tasks_skipped_succeeds_and_skips_them(dag):
    @task
    def gate():
        raise DownstreamTasksSkipped(tasks=["next"])

    gate() >> EmptyOperator(task_id="next")
    outcome = attempt(dag)
    assert (outcome.state, outcome.skips) == ("success", ("next",))


def test_an_instance_that_a_unit_test_runs_obeys_run_if(dag):
    ti = task_instance.TaskInstance(
        task.run_if(lambda context: False)(task(lambda: 1 / 0, task_id="t"))().operator, DATE
    )
    ti.run()
    assert ti.state == "skipped"


@pytest.mark.parametrize(("kind", "good"), [("date-time", "2024-03-05T06:00:00Z"), ("duration", "PT5M")])
def test_params_with_a_format_of_time_are_checked(kind, good):
    param = Param(good, type="string", format=kind)
    assert param.resolve() == good
    with pytest.raises(ValueError, match=kind):
        param.resolve("yesterday")
