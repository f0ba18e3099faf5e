"""The audit log, which Airflow's API calls the event log."""

import json
from typing import Annotated, Any

from fastapi import Path, Query, Response
from pydantic import Field

from tradewind.model.access import READ
from tradewind.model.errors import NotFoundError
from tradewind.store import audit
from tradewind.store.listing import Filter, Window
from tradewind.web.api.common import Bound, Name, Page, Words, collection, reply, stamp
from tradewind.web.api.routing import strict_router
from tradewind.web.guard import Caller, needs
from tradewind.web.permitted import visible_events

v1 = v2 = router = strict_router()


class EventLogQuery(Page):
    before: Bound | None = None
    after: Bound | None = None
    included_events: Words = Field([])
    excluded_events: Words = Field([])
    dag_id: Name | None = None
    dag_id_pattern: Name | None = None
    dag_id_prefix_pattern: Name | None = None
    run_id: Name | None = None
    run_id_pattern: Name | None = None
    run_id_prefix_pattern: Name | None = None
    task_id: Name | None = None
    task_id_pattern: Name | None = None
    task_id_prefix_pattern: Name | None = None
    owner: Name | None = None
    owner_pattern: Name | None = None
    owner_prefix_pattern: Name | None = None
    event: Name | None = None
    event_pattern: Name | None = None
    event_prefix_pattern: Name | None = None


@router.get("/eventLogs")
def get_event_logs(
    query: Annotated[EventLogQuery, Query()], caller: Annotated[Caller, needs(READ, "Audit Logs")]
) -> Response:
    return collection("event_logs", *_page(caller, query.filters(), query.window(caller)))


@router.get("/eventLogs/{event_log_id}")
def get_event_log(
    event_log_id: Annotated[int, Path(ge=0, lt=2**63)], caller: Annotated[Caller, needs(READ, "Audit Logs")]
) -> Response:
    views, _ = _page(caller, [Filter("id", "eq", event_log_id)], Window(1))
    if not views:
        raise NotFoundError(f"There is no event with the event_log_id {event_log_id}.")
    return reply(views[0])


def _page(caller: Caller, filters: list[Filter], window: Window) -> tuple[list[dict[str, Any]], int]:
    with caller.store.read() as db:
        rows, total = audit.EVENTS.page(db, filters + visible_events(caller), window)
    views = [
        {
            "event_log_id": row.id,
            "when": stamp(caller, row.when),
            "event": row.event,
            "owner": row.owner,
            "dag_id": row.dag_id,
            "run_id": row.run_id,
            "task_id": row.task_id,
            "map_index": row.extra.get("map_index"),
            "try_number": None,
            "extra": json.dumps(row.extra),
            **(
                {"execution_date": None}
                if caller.version == 1
                else {"logical_date": None, "owner_display_name": row.owner}
            ),
        }
        for row in rows
    ]
    return views, total
