"""Retries, reschedules and deferrals."""

from datetime import timedelta

from tests.engine.simulation import deferred, task
from tradewind.model.jobs import Died, Fired, NotStarted, Watch
from tradewind.store import tasks


def delays(sim, run, count):
    """Fail `a` that many times, and give the wait after each."""
    found = []
    for _ in range(count):
        sim.end("a", "failed")
        found.append((sim.tasks(run)["a"].wake_at - sim.time).total_seconds())
        sim.wait(found[-1] - 0.5)
        assert sim.running() == []
        sim.wait(0.5)
    return found


def test_a_task_is_tried_once_more_than_its_retries(sim):
    sim.dag(task("a", retries=2, retry_delay=60), task("b", "a"))
    run = sim.trigger()
    assert delays(sim, run, 2) == [60, 60]
    sim.end("a", "failed")
    assert sim.states(run) == {"a": "failed", "b": "upstream_failed"}
    assert [each.try_number for each in sim.read(tasks.past_tries, sim.tasks(run)["a"])] == [1, 2]
    assert sim.run(run).state == "failed"


def test_back_off_doubles_with_jitter_up_to_its_cap(sim):
    sim.dag(task("a", retries=5, retry_delay=10, retry_backoff=2, max_retry_delay=100))
    *growing, fourth, fifth = delays(sim, sim.trigger(), 5)
    assert all(least <= delay < 2 * least for least, delay in zip([10, 20, 40], growing, strict=True))
    assert 80 <= fourth <= fifth == 100


def test_a_retry_keeps_its_time_over_a_restart_and_says_why_it_waits(sim):
    sim.dag(task("a", retries=1, retry_delay=60))
    run = sim.trigger()
    sim.end("a", "failed", error="No luck.")
    sim.wait(59)
    sim.restart()
    assert sim.why(run, "a") == {"time": "It is up_for_retry until 2024-06-01T00:01:00+00:00. No luck."}
    sim.wait(1)
    assert sim.job("a").work.task.try_number == 2


def test_a_final_failure_is_not_retried_until_a_clear_renews_the_retries(sim):
    sim.dag(task("a", retries=1, retry_delay=0))
    run = sim.trigger()
    sim.end("a", "failed", final=True)
    assert sim.states(run) == {"a": "failed"}
    sim.clear(run)
    sim.end("a", "failed")
    assert sim.job("a").work.task.try_number == 3


def test_a_launch_that_never_began_uses_up_no_try(sim):
    sim.dag(task("a"))
    sim.trigger()
    sim.answer("a", NotStarted("Lost."))
    sim.wait(1)
    assert sim.job("a").work.task.try_number == 1


def test_a_reschedule_frees_the_slot_and_continues_the_same_try(sim):
    sim.dag(task("a", priority=2), task("b"), max_active_tasks=1)
    sim.trigger()
    began = sim.time
    sim.end("a", "up_for_reschedule", wake_at=began + timedelta(seconds=30))
    sim.end("b")
    sim.wait(30)
    poke = sim.job("a").work.task
    assert (poke.try_number, poke.reschedules, poke.start_date) == (1, 1, began)


def test_a_deferral_that_times_out_stops_its_watch_and_resumes_in_order_to_fail(sim):
    sim.dag(task("a"))
    run = sim.trigger()
    sim.answer("a", deferred(timeout_at=sim.time + timedelta(seconds=30)))
    assert list(sim.why(run, "a")) == ["trigger"]
    sim.wait(30)
    assert sim.out(Watch) == []
    assert sim.job("a").work.task.deferral.timed_out


def test_an_event_that_arrives_during_a_restart_starts_no_second_watch(sim):
    sim.dag(task("a"))
    sim.trigger()
    sim.answer("a", deferred())
    sim.forget()
    sim.answer("a", Fired("7"), kind=Watch)
    assert sim.out(Watch) == []
    assert sim.job("a").work.task.deferral.event == "7"


def test_the_callback_of_a_mapped_task_that_died_can_find_its_item_after_a_restart(sim):
    sim.dag(task("list"), task("a", "list", expand="list", has_failure_callbacks=True))
    sim.trigger()
    sim.end("list", map_length=1)
    sim.forget()
    sim.answer("a[0]", Died("Killed."))
    assert [(each.kind, each.lengths) for each in sim.callbacks] == [("task_died", {"list": 1})]
