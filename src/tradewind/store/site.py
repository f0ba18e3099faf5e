"""The site row, which holds the scheduler's lease, and the scheduler's inbox and outbox."""

from collections.abc import Collection, Mapping
from datetime import UTC, datetime

from msgspec import Struct
from sqlalchemy import delete, insert, select, update

from tradewind.model.jobs import Callback
from tradewind.model.notices import Notice
from tradewind.model.records import Leader
from tradewind.store.database import Db, Store
from tradewind.store.peek import Peek
from tradewind.store.tables import inbox, outbox, site

_ADVANCE = update(site).values(revision=site.c.revision + 1)


class Site(Struct, kw_only=True):
    id: int
    revision: int
    generation: int
    leader: Leader | None
    heartbeat: datetime | None


_SITE = select(*(site.c[name] for name in Site.__struct_fields__))
_NOTICES, _EMPTY_INBOX = select(inbox.c.notice).order_by(inbox.c.id), delete(inbox)


class Pulse:
    def __init__(self, store: Store) -> None:
        self._peek = Peek(store.engine, "revision - idle_revisions, heartbeat")

    def read(self) -> tuple[int, datetime | None]:
        """A count of the changes to the store, and the scheduler's last heartbeat."""
        changes, heartbeat = self._peek.read()
        return changes, heartbeat and datetime.fromisoformat(str(heartbeat)).replace(tzinfo=UTC)


def get(db: Db) -> Site:
    return db.all(Site, _SITE)[0]


def advance(db: Db) -> None:
    db.execute(_ADVANCE)


def set_leader(db: Db, leader: Leader | None, now: datetime) -> None:
    db.execute(update(site).values(leader=leader, heartbeat=now, generation=site.c.generation + 1))


def beat(db: Db, now: datetime, *, idle: bool) -> None:
    db.execute(update(site).values(heartbeat=now, idle_revisions=site.c.idle_revisions + int(idle)))


def take_notices(db: Db) -> list[Notice]:
    notices = list(db.execute(_NOTICES).scalars())
    if notices:
        db.execute(_EMPTY_INBOX)
    return notices


def callbacks(db: Db) -> dict[str, Callback]:
    return {row.id: row.callback for row in db.execute(select(outbox))}


def add_callbacks(db: Db, due: Mapping[str, Callback]) -> None:
    db.execute(insert(outbox), [{"id": job_id, "callback": callback} for job_id, callback in due.items()])


def remove_callbacks(db: Db, job_ids: Collection[str]) -> None:
    db.execute(delete(outbox).where(outbox.c.id.in_(job_ids)))
