"""The list of DAGs, with those that need attention first."""

from typing import Annotated, Literal

from fastapi import Depends, Response

from tradewind.model.access import READ
from tradewind.model.states import RunState
from tradewind.service.snapshot import living_leader
from tradewind.store import overview
from tradewind.store.listing import Filter
from tradewind.web.guard import Caller, needs
from tradewind.web.pages.kit import Paging, page_router, render, searching
from tradewind.web.permitted import find_dags

router = page_router()

_BARS = 14
_STATES = {
    "": [],
    "failed": [Filter("last_run_state", "eq", RunState.FAILED)],
    "running": [Filter("last_run_state", "eq", RunState.RUNNING)],
    "active": [Filter("paused", "eq", False)],
    "paused": [Filter("paused", "eq", True)],
    "removed": [],
}


@router.get("/")
def dag_list(
    caller: Annotated[Caller, needs(READ, "DAGs")],
    paging: Annotated[Paging, Depends()],
    q: str = "",
    tag: str = "",
    owner: str = "",
    state: Literal["", "failed", "running", "active", "paused", "removed"] = "",
) -> Response:
    allowed, sees_runs = caller.dags(READ), caller.may(READ, "DAG Runs")
    window = paging.window("-in_trouble" if sees_runs else "-has_import_errors", "dag_id")
    filters = [
        *searching(q),
        *_STATES[state],
        *(Filter(name, "in", [value]) for name, value in (("tags", tag), ("owners", owner)) if value),
        Filter("is_active", "eq", state != "removed"),
        Filter("is_subdag", "eq", False),
    ]
    with caller.store.read() as db:
        dags, total = find_dags(caller, db, filters, window)
        shown = [each.spec.dag_id for each in dags if caller.may(READ, "DAG Runs", each.spec.dag_id)]
        recent = overview.recent_runs(db, shown, _BARS)
        failed = [runs[-1] for runs in recent.values() if runs[-1].state is RunState.FAILED]
        census = overview.census(db, allowed)
        tags, owners = overview.labels(db, allowed)
        facts = {
            "culprits": overview.culprits(db, [r.pk for r in failed if caller.may(READ, "Task Instances", r.dag_id)]),
            "sees_runs": sees_runs,
            "tags": tags,
            "owners": owners,
            "load_errors": overview.load_errors(db) if allowed is None and caller.may(READ, "ImportError") else 0,
            "scheduling": living_leader(db) is not None,
        }
    return render(
        caller, "dags.html", dags=dags, total=total, paging=paging, recent=recent, bars=_BARS, census=census, **facts
    )
