"""Variables. What looks like a secret is shown as a mask, and a mask that is sent back keeps it."""

from typing import Annotated

from fastapi import Depends, Response, UploadFile

from tradewind.model.access import CREATE, EDIT, READ
from tradewind.model.records import VariableRecord
from tradewind.sdk.secret_files import read_variables
from tradewind.service import redaction, secrets
from tradewind.store import secrets as stored
from tradewind.web.guard import Caller, needs
from tradewind.web.pages import editing
from tradewind.web.pages.editing import Field, Flag, typed
from tradewind.web.pages.kit import Paging, done, page_router, render, searching

router = page_router()
editing.add_deletion(
    router,
    "variable",
    "A DAG or task that reads one without a default will fail.",
    lambda _, db, key: secrets.delete_variable(db, key),
)

Creator = Annotated[Caller, needs(CREATE, "Variables")]
Editor = Annotated[Caller, needs(EDIT, "Variables")]


@router.get("/variables")
def variables(
    caller: Annotated[Caller, needs(READ, "Variables")], paging: Annotated[Paging, Depends()], q: str = ""
) -> Response:
    with caller.store.read() as db:
        rows, total = stored.VARIABLE_KEYS.page(db, searching(q, "key"), paging.window("key"))
        shown = [redaction.shown_variable(secrets.variable(db, row.key)) for row in rows]
    return render(caller, "variables.html", variables=shown, total=total, paging=paging)


@router.get("/variables/new")
def new_form(caller: Creator) -> Response:
    return render(caller, "variable_form.html", variable=None)


@router.post("/variables/new")
def create(caller: Creator, key: Field = "", value: Field = "", description: Field = "") -> Response:
    record = redaction.restored_variable(VariableRecord(key.strip(), typed(value), typed(description)), None)
    with caller.write("post_variable", key=record.key) as db:
        secrets.put_variables(db, [record], "fail")
    return done(f"Added {record.key}.")


@router.get("/variables/edit")
def edit_form(caller: Editor, key: str = "") -> Response:
    caller.require(READ, "Variables")
    with caller.store.read() as db:
        return render(caller, "variable_form.html", variable=redaction.shown_variable(secrets.variable(db, key)))


@router.post("/variables/edit")
def edit(caller: Editor, key: str = "", value: Field = "", description: Field = "") -> Response:
    with caller.write("patch_variable", key=key) as db:
        old = secrets.variable(db, key)
        edited = VariableRecord(key, typed(value, redaction.shown_variable(old).value), typed(description))
        secrets.put_variables(db, [redaction.restored_variable(edited, old)])
    return done(f"Saved {key}.")


@router.get("/variables/import")
def import_form(caller: Creator) -> Response:
    return render(caller, "import_named.html", noun="variable")


@router.post("/variables/import")
def import_file(caller: Creator, file: UploadFile | None = None, overwrite: Flag = False) -> Response:
    if overwrite:
        caller.require(EDIT, "Variables")
    records = editing.read_upload(file, read_variables)
    with caller.write("import_variables", keys=[each.key for each in records], overwrite=overwrite) as db:
        skipped = secrets.put_variables(db, records, "overwrite" if overwrite else "skip")
    return editing.imported(len(records), skipped, "variable")
