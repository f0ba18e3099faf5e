"""DAGs, with their tasks, versions, sources, tags and counts of runs."""

from collections.abc import Collection
from operator import itemgetter
from typing import Annotated, Literal

from fastapi import Header, Query, Response
from fastapi.responses import PlainTextResponse
from pydantic import StrictBool

from tradewind.engine.graph import Graph
from tradewind.model.access import DELETE, EDIT, READ
from tradewind.model.errors import UserError
from tradewind.model.states import RunState
from tradewind.service import dags, lookup, runs
from tradewind.store import browse
from tradewind.store import dags as stored
from tradewind.store.database import Db
from tradewind.store.listing import Filter
from tradewind.web.api import dag_shapes
from tradewind.web.api.common import (
    Count,
    Input,
    Masked,
    Name,
    Names,
    Page,
    Words,
    collection,
    no_content,
    only,
    ordered,
    reply,
)
from tradewind.web.api.history_filters import Fields, Tagged
from tradewind.web.api.history_shapes import Shape, Shapes
from tradewind.web.api.routing import DAG, Both, scope, wants_text
from tradewind.web.guard import Caller, needs
from tradewind.web.permitted import find_dags, require_source, visible

both = Both()
v1, v2 = both.v1, both.v2

Reader = Annotated[Caller, needs(READ, "DAGs")]
Editor = Annotated[Caller, needs(EDIT, "DAGs")]
TaskReader = Annotated[Caller, needs(READ, "DAGs", "Task Instances")]

_TASK_ORDER = (
    *("task_id", "task_display_name", "owner", "start_date", "end_date", "trigger_rule", "depends_on_past"),
    *("retries", "queue", "pool", "pool_slots", "priority_weight", "weight_rule", "operator_name", "is_mapped"),
)


class DagFilters(Page, Tagged):
    only_active: bool = True
    exclude_stale: bool = True
    paused: bool | None = None
    owners: Names = []
    dag_id_pattern: Name | None = None
    dag_id_prefix_pattern: Name | None = None
    dag_display_name_pattern: Name | None = None
    dag_display_name_prefix_pattern: Name | None = None
    has_import_errors: bool | None = None
    has_asset_schedule: bool | None = None
    last_dag_run_state: RunState | None = None

    def filters(self, *, but: Collection[str] = ()) -> list[Filter]:
        present = [Filter("is_active", "eq", True)] if self.only_active and self.exclude_stale else []
        given = super().filters(but=(*but, "only_active", "exclude_stale"))
        return [*given, *present, Filter("is_subdag", "eq", False)]


class DagQuery(DagFilters, Fields):
    pass


class PauseQuery(DagFilters, Masked):
    pass


class Pausing(Input):
    is_paused: StrictBool | None = None
    scheduling_state: Literal["active", "paused"] | None = None

    def paused(self, mask: Masked) -> bool:
        given = mask.changes(self, ("is_paused", "scheduling_state")).values()
        wanted = {each in (True, "paused") for each in given if each is not None}
        if len(wanted) != 1:
            raise UserError("Give is_paused as true or false, and no scheduling_state that says otherwise.")
        return wanted.pop()


class VersionQuery(Page):
    version_number: Count | None = None


class StatsQuery(Input):
    dag_ids: Words = []


class TagQuery(Page):
    tag_name_pattern: Name | None = None
    tag_name_prefix_pattern: Name | None = None


@both("GET", "/dags")
def list_dags(caller: Reader, query: Annotated[DagQuery, Query()]) -> Response:
    with caller.store.read() as db:
        found, total = find_dags(caller, db, query.filters(), query.window(caller))
        return collection("dags", [only(query.fields, dag_shapes.dag(caller, db, each)) for each in found], total)


@both("PATCH", "/dags")
def patch_dags(caller: Editor, query: Annotated[PauseQuery, Query()], body: Pausing) -> Response:
    if query.dag_id_pattern is None and query.dag_id_prefix_pattern is None:
        raise UserError("Give a dag_id_pattern. ~ matches every DAG.")
    paused = body.paused(query)
    with caller.store.write() as db:
        found, total = find_dags(caller, db, query.filters() + visible(caller, EDIT), query.window(caller))
        return collection("dags", [_set_paused(caller, db, each.spec.dag_id, paused) for each in found], total)


@both("GET", DAG)
def get_dag(caller: Reader, dag_id: Name, query: Annotated[Fields, Query()]) -> Response:
    with caller.store.read() as db:
        return reply(only(query.fields, dag_shapes.dag(caller, db, lookup.dag(db, dag_id))))


