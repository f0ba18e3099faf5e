"""Limits and priorities."""

import pytest

from tests.engine.simulation import day, deferred, task
from tradewind.model.jobs import Fired, Watch
from tradewind.model.schedules import Interval, Slot, Window
from tradewind.service import backfills
from tradewind.store import dags, pools


def fan(size, **fields):
    return [task(f"t{number}", **fields) for number in range(size)]


@pytest.mark.parametrize(
    ("of_dag", "of_task", "at_once", "kind"),
    [
        ({}, {}, 7, "parallelism"),
        ({"max_active_tasks": 3}, {}, 3, "max_active_tasks"),
        ({"max_active_tasks": 3, "max_active_tasks_per_run": True}, {}, 6, "max_active_tasks"),
        ({}, {"max_active_tis_per_dag": 2}, 2, "max_active_tis_per_dag"),
        ({}, {"max_active_tis_per_dagrun": 2}, 4, "max_active_tis_per_dagrun"),
        ({}, {"pool": "five"}, 5, "pool"),
        ({}, {"pool": "five", "pool_slots": 2}, 2, "pool"),
    ],
)
def test_a_limit_is_used_in_full_and_no_further(sim, of_dag, of_task, at_once, kind):
    sim.parallelism = 7
    sim.pool("five", 5)
    sim.dag(task("a", expand=10, **of_task), **of_dag)
    first, second = sim.trigger(1), sim.trigger(2)
    assert len(sim.running()) == at_once
    assert list(sim.why(second, "a", 9)) == [kind]
    sim.restart()
    assert len(sim.running()) == at_once
    sim.end("a[0]", run=first)
    assert len(sim.running()) == at_once
    assert len(sim.finish()) == 19


def test_runs_beyond_max_active_runs_wait_and_start_by_date(sim):
    sim.dag(task("a"), max_active_runs=2)
    made = [sim.trigger(number) for number in (3, 4, 2, 1)]
    assert [run.state for run in sim.runs()] == ["queued", "queued", "running", "running"]
    assert sim.engine.why_queued(made[2].pk).subjects == (made[0].run_id, made[1].run_id)
    sim.end("a", run=made[0])
    assert [run.state for run in sim.runs()] == ["running", "queued", "success", "running"]


def test_a_run_that_timed_out_keeps_its_place_until_its_process_has_gone(sim):
    sim.dag(task("a"), max_active_runs=1, dagrun_timeout=60)
    first, second = sim.trigger(1), sim.trigger(2)
    sim.wait(60)
    assert [run.state for run in sim.runs()] == ["failed", "queued"]
    sim.end("a", "failed", run=first)
    assert sim.states(first) == {"a": "skipped"}
    assert sim.running(second) == ["a"]


def test_a_run_that_was_cleared_while_it_stopped_gives_its_place_to_an_earlier_one(sim):
    sim.dag(task("a"), max_active_runs=1, dagrun_timeout=60)
    later, earlier = sim.trigger(2), sim.trigger(1)
    sim.wait(60)
    sim.clear(later)
    sim.end("a", "failed", run=later)
    assert sim.running(earlier) == ["a"]


def test_the_highest_priority_goes_first_across_dags_and_then_the_oldest_run(sim):
    sim.pool("one", 0)
    sim.dag(task("low", pool="one"), task("high", pool="one", priority=9))
    sim.dag(task("middle", pool="one", priority=5), dag_id="other")
    newer, older, other = sim.trigger(2), sim.trigger(1), sim.trigger(3, "other")
    sim.pool("one", 1)
    for label, run in [("high", older), ("high", newer), ("middle", other), ("low", older), ("low", newer)]:
        assert sim.running() == sim.running(run) == [label]
        sim.end(label, run=run)


def test_a_task_that_becomes_ready_overtakes_those_of_lower_priority(sim):
    sim.dag(task("first", priority=9), task("urgent", "first", priority=8), *fan(2), max_active_tasks=1)
    sim.trigger()
    assert sim.finish() == ["first", "urgent", "t0", "t1"]


def test_a_full_pool_or_dag_holds_up_no_other_work(sim):
    sim.parallelism = 3
    sim.pool("one", 1)
    sim.dag(task("pooled", expand=50, pool="one", priority=9), dag_id="pooled")
    sim.dag(task("narrow", expand=50, priority=9), dag_id="narrow", max_active_tasks=1)
    sim.dag(task("modest"))
    for dag_id in ("pooled", "narrow", "d"):
        sim.trigger(1, dag_id)
    assert sim.running() == ["modest", "narrow[0]", "pooled[0]"]


def test_freeing_several_slots_at_once_starts_as_many_tasks(sim):
    sim.pool("three", 3)
    sim.dag(task("wide", pool="three", pool_slots=3, priority=9), *fan(4, pool="three", max_active_tis_per_dag=1))
    sim.trigger()
    sim.end("wide")
    assert sim.running() == ["t0", "t1", "t2"]


