"""XComs. No value is ever rebuilt as a user's class, or fetched from a custom backend."""

from typing import Annotated, Any

from fastapi import Query, Response
from sqlalchemy import Row

from tradewind.model import values
from tradewind.model.access import CREATE, DELETE, EDIT, READ
from tradewind.model.errors import UserError
from tradewind.model.records import UNMAPPED, Run, TaskInstance, XCom
from tradewind.service import xcoms
from tradewind.store import browse
from tradewind.store import xcoms as stored
from tradewind.store.database import Db
from tradewind.store.listing import Filter
from tradewind.web.api.common import (
    EVERY,
    Input,
    Integer,
    Name,
    Page,
    Unsupported,
    Value,
    collection,
    no_content,
    reply,
    stamp,
)
from tradewind.web.api.history_filters import Dated, Named
from tradewind.web.api.history_shapes import Shape, Shapes
from tradewind.web.api.routing import INSTANCE, Both, scope
from tradewind.web.api.task_instances import find
from tradewind.web.guard import Caller, needs

both = Both()
v1, v2 = both.v1, both.v2

ENTRIES = INSTANCE + "/xcomEntries"
ENTRY = ENTRIES + "/{xcom_key:path}"

Reader = Annotated[Caller, needs(READ, "DAGs", "DAG Runs", "Task Instances", "XComs")]


class XComQuery(Page, Dated, Named):
    map_index: Integer | None = None
    map_index_filter: Integer | None = None
    xcom_key: Name | None = None
    xcom_key_pattern: Name | None = None
    xcom_key_prefix_pattern: Name | None = None
    task_id_pattern: Name | None = None
    task_id_prefix_pattern: Name | None = None


class XComChange(Input):
    value: Value
    map_index: Integer = UNMAPPED
    region_id: Unsupported = None
    region_index: Unsupported = None


class NewXCom(XComChange):
    key: Name


@both("GET", ENTRIES)
def list_xcoms(
    caller: Reader, dag_id: Name, dag_run_id: Name, task_id: Name, query: Annotated[XComQuery, Query()]
) -> Response:
    with caller.store.read() as db:
        filters = scope(caller, db, dag_id, dag_run_id) + (
            [] if task_id == EVERY else [Filter("task_id", "eq", task_id)]
        )
        rows, total = browse.XCOMS.page(db, filters + query.filters(), query.window(caller))
        shapes = Shapes(caller, db)
        return collection("xcom_entries", [_shape(caller, shapes, row, row) for row in rows], total)


@both("GET", ENTRY)
def get_xcom(
    caller: Reader,
    dag_id: Name,
    dag_run_id: Name,
    task_id: Name,
    xcom_key: Name,
    map_index: Integer = UNMAPPED,
    deserialize: bool = False,
    stringify: bool | None = None,
) -> Response:
    if deserialize and caller.store.settings.get("core", "xcom_backend"):
        raise UserError("deserialize needs the custom XCom backend, and the server runs no user's code. Leave it out.")
    with caller.store.read() as db:
        shape = _entry(caller, db, *find(db, dag_id, dag_run_id, task_id, map_index), xcom_key)
    if caller.version == 1 if stringify is None else stringify:
        shape["value"] = str(shape["value"])
    return reply(shape)


@v2.post(ENTRIES, status_code=201)
def create_xcom(
    caller: Annotated[Caller, needs(CREATE, "XComs")], dag_id: Name, dag_run_id: Name, task_id: Name, body: NewXCom
) -> Response:
    with caller.write("create_xcom", dag_id=dag_id, run_id=dag_run_id, task_id=task_id, key=body.key) as db:
        run, task = find(db, dag_id, dag_run_id, task_id, body.map_index)
        xcoms.create(db, run, task, body.key, values.encode(body.value))
        return reply(_entry(caller, db, run, task, body.key), 201)


@v2.patch(ENTRY)
def update_xcom(
    caller: Annotated[Caller, needs(EDIT, "XComs")],
    dag_id: Name,
    dag_run_id: Name,
    task_id: Name,
    xcom_key: Name,
    body: XComChange,
) -> Response:
    with caller.write("edit_xcom", dag_id=dag_id, run_id=dag_run_id, task_id=task_id, key=xcom_key) as db:
        run, task = find(db, dag_id, dag_run_id, task_id, body.map_index)
        xcoms.delete(db, run, task, xcom_key)
        xcoms.create(db, run, task, xcom_key, values.encode(body.value))
        return reply(_entry(caller, db, run, task, xcom_key))


@v2.delete(ENTRY, status_code=204)
def delete_xcom(
    caller: Annotated[Caller, needs(DELETE, "XComs")],
    dag_id: Name,
    dag_run_id: Name,
    task_id: Name,
    xcom_key: Name,
    map_index: Integer = UNMAPPED,
) -> Response:
    with caller.write("delete_xcom", dag_id=dag_id, run_id=dag_run_id, task_id=task_id, key=xcom_key) as db:
        xcoms.delete(db, *find(db, dag_id, dag_run_id, task_id, map_index), xcom_key)
    return no_content()


def _entry(caller: Caller, db: Db, run: Run, task: TaskInstance, key: str) -> Shape:
    xcom = xcoms.get(db, run, task, key)
    shape = _shape(caller, Shapes(caller, db), run, xcom)
    return shape | {"value": values.to_plain(stored.text_of(db, xcom.value))}


def _shape(caller: Caller, shapes: Shapes, run: Run | Row[Any], xcom: XCom | Row[Any]) -> Shape:
    shape = {
        "dag_id": run.dag_id,
        "task_id": xcom.task_id,
        "map_index": xcom.map_index,
        "key": xcom.key,
        "timestamp": stamp(caller, xcom.timestamp),
    }
    if caller.version == 1:
        return shape | {"execution_date": stamp(caller, run.date)}
    return shape | {
        "run_id": run.run_id,
        "logical_date": run.logical_date,
        "run_after": run.run_after,
        "dag_display_name": shapes.version(run.dag_id, run.version)["dag_display_name"],
        "task_display_name": shapes.task_name(run.dag_id, run.version, xcom.task_id),
    }
