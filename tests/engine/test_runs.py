"""When runs are made, when they wait for earlier ones, and how they end."""

from datetime import timedelta

from tests.engine.simulation import NOW, day, task
from tradewind.model.jobs import NextSlot, NotStarted
from tradewind.model.records import AssetUpdate
from tradewind.model.schedules import Cron, Custom, Interval, Slot, Window
from tradewind.model.spec import AssetCondition, AssetRef, Deadline
from tradewind.service import backfills
from tradewind.service import runs as run_service
from tradewind.store import assets, dags

DAILY = Cron(("0 0 * * *",))
LOOSE = Window(catchup=False)  # so that manual runs follow one another


def test_a_run_is_made_when_its_interval_ends_and_only_once(sim):
    sim.dag(task("a"), schedule=DAILY, window=Window(NOW))
    sim.wait(24 * 3600 - 1)
    assert sim.runs() == []
    sim.wait(1)
    sim.restart()
    assert [run.logical_date for run in sim.runs()] == [NOW]


def test_without_catchup_the_runs_missed_behind_a_slow_one_are_not_made(sim):
    sim.dag(task("a"), schedule=DAILY, window=Window(NOW, catchup=False), max_active_runs=1)
    for _ in range(4):
        sim.wait(24 * 3600)
    sim.finish()
    assert [run.logical_date for run in sim.runs()] == [NOW, NOW + timedelta(days=3)]


def test_a_run_triggered_for_next_week_does_not_hold_up_the_schedule(sim):
    sim.dag(task("a"), schedule=DAILY, window=Window(NOW), max_active_runs=1)
    later = sim.do(run_service.trigger, "d", logical_date=NOW + timedelta(days=7))
    sim.wait(24 * 3600)
    assert [run.state for run in sim.runs()] == ["running", "queued"]
    assert sim.engine.why_queued(later.pk).kind == "time"


def test_a_question_that_never_reached_the_timetable_is_soon_asked_again(sim):
    sim.dag(task("a"), schedule=Custom("mine"))
    sim.report(sim.out(NextSlot)[0].id, NotStarted("Lost."))
    sim.settle()
    sim.wait(1)
    assert len(sim.out(NextSlot)) == 1


def test_the_failure_that_pauses_a_dag_is_followed_by_no_run_and_loses_no_date(sim):
    sim.dag(task("a"), schedule=DAILY, window=Window(day(1)), max_active_runs=1, max_consecutive_failed_dag_runs=2)
    for state in ("failed", "success", "failed", "failed"):
        sim.end("a", state)
    assert sim.read(dags.get, "d").paused
    assert len(sim.runs()) == 4
    sim.do(dags.set_paused, "d", False)
    assert sim.runs()[-1].logical_date == day(5)


def test_events_are_not_stranded_when_their_run_would_take_the_date_of_another(sim):
    asset = AssetRef("x", "x")
    sim.dag(task("a"), assets=AssetCondition("all", (asset,)))
    sim.do(run_service.trigger, "d", logical_date=sim.time)
    sim.write(assets.publish, AssetUpdate(asset), sim.time)
    sim.step()
    sim.wait(0.001)
    assert [run.run_type for run in sim.runs()] == ["manual", "asset_triggered"]


def test_depends_on_past_waits_for_the_same_task_only(sim):
    sim.dag(task("a", depends_on_past=True), task("b", "a"), window=LOOSE)
    first, second = sim.trigger(1), sim.trigger(2)
    assert sim.why(second, "a") == {"past": f"depends_on_past: a has not succeeded in {first.run_id}."}
    sim.end("a", run=first)
    assert sim.running(second) == ["a"]


def test_wait_for_downstream_waits_for_its_children_too(sim):
    sim.dag(task("a", depends_on_past=True, wait_for_downstream=True), task("b", "a"), task("c", "b"), window=LOOSE)
    first, second = sim.trigger(1), sim.trigger(2)
    sim.end("a", run=first)
    assert sim.why(second, "a") == {"past": f"wait_for_downstream: b has not succeeded in {first.run_id}."}
    sim.end("b", "skipped", run=first)
    assert sim.running(second) == ["a"]