def test_a_task_that_its_pool_cannot_hold_says_so_and_starts_once_it_can(sim):
    sim.dag(task("wide", pool="p", pool_slots=4, priority=9), task("slim", pool="p"))
    run = sim.trigger()
    assert "does not exist" in sim.why(run, "wide")["pool"]
    sim.pool("p", 2)
    assert sim.why(run, "wide") == {"pool": "Pool 'p' allows 2 slots, and the task needs 4."}
    assert sim.running() == ["slim"]
    sim.pool("p", -1)
    assert sim.running() == ["slim", "wide"]


def test_a_deleted_pool_starts_nothing_more(sim):
    sim.pool("p", 1)
    sim.dag(*fan(2, pool="p"))
    run = sim.trigger()
    sim.do(pools.remove, "p")
    sim.end("t0")
    assert sim.states(run) == {"t0": "success", "t1": "scheduled"}


def test_a_running_task_stays_in_its_pool_when_the_file_moves_it(sim):
    sim.pool("p", 1)
    sim.dag(*fan(2, pool="p"))
    sim.trigger()
    sim.dag(task("t0"), task("t1", pool="p"))
    assert sim.running() == ["t0"]


@pytest.mark.parametrize(("counted", "running"), [(False, ["t1"]), (True, [])])
def test_a_deferred_task_keeps_its_pool_slot_only_with_include_deferred(sim, counted, running):
    sim.pool("p", 1, include_deferred=counted)
    sim.dag(*fan(2, pool="p"))
    sim.trigger()
    sim.answer("t0", deferred())
    sim.restart()
    assert sim.running() == running
    sim.answer("t0", Fired("1"), kind=Watch)
    assert sorted(sim.finish()) == ["t0", "t1"]


def test_changing_include_deferred_applies_to_tasks_that_are_deferred_already(sim):
    sim.pool("p", 1)
    sim.dag(*fan(3, pool="p"))
    sim.trigger()
    sim.answer("t0", deferred())
    sim.pool("p", 1, include_deferred=True)
    sim.end("t1")
    assert sim.running() == []
    sim.pool("p", 1)
    assert sim.running() == ["t2"]


@pytest.mark.parametrize(("counted", "running"), [(False, ["a[1]"]), (True, [])])
def test_a_deferred_instance_counts_against_its_tasks_limit_in_dialect_3(sim, counted, running):
    sim.dag(task("a", expand=2, max_active_tis_per_dag=1), deferred_tis_are_active=counted)
    sim.trigger()
    sim.answer("a[0]", deferred())
    assert sim.running() == running


@pytest.mark.parametrize("own_limit", [None, 1])
def test_a_backfill_does_not_starve_other_runs(sim, own_limit):
    sim.dag(task("a"), max_active_runs=1, max_active_tasks=1)
    slots = [Slot(Interval(day(number), day(number + 1)), day(number + 1)) for number in (1, 2, 3)]
    request = backfills.Request(dag_id="d", from_date=day(1), to_date=day(3), max_active_runs=own_limit)
    sim.do(backfills.start, request, slots)
    other = sim.trigger(9)
    sim.end("a")
    assert sim.running(other) == ["a"]


def test_pausing_lets_running_tasks_finish_and_starts_no_others(sim):
    sim.dag(task("a"), task("b", "a"))
    run = sim.trigger()
    sim.do(dags.set_paused, "d", True)
    sim.end("a")
    assert sim.why(run, "b") == {"paused": "The DAG is paused."}
    sim.do(dags.set_paused, "d", False)
    assert sim.running() == ["b"]


def test_tasks_wait_while_their_file_does_not_load(sim):
    sim.dag(task("a"), task("b", "a"))
    run = sim.trigger()
    sim.do(dags.set_broken, "d.py")
    sim.end("a")
    assert sim.why(run, "b") == {"file": "d.py does not load."}
    sim.dag(task("a"), task("b", "a"))
    assert sim.job("b").work.task.try_number == 1


def test_a_run_that_times_out_while_it_has_given_way_starts_no_task(sim):
    sim.dag(task("a", depends_on_past=True), max_active_runs=1, dagrun_timeout=60, window=Window(catchup=False))
    first = sim.trigger(1)
    sim.end("a", "failed")
    second = sim.trigger(2)
    sim.wait(30)
    sim.clear(first, "a")
    sim.wait(40)
    sim.end("a", run=first)
    assert (sim.run(second).state, sim.running(second)) == ("failed", [])


def test_a_run_gives_way_only_once_the_process_of_its_marked_task_has_gone(sim):
    sim.dag(task("a", depends_on_past=True), task("b"), max_active_runs=1, window=Window(catchup=False))
    first = sim.trigger(1)
    sim.end("a", "failed")
    sim.end("b")
    second = sim.trigger(2)
    sim.mark(second, "b", "failed")
    sim.clear(first, "a")
    assert sim.running(first) == []
    sim.end("b", run=second)
    assert sim.running(first) == ["a"]
