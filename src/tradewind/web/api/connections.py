from typing import Annotated, Any

from fastapi import HTTPException, Query, Response
from msgspec.structs import asdict, replace
from pydantic import Field

from tradewind.model.access import CREATE, DELETE, EDIT, READ
from tradewind.model.errors import UserError
from tradewind.model.records import ConnectionRecord
from tradewind.service import redaction, secrets
from tradewind.store import secrets as stored
from tradewind.store.database import Db
from tradewind.web.api import bulk
from tradewind.web.api.common import Input, Masked, Name, Page, Text, Unsupported, no_content, reply
from tradewind.web.api.routing import strict_router
from tradewind.web.api.short_lists import listed
from tradewind.web.guard import Caller, needs

v1, v2 = strict_router(), strict_router()

_ONE = "/connections/{connection_id:path}"
_CHANGEABLE = [name for name in ConnectionRecord.__struct_fields__ if name != "conn_id"]


class ConnectionQuery(Page):
    connection_id_pattern: Name | None = None
    connection_id_prefix_pattern: Name | None = None


class ConnectionChange(Input):
    connection_id: Name | None = None
    conn_type: Name = ""
    description: Text | None = None
    host: Text | None = None
    login: Text | None = None
    password: Text | None = None
    schema_: Text | None = Field(None, alias="schema")  # pydantic has a method of that name
    port: Annotated[int, Field(ge=0, le=65535)] | None = None
    extra: Text | None = None
    team_name: Unsupported = None


class NewConnection(ConnectionChange):
    connection_id: Name
    conn_type: Name


@v1.get("/connections")
@v2.get("/connections")
def get_connections(
    query: Annotated[ConnectionQuery, Query()], caller: Annotated[Caller, needs(READ, "Connections")]
) -> Response:
    with caller.store.read() as db:
        views = [_view(caller, record) for record in stored.connections(db)]
    if caller.version == 1:
        for view in views:
            del view["extra"]
    sortable = ("connection_id", "conn_type", "description", "host", "port")
    return listed(caller, "connections", query, views, *sortable, id="connection_id", conn_id="connection_id")


@v1.get(_ONE)
@v2.get(_ONE)
def get_connection(connection_id: Name, caller: Annotated[Caller, needs(READ, "Connections")]) -> Response:
    with caller.store.read() as db:
        return reply(_view(caller, secrets.connection(db, connection_id)))


@v1.post("/connections")
@v2.post("/connections", status_code=201)
def post_connection(body: NewConnection, caller: Annotated[Caller, needs(CREATE, "Connections")]) -> Response:
    with caller.write("post_connection", connection_id=body.connection_id) as db:
        return reply(_view(caller, _create(db, body)), 200 if caller.version == 1 else 201)


@v1.post("/connections/test", dependencies=[needs(CREATE, "Connections")], include_in_schema=False)
@v2.post("/connections/test", dependencies=[needs(CREATE, "Connections")], include_in_schema=False)
def test_connection() -> Response:
    raise HTTPException(403, "The server runs no hook's code. Use `tradewind connections test` instead.")


@v1.patch(_ONE)
@v2.patch(_ONE)
def patch_connection(
    connection_id: Name,
    body: ConnectionChange,
    mask: Annotated[Masked, Query()],
    caller: Annotated[Caller, needs(EDIT, "Connections")],
) -> Response:
    with caller.write("patch_connection", connection_id=connection_id) as db:
        return reply(_view(caller, _update(db, connection_id, body, mask)))


@v1.delete(_ONE, status_code=204)
@v2.delete(_ONE, status_code=204)
def delete_connection(connection_id: Name, caller: Annotated[Caller, needs(DELETE, "Connections")]) -> Response:
    with caller.write("delete_connection", connection_id=connection_id) as db:
        secrets.delete_connection(db, connection_id)
    return no_content()


@v2.patch("/connections")
def bulk_connections(body: bulk.Bulk[NewConnection], caller: Annotated[Caller, needs(EDIT, "Connections")]) -> Response:
    kind = bulk.Kind(
        "Connections",
        lambda each: each.connection_id,
        stored.get_connection,
        _create,
        _update,
        secrets.delete_connection,
    )
    return kind.apply(caller, body)


def _create(db: Db, body: NewConnection) -> ConnectionRecord:
    record = _changed(ConnectionRecord(conn_id=body.connection_id), body, Masked())
    secrets.put_connections(db, [record])
    return record


def _update(db: Db, conn_id: str, body: ConnectionChange, mask: Masked) -> ConnectionRecord:
    old = secrets.connection(db, conn_id)
    if body.connection_id not in (None, conn_id):
        raise UserError(f"connection_id is {body.connection_id!r} in the body and {conn_id!r} in the path. Use one id.")
    record = _changed(old, body, mask)
    secrets.put_connections(db, [record], "overwrite")
    return record


def _changed(old: ConnectionRecord, body: ConnectionChange, mask: Masked) -> ConnectionRecord:
    return redaction.restored_connection(replace(old, **mask.changes(body, _CHANGEABLE)), old)


def _view(caller: Caller, record: ConnectionRecord) -> dict[str, Any]:
    view = asdict(redaction.shown_connection(record))
    view = {"connection_id": view.pop("conn_id"), **view, "conn_type": record.conn_type or ""}
    if caller.version == 2:
        return view | {"team_name": None}
    del view["password"]
    return view
