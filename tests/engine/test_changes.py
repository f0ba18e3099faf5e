"""Clears, marks and edits while a run is under way."""

from tests.engine.simulation import day, deferred, task
from tradewind.model.jobs import Fired, Watch
from tradewind.model.schedules import Interval, Once, Slot, Window
from tradewind.model.spec import DagSpec
from tradewind.model.states import TriggerRule
from tradewind.service import backfills
from tradewind.service import tasks as task_service


def grouped(task_id, *upstream, **fields):
    return task(task_id, *upstream, expand="list", mapped_group="g", **fields)


def test_a_cleared_task_runs_again_only_once_its_process_has_gone(sim):
    sim.dag(task("a"), task("b", "a"))
    run = sim.trigger()
    sim.clear(run, "a")
    assert sim.stopped == {sim.job("a").id}
    assert list(sim.why(run, "a")) == ["stopping"]
    sim.end("a")
    assert sim.running() == ["a"]
    assert sim.job("a").work.task.try_number == 2


def test_a_mark_outlasts_the_outcome_of_the_process(sim):
    sim.dag(task("a"), task("b", "a"))
    run = sim.trigger()
    sim.mark(run, "a", "failed")
    sim.end("a")
    assert sim.states(run) == {"a": "failed", "b": "upstream_failed"}


def test_a_mark_that_changes_nothing_leaves_a_queued_run_able_to_start(sim):
    sim.dag(task("a"), task("later", empty=True), schedule=Once(), window=Window(day(2)), max_active_runs=1)
    (run,) = sim.runs()
    request = backfills.Request(dag_id="d", from_date=day(1), to_date=day(1), only_tasks=("a",))
    sim.do(backfills.start, request, [Slot(Interval(day(1), day(1)), day(1))])
    queued = sim.runs()[0]
    sim.mark(queued, "later", "success")
    sim.end("a", run=run)
    assert sim.running(queued) == ["a"]


def test_a_task_that_waits_for_a_slot_waits_again_for_a_parent_that_is_cleared(sim):
    sim.pool("p", 0)
    sim.dag(task("a"), task("b", "a", pool="p"))
    run = sim.trigger()
    sim.end("a")
    sim.clear(run, "a")
    sim.pool("p", 1)
    assert sim.why(run, "b") == {"parents": "Its trigger rule, all_success, waits for a."}
    assert sim.finish() == ["a", "b"]


def test_a_mapped_task_resumes_only_when_the_output_that_it_expands_over_is_back(sim):
    sim.dag(task("list"), task("a", "list", expand="list", trigger_rule=TriggerRule.ALWAYS))
    run = sim.trigger()
    sim.end("list", map_length=1)
    sim.answer("a[0]", deferred())
    sim.clear(run, "list")
    sim.answer("a[0]", Fired("1"), kind=Watch)
    assert sim.why(run, "a", 0) == {"parents": "It waits for the output of list, to expand over."}
    sim.end("list", map_length=1)
    assert sim.job("a[0]").work.lengths == {"list": 1}


def test_a_clear_frees_from_a_short_circuit_all_but_its_children(sim):
    sim.dag(task("gate"), task("child", "gate"), task("last", "child", trigger_rule=TriggerRule.ALL_DONE))
    run = sim.trigger()
    sim.end("gate", skips=("child", "last"))
    sim.clear(run, "child", "last")
    assert sim.states(run) == {"gate": "success", "child": "skipped", "last": "running"}


def test_a_branch_in_a_mapped_group_skips_only_its_own_index(sim):
    sim.dag(task("list"), grouped("a", "list"), grouped("b", "a"))
    run = sim.trigger()
    sim.end("list", map_length=2)
    sim.end("a[1]", skips=("b",))
    assert sim.finish() == ["a[0]", "b[0]"]
    assert sim.states(run)["b[1]"] == "skipped"


def test_a_shorter_list_removes_the_instances_beyond_its_end(sim):
    sim.dag(task("list"), task("a", "list", expand="list"))
    run = sim.trigger()
    sim.end("list", map_length=2)
    sim.end("a[0]")
    sim.clear(run, "list", downstream=True)
    sim.end("list", map_length=1)
    sim.end("a[1]")
    assert sim.finish() == ["a[0]"]
    assert sim.states(run) == {"list": "success", "a[0]": "success", "a[1]": "removed"}


def test_an_index_that_its_parent_never_had_is_skipped(sim):
    sim.dag(task("list"), grouped("a", "list"), grouped("b", "a"))
    run = sim.trigger()
    sim.finish()
    sim.clear(run, "list", "b")
    sim.end("list", map_length=2)
    assert sim.finish() == ["b[0]"]
    assert (sim.run(run).state, sim.states(run)["b[1]"]) == ("success", "skipped")


def test_a_list_beyond_max_map_length_fails_the_task_that_would_expand(sim):
    sim.dag(task("list"), task("a", "list", expand="list", retries=3), max_map_length=2)
    run = sim.trigger()
    sim.end("list", map_length=3)
    assert sim.tasks(run)["a"].error == "It would expand to 3 instances; max_map_length is 2."
    assert sim.run(run).state == "failed"


def test_a_task_added_to_a_mapped_group_follows_parents_that_have_finished(sim):
    sim.dag(task("list"), grouped("a", "list"), task("slow"))
    sim.trigger()
    sim.end("list", map_length=1)
    sim.end("a[0]")
    sim.dag(task("list"), grouped("a", "list"), grouped("b", "a"), task("slow"))
    assert sim.running() == ["b[0]", "slow"]


