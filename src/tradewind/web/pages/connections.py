"""Connections. Their secrets are shown as masks, and a mask that is sent back keeps its secret."""

from typing import Annotated

from fastapi import Depends, Response, UploadFile

from tradewind.model.access import CREATE, EDIT, READ
from tradewind.model.errors import UserError
from tradewind.model.records import ConnectionRecord
from tradewind.sdk.secret_files import read_connections
from tradewind.service import redaction, secrets
from tradewind.store import secrets as stored
from tradewind.web.guard import Caller, needs
from tradewind.web.pages import editing
from tradewind.web.pages.editing import Field, Flag, typed
from tradewind.web.pages.kit import Paging, done, page_router, render
from tradewind.web.pages.narrowing import cut, matches

router = page_router()
editing.add_deletion(
    router, "connection", "A task that uses one will fail.", lambda _, db, name: secrets.delete_connection(db, name)
)

Creator = Annotated[Caller, needs(CREATE, "Connections")]
Editor = Annotated[Caller, needs(EDIT, "Connections")]


def _entered(
    conn_id: Field = "",
    conn_type: Field = "",
    description: Field = "",
    host: Field = "",
    port: Field = "",
    database: Field = "",
    login: Field = "",
    password: Field = "",
    extra: Field = "",
) -> ConnectionRecord:
    if not conn_type.strip():
        raise UserError("A connection needs a type, such as postgres or http. Use generic if it has none.")
    if (port := port.strip()) and not (port.isdecimal() and len(port) <= 5 and int(port) <= 65535):
        raise UserError(f"The port is {port!r}. Give a number up to 65535, or none.")
    return ConnectionRecord(
        conn_id=conn_id,
        conn_type=conn_type.strip(),
        description=typed(description) or None,
        host=host.strip() or None,
        port=int(port) if port else None,
        schema=database.strip() or None,
        login=login.strip() or None,
        password=password or None,
        extra=typed(extra).strip() or None,
    )


Entered = Annotated[ConnectionRecord, Depends(_entered)]


@router.get("/connections")
def connections(
    caller: Annotated[Caller, needs(READ, "Connections")], paging: Annotated[Paging, Depends()], q: str = ""
) -> Response:
    with caller.store.read() as db:
        every = map(redaction.shown_connection, stored.connections(db))
    found = [each for each in every if matches(q, each.conn_id, each.conn_type, each.host, each.description)]
    return render(caller, "connections.html", connections=cut(found, paging), total=len(found), paging=paging)


@router.get("/connections/new")
def new_form(caller: Creator) -> Response:
    return render(caller, "connection_form.html", connection=ConnectionRecord(conn_id=""))


@router.post("/connections/new")
def create(caller: Creator, entered: Entered) -> Response:
    entered.conn_id = entered.conn_id.strip()
    with caller.write("post_connection", connection_id=entered.conn_id) as db:
        secrets.put_connections(db, [redaction.restored_connection(entered, None)])
    return done(f"Added {entered.conn_id}.")


@router.get("/connections/edit")
def edit_form(caller: Editor, conn_id: str = "") -> Response:
    caller.require(READ, "Connections")
    with caller.store.read() as db:
        shown = redaction.shown_connection(secrets.connection(db, conn_id))
    return render(caller, "connection_form.html", connection=shown)


@router.post("/connections/edit")
def edit(caller: Editor, entered: Entered) -> Response:
    with caller.write("patch_connection", connection_id=entered.conn_id) as db:
        old = secrets.connection(db, entered.conn_id)
        secrets.put_connections(db, [redaction.restored_connection(entered, old)], "overwrite")
    return done(f"Saved {entered.conn_id}.")


@router.get("/connections/import")
def import_form(caller: Creator) -> Response:
    return render(caller, "import_named.html", noun="connection")


@router.post("/connections/import")
def import_file(caller: Creator, file: UploadFile | None = None, overwrite: Flag = False) -> Response:
    if overwrite:
        caller.require(EDIT, "Connections")
    records = [each.to_record() for each in editing.read_upload(file, read_connections)]
    with caller.write("import_connections", conn_ids=[each.conn_id for each in records], overwrite=overwrite) as db:
        skipped = secrets.put_connections(db, records, "overwrite" if overwrite else "skip")
    return editing.imported(len(records), skipped, "connection")
