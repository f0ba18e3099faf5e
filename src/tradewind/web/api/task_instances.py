"""Reading task instances, their tries and what they wait for."""

from operator import attrgetter
from typing import Annotated

from fastapi import Depends, Query, Response
from pydantic import BeforeValidator, Field

from tradewind.model.access import READ
from tradewind.model.errors import NotFoundError, UserError
from tradewind.model.records import UNMAPPED, Run, TaskInstance
from tradewind.model.states import TaskState
from tradewind.service import lookup, snapshot, tasks
from tradewind.store import browse, dags
from tradewind.store import tasks as stored
from tradewind.store.database import Db
from tradewind.store.listing import Filter
from tradewind.web.api.common import EVERY, Batch, Count, Integer, Name, Names, Page, collection, ordered, reply
from tradewind.web.api.history_filters import Named, Timed
from tradewind.web.api.history_shapes import Shapes
from tradewind.web.api.routing import INSTANCE, MAPPED, RUN, Both, WholeQuery, scope
from tradewind.web.guard import Caller, needs

both = Both()
v1, v2 = both.v1, both.v2

Reader = Annotated[Caller, needs(READ, "DAGs", "DAG Runs", "Task Instances")]
State = Annotated[TaskState, BeforeValidator(lambda name: "none" if name in (None, "None", "no_status") else name)]
States = Annotated[list[State], Field(max_length=100)]

_OF_THE_TASK = ("queue", "executor", "operator")  # filters on what the DAG says of a task now
_TRY_ORDER = ("try_number", "state", "start_date", "end_date")


class InstanceFilters(Page, Timed):
    state: States = []
    pool: Names = []
    queue: Names = []
    executor: Names = []
    operator: Names = []
    map_index: list[Integer] = Field([], max_length=1000)
    try_number: list[Count] = Field([], max_length=1000)
    version_number: list[Count] = Field([], max_length=1000)
    pool_name_pattern: Name | None = None
    pool_name_prefix_pattern: Name | None = None
    rendered_map_index_pattern: Name | None = None
    rendered_map_index_prefix_pattern: Name | None = None


class InstanceQuery(InstanceFilters, Named):
    task_id: Name | None = None
    task_group_id: Name | None = None


class InstanceBatch(Batch, Timed):
    dag_id: Names | None = Field(None, alias="dag_ids")
    run_id: Names | None = Field(None, alias="dag_run_ids")
    task_id: Names | None = Field(None, alias="task_ids")
    state: States | None = None
    pool: Names | None = None
    queue: Names | None = None
    executor: Names | None = None


_instance_query = WholeQuery(InstanceQuery)


@both("GET", RUN + "/taskInstances", openapi_extra=_instance_query.openapi)
def list_instances(
    caller: Reader, dag_id: Name, dag_run_id: Name, query: Annotated[InstanceQuery, Depends(_instance_query)]
) -> Response:
    with caller.store.read() as db:
        filters = scope(caller, db, dag_id, dag_run_id)
        if query.task_group_id is not None:
            if dag_id == EVERY:
                raise UserError("task_group_id needs a DAG's id in the path, in place of ~.")
            filters.append(
                Filter("task_id", "in", lookup.group_task_ids(lookup.dag(db, dag_id).spec, query.task_group_id))
            )
        return _page(caller, db, dag_id, filters, query)


@both("POST", RUN + "/taskInstances/list")
def list_instances_batch(caller: Reader, dag_id: Name, dag_run_id: Name, body: InstanceBatch) -> Response:
    with caller.store.read() as db:
        return _page(caller, db, dag_id, scope(caller, db, dag_id, dag_run_id), body)


@both("GET", INSTANCE + "/listMapped")
def list_mapped(
    caller: Reader, dag_id: Name, dag_run_id: Name, task_id: Name, query: Annotated[InstanceFilters, Query()]
) -> Response:
    with caller.store.read() as db:
        run = lookup.run(db, dag_id, dag_run_id)
        if (
            not stored.is_mapped(db, run.pk, task_id)
            and lookup.task(lookup.dag(db, dag_id).spec, task_id).expand is None
        ):
            raise NotFoundError(f"Task {task_id!r} is not mapped.")
        filters = [Filter("id", "eq", run.pk), Filter("task_id", "eq", task_id), Filter("map_index", "gte", 0)]
        return _page(caller, db, dag_id, filters, query)


