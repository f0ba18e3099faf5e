"""Starting, pausing and cancelling backfills."""

from datetime import datetime, timedelta
from typing import Any

from tradewind.model import values
from tradewind.model.access import CREATE, EDIT
from tradewind.model.errors import NotFoundError, UserError
from tradewind.model.records import Backfill
from tradewind.model.states import ACTIVE
from tradewind.service import backfills, lookup
from tradewind.service.backfills import Action, Reprocess
from tradewind.store import backfills as stored
from tradewind.web.pages.actions import params
from tradewind.web.pages.actions.dialog import Effect, Line, Work, action, run_line
from tradewind.web.pages.kit import moment, url, zone
from tradewind.web.pages.words import count
from tradewind.web.permitted import require_for_backfill

_FATES = {
    Action.CREATE: "is created",
    Action.RERUN: "runs again",
    Action.CONTINUE: "carries on",
    Action.LEAVE: "is left alone",
}


def _form(work: Work) -> dict[str, Any]:
    spec = lookup.present_dag(work.db, work.dag_ids[0]).spec
    today = datetime.now(zone(work.caller)).date()
    return {"spec": spec, "first": today - timedelta(days=7), "last": today, **params.form(spec.params, {})}


@action("backfills/start", CREATE, "DAG Runs", _form)
def start(work: Work) -> Effect:
    caller, dag_id = work.caller, work.dag_ids[0]
    if work.dag_ids[1:] or not (work.flag("from") and work.flag("to")):
        raise UserError("Give one DAG, and the first and the last logical date to run it for.")
    with caller.store.read() as db:
        record = lookup.present_dag(db, dag_id)
    conf = params.conf(record.spec.params, work.fields, only_changed=True)
    request = backfills.Request(
        dag_id=dag_id,
        from_date=moment(caller, work.text("from")),
        to_date=moment(caller, work.text("to")),
        conf=values.encode(conf) if conf else None,
        reprocess=work.choice("reprocess", Reprocess),
        backwards=work.flag("backwards"),
        max_active_runs=_number(work, "max_active_runs") if work.flag("max_active_runs") else None,
    )
    wanted = backfills.slots_of(caller.store, request)
    plan = backfills.preview(work.db, request, wanted)
    require_for_backfill(caller, work.db, plan)

    def apply() -> str:
        backfills.start(work.db, request, wanted)
        caller.record(work.db, "create_backfill", **vars(request))
        return url(caller, "dags", dag_id, "backfills")

    lines = [
        Line("Logical dates", step.slot.interval.start, step.run.state if step.run else "none", _FATES[step.action])
        for step in (plan.steps[::-1] if request.backwards else plan.steps)
    ]
    if not (number := sum(step.action is not Action.LEAVE for step in plan.steps)):
        return Effect("Every date in the range has a run already. Choose what to run again.", lines=lines)
    amount = count(number, "run")
    later = f" It leaves out {count(plan.not_due, 'date')} whose time has not come." if plan.not_due else ""
    fates = [(str(each.name), each.fate) for each in lines]
    return Effect(f"The backfill has {amount}.{later}", f"Started a backfill of {amount}.", apply, lines, pinned=fates)


@action("backfills/cancel", EDIT, "DAG Runs")
def cancel(work: Work) -> Effect:
    backfill = _chosen(work)
    unfinished = [run for run in stored.runs_of(work.db, backfill.id) if run.state in ACTIVE]
    if not unfinished:
        return Effect("The backfill has finished.")

    def apply() -> None:
        backfills.cancel(work.db, backfill.id)
        work.caller.record(work.db, "cancel_backfill", dag_id=backfill.dag_id, backfill_id=backfill.id)

    summary = f"{count(len(unfinished), 'unfinished run')} will be stopped and marked failed."
    return Effect(summary, "Cancelled the backfill.", apply, [run_line(run) for run in unfinished])


@action("backfills/pause", EDIT, "DAG Runs")
def pause(work: Work) -> Effect:
    backfill = _chosen(work)

    def apply() -> None:
        backfills.set_paused(work.db, backfill.id, not work.flag("resume"))
        event = "unpause_backfill" if work.flag("resume") else "pause_backfill"
        work.caller.record(work.db, event, dag_id=backfill.dag_id, backfill_id=backfill.id)

    if work.flag("resume"):
        return Effect("Its queued runs will start.", "Resumed the backfill.", apply)
    return Effect("Its running runs will finish, and its queued runs will wait.", "Paused the backfill.", apply)


def _chosen(work: Work) -> Backfill:
    backfill = stored.get(work.db, number := _number(work, "id"))
    if backfill is None or backfill.dag_id not in work.dag_ids:
        raise NotFoundError(f"DAG {work.dag_ids[0]!r} has no backfill {number}.")
    return backfill


def _number(work: Work, name: str) -> int:
    text = work.text(name)
    if not text.isdecimal() or len(text) > 9:
        raise UserError(f"{name} cannot be {text!r}. Give a whole number, of at most nine digits.")
    return int(text)
