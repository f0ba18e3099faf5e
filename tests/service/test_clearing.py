from datetime import UTC, datetime

import pytest

from tradewind.model.errors import NotFoundError, UserError
from tradewind.model.notices import RunChanged
from tradewind.model.records import Payload
from tradewind.model.requests import GetXComs
from tradewind.model.spec import TaskSpec
from tradewind.model.states import RunState, TaskState
from tradewind.service import lookup, runs, tasks
from tradewind.service.tasks import Selection
from tradewind.store import runs as stored_runs
from tradewind.store import tasks as stored
from tradewind.store import xcoms

NOW = datetime.now(UTC)


def task(task_id, *upstream, **fields):
    return TaskSpec(task_id=task_id, operator="Op", upstream=upstream, **fields)


def names(touched):
    return sorted(
        f"{each.run.dag_id}:{one.task_id}" + (f"[{one.map_index}]" if one.map_index >= 0 else "")
        for each in touched
        for one in each.instances
    )


def preview(db, run, *task_ids, **choice):
    return names(tasks.preview_clear(db, [run], Selection(task_ids=task_ids or None, **choice)))


def test_clearing_one_index_of_a_mapped_group_stays_on_that_index(db, history):
    group = {"expand": 3, "mapped_group": "g"}
    history.dag(task("a", **group), task("b", "a", **group), task("join", "b"))
    run = history.finish(history.run())
    selection = Selection(task_ids=["a"], map_index=0, downstream=True)

    shown = names(tasks.preview_clear(db, [run], selection))
    assert set(history.states(run).values()) == {"success"}
    assert names(tasks.clear(db, [run], selection)) == shown == ["d:a[0]", "d:b[0]", "d:join"]
    assert [name for name, state in history.states(run).items() if state == "none"] == ["a[0]", "b[0]", "join"]


def test_a_path_that_leaves_a_mapped_group_comes_back_to_every_index(db, history):
    group = {"expand": 2, "mapped_group": "g"}
    history.dag(task("a", **group), task("outside", "a"), task("b", "a", "outside", **group))
    run = history.finish(history.run())
    assert preview(db, run, "a", map_index=1, downstream=True) == ["d:a[1]", "d:b[0]", "d:b[1]", "d:outside"]


def test_upstream_and_downstream_do_not_reach_siblings(db, history):
    history.dag(task("a"), task("b", "a"), task("sibling", "a"), task("c", "b"))
    run = history.finish(history.run())
    assert preview(db, run, "b", upstream=True, downstream=True) == ["d:a", "d:b", "d:c"]
    assert preview(db, run, pattern="^[bc]$") == ["d:b", "d:c"]


def test_a_task_brings_its_setups_and_their_teardowns(db, history):
    history.dag(
        task("up", is_setup=True),
        task("first", "up"),
        task("second", "first", setups=("up",)),
        task("down", "up", "second", is_teardown=True, setups=("up",)),
        task("after", "down"),
    )
    run = history.finish(history.run())
    assert preview(db, run, "first") == ["d:down", "d:first", "d:up"]
    assert preview(db, run, "second") == ["d:down", "d:second", "d:up"]
    assert preview(db, run, "up") == ["d:down", "d:up"]
    assert preview(db, run, "down") == ["d:down"]
    assert preview(db, run, "after") == ["d:after"]


def test_a_cleared_run_is_queued_with_its_tries_kept_and_its_xcoms_gone(db, history):
    history.dag(task("a", retries=2), task("b", "a"), task("ok"))
    run = history.finish(history.run(), a="failed", b="upstream_failed")
    a, b, ok = stored.of_run(db, run.pk)
    xcoms.put(db, [(a, "return_value", Payload("1")), (ok, "return_value", Payload("2"))], NOW)
    db.notices.clear()

    tasks.clear_run(db, run, only_failed=True)

    assert history.states(run) == {"a": "none", "b": "none", "ok": "success"}
    again = stored_runs.get(db, run.pk)
    assert (again.state, again.start_date, again.end_date, again.clear_number) == ("queued", None, None, 1)
    assert stored.get(db, a).max_tries == 3
    assert [(each.try_number, each.state) for each in stored.past_tries(db, a)] == [(1, "failed")]
    assert stored.past_tries(db, b) == []
    assert [each.task_id for each in xcoms.find(db, GetXComs("d"))] == ["ok"]
    assert RunChanged(run.pk) in db.notices