@both("GET", DAG + "/details")
def get_dag_details(caller: Reader, dag_id: Name, query: Annotated[Fields, Query()]) -> Response:
    with caller.store.read() as db:
        return reply(only(query.fields, dag_shapes.details(caller, db, lookup.dag(db, dag_id))))


@both("PATCH", DAG)
def patch_dag(caller: Editor, dag_id: Name, mask: Annotated[Masked, Query()], body: Pausing) -> Response:
    with caller.store.write() as db:
        return reply(_set_paused(caller, db, dag_id, body.paused(mask)))


@both("DELETE", DAG, status_code=204)
def delete_dag(caller: Annotated[Caller, needs(DELETE, "DAGs")], dag_id: Name) -> Response:
    with caller.write("delete_dag", dag_id=dag_id) as db:
        deleted = dags.delete(db, dag_id)
    runs.remove_logs(caller.store.settings, deleted)
    return no_content()


@both("GET", DAG + "/tasks")
def list_tasks(caller: TaskReader, dag_id: Name, order_by: Name = "task_id") -> Response:
    with caller.store.read() as db:
        spec = lookup.dag(db, dag_id).spec
    children = Graph(spec).children
    shapes = (dag_shapes.task(caller, spec, each, children[each.task_id]) for each in spec.tasks)
    return collection("tasks", ordered(shapes, [order_by], {name: itemgetter(name) for name in _TASK_ORDER}))


@both("GET", DAG + "/tasks/{task_id}")
def get_task(caller: TaskReader, dag_id: Name, task_id: Name, version_number: Count | None = None) -> Response:
    with caller.store.read() as db:
        spec = lookup.version(db, dag_id, version_number).spec
    return reply(dag_shapes.task(caller, spec, lookup.task(spec, task_id), Graph(spec).children[task_id]))


@v2.get(DAG + "/dagVersions")
def list_versions(caller: Reader, dag_id: Name, query: Annotated[VersionQuery, Query()]) -> Response:
    with caller.store.read() as db:
        rows, total = browse.VERSIONS.page(db, scope(caller, db, dag_id) + query.filters(), query.window(caller))
        shapes = Shapes(caller, db)
        return collection("dag_versions", [shapes.version(row.dag_id, row.number) for row in rows], total)


@v2.get(DAG + "/dagVersions/{version_number}")
def get_version(caller: Reader, dag_id: Name, version_number: Count) -> Response:
    with caller.store.read() as db:
        return reply(Shapes(caller, db).version(dag_id, version_number))


@both("GET", "/dagSources/{dag_id}")
def get_source(
    caller: Annotated[Caller, needs(READ, "DAGs", "DAG Code")],
    dag_id: Name,
    version_number: Count | None = None,
    accept: Annotated[str, Header()] = "",
) -> Response:
    """In version 1, a DAG's `file_token` is its id."""
    with caller.store.read() as db:
        version = lookup.version(db, dag_id, version_number)
        require_source(caller, db, dag_id, version.number)
        content = stored.source_at(db, dag_id, version.number)
    if wants_text(caller, accept):
        return PlainTextResponse(content)
    if caller.version == 1:
        return reply({"content": content})
    about = {"dag_id": dag_id, "dag_display_name": version.spec.display_name, "version_number": version.number}
    return reply({"content": content, **about})


@both("GET", "/dagStats")
def get_stats(
    caller: Annotated[Caller, needs(READ, "DAGs", "DAG Runs")], query: Annotated[StatsQuery, Query()]
) -> Response:
    with caller.store.read() as db:
        specs = [each.spec for each in stored.outlines(db) if not query.dag_ids or each.spec.dag_id in query.dag_ids]
        specs = [spec for spec in specs if caller.may(READ, "DAGs", spec.dag_id)]
        counts = browse.run_counts(db, [spec.dag_id for spec in specs], list(RunState))
    shapes = [
        {
            "dag_id": spec.dag_id,
            "dag_display_name": spec.display_name,
            "stats": [{"state": state, "count": counts.get((spec.dag_id, state), 0)} for state in RunState],
        }
        for spec in specs
    ]
    return collection("dags", shapes)


@v2.get("/dagTags")
def list_tags(caller: Reader, query: Annotated[TagQuery, Query()]) -> Response:
    with caller.store.read() as db:
        rows, total = browse.TAGS.page(db, query.filters() + visible(caller), query.window(caller))
    return collection("tags", [row.name for row in rows], total)


def _set_paused(caller: Caller, db: Db, dag_id: str, paused: bool) -> Shape:
    if dags.pause(db, dag_id) if paused else dags.unpause(db, dag_id):
        caller.record(db, "pause" if paused else "unpause", dag_id=dag_id)
    return dag_shapes.dag(caller, db, lookup.dag(db, dag_id))
