"""Clearing task instances, and setting their states and notes."""

from datetime import datetime
from typing import Annotated, Literal

from fastapi import Query, Request, Response
from pydantic import Field, StrictBool

from tradewind.model.access import EDIT
from tradewind.model.errors import UserError
from tradewind.model.records import UNMAPPED, Run
from tradewind.model.requests import FindRuns
from tradewind.model.states import TaskState
from tradewind.service import lookup, tasks
from tradewind.service.tasks import Selection, Touched
from tradewind.store import runs
from tradewind.store.database import Db
from tradewind.web.api.common import Bound, Input, Integer, Masked, Name, Unsupported, Words, collection, reply
from tradewind.web.api.history_shapes import Shapes
from tradewind.web.api.routing import DAG, INSTANCE, MAPPED, Both, transaction
from tradewind.web.api.task_instances import find
from tradewind.web.guard import Caller, needs
from tradewind.web.permitted import require_all

both = Both()
v1, v2 = both.v1, both.v2

Editor = Annotated[Caller, needs(EDIT, "Task Instances")]
Mark = Literal["success", "failed", "skipped"]
Mask = Annotated[Words | None, Query()]

_MAX_RUNS = 2000  # they are changed in one transaction, which holds up the scheduler


class Reach(Input):
    include_upstream: StrictBool = False
    include_downstream: StrictBool = False
    include_future: StrictBool = False
    include_past: StrictBool = False

    def around(self, db: Db, run: Run) -> list[Run]:
        if not self.include_past and not self.include_future:
            return [run]
        return self.between(db, run.dag_id, run.date, run.date)

    def between(self, db: Db, dag_id: str, start: datetime | None, end: datetime | None) -> list[Run]:
        start, end = None if self.include_past else start, None if self.include_future else end
        found = runs.find(db, FindRuns(dag_id, earliest=start, latest=end, limit=_MAX_RUNS + 1))
        if len(found) > _MAX_RUNS:
            raise UserError(f"That takes in more than {_MAX_RUNS:,} runs. Narrow it to a range of dates or one run.")
        return found[::-1]


class Clearing(Reach):
    dry_run: StrictBool = True
    dag_run_id: Name | None = None
    start_date: Bound | None = None
    end_date: Bound | None = None
    task_ids: list[Name | tuple[Name, Integer]] | None = Field(None, min_length=1, max_length=10_000)
    task_group_id: Name | None = None
    only_failed: StrictBool = True
    only_running: StrictBool = False
    include_subdags: StrictBool = False
    include_parentdag: StrictBool = False
    reset_dag_runs: StrictBool | None = None
    note: Name | None = None
    run_on_latest_version: bool | None = None  # what is cleared always runs the file as it is now
    include_later_loop_iterations: bool | None = None  # no DAG has loops
    task_instance_ids: Unsupported = None
    whole_expansion_ids: Unsupported = None
    prevent_running_task: Unsupported = None
    keep_task_state: Unsupported = None

    def among(self, db: Db, dag_id: str) -> list[Run]:
        if self.dag_run_id is not None:
            if self.start_date or self.end_date:
                raise UserError("Give either dag_run_id, or start_date and end_date.")
            return self.around(db, lookup.run(db, dag_id, self.dag_run_id))
        if self.start_date and self.end_date and self.start_date > self.end_date:
            raise UserError("start_date is after end_date. Swap them.")
        return self.between(db, dag_id, self.start_date, self.end_date)

    def selection(self, db: Db, dag_id: str) -> Selection:
        if self.only_failed and self.only_running:
            raise UserError("only_failed, which is on by default, and only_running cannot both be true.")
        spec = lookup.dag(db, dag_id).spec
        whole = [each for each in self.task_ids or () if isinstance(each, str)]
        if self.task_group_id is not None:
            whole += lookup.group_task_ids(spec, self.task_group_id)
        return Selection(
            task_ids=None if self.task_ids is None and self.task_group_id is None else whole,
            mapped=[each for each in self.task_ids or () if isinstance(each, tuple)],
            upstream=self.include_upstream,
            downstream=self.include_downstream,
            only_failed=self.only_failed,
            only_running=self.only_running,
            subdags=self.include_subdags,
            parent_dag=self.include_parentdag,
        )


class StateOfOne(Input):
    dry_run: StrictBool = True
    new_state: Mark


class StateOfMany(Reach, StateOfOne):
    task_id: Name
    dag_run_id: Name | None = None
    execution_date: Bound | None = None


class InstanceNote(Input):
    note: Name | None


class InstanceChange(Reach):
    new_state: Mark | None = None
    note: Name | None = None
    region_id: Unsupported = None
    region_index: Unsupported = None


