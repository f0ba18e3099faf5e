import random
from datetime import UTC, datetime, timedelta

import msgspec
import pendulum
import pytest

from tradewind import (
    DAG,
    Asset,
    AssetOrTimeSchedule,
    BaseOperator,
    Dataset,
    DeadlineAlert,
    DeadlineReference,
    Param,
    SyncCallback,
    chain,
    task,
    task_group,
)
from tradewind.model.schedules import Unscheduled
from tradewind.model.spec import AssetCondition, AssetRef, Combined, DagSpec, Deadline
from tradewind.operators.empty import EmptyOperator
from tradewind.sdk.dag import SdkDAG
from tradewind.sdk.describe import describe
from tradewind.sdk.timetables import CronTriggerTimetable, schedule_of

START = datetime(2024, 1, 1, tzinfo=UTC)


@pytest.fixture
def dag():
    with DAG("described", schedule=None, start_date=START) as dag:
        yield dag


def specs(dag):
    return {spec.task_id: spec for spec in describe(dag).tasks}


@task
def echo(value=None, other=None):
    return value


def random_graph(rng, **arguments):
    made = [BaseOperator(task_id=f"t{n}", **{k: rng.choice(v) for k, v in arguments.items()}) for n in range(40)]
    for n, child in enumerate(made[1:], 1):
        child << rng.sample(made[:n], min(n, rng.randrange(3)))
    return made


@pytest.mark.parametrize("seed", range(5))
def test_priorities_equal_a_walk_of_the_graph(dag, seed):
    rules = ["downstream", "upstream", "absolute"]
    made = random_graph(random.Random(seed), priority_weight=range(-5, 90), weight_rule=rules)
    assert {name: spec.priority for name, spec in specs(dag).items()} == {
        each.task_id: each.priority_weight_total for each in made
    }


def test_a_task_relies_on_the_setups_that_are_not_yet_torn_down(dag):
    create, first, second, delete, after = (BaseOperator(task_id=name) for name in "cfsda")
    chain(create, first, second, delete.as_teardown(setups=create), after)
    assert {name: spec.setups for name, spec in specs(dag).items() if spec.setups} == {"s": ("c",), "d": ("c",)}


@pytest.mark.parametrize(("kind", "scope"), [(DAG, ()), (SdkDAG, ("f",))])
def test_only_in_dialect_3_a_teardown_waits_for_all_the_work_since_its_setup(kind, scope):
    with kind("scoped", schedule=None) as dag:
        before, create, first, second, other, delete = (BaseOperator(task_id=name) for name in "bcfsod")
        chain(before, create, first, second, delete.as_teardown(setups=create))
        other >> second
    assert specs(dag)["d"].scope == scope


def test_a_teardown_whose_rule_asks_how_its_parents_ended_is_judged_by_them_alone():
    with SdkDAG("scoped", schedule=None) as dag:
        create, first, second, delete = (BaseOperator(task_id=name) for name in "cfsd")
        chain(create, first, second, delete.as_teardown(setups=create))
        delete.trigger_rule = "none_failed"
    assert specs(dag)["d"].scope == ()


def test_each_of_many_teardowns_in_a_row_waits_for_its_own_work():
    with SdkDAG("scoped", schedule=None) as dag:
        blocks = [[BaseOperator(task_id=f"{name}{n}") for name in "cfsd"] for n in range(1250)]
        chain(*(task for block in blocks for task in block))
        for create, *_, delete in blocks:
            delete.as_teardown(setups=create)
    scopes = {name: spec.scope for name, spec in specs(dag).items() if spec.scope}
    assert scopes == {f"d{n}": (f"f{n}",) for n in range(1250)}


def test_a_long_chain_needs_no_recursion(dag):
    chain(*(BaseOperator(task_id=f"t{n}") for n in range(3000)))
    first, *_, last = describe(dag).tasks
    assert (first.priority, last.priority) == (3000, 1)


