"""Users and roles. Airflow 3 leaves them to its FAB provider, which serves them under /auth/fab/v1."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import Field

from tradewind.model.access import CREATE, DELETE, EDIT, READ, Role, User
from tradewind.service import roles, users
from tradewind.store import users as stored
from tradewind.web.api.common import Input, Masked, Name, Page, no_content, reply, stamp
from tradewind.web.api.routing import strict_router
from tradewind.web.api.short_lists import View, listed
from tradewind.web.guard import Caller, needs

v1 = router = strict_router()

_USER, _ROLE = "/users/{username:path}", "/roles/{role_name:path}"


class Named(Input):
    name: Name


class Grant(Input):
    action: Named
    resource: Named


class RoleChange(Input):
    name: Name = ""
    actions: list[Grant] = Field([], max_length=10_000)

    def permissions(self) -> list[tuple[str, str]]:
        return [(each.action.name, each.resource.name) for each in self.actions]


class NewRole(RoleChange):
    name: Name


class UserChange(Input):
    username: Name = ""
    email: Name = ""
    first_name: Name = ""
    last_name: Name = ""
    password: Name = ""
    roles: list[Named] = Field([], max_length=100)
    active: bool = True


class NewUser(UserChange):
    username: Name
    password: Name


@router.get("/users")
def get_users(query: Annotated[Page, Query()], caller: Annotated[Caller, needs(READ, "Users")]) -> Response:
    with caller.store.read() as db:
        views = [_user(caller, user) for user in stored.every(db)]
    sortable = ("username", "first_name", "last_name", "email")
    return listed(caller, "users", query, views, *sortable, id="created_on", user_name="username", is_active="active")


@router.get(_USER)
def get_user(username: Name, caller: Annotated[Caller, needs(READ, "Users")]) -> Response:
    with caller.store.read() as db:
        return reply(_user(caller, users.get(db, username)))


@router.post("/users")
def post_user(body: NewUser, caller: Annotated[Caller, needs(CREATE, "Users")]) -> Response:
    fields = _user_fields(body, Masked())
    with caller.write("post_user", username=body.username, roles=fields.get("roles")) as db:
        return reply(_user(caller, users.create(db, **fields)))


@router.patch(_USER)
def patch_user(
    username: Name, body: UserChange, mask: Annotated[Masked, Query()], caller: Annotated[Caller, needs(EDIT, "Users")]
) -> Response:
    fields = _user_fields(body, mask)
    facts = {"new_username": fields.get("username"), "roles": fields.get("roles"), "active": fields.get("active")}
    with caller.write("patch_user", username=username, changed=list(fields), **facts) as db:
        return reply(_user(caller, users.update(db, username, **fields)))


@router.delete(_USER, status_code=204)
def delete_user(username: Name, caller: Annotated[Caller, needs(DELETE, "Users")]) -> Response:
    with caller.write("delete_user", username=username) as db:
        users.delete(db, username)
    return no_content()


@router.get("/roles")
def get_roles(query: Annotated[Page, Query()], caller: Annotated[Caller, needs(READ, "Roles")]) -> Response:
    with caller.store.read() as db:
        return listed(caller, "roles", query, map(_role, roles.every(db)), "name", role_id="name")


@router.get(_ROLE)
def get_role(role_name: Name, caller: Annotated[Caller, needs(READ, "Roles")]) -> Response:
    with caller.store.read() as db:
        return reply(_role(roles.get(db, role_name)))


@router.post("/roles")
def post_role(body: NewRole, caller: Annotated[Caller, needs(CREATE, "Roles")]) -> Response:
    with caller.write("post_role", name=body.name, permissions=body.permissions()) as db:
        return reply(_role(roles.create(db, body.name, body.permissions())))


@router.patch(_ROLE)
def patch_role(
    role_name: Name, body: RoleChange, mask: Annotated[Masked, Query()], caller: Annotated[Caller, needs(EDIT, "Roles")]
) -> Response:
    changes = mask.changes(body, ("name", "actions"))
    permissions = body.permissions() if "actions" in changes else None
    with caller.write("patch_role", name=role_name, new_name=changes.get("name"), permissions=permissions) as db:
        role = roles.get(db, role_name)
        if changes.get("name", role.name) not in (role.name, role_name):
            role = roles.rename(db, role.name, body.name)
        return reply(_role(role if permissions is None else roles.set_permissions(db, role.name, permissions)))


@router.delete(_ROLE, status_code=204)
def delete_role(role_name: Name, caller: Annotated[Caller, needs(DELETE, "Roles")]) -> Response:
    with caller.write("delete_role", name=role_name) as db:
        roles.delete(db, role_name)
    return no_content()


@router.get("/permissions")
def get_permissions(query: Annotated[Page, Query()], caller: Annotated[Caller, needs(READ, "Permissions")]) -> Response:
    return listed(caller, "actions", query, [{"name": action} for action in roles.ACTIONS], "name")


def _user_fields(body: UserChange, mask: Masked) -> dict[str, Any]:
    fields = mask.changes(body, UserChange.model_fields)
    if "password" in fields:
        fields["password_hash"] = users.hash_password(fields.pop("password"))
    if "roles" in fields:
        fields["roles"] = [role.name for role in body.roles]
    return fields


def _user(caller: Caller, user: User) -> View:
    person = {"first_name": user.first_name, "last_name": user.last_name, "email": user.email}
    return {
        "username": user.username,
        **{field: text for field, text in person.items() if text},  # Airflow's client refuses an empty one
        "active": user.active,
        "roles": [{"name": name} for name in user.roles],
        "last_login": stamp(caller, user.last_login),
        "login_count": user.login_count,
        "fail_login_count": None,
        "created_on": stamp(caller, user.created_at),
        "changed_on": stamp(caller, user.changed_at),
    }


def _role(role: Role) -> View:
    actions = [{"action": {"name": action}, "resource": {"name": resource}} for action, resource in role.permissions]
    return {"name": role.name, "actions": actions}


root = APIRouter(prefix="/auth/fab/v1")
root.include_router(router)
