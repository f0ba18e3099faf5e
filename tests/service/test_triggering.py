from datetime import UTC, datetime, timedelta

import pytest

from tradewind.model.errors import ConflictError, NotFoundError, UserError
from tradewind.model.schedules import Cron, Custom
from tradewind.model.spec import ParamSpec, TaskSpec
from tradewind.service import dags, runs
from tradewind.store import dags as stored_dags
from tradewind.store import runs as stored

A = TaskSpec(task_id="a", operator="Op")


def day(number):
    return datetime(2024, 1, number, tzinfo=UTC)


def test_a_dated_run_is_named_after_its_date_and_covers_the_interval_before(history):
    history.dag(A, TaskSpec(task_id="later", operator="Op", start_date=day(9)), schedule=Cron(("0 0 * * *",)))
    run = history.run(day=2)
    assert run.run_id == "manual__2024-01-02T00:00:00+00:00"
    assert (run.data_interval_start, run.data_interval_end) == (day(1), day(2))
    assert history.states(run) == {"a": "none"}


def test_a_run_of_dialect_3_has_no_date_unless_given_one(db, history):
    history.dag(A, always_dated=False)
    first, second = runs.trigger(db, "d"), runs.trigger(db, "d")
    assert (first.logical_date, first.data_interval_start) == (None, None)
    assert first.run_id != second.run_id


@pytest.mark.parametrize("always_dated", [True, False])
def test_a_run_for_a_future_date_waits_for_it(db, history, always_dated):
    history.dag(A, always_dated=always_dated)
    tomorrow = datetime.now(UTC) + timedelta(days=1)
    assert runs.trigger(db, "d", logical_date=tomorrow).run_after == tomorrow


def test_the_interval_of_a_custom_timetable_is_left_to_the_scheduler(history):
    history.dag(A, schedule=Custom("workdays"))
    assert history.run().data_interval_start is None


def test_neither_an_id_nor_a_date_is_used_twice(history):
    history.dag(A)
    history.run(run_id="once")
    with pytest.raises(ConflictError, match="that id"):
        history.run(day=2, run_id="once")
    with pytest.raises(ConflictError, match="logical date 2024-01-01"):
        history.run(run_id="twice")


@pytest.mark.parametrize("run_id", ["../up", "a b", "", "x\n", "x" * 251, "scheduled__x", "dataset_triggered__x"])
def test_unsafe_and_reserved_run_ids_are_refused(history, run_id):
    history.dag(A)
    with pytest.raises(UserError, match="run id"):
        history.run(run_id=run_id)


def test_a_subdag_takes_the_id_and_type_of_its_parents_run(history):
    history.dag(A, parent="p")
    assert history.run(run_id="scheduled__2024-01-01T00:00:00+00:00").run_type == "scheduled"


@pytest.mark.parametrize(
    ("conf", "message"),
    [
        ("[1]", "JSON object"),
        ("{}", "'table' .* no default"),
        ('{"table": "t", "size": 0}', "'size' .* less than the minimum of 1"),
        pytest.param(f'{{"table": "{"x" * runs.MAX_CONF}"}}', "the limit is", id="too big"),
    ],
)
def test_a_bad_conf_creates_no_run(history, conf, message):
    history.dag(A, params={"table": ParamSpec(), "size": ParamSpec(default="5", schema={"minimum": 1})})
    with pytest.raises(UserError, match=message):
        history.run(conf=conf)
    assert history.run(conf='{"table": "t"}').conf == '{"table": "t"}'


def test_a_dag_whose_file_has_gone_cannot_be_triggered(db, history):
    history.dag(A)
    stored_dags.withdraw(db, "d.py", datetime.now(UTC))
    with pytest.raises(NotFoundError, match="no longer defined"):
        history.run()


def test_deleting_a_dag_takes_its_subdags_and_waits_for_live_tasks(db, history):
    history.dag(A)
    history.dag(A, dag_id="d.sub", parent="d")
    history.dag(A, dag_id="d.unrelated")
    child, other = history.run("d.sub"), history.run("d.unrelated")
    history.set(child, "a", "failed", launch="L")
    with pytest.raises(ConflictError, match="still has running tasks: a"):
        runs.delete(db, child)

    history.set(child, "a", "failed", launch=None)
    assert dags.delete(db, "d") == [child]
    assert [record.spec.dag_id for record in stored_dags.outlines(db)] == ["d.unrelated"]
    assert (stored.get(db, child.pk), history.states(child), stored.get(db, other.pk)) == (None, {}, other)
