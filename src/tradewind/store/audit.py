from typing import Any

from sqlalchemy import func, insert, select, type_coerce

from tradewind.store.columns import Text
from tradewind.store.database import Db
from tradewind.store.listing import Listing
from tradewind.store.tables import audit

_dag, _run, _task = (func.coalesce(column, "") for column in audit.c["dag_id", "run_id", "task_id"])
_extra = type_coerce(audit.c.extra, Text)
_NAMES = audit.c.owner + " " + audit.c.event + " " + _dag + " " + _run + " " + _task + " " + _extra

EVENTS = Listing(
    select(audit),
    {column.name: column for column in audit.c} | {"event_log_id": audit.c.id, "dttm": audit.c.when, "names": _NAMES},
    [audit.c.id],
    {
        "before": lambda date: audit.c.when < date,
        "after": lambda date: audit.c.when > date,
        "included_events": audit.c.event.in_,
        "excluded_events": audit.c.event.not_in,
        "readable": lambda dag_ids: audit.c.dag_id.is_(None) | audit.c.dag_id.in_(dag_ids),
    },
)


def add(db: Db, **fields: Any) -> None:
    db.execute(insert(audit), fields)
