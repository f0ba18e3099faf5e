"""The one place where permissions are checked. A route declares what it takes, or nobody can call it.

@v1.get("/dags/{dag_id}/dagRuns")
def list_runs(dag_id: str, caller: Annotated[Caller, needs("can_read", "DAG Runs")]) -> Response: ...
"""

from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Literal

from fastapi import Depends, HTTPException, Request
from fastapi.dependencies.models import Dependant

from tradewind.model.access import READ, User
from tradewind.service import audit, roles
from tradewind.service.rights import Rights
from tradewind.store.database import Db, Store
from tradewind.web.auth import credentials
from tradewind.web.auth.identities import Identity
from tradewind.web.errors import api_version

EVERY_DAG = "~"

NOBODY = Identity(User(id=0, username="anonymous"), Rights())


class Caller:
    """Who is calling, and the store to act on."""

    def __init__(self, request: Request, identity: Identity) -> None:
        self.request = request
        self.store: Store = request.app.state.store
        self.user, self.rights, self.login = identity
        self.version: Literal[1, 2] = api_version(request.scope)

    def dags(self, action: str) -> Collection[str] | None:
        """The ids of the DAGs that the action is allowed on, or None for all. Lists and `~` must keep to them."""
        return self.rights.dags(action)

    def may(self, action: str, resource: str, dag_id: str | None = None) -> bool:
        return self.rights.allow(action, resource, None if dag_id == EVERY_DAG else dag_id)

    def sees_errors(self, dag_id: str) -> bool:
        """A task's error is a line of its log."""
        return self.may(READ, "Task Logs", dag_id)

    def require(self, action: str, resource: str, dag_id: str | None = None) -> None:
        if not self.may(action, resource, dag_id):
            where = f" for DAG {dag_id!r}" if dag_id else ""
            lack = f"User {self.user.username!r} lacks {action} on {resource}{where}."
            raise HTTPException(403, f"{lack} Ask an administrator for a role that has it.")

    def write(self, event: str, /, **facts: Any) -> AbstractContextManager[Db]:
        """A transaction with its row in the audit log. `dag_id`, `run_id` and `task_id` have columns there."""
        return audit.write(self.store, self.user.username, event, **facts)

    def record(self, db: Db, event: str, /, **facts: Any) -> None:
        """For a `store.write()` whose facts are known only once it is under way."""
        audit.record(db, self.user.username, event, **facts)


@dataclass(frozen=True)
class Rule:
    action: str = ""
    resources: tuple[str, ...] = ()
    public: bool = False

    async def __call__(self, request: Request) -> Caller:
        caller = Caller(request, NOBODY if self.public else await credentials.identify(request))
        request.state.caller = caller
        for resource in self.resources:
            caller.require(self.action, resource, request.path_params.get("dag_id"))
        return caller


def needs(action: str, resource: str, *more: str) -> Any:
    """The action on each of these resources, and for the DAG that a `dag_id` in the path names."""
    return Depends(Rule(action, tuple(roles.permission(action, each).resource for each in (resource, *more))))


PUBLIC: Any = Depends(Rule(public=True))
LOGGED_IN: Any = Depends(Rule())


def rules(dependant: Dependant) -> Iterator[Rule]:
    for each in dependant.dependencies:
        if isinstance(each.call, Rule):
            yield each.call
        yield from rules(each)


async def deny_undeclared(request: Request) -> None:
    if not any(rules(request.scope["route"].dependant)):
        raise HTTPException(403, "This route declares no permission, so nobody may call it.")
