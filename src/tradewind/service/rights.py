"""What a user may do, by their roles and by the `access_control` of DAGs."""

from collections.abc import Collection, Iterable

from tradewind.model.access import DAG_PREFIXES, EDIT, READ, Permission, User
from tradewind.service import roles
from tradewind.store import roles as stored
from tradewind.store.database import Db


class Rights:
    def __init__(self, permissions: Iterable[Permission] = ()) -> None:
        self._granted = frozenset(permissions)
        self._dags: dict[str, set[str]] = {}
        for action, resource in self._granted:
            if resource.startswith(DAG_PREFIXES["DAGs"]):
                self._dags.setdefault(action, set()).add(resource.partition(":")[2])

    def dags(self, action: str) -> Collection[str] | None:
        """The ids of the DAGs that the action is allowed on, or None for all."""
        return None if (action, "DAGs") in self._granted else self._dags.get(action, ())

    def allow(self, action: str, resource: str, dag_id: str | None = None) -> bool:
        """Reading a part of a DAG also takes reading the DAG, and changing a part takes editing the DAG.

        With no `dag_id`, one DAG is enough, and the caller must keep to `dags`.
        """
        if resource == "DAGs":
            allowed = self.dags(action)
            return allowed is None or (bool(allowed) if dag_id is None else dag_id in allowed)
        if dag_id is None:
            return (action, resource) in self._granted
        names = (resource, DAG_PREFIXES[resource] + dag_id) if resource in DAG_PREFIXES else (resource,)
        granted = any((action, name) in self._granted for name in names)
        return granted and self.allow(READ if action == READ else EDIT, "DAGs", dag_id)


def of(db: Db, user: User) -> Rights:
    granted = {each for role in roles.every(db) if role.name in user.roles for each in role.permissions}
    granted.update(stored.grants(db, user.roles))
    if any(":" in resource for _, resource in granted):
        for child, parent in stored.subdag_parents(db).items():
            for prefix in DAG_PREFIXES.values():
                inherited = [action for action in roles.ACTIONS if (action, prefix + parent) in granted]
                granted.update(Permission(action, prefix + child) for action in inherited)
    return Rights(granted)
