"""Triggering, pausing, unpausing and deleting DAGs."""

from collections.abc import Callable
from typing import Annotated, Any

import msgspec
from fastapi import Response

from tradewind.model import values
from tradewind.model.access import CREATE, DELETE, EDIT, READ
from tradewind.model.records import Run
from tradewind.service import dags, lookup, runs, slots
from tradewind.web.guard import Caller, needs
from tradewind.web.pages.actions import params
from tradewind.web.pages.actions.dialog import Effect, Fields, Line, Work, action, carry_out, router, run_line
from tradewind.web.pages.kit import json_reply, moment, run_url, url
from tradewind.web.pages.words import count


def _trigger_form(work: Work) -> dict[str, Any]:
    """A target that names a run starts the form from that run's conf."""
    records, conf = [lookup.present_dag(work.db, dag_id) for dag_id in work.dag_ids], {}
    if work.targets[0].run_id:
        work.caller.require(READ, "DAG Runs", work.dag_ids[0])
        conf = values.to_plain(work.runs()[0].conf)
    return {"records": records, **params.form(records[0].spec.params if len(records) == 1 else {}, conf)}


@action("dags/trigger", CREATE, "DAG Runs", _trigger_form)
def trigger(work: Work) -> Effect:
    unpausing = unpause(work) if work.flag("unpause") else Effect("")
    records = [lookup.present_dag(work.db, dag_id) for dag_id in work.dag_ids]
    conf = params.conf(records[0].spec.params if len(records) == 1 else {}, work.fields)
    asked: dict[str, Any] = {
        "run_id": work.text("run_id") or None,
        "logical_date": moment(work.caller, work.text("logical_date")) if work.flag("logical_date") else None,
        "conf": values.encode(conf),
        "note": work.text("note") or None,
        "triggered_by": work.caller.user.username,
    }
    drafts = [runs.trigger(work.db, dag_id, **asked, dry_run=True) for dag_id in work.dag_ids]

    def apply() -> str | None:
        if unpausing.apply:
            unpausing.apply()
        made = [runs.trigger(work.db, dag_id, **asked) for dag_id in work.dag_ids]
        for run in made:
            work.record("trigger", run, conf=conf or None)
        return None if made[1:] else run_url(work.caller, made[0])

    amount = count(len(drafts), "run")
    effect = Effect("", f"Triggered {amount}.", apply, unpausing.lines, run=drafts[0])
    if drafts[1:]:
        effect.summary, effect.run = f"{amount} will be created.", None
        effect.lines = [Line("Triggered", run.dag_id, run.state) for run in drafts] + effect.lines
    if unpausing.lines:
        effect.warning = unpausing.summary
    elif not unpausing.apply and any(each.paused for each in records):
        effect.warning = "A run of a paused DAG waits until the DAG is unpaused."
    return effect


@action("dags/pause", EDIT, "DAGs")
def pause(work: Work) -> Effect:
    chosen = [dag_id for dag_id in work.dag_ids if not lookup.dag(work.db, dag_id).paused]
    if not chosen:
        return Effect("Everything chosen is paused already.")
    summary = f"{_named(chosen)} will be paused. Running tasks finish, and no others start."
    apply = _for_each(work, chosen, "pause", lambda dag_id: dags.pause(work.db, dag_id))
    return Effect(summary, f"Paused {_named(chosen)}.", apply, [Line("DAGs", dag_id) for dag_id in chosen])


@action("dags/unpause", EDIT, "DAGs")
def unpause(work: Work) -> Effect:
    store, skip = work.caller.store, work.flag("skip")
    previews = {dag_id: dags.preview_unpause(store, dag_id) for dag_id in work.dag_ids}
    previews = {dag_id: each for dag_id, each in previews.items() if each.record.paused}
    if not previews:
        return Effect("Everything chosen is active already.")
    skip_to = {dag_id: slots.last_missed(store, each.record, each.at) for dag_id, each in previews.items() if skip}
    lines = []
    for dag_id, each in previews.items():
        work.caller.require(EDIT, "DAGs", dag_id)
        state, fate = ("skipped", "is skipped") if skip else ("none", "is created")
        lines += [Line(dag_id, slot.interval.start, state, fate) for slot in each.missed]
        lines += [run_line(run, "carries on") for run in each.waiting]

    missed = sum(len(each.missed) for each in previews.values())
    amount = f"{'more than ' if any(each.more for each in previews.values()) else ''}{count(missed, 'missed run')}"
    summary = f"Unpausing {'skips' if skip else 'creates'} {amount}." if missed else "Unpausing creates no run now."
    chosen = list(previews)
    apply = _for_each(work, chosen, "unpause", lambda each: dags.unpause(work.db, each, skip_to=skip_to.get(each)))
    return Effect(summary, f"Unpaused {_named(chosen)}.", apply, lines)


@router.post("/dags/switch")
def switch(caller: Annotated[Caller, needs(EDIT, "DAGs")], dag: str, on: bool) -> Response:
    """Acts at once, unless unpausing would start something. Then it has the page ask first."""
    target = msgspec.json.encode([dag]).decode()
    work = Work(caller, Fields(target=target), (EDIT, "DAGs"), writes=True)
    if on and unpause(work).lines:
        return json_reply({"ask": url(caller, "actions", "dags", "unpause", target=target)})
    return carry_out(work, unpause if on else pause)


@action("dags/delete", DELETE, "DAGs")
def delete(work: Work) -> Effect:
    family: dict[str, list[Run]] = {}
    for dag_id in work.dag_ids:
        family |= dags.preview_delete(work.db, dag_id)

    def apply() -> str:
        _for_each(work, work.dag_ids, "delete_dag", lambda dag_id: dags.delete(work.db, dag_id))()
        return url(work.caller)

    history = [run for found in family.values() for run in found]
    return Effect(
        f"{_named(list(family))} will be deleted for good, with {count(len(history), 'run')} and all logs.",
        f"Deleted {_named(work.dag_ids)}.",
        apply,
        [Line("DAGs", dag_id, fate=count(len(found), "run")) for dag_id, found in family.items()],
        warning="A DAG whose file is still there comes back, with no history.",
        deleted=history,
    )


def _for_each(work: Work, dag_ids: list[str], event: str, change: Callable[[str], object]) -> Callable[[], None]:
    def apply() -> None:
        for dag_id in dag_ids:
            change(dag_id)
            work.caller.record(work.db, event, dag_id=dag_id)

    return apply


def _named(dag_ids: list[str]) -> str:
    return count(len(dag_ids), "DAG") if dag_ids[1:] else dag_ids[0]
