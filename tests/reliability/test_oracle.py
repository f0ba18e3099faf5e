"""Random DAGs end as on real Airflow. `python -m reliability.oracle` is the long form."""

from random import Random

import pytest

from reliability.oracle.__main__ import compare
from reliability.oracle.cases import Case
from reliability.oracle.listed import judge
from reliability.oracle.plans import Expansion, Group, Plan, Task
from reliability.oracle.races import Forecast, Race


def forecast(*tasks, dialect=2):
    plan = Plan(dialect, Random(0))
    plan.tasks = list(tasks)
    return Forecast(plan)


@pytest.mark.airflow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("dialect", [2, 3])
def test_random_dags_end_as_on_airflow(dialect, tmp_path):
    assert compare(dialect, range(20), tmp_path) == []


def test_a_task_between_a_failure_and_a_skip_is_a_race_unless_its_rule_settles_it():
    parents = [Task("a", "task", [], acts=["fail"]), Task("b", "task", [], acts=["skip"])]
    with pytest.raises(Race):
        forecast(*parents, Task("c", "task", parents))
    settled = Task("c", "task", parents, rule="none_failed")
    assert forecast(*parents, settled).states[settled] == {-1: "upstream_failed"}


@pytest.mark.parametrize(
    "change", [{"run": "failed"}, {"a -1": "success, try 2"}, {"a -1 return_value": True}, {"a -1 extra": None}]
)
def test_any_fact_that_differs_is_reported(change):
    case = Case("d", "", forecast(Task("a", "task", [])))
    facts = {"run": "success", "a -1": "success, try 1", "a -1 return_value": 1}
    assert judge(case, facts, facts).unexplained == []
    assert judge(case, facts, facts | change).unexplained == list(change)


def test_a_listed_difference_excuses_only_the_right_state_in_its_own_dialect():
    group = Group("g", [], Expansion("plain", [[1]]))
    first = Task("a", "task", [], group)
    second = Task("b", "task", [first], group, rule="none_failed_min_one_success")

    def unexplained(dialect, state):
        airflow = {"run": "success", "g.a 0": "success, try 1", "g.b 0": "skipped, try 0"}
        case = Case("d", "", forecast(first, second, dialect=dialect))
        return judge(case, airflow, airflow | {"g.b 0": f"{state}, try 1"}).unexplained

    assert unexplained(2, "success") == []
    assert unexplained(2, "failed") == unexplained(3, "success") == ["g.b 0"]