@both("GET", INSTANCE)
@both("GET", MAPPED)
def get_instance(
    caller: Reader, dag_id: Name, dag_run_id: Name, task_id: Name, map_index: Integer = UNMAPPED
) -> Response:
    with caller.store.read() as db:
        return reply(Shapes(caller, db).instance(*find(db, dag_id, dag_run_id, task_id, map_index)))


@both("GET", INSTANCE + "/dependencies")
@both("GET", MAPPED + "/dependencies")
def get_dependencies(
    caller: Reader, dag_id: Name, dag_run_id: Name, task_id: Name, map_index: Integer = UNMAPPED
) -> Response:
    with caller.store.read() as db:
        run, task = find(db, dag_id, dag_run_id, task_id, map_index)
        reasons = snapshot.why_waiting(db, run, task, errors=caller.sees_errors(dag_id))
    return reply({"dependencies": [{"name": each.kind, "reason": each.text} for each in reasons]})


@both("GET", INSTANCE + "/tries")
@both("GET", MAPPED + "/tries")
def list_tries(
    caller: Reader,
    dag_id: Name,
    dag_run_id: Name,
    task_id: Name,
    map_index: Integer = UNMAPPED,
    limit: Count | None = None,
    offset: Count = 0,
    order_by: Name = "try_number",
) -> Response:
    with caller.store.read() as db:
        run, task = find(db, dag_id, dag_run_id, task_id, map_index)
        whole = ordered(tasks.tries(db, task), [order_by], {name: attrgetter(name) for name in _TRY_ORDER})
        shapes = Shapes(caller, db)
        page = [shapes.attempt(run, each) for each in whole[offset:][: limit or None]]
    if caller.version == 1:  # its document names the list one way, and its server the other
        return reply({"task_instances": page, "task_instances_history": page, "total_entries": len(whole)})
    return collection("task_instances", page, len(whole))


@both("GET", INSTANCE + "/tries/{task_try_number}")
@both("GET", MAPPED + "/tries/{task_try_number}")
def get_try(
    caller: Reader, dag_id: Name, dag_run_id: Name, task_id: Name, task_try_number: Count, map_index: Integer = UNMAPPED
) -> Response:
    with caller.store.read() as db:
        run, task = find(db, dag_id, dag_run_id, task_id, map_index)
        return reply(Shapes(caller, db).attempt(run, _try(db, task, task_try_number)))


@both("GET", INSTANCE + "/links")
def get_extra_links(
    caller: Reader,
    dag_id: Name,
    dag_run_id: Name,
    task_id: Name,
    map_index: Integer = UNMAPPED,
    try_number: Count | None = None,
) -> Response:
    """A link that the try has given no address is null."""
    with caller.store.read() as db:
        run, task = find(db, dag_id, dag_run_id, task_id, map_index)
        shown = task if try_number is None else _try(db, task, try_number)
        spec = lookup.version(db, dag_id, run.version or None).tasks.get(task_id)
    links = dict.fromkeys(spec.details.get("extra_links", ()) if spec else ()) | (shown.links or {})
    return reply(links if caller.version == 1 else {"extra_links": links, "total_entries": len(links)})


def _try(db: Db, task: TaskInstance, try_number: int) -> TaskInstance:
    for each in tasks.tries(db, task):
        if each.try_number == try_number:
            return each
    raise lookup.no_try(task, try_number)


def find(db: Db, dag_id: str, run_id: str, task_id: str, map_index: int) -> tuple[Run, TaskInstance]:
    run = lookup.run(db, dag_id, run_id)
    return run, lookup.instance(db, run, task_id, map_index)


def _page(
    caller: Caller, db: Db, dag_id: str, filters: list[Filter], query: InstanceFilters | InstanceBatch
) -> Response:
    filters = filters + query.filters(but=(*_OF_THE_TASK, "task_group_id"))
    if wanted := {name: allowed for name in _OF_THE_TASK if (allowed := getattr(query, name, None))}:
        records = dags.every(db) if dag_id == EVERY else [lookup.dag(db, dag_id)]
        matching = [
            (each.spec.dag_id, task.task_id)
            for each in records
            for task in each.spec.tasks
            if all(getattr(task, name) in allowed for name, allowed in wanted.items())
        ]
        filters.append(browse.of_tasks(matching))
    found, total = browse.instances(db, filters, query.window(caller))
    shapes = Shapes(caller, db)
    return collection("task_instances", [shapes.instance(run, task) for run, task in found], total)
