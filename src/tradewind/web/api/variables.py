import json
from typing import Annotated, Any

from fastapi import Query, Response
from msgspec.structs import asdict, replace
from pydantic import field_validator

from tradewind.model.access import CREATE, DELETE, EDIT, READ
from tradewind.model.errors import UserError
from tradewind.model.records import VariableRecord
from tradewind.service import redaction, secrets
from tradewind.store import secrets as stored
from tradewind.store.database import Db
from tradewind.web.api import bulk
from tradewind.web.api.common import Input, Masked, Name, Page, Text, Unsupported, Value, collection, no_content, reply
from tradewind.web.api.routing import strict_router
from tradewind.web.guard import Caller, needs

v1, v2 = strict_router(), strict_router()

_ONE = "/variables/{variable_key:path}"


class VariableQuery(Page):
    variable_key_pattern: Name | None = None
    variable_key_prefix_pattern: Name | None = None


class VariableChange(Input):
    key: Name | None = None
    value: Value = None
    description: Text | None = None
    team_name: Unsupported = None

    @field_validator("value")
    @classmethod
    def as_text(cls, value: Any) -> str:
        if value is None:
            raise ValueError("it cannot be null; send an empty string, or leave it out to keep it")
        return value if isinstance(value, str) else json.dumps(value, indent=2)


class NewVariable(VariableChange):
    key: Name
    value: Value


@v1.get("/variables")
@v2.get("/variables")
def get_variables(
    query: Annotated[VariableQuery, Query()], caller: Annotated[Caller, needs(READ, "Variables")]
) -> Response:
    with caller.store.read() as db:
        rows, total = stored.VARIABLE_KEYS.page(db, query.filters(), query.window(caller))
        return collection("variables", [_view(caller, secrets.variable(db, row.key)) for row in rows], total)


@v1.get(_ONE)
@v2.get(_ONE)
def get_variable(variable_key: Name, caller: Annotated[Caller, needs(READ, "Variables")]) -> Response:
    with caller.store.read() as db:
        return reply(_view(caller, secrets.variable(db, variable_key)))


@v1.post("/variables")
@v2.post("/variables", status_code=201)
def post_variable(body: NewVariable, caller: Annotated[Caller, needs(CREATE, "Variables")]) -> Response:
    with caller.write("post_variable", key=body.key) as db:
        if caller.version == 1 and stored.get_variable(db, body.key):
            caller.require(EDIT, "Variables")
            record = _update(db, body.key, body, Masked())
        else:
            record = _create(db, body)
    return reply(_view(caller, record), 200 if caller.version == 1 else 201)


@v1.patch(_ONE)
@v2.patch(_ONE)
def patch_variable(
    variable_key: Name,
    body: VariableChange,
    mask: Annotated[Masked, Query()],
    caller: Annotated[Caller, needs(EDIT, "Variables")],
) -> Response:
    with caller.write("patch_variable", key=variable_key) as db:
        return reply(_view(caller, _update(db, variable_key, body, mask)))


@v1.delete(_ONE, status_code=204)
@v2.delete(_ONE, status_code=204)
def delete_variable(variable_key: Name, caller: Annotated[Caller, needs(DELETE, "Variables")]) -> Response:
    with caller.write("delete_variable", key=variable_key) as db:
        secrets.delete_variable(db, variable_key)
    return no_content()


@v2.patch("/variables")
def bulk_variables(body: bulk.Bulk[NewVariable], caller: Annotated[Caller, needs(EDIT, "Variables")]) -> Response:
    kind = bulk.Kind("Variables", lambda each: each.key, stored.get_variable, _create, _update, secrets.delete_variable)
    return kind.apply(caller, body)


def _create(db: Db, body: NewVariable) -> VariableRecord:
    record = redaction.restored_variable(VariableRecord(body.key, body.value, body.description), None)
    secrets.put_variables(db, [record], "fail")
    return secrets.variable(db, body.key)


def _update(db: Db, key: str, body: VariableChange, mask: Masked) -> VariableRecord:
    old = secrets.variable(db, key)
    if body.key not in (None, key):
        raise UserError(f"key is {body.key!r} in the body and {key!r} in the path. A Variable cannot be renamed.")
    new = redaction.restored_variable(replace(old, **mask.changes(body, ("value", "description"))), old)
    secrets.put_variables(db, [replace(new, description=new.description or "")])
    return secrets.variable(db, key)


def _view(caller: Caller, record: VariableRecord) -> dict[str, Any]:
    view = asdict(redaction.shown_variable(record))
    return view if caller.version == 1 else view | {"is_encrypted": True, "team_name": None}
