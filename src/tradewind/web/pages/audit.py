"""The audit log, of the site and of one DAG."""

from typing import Annotated

from fastapi import Depends, Response

from tradewind.model.access import READ
from tradewind.store import audit
from tradewind.store.listing import Filter
from tradewind.web.guard import Caller, needs
from tradewind.web.pages import frames, kit
from tradewind.web.pages.kit import DAG, Paging, page_router, render
from tradewind.web.permitted import visible_events

router = page_router()


@router.get("/audit")
@router.get(DAG + "/audit")
def audit_log(
    caller: Annotated[Caller, needs(READ, "Audit Logs")],
    paging: Annotated[Paging, Depends()],
    q: str = "",
    since: str = "",
    before: str = "",
) -> Response:
    dag_id = caller.request.path_params.get("dag_id")  # as a parameter, it could also come from the query, unguarded
    filters = kit.searching(q)
    filters += [Filter("when", "gte", kit.moment(caller, since))] if since else []
    filters += [Filter("when", "lt", kit.moment(caller, before))] if before else []
    filters += visible_events(caller)
    with caller.store.read() as db:
        frame = frames.find(caller, db, dag_id) if dag_id else None
        filters += [Filter("dag_id", "eq", frame.dag.spec.dag_id)] if frame else []
        events, total = audit.EVENTS.page(db, filters, paging.window("-id"))
    return render(caller, "audit.html", frame=frame, events=events, total=total, paging=paging)