def test_a_running_task_keeps_its_launch_so_that_it_is_stopped(db, history):
    history.dag(task("a"), task("b"))
    run = history.run()
    a = history.set(run, "a", "running", try_number=1, start_date=NOW, launch="L")
    assert names(tasks.clear(db, [run], Selection(only_running=True))) == ["d:a"]
    assert (stored.get(db, a).state, stored.get(db, a).launch) == ("restarting", "L")
    assert [each.state for each in stored.past_tries(db, a)] == ["failed"]


def test_a_second_clear_does_not_rewrite_an_earlier_try(db, history):
    history.dag(task("a"))
    run = history.finish(history.run())
    tasks.clear_run(db, run)
    a = history.set(run, "a", "upstream_failed", start_date=NOW, end_date=NOW)
    tasks.clear_run(db, run)
    assert [each.state for each in stored.past_tries(db, a)] == ["success"]


@pytest.fixture
def family(history):
    history.dag(task("sub", clears=(("d.sub", None),)), task("last", "sub"))
    history.dag(task("x"), task("y"), dag_id="d.sub", parent="d")
    parent = history.finish(history.run())
    return parent, history.finish(history.run("d.sub", run_id=parent.run_id))


def test_a_subdag_operator_brings_the_tasks_of_its_subdag(db, family):
    assert preview(db, family[0], "sub") == ["d.sub:x", "d.sub:y", "d:sub"]
    assert preview(db, family[0], "sub", subdags=False) == ["d:sub"]


def test_a_task_of_a_subdag_brings_the_parent_but_not_its_siblings(db, family):
    assert preview(db, family[1], "x") == ["d.sub:x", "d:last", "d:sub"]
    assert preview(db, family[1], "x", parent_dag=False) == ["d.sub:x"]


def test_markers_lead_to_the_same_date_of_other_dags_even_in_a_cycle(db, history):
    history.dag(task("marker", clears=(("e", "wait"),)))
    history.dag(task("before"), task("wait", "before"), task("back", "wait", clears=(("d", "marker"),)), dag_id="e")
    run, same_date, other_date = history.run(), history.run("e"), history.run("e", day=2)
    for each in (run, same_date, other_date):
        history.finish(each)
    assert names(tasks.clear_run(db, run)) == ["d:marker", "e:back", "e:wait"]
    assert [stored_runs.get(db, each.pk).state for each in (same_date, other_date)] == ["queued", "success"]


def test_a_mistyped_task_gets_a_suggestion(db, history):
    history.dag(task("extract"))
    with pytest.raises(NotFoundError, match="Did you mean 'extract'"):
        preview(db, history.run(), "extrct")


def test_marking_success_gives_failed_descendants_another_chance(db, history):
    history.dag(task("a"), task("b", "a"), task("cleanup", "a"), task("unrelated"))
    run = history.finish(history.run(), a="failed", b="upstream_failed", unrelated="failed")
    shown = tasks.preview_mark(db, run, "a", -1, TaskState.SUCCESS)
    assert tasks.mark(db, run, "a", -1, TaskState.SUCCESS) == shown
    assert history.states(run) == {"a": "success", "b": "none", "cleanup": "success", "unrelated": "failed"}
    assert stored_runs.get(db, run.pk).state == "queued"


def test_a_task_can_only_be_marked_with_a_finished_state(db, history):
    history.dag(task("a"))
    with pytest.raises(UserError, match="cannot be marked running"):
        tasks.mark(db, history.run(), "a", -1, TaskState.RUNNING)


def test_a_mapped_task_needs_an_index(db, history):
    history.dag(task("a", expand=3))
    with pytest.raises(NotFoundError, match="from 0 to 2"):
        lookup.instance(db, history.run(), "a", -1)


@pytest.mark.parametrize(
    ("state", "expected"),
    [("failed", ["success", "failed", "skipped", "failed"]), ("success", ["success"] * 4)],
)
def test_marking_a_run_leaves_nothing_in_motion(db, history, state, expected):
    history.dag(task("a"), task("b"), task("c"), task("d"))
    run = history.run()
    history.set(run, "a", "success")
    b = history.set(run, "b", "running", start_date=NOW, launch="L")
    history.set(run, "d", "up_for_reschedule", start_date=NOW, wake_at=NOW)
    runs.mark(db, run, RunState(state))
    assert list(history.states(run).values()) == expected
    assert stored_runs.get(db, run.pk).state == state
    assert stored.get(db, b).launch == "L"
