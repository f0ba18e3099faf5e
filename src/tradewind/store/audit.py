from typing import Any

from sqlalchemy import insert, select

from tradewind.model.access import AuditEvent
from tradewind.store.database import Db
from tradewind.store.tables import audit


def add(db: Db, **fields: Any) -> None:
    db.execute(insert(audit), fields)


def get(db: Db, event_id: int) -> AuditEvent | None:
    return db.first(AuditEvent, select(audit).where(audit.c.id == event_id))


def latest(db: Db, limit: int) -> list[AuditEvent]:
    return db.all(AuditEvent, select(audit).order_by(audit.c.id.desc()).limit(limit))
