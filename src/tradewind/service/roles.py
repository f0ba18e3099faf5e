"""Roles: the built-in ones, which can be given more but never less, and a site's own."""

from collections.abc import Iterable

from tradewind.model.access import CREATE, DAG_PREFIXES, DELETE, EDIT, READ, Permission, Role
from tradewind.model.errors import ConflictError, UserError
from tradewind.service import lookup
from tradewind.store import roles, users
from tradewind.store.database import Db

ADMIN = "Admin"
ACTIONS = (READ, EDIT, CREATE, DELETE, "menu_access")


def _may(actions: Iterable[str], *resources: str) -> frozenset[Permission]:
    return frozenset(Permission(action, resource) for action in actions for resource in resources)


_VIEWER = (
    _may([READ], "DAGs", "DAG Code", "DAG Dependencies", "DAG Runs", "DAG Warnings", "Task Instances", "Task Logs")
    | _may([READ], "XComs", "Datasets", "ImportError", "Pools", "Jobs", "SLA Misses", "Cluster Activity", "Website")
    | _may([READ, EDIT], "My Password", "My Profile")
)
_USER = (
    _VIEWER
    | _may([EDIT, DELETE], "DAGs")
    | _may([CREATE, EDIT, DELETE], "DAG Runs", "Task Instances")
    | _may([CREATE], "Datasets")
)
_OP = (
    _USER
    | _may([READ, CREATE, EDIT, DELETE], "Connections", "Pools", "Variables")
    | _may([READ], "Configurations", "Plugins", "Providers")
    | _may([CREATE, EDIT, DELETE], "XComs")
    | _may([DELETE], "Datasets")
)
RESOURCES = frozenset(
    {permission.resource for permission in _OP}
    | {"Audit Logs", "Users", "Roles", "Passwords", "Permissions", "Task Reschedules", "Triggers"}
    # Airflow's menus, which guard nothing here. Roles exported from Airflow name them.
    | {"Admin", "Browse", "Docs", "Documentation", "Permission Views", "View Menus"}
)
BUILT_IN = {ADMIN: _may(ACTIONS, *RESOURCES), "Op": _OP, "User": _USER, "Viewer": _VIEWER, "Public": _may([])}

# Airflow 3's names for resources.
_SPELLINGS = {name.casefold(): name for name in RESOURCES} | {"assets": "Datasets"}


def every(db: Db) -> list[Role]:
    added = {role.name: role.permissions for role in roles.every(db)}
    return [
        Role(name, tuple(sorted({*BUILT_IN.get(name, ()), *added.get(name, ())})))
        for name in sorted({*BUILT_IN, *added})
    ]


def find(db: Db, name: str) -> Role | None:
    return next((role for role in every(db) if role.name.casefold() == name.strip().casefold()), None)


def get(db: Db, name: str) -> Role:
    if role := find(db, name):
        return role
    known = [role.name for role in every(db)]
    raise lookup.not_found(f"There is no role {name!r}.", name, known, f"Choose from {', '.join(known)}.")


def create(db: Db, name: str, permissions: Iterable[tuple[str, str]] = ()) -> Role:
    lookup.check_name("the name of a role", name)
    if existing := find(db, name):
        raise ConflictError(f"Role {existing.name!r} exists already.")
    roles.put(db, Role(name.strip()))
    return set_permissions(db, name, permissions)


def set_permissions(db: Db, name: str, permissions: Iterable[tuple[str, str]]) -> Role:
    """Replace them all. Each is an action and a resource."""
    name = get(db, name).name
    wanted, fixed = {permission(*each) for each in permissions}, BUILT_IN.get(name, frozenset())
    if lost := sorted(fixed - wanted):
        raise ConflictError(
            f"{name} is built in, and cannot lose {lost[0].action} on {lost[0].resource}. Create a role of your own."
        )
    roles.put(db, Role(name, tuple(sorted(wanted - fixed))))
    return get(db, name)


def rename(db: Db, name: str, new_name: str) -> Role:
    """Its users keep it."""
    old = _own(db, name, "renamed")
    roles.remove(db, old.name)
    new = create(db, new_name, old.permissions)
    _replace_in_users(db, old.name, new.name)
    return new


def delete(db: Db, name: str) -> Role:
    """Its users lose it."""
    role = _own(db, name, "deleted")
    roles.remove(db, role.name)
    _replace_in_users(db, role.name, None)
    return role


def permission(action: str, resource: str) -> Permission:
    if action not in ACTIONS:
        raise UserError(f"There is no action {action!r}. Choose from {', '.join(ACTIONS)}.")
    if resource.startswith(tuple(DAG_PREFIXES.values())):
        lookup.check_name("the id of a DAG", resource.partition(":")[2])
        return Permission(action, resource)
    if resource.casefold() not in _SPELLINGS:
        choices = ", ".join(sorted(RESOURCES))
        raise UserError(f"There is no resource {resource!r}. Choose from DAG:<id>, DAG Run:<id>, {choices}.")
    return Permission(action, _SPELLINGS[resource.casefold()])


def _own(db: Db, name: str, change: str) -> Role:
    role = get(db, name)
    if role.name in BUILT_IN:
        raise ConflictError(f"{role.name} is built in, and cannot be {change}.")
    return role


def _replace_in_users(db: Db, old: str, new: str | None) -> None:
    for user in users.every(db):
        if old in user.roles:
            kept = [name for name in user.roles if name != old]
            users.change(db, user.id, user.username, roles=(*kept, new) if new else tuple(kept))
