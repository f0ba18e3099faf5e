from datetime import datetime, timedelta

import pytest

from tradewind import DAG, BaseOperator, Label, TaskGroup, chain, chain_linear, setup, task, task_group, teardown
from tradewind.sdk.describe import describe
from tradewind.sdk.exceptions import AirflowDagCycleException, DuplicateTaskIdFound, NodeNotFound


@pytest.fixture
def dag():
    with DAG("wired", schedule=None) as dag:
        yield dag


def tasks(names):
    return [BaseOperator(task_id=name) for name in names.split()]


def edges(dag):
    return {f"{task.task_id}>{child}" for task in dag.tasks for child in task.downstream_task_ids}


def test_shifts_take_lists_on_either_side(dag):
    a, b, c, d, e = tasks("a b c d e")
    a >> [b, c] >> d
    [b, c] << e
    assert edges(dag) == {"a>b", "a>c", "b>d", "c>d", "e>b", "e>c"}


def test_chain_pairs_lists_and_chain_linear_crosses_them(dag):
    chain(tasks("a b"), tasks("c d"))
    chain_linear(tasks("w x"), tasks("y z"))
    assert edges(dag) == {"a>c", "b>d", "w>y", "w>z", "x>y", "x>z"}


def test_a_label_lands_on_every_edge_that_it_stands_in(dag):
    a, b, c, d, e = tasks("a b c d e")
    a >> Label("right") >> [b, c]
    e << Label("left") << [b, c]
    chain(a, [Label("listed")], [d])
    assert set(describe(dag).edge_labels) == {
        ("a", "b", "right"),
        ("a", "c", "right"),
        ("b", "e", "left"),
        ("c", "e", "left"),
        ("a", "d", "listed"),
    }


def test_a_task_without_a_dag_joins_the_one_that_it_is_wired_to():
    dag = DAG("adopting", schedule=None)
    BaseOperator(task_id="a", dag=dag) >> BaseOperator(task_id="b")
    assert dag.task_ids == ["a", "b"]


def test_tasks_of_two_dags_cannot_be_wired():
    with pytest.raises(ValueError, match="'b' is in DAG 'two'"):
        BaseOperator(task_id="a", dag=DAG("one")) >> BaseOperator(task_id="b", dag=DAG("two"))


def test_wiring_a_task_function_that_was_not_called_says_so(dag):
    with pytest.raises(TypeError, match="Call it first"):
        BaseOperator(task_id="a") >> task(lambda: None, task_id="b")


def test_a_cycle_is_spelled_out(dag):
    a, b = tasks("a b")
    a >> b >> a
    with pytest.raises(AirflowDagCycleException, match="a >> b >> a"):
        dag.validate()


def test_a_group_and_a_task_cannot_share_an_id(dag):
    TaskGroup("load")
    with pytest.raises(DuplicateTaskIdFound, match="'load'"):
        BaseOperator(task_id="load")


def test_a_dag_or_a_group_is_indexed_by_what_it_holds(dag):
    with TaskGroup("load") as group:
        inner = BaseOperator(task_id="copy")
    assert dag["load"] is group
    assert dag["load.copy"] is group["copy"] is inner
    for holder in (dag, group):
        with pytest.raises(NodeNotFound, match="no task or group 'paste'"):
            holder["paste"]


def test_default_args_come_from_the_nearest_place_that_has_them():
    class Copy(BaseOperator):
        def __init__(self, bucket, **kwargs):
            super().__init__(**kwargs)
            self.bucket = bucket

    defaults = {"retries": 1, "owner": "dag", "bucket": "b", "unrelated": 1, "start_date": datetime(2024, 1, 1)}
    with DAG("layers", default_args=defaults), TaskGroup("outer", default_args={"retries": 2}), TaskGroup("inner"):
        made = Copy(task_id="t", retry_delay=5)
    assert (made.task_id, made.retries, made.owner, made.bucket) == ("outer.inner.t", 2, "dag", "b")
    assert made.retry_delay == timedelta(seconds=5)


def test_a_mistyped_argument_gets_a_suggestion(dag):
    with pytest.raises(TypeError, match=r"'retrys'\. Did you mean 'retries'"):
        BaseOperator(task_id="a", retrys=1)


def test_repeated_calls_are_numbered_within_their_group(dag):
    @task
    def step(): ...

    @task_group
    def lane():
        step(), step()

    step(), lane(), lane(), step()
    assert dag.task_ids == ["step", "lane.step", "lane.step__1", "lane__1.step", "lane__1.step__1", "step__1"]


def test_what_follows_a_group_does_not_wait_for_its_teardown(dag):
    with TaskGroup("g", prefix_group_id=False) as group:
        create, work, delete = tasks("create work delete")
        create >> work >> delete.as_teardown(setups=create)
    [after] = group >> tasks("after")
    assert after.upstream_task_ids == {"work"}


def test_nested_setup_blocks_enclose_the_tasks_made_in_them(dag):
    up, down = setup(task(print, task_id="up")), teardown(task(print, task_id="down"))
    with up() >> down():
        with up() >> down():
            chain(*tasks("a b"))
        tasks("c")
    outer = {"up>down", "up>up__1", "down__1>down", "up>c", "c>down"}
    assert edges(dag) == outer | {"up__1>down__1", "up__1>a", "a>b", "b>down__1"}


def test_a_subset_keeps_only_the_edges_within_it(dag):
    chain(*tasks("a b c d"))
    assert edges(dag.partial_subset("^c$", include_upstream=False, include_downstream=True)) == {"c>d"}
    assert edges(dag) == {"a>b", "b>c", "c>d"}
