"""Users and the roles that they have."""

from typing import Annotated, Any

from fastapi import Depends, Response

from tradewind.model.access import CREATE, EDIT, READ, User
from tradewind.model.errors import UserError
from tradewind.service import rights, users
from tradewind.service import roles as role_service
from tradewind.store import users as stored
from tradewind.store.database import Db
from tradewind.web.guard import Caller, needs
from tradewind.web.pages import editing
from tradewind.web.pages.editing import Field, Flag, Names
from tradewind.web.pages.kit import Paging, done, page_router, render
from tradewind.web.pages.narrowing import cut, matches

router = page_router()

Creator = Annotated[Caller, needs(CREATE, "Users")]
Editor = Annotated[Caller, needs(EDIT, "Users")]


def _entered(
    roles: Names,
    username: Field = "",
    email: Field = "",
    first_name: Field = "",
    last_name: Field = "",
    active: Flag = False,
) -> dict[str, Any]:
    person = {"username": username, "email": email, "first_name": first_name, "last_name": last_name}
    return {**person, "roles": roles, "active": active}


Entered = Annotated[dict[str, Any], Depends(_entered)]


@router.get("/users")
def list_users(
    caller: Annotated[Caller, needs(READ, "Users")], paging: Annotated[Paging, Depends()], q: str = ""
) -> Response:
    with caller.store.read() as db:
        every = sorted(stored.every(db), key=lambda user: user.username.casefold())
    found = [
        each for each in every if matches(q, each.username, each.first_name, each.last_name, each.email, *each.roles)
    ]
    return render(caller, "users.html", users=cut(found, paging), total=len(found), paging=paging)


@router.get("/users/new")
def new_form(caller: Creator) -> Response:
    with caller.store.read() as db:
        blank = User(id=0, username="", roles=("Viewer",))
        return render(caller, "user_form.html", person=blank, roles=role_service.every(db))


@router.post("/users/new")
def create(caller: Creator, fields: Entered, password: Field = "") -> Response:
    password_hash = users.hash_password(password)
    with caller.write("post_user", username=fields["username"], roles=fields["roles"]) as db:
        user = users.create(db, **fields, password_hash=password_hash)
    return done(f"Added {user.username}.")


@router.get("/users/edit")
def edit_form(caller: Editor, name: str = "") -> Response:
    caller.require(READ, "Users")
    with caller.store.read() as db:
        return render(caller, "user_form.html", person=users.get(db, name), roles=role_service.every(db))


@router.post("/users/edit")
def edit(caller: Editor, fields: Entered, name: str = "", password: Field = "") -> Response:
    secret = {"password_hash": users.hash_password(password)} if password else {}
    facts = {"new_username": fields["username"], "roles": fields["roles"], "active": fields["active"]}
    with caller.write("patch_user", username=name, password=password or None, **facts) as db:
        user = users.update(db, name, **fields, **secret)
        if user.id == caller.user.id and not (user.active and rights.of(db, user).allow(EDIT, "Users")):
            raise UserError("You could not undo this change to your own user. Ask another administrator to make it.")
    return done(f"Saved {user.username}.")


def _delete(caller: Caller, db: Db, username: str) -> None:
    if users.delete(db, username).id == caller.user.id:
        raise UserError("You cannot delete your own user. Ask another administrator to.")


editing.add_deletion(router, "user", "Their logins and tokens end at once. The audit log keeps their names.", _delete)
