from datetime import UTC, datetime, timedelta

import pytest

from tradewind.model.errors import ConflictError, UserError
from tradewind.model.schedules import Cron
from tradewind.model.spec import TaskSpec
from tradewind.service import backfills
from tradewind.service.backfills import Reprocess, Request
from tradewind.store import backfills as stored
from tradewind.store import runs
from tradewind.timetables import slots_between

DAILY = Cron(("0 0 * * *",))
TASKS = (TaskSpec(task_id="a", operator="Op"), TaskSpec(task_id="b", operator="Op", upstream=("a",)))


def day(number):
    return datetime(2024, 1, number, tzinfo=UTC)


def start(db, first=None, last=None, **fields):
    request = Request(dag_id="d", from_date=first or day(1), to_date=last or day(3), **fields)
    slots = list(slots_between(DAILY, request.from_date, request.to_date))
    shown = [step.action for step in backfills.preview(db, request, slots).steps]
    backfill, plan = backfills.start(db, request, slots)
    assert [step.action for step in plan.steps] == shown
    return backfill, shown


@pytest.fixture
def spec(history):
    return history.dag(*TASKS, schedule=DAILY)


def test_each_date_gets_a_queued_run_and_only_the_first_ignores_the_past(db, spec):
    backfill, _ = start(db)
    made = stored.runs_of(db, backfill.id)
    assert [(run.logical_date, run.ignore_past) for run in made] == [(day(1), True), (day(2), False), (day(3), False)]
    assert (made[0].run_id, made[0].data_interval_end) == ("backfill__2024-01-01T00:00:00+00:00", day(2))
    assert backfill.max_active_runs is None


@pytest.mark.parametrize(
    ("reprocess", "actions", "of_good", "of_bad"),
    [
        ("none", ["leave", "leave", "create"], ["success", "success"], ["success", "failed"]),
        ("failed_tasks", ["leave", "rerun", "create"], ["success", "success"], ["success", "none"]),
        ("failed", ["leave", "rerun", "create"], ["success", "success"], ["none", "none"]),
        ("completed", ["rerun", "rerun", "create"], ["none", "none"], ["none", "none"]),
    ],
)
def test_runs_that_exist_run_again_only_as_asked(db, history, spec, reprocess, actions, of_good, of_bad):
    good, bad = history.finish(history.run(day=1)), history.finish(history.run(day=2), b="failed")
    backfill, done = start(db, reprocess=Reprocess(reprocess))
    assert done == actions
    assert (list(history.states(good).values()), list(history.states(bad).values())) == (of_good, of_bad)
    assert stored.progress(db, backfill.id) == {"queued": 3 - actions.count("leave")}


def test_the_same_request_resumes_without_resetting_what_it_has_done(db, history, spec):
    first, _ = start(db, reprocess=Reprocess.COMPLETED)
    history.finish(stored.runs_of(db, first.id)[0])
    backfills.set_paused(db, first.id, True)
    second, actions = start(db, reprocess=Reprocess.COMPLETED)
    assert (second.id, stored.get(db, first.id).paused) == (first.id, False)
    assert actions == ["leave", "continue", "continue"]


def test_another_backfills_runs_are_taken_over_only_once_it_is_paused(db, spec):
    first, _ = start(db)
    with pytest.raises(ConflictError, match=f"backfill cancel {first.id}"):
        start(db, day(3), day(4))
    backfills.set_paused(db, first.id, True)
    assert start(db, day(3), day(4))[1] == ["continue", "create"]


def test_a_whole_backfill_completes_the_runs_of_a_partial_one(db, history, spec):
    assert backfills.part_of(spec, ["b"], upstream=True) == ("a", "b")
    partial, _ = start(db, last=day(1), only_tasks=backfills.part_of(spec, ["a"], upstream=True))
    run = history.finish(stored.runs_of(db, partial.id)[0])
    assert start(db, last=day(1), only_tasks=("a",)) == (None, ["leave"])
    assert start(db, last=day(1))[1] == ["rerun"]
    again = runs.get(db, run.pk)
    assert (again.state, again.only_tasks, history.states(run)) == ("queued", None, {"a": "success"})


def test_dates_that_are_not_due_get_no_run(db, spec):
    now = datetime.now(UTC)
    backfill, _ = start(db, now - timedelta(days=3), now + timedelta(days=3))
    assert [run.run_after <= now for run in stored.runs_of(db, backfill.id)] == [True, True]


def test_cancelling_fails_only_the_unfinished_runs(db, history, spec):
    backfill, _ = start(db)
    history.finish(stored.runs_of(db, backfill.id)[0])
    backfills.cancel(db, backfill.id)
    assert stored.progress(db, backfill.id) == {"success": 1, "failed": 2}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"backwards": True}, "depends_on_past"),
        ({"first": day(5)}, "is after its end"),
        ({"first": day(2) + timedelta(hours=1), "last": day(2) + timedelta(hours=2)}, "has no logical date"),
        ({"max_active_runs": 0}, "1 or more"),
    ],
)
def test_a_request_that_cannot_work_is_refused(db, history, fields, message):
    history.dag(TaskSpec(task_id="a", operator="Op", depends_on_past=True), schedule=DAILY)
    with pytest.raises(UserError, match=message):
        start(db, **fields)