def test_after_a_restart_each_waiting_run_finds_the_one_before_it(sim):
    sim.dag(task("a", depends_on_past=True), window=LOOSE)
    history = {}
    for number in (7, 5, 4, 3, 1):
        history[number] = sim.trigger(number)
        sim.end("a", "failed")
    waiting = {number: sim.trigger(number) for number in (2, 6, 8)}
    sim.restart()
    for number, run in waiting.items():
        assert history[number - 1].run_id in sim.why(run, "a")["past"]


def test_a_task_stops_waiting_once_the_run_before_starts_without_it(sim):
    sim.dag(task("a"), task("b", depends_on_past=True), window=LOOSE)
    request = backfills.Request(dag_id="d", from_date=day(1), to_date=day(2), only_tasks=("a",), max_active_runs=1)
    sim.do(backfills.start, request, [Slot(Interval(day(n), day(n)), day(n)) for n in (1, 2)])
    third = sim.trigger(3)
    assert list(sim.why(third, "b")) == ["past"]
    sim.end("a", run=sim.runs()[0])
    assert sim.running(third) == ["a", "b"]


def test_deleting_a_run_makes_the_next_follow_the_one_before_it(sim):
    sim.dag(task("a", depends_on_past=True), window=LOOSE)
    second = sim.trigger(2)
    sim.end("a", "failed")
    first = sim.trigger(1)
    sim.end("a", "failed")
    third = sim.trigger(3)
    sim.do(run_service.delete, second)
    assert first.run_id in sim.why(third, "a")["past"]
    sim.mark(first, "a", "success")
    assert sim.running(third) == ["a"]


def test_a_run_without_a_logical_date_neither_waits_for_the_past_nor_is_waited_for(sim):
    sim.dag(task("a", depends_on_past=True), window=LOOSE, always_dated=False)
    first = sim.trigger(1)
    sim.end("a", "failed")
    sim.do(run_service.trigger, "d", run_after=day(2))
    sim.end("a", "failed")
    third = sim.trigger(3)
    assert first.run_id in sim.why(third, "a")["past"]


def test_a_run_whose_parents_dates_leave_them_out_fails_as_deadlocked(sim):
    sim.dag(task("a", start_date=day(2)), task("b", "a"), has_failure_callback=True)
    run = sim.trigger(1)
    assert (sim.run(run).state, [each.reason for each in sim.callbacks]) == ("failed", ["all_tasks_deadlocked"])


def test_a_run_whose_tasks_finished_while_no_scheduler_ran_does_not_time_out(sim):
    sim.dag(task("a"), dagrun_timeout=60)
    run = sim.trigger()
    sim.forget()
    sim.time += timedelta(hours=1)
    sim.end("a")
    assert sim.run(run).state == "success"


def test_an_sla_is_missed_once_even_by_a_run_that_has_not_started(sim):
    sla = Deadline("sla:a", 60, "data_interval_end", task_id="a")
    sim.dag(task("a"), schedule=DAILY, window=Window(day(1), day(1)), deadlines=(sla,))
    sim.restart()
    assert [(each.kind, each.task.task_id) for each in sim.callbacks] == [("deadline_missed", "a")]


def test_what_finishes_in_time_misses_no_deadline(sim):
    sla, alert = Deadline("sla:a", 60, "data_interval_end", task_id="a"), Deadline("alert", 120, "queued_at")
    sim.dag(task("a"), task("b"), schedule=DAILY, window=Window(NOW - timedelta(days=1)), deadlines=(sla, alert))
    sim.end("a")
    sim.wait(119)
    sim.end("b")
    sim.wait(3600)
    assert (sim.runs()[0].state, sim.callbacks) == ("success", [])
