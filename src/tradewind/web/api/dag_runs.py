"""Listing, triggering, marking, clearing and deleting runs."""

from datetime import UTC, datetime
from typing import Annotated, Literal

from fastapi import Depends, Query, Response
from pydantic import Field, StrictBool

from tradewind.model import values
from tradewind.model.access import CREATE, DELETE, EDIT, READ
from tradewind.model.errors import UserError
from tradewind.model.schedules import Interval
from tradewind.model.states import RunState, RunType
from tradewind.service import lookup, runs, tasks
from tradewind.store import browse
from tradewind.store.listing import Filter, Window
from tradewind.web.api.common import (
    Batch,
    Bound,
    Count,
    Input,
    Masked,
    Moment,
    Name,
    Names,
    Object,
    Page,
    Unsupported,
    collection,
    no_content,
    only,
    reply,
)
from tradewind.web.api.history_filters import Fields, Named, Tagged, Timed
from tradewind.web.api.history_shapes import Shapes
from tradewind.web.api.routing import DAG, RUN, Both, WholeQuery, scope, transaction
from tradewind.web.guard import Caller, needs
from tradewind.web.permitted import require_all

both = Both()
v1, v2 = both.v1, both.v2

Reader = Annotated[Caller, needs(READ, "DAGs", "DAG Runs")]
Editor = Annotated[Caller, needs(EDIT, "DAG Runs")]
Note = Name | None


class RunQuery(Page, Fields, Timed, Named, Tagged):
    state: list[RunState] = Field([], max_length=100)
    run_type: list[RunType] = Field([], max_length=100)
    dag_version: list[Count] = Field([], max_length=100)
    updated_at_gte: Bound | None = None
    updated_at_gt: Bound | None = None
    updated_at_lte: Bound | None = None
    updated_at_lt: Bound | None = None
    conf_contains: Name | None = None
    triggering_user_name_pattern: Name | None = None
    triggering_user_name_prefix_pattern: Name | None = None


class RunBatch(Batch, Timed):
    dag_id: Names | None = Field(None, alias="dag_ids")
    state: list[RunState | None] | None = Field(None, alias="states", max_length=100)
    conf_contains: Name | None = None


class Trigger(Input):
    dag_run_id: Name | None = None
    logical_date: Moment | None = None
    execution_date: Moment | None = None
    run_after: Moment | None = None
    data_interval_start: Moment | None = None
    data_interval_end: Moment | None = None
    conf: Object | None = None
    note: Note = None
    partition_key: Unsupported = None
    bundle_version: Unsupported = None
    drain_dag: Unsupported = None

    def date(self) -> datetime | None:
        if self.logical_date and self.execution_date and self.logical_date != self.execution_date:
            raise UserError("logical_date and execution_date are two names for one date, but they differ. Give one.")
        return self.logical_date or self.execution_date

    def interval(self) -> Interval | None:
        start, end = self.data_interval_start, self.data_interval_end
        if not start and not end:
            return None
        if not start or not end or start > end:
            raise UserError("Give both data_interval_start and data_interval_end, with the start first, or neither.")
        return Interval(start, end)


class RunNote(Input):
    note: Note


class RunChange(Input):
    state: Literal["queued", "success", "failed"] | None = None
    note: Note = None


class RunClearing(Input):
    dry_run: StrictBool = True
    only_failed: StrictBool = False
    note: Note = None
    only_new: Unsupported = None
    run_on_latest_version: bool | None = None  # what is cleared always runs the file as it is now


_run_query = WholeQuery(RunQuery)


@both("GET", DAG + "/dagRuns", openapi_extra=_run_query.openapi)
def list_runs(caller: Reader, dag_id: Name, query: Annotated[RunQuery, Depends(_run_query)]) -> Response:
    return _page(caller, dag_id, query.filters(), query.window(caller), query.fields)


