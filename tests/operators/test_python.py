from datetime import UTC, datetime, time, timedelta

import pytest

from tradewind import DAG, TaskGroup, task
from tradewind.model.masking import Masker
from tradewind.model.states import RunType
from tradewind.operators.clock import BranchDateTimeOperator
from tradewind.operators.empty import EmptyOperator
from tradewind.operators.latest_only import LatestOnlyOperator
from tradewind.operators.python import BranchPythonOperator, PythonOperator, ShortCircuitOperator
from tradewind.operators.weekday import BranchDayOfWeekOperator, WeekDay
from tradewind.sdk.dag import SdkDAG
from tradewind.sdk.exceptions import AirflowException

pytestmark = pytest.mark.usefixtures("dag")

YES_OR_NO = {"task_id": "pick", "follow_task_ids_if_true": "yes", "follow_task_ids_if_false": "no"}


def empties(*names):
    return [EmptyOperator(task_id=name) for name in names]


def test_a_function_gets_its_arguments_and_the_context_that_it_names(result):
    def function(a, b, ds, run_id, templates_dict):
        return [a, b, ds, run_id, templates_dict]

    operator = PythonOperator(
        task_id="t",
        python_callable=function,
        op_args=["{{ ds_nodash }}"],
        op_kwargs={"b": 2, "run_id": "mine", "surplus": 1},
        templates_dict={"day": "{{ ds }}"},
        provide_context=True,
    )
    assert result(operator) == ["20240305", 2, "2024-03-05", "mine", {"day": "2024-03-05"}]


def test_passing_the_result_of_a_function_is_refused():
    with pytest.raises(AirflowException, match="without brackets"):
        PythonOperator(task_id="t", python_callable=None)


def test_a_long_result_is_logged_in_part_and_without_half_a_secret(result, caplog, monkeypatch):
    monkeypatch.setattr("tradewind.sdk.site.masker", Masker(["hunter2hunter2"]))
    caplog.set_level("INFO")
    result(task(lambda: "x" * 1990 + "hunter2hunter2" + "y" * 5000, task_id="t")())
    assert "x***yyyyyyy\n" in caplog.text


def test_an_async_function_is_awaited(result):
    @task
    async def double(number):
        return number * 2

    assert result(double(4)) == 8


@pytest.mark.parametrize(
    ("choice", "skips"),
    [("a", ("b", "g.first")), (["b", "a"], ("g.first",)), ("g", ("a", "b")), (None, ("a", "b", "g.first"))],
)
def test_a_branch_skips_the_children_that_it_does_not_choose(attempt, choice, skips):
    with TaskGroup("g") as group:
        empties("first")
    pick = BranchPythonOperator(task_id="pick", python_callable=lambda: choice)
    pick >> [*empties("a", "b"), group]
    assert attempt(pick).skips == skips


@pytest.mark.parametrize(("kind", "keys"), [(DAG, ["return_value"]), (SdkDAG, [])])
def test_a_branch_that_skips_stores_its_choice_only_in_dialect_2(attempt, kind, keys):
    with kind("other", schedule=None):
        pick = task.branch(lambda: "a", task_id="pick")()
        pick >> empties("a", "b")
    assert list(attempt(pick).xcoms) == keys


@pytest.mark.parametrize(
    ("condition", "ignore", "skips"), [(0, True, ("child", "grandchild")), (0, False, ("child",)), ([0], True, None)]
)
def test_a_short_circuit_skips_what_follows_except_teardowns(attempt, condition, ignore, skips):
    gate = ShortCircuitOperator(
        task_id="gate", python_callable=lambda: condition, ignore_downstream_trigger_rules=ignore
    )
    child, grandchild, tidy = empties("child", "grandchild", "tidy")
    gate >> child >> grandchild >> tidy.as_teardown()
    assert attempt(gate).skips == skips


@pytest.mark.parametrize(
    ("guard", "answer", "state"),
    [
        ("run_if", True, "success"),
        ("run_if", (False, "why"), "skipped"),
        ("skip_if", 1, "skipped"),
        ("skip_if", 0, "success"),
    ],
)
def test_a_condition_decides_whether_a_task_runs(attempt, guard, answer, state):
    guarded = task.run_if(lambda context: True)(
        getattr(task, guard)(lambda context: answer)(task(lambda: 1, task_id="t"))
    )
    assert attempt(guarded()).state == state


def test_a_flavour_from_a_provider_names_its_package():
    with pytest.raises(AttributeError, match="apache-airflow-providers-docker"):
        task.docker


@pytest.mark.parametrize(("days", "expected"), [("tuesday ", "yes"), ({WeekDay.MONDAY, "Sunday"}, "no")])
def test_branching_on_the_day_of_the_week(result, days, expected):
    pick = BranchDayOfWeekOperator(week_day=days, use_task_logical_date=True, **YES_OR_NO)
    pick >> empties("yes", "no")
    assert result(pick) == expected


@pytest.mark.parametrize(
    ("lower", "upper", "expected"),
    [
        (datetime(2024, 3, 1), None, "yes"),
        (None, datetime(2024, 3, 1), "no"),
        (time(1), time(2), "no"),
        pytest.param(time(22), time(2), "yes", id="after midnight in a window that spans it"),
    ],
)
def test_branching_on_a_window_of_time(result, lower, upper, expected):
    pick = BranchDateTimeOperator(target_lower=lower, target_upper=upper, use_task_logical_date=True, **YES_OR_NO)
    pick >> empties("yes", "no")
    assert result(pick) == expected


@pytest.mark.parametrize(("kind", "length"), [(DAG, timedelta(days=1)), (SdkDAG, timedelta())])
@pytest.mark.parametrize(
    ("run_type", "days_ago", "skips"),
    [(RunType.SCHEDULED, 0.5, ()), (RunType.SCHEDULED, 1.5, ("child",)), (RunType.MANUAL, 1.5, ())],
)
def test_latest_only_skips_once_a_later_run_is_due(attempt, kind, length, run_type, days_ago, skips):
    with kind("other", start_date=datetime(2024, 1, 1), schedule=timedelta(days=1)):
        latest = LatestOnlyOperator(task_id="latest")
        latest >> empties("child")
    end = datetime.now(UTC) - timedelta(days=days_ago)
    run = {"run_type": run_type, "data_interval_start": end - length, "data_interval_end": end}
    assert attempt(latest, run=run).skips == skips