def test_the_spec_survives_the_wire_and_holds_no_argument_values():
    start = pendulum.datetime(2024, 1, 1, tz="Europe/Berlin")
    params = {"size": Param(1, type="integer"), "helper": object()}
    with DAG("wire", schedule="0 6 * * *", start_date=start, params=params, tags={"b", "a"}) as dag:
        echo.override(executor_config={"hook": lambda: 1}, params={"token": "hunter2"})("hunter2")
    spec = describe(dag)
    data = msgspec.msgpack.encode(spec)
    assert msgspec.msgpack.decode(data, type=DagSpec) == spec
    assert b"hunter2" not in data and b"0x" not in data
    assert (spec.timezone, spec.window.earliest, spec.tags) == ("Europe/Berlin", start, ("a", "b"))


def test_the_dialect_is_resolved_into_fields():
    two, three = (describe(kind("d", start_date=START)) for kind in (DAG, SdkDAG))
    assert (two.window.catchup, two.always_dated, two.max_active_tasks_per_run) == (True, True, False)
    assert (three.window.catchup, three.always_dated, three.max_active_tasks_per_run) == (False, False, True)
    assert two.schedule != three.schedule == Unscheduled()


def test_only_dates_narrower_than_the_dags_are_kept_on_a_task(dag):
    BaseOperator(task_id="same")
    BaseOperator(task_id="later", start_date=START + timedelta(1))
    assert [spec.start_date for spec in describe(dag).tasks] == [None, START + timedelta(1)]


def test_lengths_follow_the_shape_of_the_input(dag):
    a, b = echo.override(task_id="a")(), echo.override(task_id="b")()
    echo.expand(value=a.map(str).zip(b, fillvalue=0).concat(b), other=[1, 2])
    joined = Combined("sum", (Combined("max", ("a", "b")), "b"))
    assert specs(dag)["echo"].expand == Combined("product", (joined, 2))
    assert specs(dag)["echo"].upstream == ("a", "b")


def test_every_task_of_a_mapped_group_expands_and_its_roots_wait_for_the_input(dag):
    @task_group
    def lane(item):
        BaseOperator(task_id="ignores_it") >> BaseOperator(task_id="next")

    lane.expand(item=echo())
    root, following = specs(dag)["lane.ignores_it"], specs(dag)["lane.next"]
    assert (root.upstream, root.expand, root.mapped_group) == (("echo",), "echo", "lane")
    assert (following.expand, following.mapped_group) == ("echo", "lane")


def test_expanding_over_what_the_scheduler_reads_is_refused(dag):
    with pytest.raises(TypeError, match="'pool' is the same for every instance"):
        EmptyOperator.partial(task_id="t").expand(pool=["a", "b"])


def test_only_a_task_with_nothing_to_run_is_empty(dag):
    class Busy(EmptyOperator):
        def execute(self, context): ...

    EmptyOperator(task_id="plain")
    EmptyOperator(task_id="calls_back", on_success_callback=print)
    EmptyOperator(task_id="announces", outlets=[Asset("a")])
    Busy(task_id="busy")
    assert [name for name, spec in specs(dag).items() if spec.empty] == ["plain"]


def test_assets_combine_with_a_timetable():
    daily = CronTriggerTimetable("@daily", timezone="UTC")
    a, b, c = map(Asset, "abc")
    spec = describe(DAG("either", schedule=AssetOrTimeSchedule(timetable=daily, assets=a | (b & c)), catchup=False))
    both = AssetCondition("all", (AssetRef("b", "b"), AssetRef("c", "c")))
    assert (spec.assets, spec.schedule) == (AssetCondition("any", (AssetRef("a", "a"),), (both,)), schedule_of(daily))


def test_spellings_of_one_uri_are_one_asset_without_credentials():
    assert Dataset("S3://me:secret@bucket/key/?b=1&a=2").reference == Asset("s3://bucket/key?a=2&b=1").reference


def test_alerts_and_slas_become_deadlines():
    alert = DeadlineAlert(DeadlineReference.DAGRUN_QUEUED_AT, timedelta(minutes=1), SyncCallback(print), name="slow")
    with DAG("late", schedule=None, deadline=alert) as dag:
        BaseOperator(task_id="t", sla=timedelta(hours=1))
    assert describe(dag).deadlines == (
        Deadline("slow", 60, "queued_at"),
        Deadline("sla:t", 3600, "data_interval_end", task_id="t"),
    )
