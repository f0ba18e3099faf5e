"""Keeping lists and changes to what a caller may see and do, where that takes more than the route's permission."""

from collections.abc import Iterable

from fastapi import HTTPException

from tradewind.model.access import EDIT, READ
from tradewind.model.records import DagRecord
from tradewind.service import sources, tasks
from tradewind.service.backfills import Action, Plan
from tradewind.service.tasks import Touched
from tradewind.store import browse
from tradewind.store.database import Db
from tradewind.store.listing import Filter, Window
from tradewind.web.guard import Caller


def visible(caller: Caller, action: str = READ) -> list[Filter]:
    allowed = caller.dags(action)
    return [] if allowed is None else [Filter("dag_id", "in", list(allowed))]


def visible_events(caller: Caller) -> list[Filter]:
    """For the audit log, in which some events are about no DAG."""
    allowed = caller.dags(READ)
    return [] if allowed is None else [Filter("readable", "in", list(allowed))]


def find_dags(caller: Caller, db: Db, filters: list[Filter], window: Window) -> tuple[list[DagRecord], int]:
    """Among those that the caller may read. Which DAGs match, and their order, can tell how their runs went."""
    if browse.OF_LAST_RUN & {*(each.name for each in filters), *(name.removeprefix("-") for name in window.order)}:
        caller.require(READ, "DAG Runs")
    return browse.dags(db, filters + visible(caller), window)


def require_source(caller: Caller, db: Db, dag_id: str, version: int) -> None:
    if not sources.is_readable(db, caller.dags(READ), dag_id, version):
        raise HTTPException(403, f"The file of DAG {dag_id!r} also defines a DAG that you may not read.")


def require_all(caller: Caller, resource: str, touched: Iterable[Touched]) -> None:
    """A clear may lead into other DAGs. Call this inside its transaction, so that a refusal undoes it."""
    for dag_id in {each.run.dag_id for each in touched}:
        if not caller.may(READ, "DAGs", dag_id):
            raise HTTPException(403, "This would clear tasks of a DAG that you may not read. Ask an administrator.")
        caller.require(EDIT, resource, dag_id)


def require_for_backfill(caller: Caller, db: Db, plan: Plan) -> None:
    """A backfill may change runs that exist, as well as create them."""
    for step in plan.steps:
        if step.run and step.action is not Action.LEAVE:
            caller.require(EDIT, "DAG Runs", step.run.dag_id)
        if step.run and step.clears:
            require_all(caller, "DAG Runs", tasks.preview_clear(db, [step.run], step.clears))
