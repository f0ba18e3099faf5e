"""Backfills, which only version 2 has."""

from typing import Annotated, Literal

from fastapi import HTTPException, Query, Response
from pydantic import Field, StrictBool

from tradewind.model import values
from tradewind.model.access import CREATE, EDIT, READ
from tradewind.model.errors import ConflictError
from tradewind.model.records import Backfill
from tradewind.model.schedules import Slot
from tradewind.service import backfills, lookup
from tradewind.service.backfills import Action, Plan, Reprocess
from tradewind.store import browse
from tradewind.store.database import Db
from tradewind.web.api.common import EVERY, Count, Input, Moment, Name, Object, Page, Unsupported, collection, reply
from tradewind.web.api.history_shapes import Shape
from tradewind.web.api.routing import Both, scope
from tradewind.web.guard import Caller, needs
from tradewind.web.permitted import require_for_backfill

v2 = Both().v2

Reader = Annotated[Caller, needs(READ, "DAGs", "DAG Runs")]
Creator = Annotated[Caller, needs(CREATE, "DAG Runs")]
Editor = Annotated[Caller, needs(EDIT, "DAG Runs")]


class BackfillQuery(Page):
    dag_id: Name = EVERY


class NewBackfill(Input):
    dag_id: Name
    from_date: Moment
    to_date: Moment
    run_backwards: StrictBool = False
    dag_run_conf: Object | None = None
    reprocess_behavior: Literal["none", "failed", "completed"] = "none"
    max_active_runs: Annotated[Count, Field(ge=1)] = 10
    run_on_latest_version: bool | None = None  # every run uses the file as it is now
    drain_dag: Unsupported = None

    def request(self) -> backfills.Request:
        return backfills.Request(
            dag_id=self.dag_id,
            from_date=self.from_date,
            to_date=self.to_date,
            conf=values.encode(self.dag_run_conf) if self.dag_run_conf else None,
            reprocess=Reprocess(self.reprocess_behavior),
            backwards=self.run_backwards,
            max_active_runs=self.max_active_runs,
        )


@v2.get("/backfills")
def list_backfills(caller: Reader, query: Annotated[BackfillQuery, Query()]) -> Response:
    caller.require(READ, "DAG Runs", query.dag_id)
    with caller.store.read() as db:
        found, total = browse.backfills(db, scope(caller, db, query.dag_id), query.window(caller))
        return collection("backfills", [_shape(db, each) for each in found], total)


@v2.post("/backfills")
def create_backfill(caller: Creator, body: NewBackfill) -> Response:
    wanted = _slots(caller, body)
    asked = body.model_dump(exclude_defaults=True, exclude={"dag_run_conf"})
    with caller.write("create_backfill", conf=body.dag_run_conf or None, **asked) as db:
        _plan(caller, db, body, wanted)
        backfill, _ = backfills.start(db, body.request(), wanted)
        if backfill is None:
            raise ConflictError("Every date in the range has a run already. Set reprocess_behavior to run them again.")
        return reply(_shape(db, backfill))


@v2.post("/backfills/dry_run")
def preview_backfill(caller: Creator, body: NewBackfill) -> Response:
    wanted = _slots(caller, body)
    with caller.store.read() as db:
        steps = _plan(caller, db, body, wanted).steps
    dates = sorted(
        (step.slot.interval.start for step in steps if step.action is not Action.LEAVE), reverse=body.run_backwards
    )
    return collection(
        "backfills", [{"logical_date": date, "partition_key": None, "partition_date": None} for date in dates]
    )


@v2.get("/backfills/{backfill_id}")
def get_backfill(caller: Reader, backfill_id: Count) -> Response:
    with caller.store.read() as db:
        return reply(_shape(db, _get(caller, db, backfill_id, READ)))


@v2.put("/backfills/{backfill_id}/pause")
def pause_backfill(caller: Editor, backfill_id: Count) -> Response:
    return _steer(caller, backfill_id, "pause")


@v2.put("/backfills/{backfill_id}/unpause")
def unpause_backfill(caller: Editor, backfill_id: Count) -> Response:
    return _steer(caller, backfill_id, "unpause")


@v2.put("/backfills/{backfill_id}/cancel")
def cancel_backfill(caller: Editor, backfill_id: Count) -> Response:
    return _steer(caller, backfill_id, "cancel")


def _get(caller: Caller, db: Db, backfill_id: int, action: str) -> Backfill:
    backfill = backfills.get(db, backfill_id)
    if not caller.may(READ, "DAGs", backfill.dag_id):  # the usual refusal would name the DAG
        raise HTTPException(403, f"Backfill {backfill_id} is of a DAG that you may not read. Ask an administrator.")
    caller.require(action, "DAG Runs", backfill.dag_id)
    return backfill


def _steer(caller: Caller, backfill_id: int, how: Literal["pause", "unpause", "cancel"]) -> Response:
    with caller.store.write() as db:
        backfill = _get(caller, db, backfill_id, EDIT)
        if not backfills.is_unfinished(db, backfill):
            raise ConflictError(f"Backfill {backfill_id} has finished.")
        if how == "cancel":
            backfills.cancel(db, backfill_id)
        else:
            backfills.set_paused(db, backfill_id, how == "pause")
        caller.record(db, f"{how}_backfill", dag_id=backfill.dag_id, backfill_id=backfill_id)
        return reply(_shape(db, backfills.get(db, backfill_id)))


def _slots(caller: Caller, body: NewBackfill) -> list[Slot]:
    caller.require(CREATE, "DAG Runs", body.dag_id)
    return backfills.slots_of(caller.store, body.request())


def _plan(caller: Caller, db: Db, body: NewBackfill, wanted: list[Slot]) -> Plan:
    plan = backfills.preview(db, body.request(), wanted)
    require_for_backfill(caller, db, plan)
    return plan


def _shape(db: Db, backfill: Backfill) -> Shape:
    spec = lookup.version(db, backfill.dag_id, None).spec
    ended_at = None if backfills.is_unfinished(db, backfill) else browse.backfill_ended_at(db, backfill.id)
    return {
        "id": backfill.id,
        "dag_id": backfill.dag_id,
        "dag_display_name": spec.display_name,
        "from_date": backfill.from_date,
        "to_date": backfill.to_date,
        "dag_run_conf": values.to_plain(backfill.conf or "{}"),
        "reprocess_behavior": "failed" if backfill.reprocess == Reprocess.FAILED_TASKS else backfill.reprocess,
        "max_active_runs": backfill.max_active_runs or spec.max_active_runs,
        "is_paused": backfill.paused,
        "created_at": backfill.created_at,
        "completed_at": ended_at,
        "updated_at": ended_at or backfill.created_at,
    }
