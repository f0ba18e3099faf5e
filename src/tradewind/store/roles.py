"""Roles, and what DAG files grant to them."""

from collections.abc import Iterable, Mapping

from sqlalchemy import delete, insert, select

from tradewind.model.access import DAG_PREFIXES, Permission, Role
from tradewind.store import access
from tradewind.store.database import Db
from tradewind.store.tables import dag, dag_grant, role

# What Airflow 1.10 called the actions on a DAG.
_OLD_ACTIONS = {"can_dag_read": "can_read", "can_dag_edit": "can_edit"}


def every(db: Db) -> list[Role]:
    return db.all(Role, select(role.c.name, role.c.permissions).order_by(role.c.key))


def put(db: Db, record: Role) -> None:
    remove(db, record.name)
    db.execute(insert(role), {"key": record.name.casefold(), "name": record.name, "permissions": record.permissions})


def remove(db: Db, name: str) -> None:
    db.execute(delete(role).where(role.c.key == name.casefold()))
    access.changed(db)


def grants(db: Db, names: Iterable[str]) -> list[Permission]:
    query = select(dag_grant.c.permissions).where(dag_grant.c.role.in_([name.casefold() for name in names]))
    return [permission for permissions in db.execute(query).scalars() for permission in permissions]


def put_grants(db: Db, dag_id: str, access_control: Mapping[str, Mapping[str, Iterable[str]]]) -> None:
    by_role: dict[str, list[Permission]] = {}
    for name, rights in access_control.items():
        for resource, prefix in DAG_PREFIXES.items():
            actions = (_OLD_ACTIONS.get(action, action) for action in rights.get(resource, ()))
            by_role.setdefault(name.casefold(), []).extend(Permission(action, prefix + dag_id) for action in actions)
    db.execute(delete(dag_grant).where(dag_grant.c.dag_id == dag_id))
    for key, permissions in by_role.items():
        db.execute(insert(dag_grant), {"dag_id": dag_id, "role": key, "permissions": permissions})
    access.changed(db)


def subdag_parents(db: Db) -> dict[str, str]:
    """Each SubDAG's parent, with parents before their children. A SubDAG's id is its parent's, a dot and more."""
    query = select(dag.c.outline).where(dag.c.dag_id.contains(".")).order_by(dag.c.dag_id)
    return {spec.dag_id: spec.parent for spec in db.execute(query).scalars() if spec.parent}