@both("POST", DAG + "/dagRuns/list")
def list_runs_batch(caller: Reader, dag_id: Name, body: RunBatch) -> Response:
    return _page(caller, dag_id, body.filters(), body.window(caller), [])


@both("POST", DAG + "/dagRuns")
def trigger(caller: Annotated[Caller, needs(CREATE, "DAG Runs")], dag_id: Name, body: Trigger) -> Response:
    with caller.store.write() as db:
        run = runs.trigger(
            db,
            dag_id,
            run_id=body.dag_run_id,
            logical_date=body.date() or (datetime.now(UTC) if caller.version == 1 else None),
            run_after=body.run_after,
            conf=values.encode(body.conf or {}),
            note=body.note,
            triggered_by=caller.user.username,
            interval=body.interval(),
        )
        caller.record(db, "trigger", dag_id=dag_id, run_id=run.run_id, conf=body.conf or None)
        return reply(Shapes(caller, db).run(run))


@both("GET", RUN)
def get_run(caller: Reader, dag_id: Name, dag_run_id: Name, query: Annotated[Fields, Query()]) -> Response:
    with caller.store.read() as db:
        return reply(only(query.fields, Shapes(caller, db).run(lookup.run(db, dag_id, dag_run_id))))


@both("PATCH", RUN)
def patch_run(
    caller: Editor, dag_id: Name, dag_run_id: Name, mask: Annotated[Masked, Query()], body: RunChange
) -> Response:
    changes = mask.changes(body, ("state", "note"))
    if not changes.get("state") and "note" not in changes:
        raise UserError("Give a state or a note.")
    with caller.write("edit_run", dag_id=dag_id, run_id=dag_run_id, **changes) as db:
        run = lookup.run(db, dag_id, dag_run_id)
        if state := changes.get("state"):
            runs.mark(db, run, RunState(state))
        # Clients send a null for the field that they do not mean to change, so only a mask or a lone null erases.
        if "note" in changes and (body.note is not None or mask.update_mask or not state):
            runs.set_note(db, run, body.note)
        return reply(Shapes(caller, db).run(run))


@v1.patch(RUN + "/setNote")
def set_run_note(caller: Editor, dag_id: Name, dag_run_id: Name, body: RunNote) -> Response:
    return patch_run(caller, dag_id, dag_run_id, Masked(), RunChange(note=body.note))


@both("POST", RUN + "/clear")
def clear_run(caller: Editor, dag_id: Name, dag_run_id: Name, body: RunClearing) -> Response:
    with transaction(
        caller, body.dry_run, "clear_run", dag_id=dag_id, run_id=dag_run_id, only_failed=body.only_failed
    ) as db:
        run, shapes = lookup.run(db, dag_id, dag_run_id), Shapes(caller, db)
        clear = tasks.preview_clear_run if body.dry_run else tasks.clear_run
        touched = clear(db, run, only_failed=body.only_failed)
        require_all(caller, "DAG Runs", touched)
        if body.dry_run:
            caller.require(READ, "Task Instances", dag_id)
            return collection("task_instances", shapes.touched(touched))
        if body.note is not None:
            runs.set_note(db, run, body.note)
        return reply(shapes.run(run))


@both("DELETE", RUN, status_code=204)
def delete_run(caller: Annotated[Caller, needs(DELETE, "DAG Runs")], dag_id: Name, dag_run_id: Name) -> Response:
    with caller.write("delete_run", dag_id=dag_id, run_id=dag_run_id) as db:
        run = lookup.run(db, dag_id, dag_run_id)
        runs.delete(db, run)
    runs.remove_logs(caller.store.settings, [run])
    return no_content()


def _page(caller: Caller, dag_id: str, filters: list[Filter], window: Window, fields: list[str]) -> Response:
    with caller.store.read() as db:
        found, total = browse.runs(db, scope(caller, db, dag_id) + filters, window)
        shapes = Shapes(caller, db)
        return collection("dag_runs", [only(fields, shapes.run(run)) for run in found], total)