@both("POST", DAG + "/clearTaskInstances")
def clear_instances(caller: Editor, dag_id: Name, body: Clearing) -> Response:
    asked = body.model_dump(exclude_defaults=True, exclude={"dry_run", "dag_run_id"})
    with transaction(caller, body.dry_run, "clear", dag_id=dag_id, run_id=body.dag_run_id, **asked) as db:
        selection, among = body.selection(db, dag_id), body.among(db, dag_id)
        wake = caller.version == 2 if body.reset_dag_runs is None else body.reset_dag_runs
        touched = (
            tasks.preview_clear(db, among, selection) if body.dry_run else tasks.clear(db, among, selection, wake=wake)
        )
        require_all(caller, "Task Instances", touched)
        if body.note is not None and not body.dry_run:
            for each in touched:
                tasks.set_note(db, each.run, each.instances, body.note)
        return _changed(caller, db, touched)


@v1.post(DAG + "/updateTaskInstancesState")
def set_states(caller: Editor, dag_id: Name, body: StateOfMany) -> Response:
    when = body.execution_date or body.dag_run_id
    if when is None or (body.execution_date and body.dag_run_id):
        raise UserError("Give either dag_run_id or execution_date.")
    asked = body.model_dump(exclude_defaults=True, exclude={"dry_run", "dag_run_id"})
    with transaction(caller, body.dry_run, "mark_task", dag_id=dag_id, run_id=body.dag_run_id, **asked) as db:
        among = body.around(db, lookup.run(db, dag_id, when))
        return _changed(caller, db, _mark(db, among, body.task_id, None, body.new_state, body, body.dry_run))


@v1.patch(INSTANCE)
@v1.patch(MAPPED)
def set_state(
    caller: Editor, dag_id: Name, dag_run_id: Name, task_id: Name, body: StateOfOne, map_index: Integer = UNMAPPED
) -> Response:
    facts = {"dag_id": dag_id, "run_id": dag_run_id, "task_id": task_id, "map_index": map_index}
    with transaction(caller, body.dry_run, "mark_task", new_state=body.new_state, **facts) as db:
        run, task = find(db, dag_id, dag_run_id, task_id, map_index)
        _mark(db, [run], task_id, map_index, body.new_state, Reach(), body.dry_run)
        return reply(Shapes(caller, db).reference(run, task))


@v1.patch(INSTANCE + "/setNote")
@v1.patch(MAPPED + "/setNote")
def set_note(
    caller: Editor, dag_id: Name, dag_run_id: Name, task_id: Name, body: InstanceNote, map_index: Integer = UNMAPPED
) -> Response:
    facts = {"dag_id": dag_id, "run_id": dag_run_id, "task_id": task_id, "map_index": map_index}
    with caller.write("edit_task", note=body.note, **facts) as db:
        run, task = find(db, dag_id, dag_run_id, task_id, map_index)
        tasks.set_note(db, run, [task], body.note)
        return reply(Shapes(caller, db).touched([Touched(run, [task])])[0])


@v2.patch(INSTANCE)
@v2.patch(MAPPED)
@v2.patch(INSTANCE + "/dry_run")
@v2.patch(MAPPED + "/dry_run")
def patch_instance(
    request: Request,
    caller: Editor,
    dag_id: Name,
    dag_run_id: Name,
    task_id: Name,
    body: InstanceChange,
    map_index: Integer | None = None,
    update_mask: Mask = None,
) -> Response:
    """With no map index, it changes all of a mapped task's instances."""
    dry_run = request.scope["route"].path.endswith("/dry_run")
    changes = Masked(update_mask=update_mask or []).changes(body, ("new_state", "note"))
    state = changes.get("new_state")
    facts = {"dag_id": dag_id, "run_id": dag_run_id, "task_id": task_id, "map_index": map_index}
    with transaction(caller, dry_run, "mark_task" if state else "edit_task", **facts, **changes) as db:
        run = lookup.run(db, dag_id, dag_run_id)
        touched = [Touched(run, lookup.named_instances(db, run, task_id, map_index))]
        if "note" in changes and not dry_run and (body.note is not None or update_mask or not state):
            tasks.set_note(db, run, touched[0].instances, body.note)
        if state:
            marked = _mark(db, body.around(db, run), task_id, map_index, state, body, dry_run)
            touched = marked if marked or dry_run else touched
        return _changed(caller, db, touched)


def _mark(
    db: Db, among: list[Run], task_id: str, map_index: int | None, state: Mark, reach: Reach, dry_run: bool
) -> list[Touched]:
    mark, touched = tasks.preview_mark if dry_run else tasks.mark, []
    for run in among:
        marking = mark(
            db,
            run,
            task_id,
            map_index,
            TaskState(state),
            upstream=reach.include_upstream,
            downstream=reach.include_downstream,
        )
        if marking.marked:
            touched.append(Touched(run, marking.marked))
    return touched


def _changed(caller: Caller, db: Db, touched: list[Touched]) -> Response:
    shapes = Shapes(caller, db)
    if caller.version == 2:
        return collection("task_instances", shapes.touched(touched))
    return reply({"task_instances": [shapes.reference(each.run, task) for each in touched for task in each.instances]})