def test_a_task_that_is_mapped_again_while_it_runs_is_judged_by_its_instances_alone(sim):
    sim.dag(task("a", expand=1), task("slow"))
    run = sim.trigger()
    sim.dag(task("a"), task("slow"))
    sim.dag(task("a", expand=1), task("slow"))
    sim.end("a", "failed")
    assert sim.states(run) == {"a[0]": "running", "slow": "running"}


def test_a_task_that_left_the_file_while_it_ran_is_not_retried(sim):
    sim.dag(task("a", retries=1, retry_delay=0), task("b"))
    run = sim.trigger()
    sim.dag(task("b"))
    sim.end("a", "failed")
    sim.wait(300)
    assert sim.states(run) == {"a": "removed", "b": "running"}


def test_a_mapped_task_that_comes_back_to_the_file_gets_its_instances_back(sim):
    both = [task("a", expand=2, max_active_tis_per_dag=1), task("slow")]
    sim.dag(*both)
    run = sim.trigger()
    sim.dag(task("slow"))
    sim.end("a[0]")
    assert sim.states(run)["a[1]"] == "removed"
    sim.dag(*both)
    assert sim.running() == ["a[1]", "slow"]


def test_an_edit_and_a_clear_that_arrive_together_are_both_stored(sim):
    sim.dag(task("a"), task("b", "a"))
    run = sim.trigger()
    sim.dag(task("a"))
    sim.put(DagSpec(dag_id="d", tasks=(task("a"), task("b"))))
    sim.write(task_service.clear, [run], task_service.Selection(task_ids=["a"]))
    sim.settle()
    assert sim.states(run) == {"a": "restarting", "b": "running"}


def test_a_task_that_the_file_lost_while_it_ran_does_not_wait_for_a_retry(sim):
    sim.dag(task("a", retries=1), task("b"))
    run = sim.trigger()
    sim.dag(task("b"))
    sim.end("a", "failed")
    assert sim.states(run) == {"a": "removed", "b": "running"}


def test_a_task_that_waits_for_a_slot_is_held_again_when_its_past_is_cleared(sim):
    sim.pool("p", 1)
    sim.dag(task("a", depends_on_past=True, pool="p"), window=Window(catchup=False))
    first = sim.trigger(1)
    sim.end("a")
    sim.pool("p", 0)
    second = sim.trigger(2)
    assert sim.states(second) == {"a": "scheduled"}
    sim.clear(first, "a")
    sim.pool("p", 2)
    assert (sim.running(first), sim.running(second)) == (["a"], [])
    assert "past" in sim.why(second, "a")


def test_a_branch_rules_out_a_child_that_was_between_tries(sim):
    sim.dag(task("branch"), task("a", "branch", trigger_rule=TriggerRule.ALWAYS, retries=1, retry_delay=10))
    run = sim.trigger()
    sim.end("a", "failed")
    sim.end("branch", skips=("a",))
    sim.wait(10)
    assert sim.states(run) == {"branch": "success", "a": "skipped"}


def test_a_reason_names_no_parent_that_a_backfill_leaves_out(sim):
    sim.dag(task("a"), task("b"), task("c", "a", "b"))
    request = backfills.Request(dag_id="d", from_date=day(1), to_date=day(1), only_tasks=("a", "c"))
    sim.do(backfills.start, request, [Slot(Interval(day(1), day(1)), day(1))])
    assert sim.why(sim.runs()[0], "c") == {"parents": "Its trigger rule, all_success, waits for a."}


def test_a_reason_in_a_mapped_group_names_only_what_its_own_index_waits_for(sim):
    sim.dag(task("list"), grouped("a", "list"), grouped("b", "list"), grouped("c", "a", "b"))
    run = sim.trigger()
    sim.end("list", map_length=2)
    sim.end("a[0]")
    assert sim.why(run, "c", 0) == {"parents": "Its trigger rule, all_success, waits for b."}
    assert sim.why(run, "c", 1) == {"parents": "Its trigger rule, all_success, waits for a, b."}


def test_a_backwards_backfill_turns_round_when_an_edit_makes_its_dag_depend_on_the_past(sim):
    sim.dag(task("a"), task("b", "a"))
    request = backfills.Request(dag_id="d", from_date=day(1), to_date=day(3), backwards=True, max_active_runs=1)
    sim.do(backfills.start, request, [Slot(Interval(day(n), day(n + 1)), day(n + 1)) for n in (1, 2, 3)])
    sim.dag(task("a"), task("b", "a", depends_on_past=True))
    sim.finish()
    assert [run.state for run in sim.runs()] == ["success"] * 3


def test_tasks_that_come_back_to_the_file_go_on_waiting_for_their_retry_or_trigger(sim):
    both = [task("a", retries=1, retry_delay=300), task("b"), task("slow")]
    sim.dag(*both)
    run = sim.trigger()
    sim.end("a", "failed")
    sim.answer("b", deferred())
    sim.dag(task("slow"))
    sim.dag(*both)
    assert sim.states(run) == {"a": "up_for_retry", "b": "deferred", "slow": "running"}
    sim.answer("b", Fired("1"), kind=Watch)
    sim.wait(300)
    assert sim.running() == ["a", "b", "slow"]
