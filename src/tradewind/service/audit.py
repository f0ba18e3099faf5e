"""The record of who changed what. A row is written in the transaction of its change."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

import msgspec

from tradewind.model.naming import MAX_NAME
from tradewind.store import audit
from tradewind.store.database import Db, Store

# Facts that hold users' own values, any of which may be a secret. The log says only that they were given.
_PRIVATE = frozenset({"conf", "extra", "password", "uri", "value"})
_MAX_FACT = 2000


def record(
    db: Db,
    owner: str,
    event: str,
    /,
    *,
    dag_id: str | None = None,
    run_id: str | None = None,
    task_id: str | None = None,
    **facts: Any,
) -> None:
    names = {"owner": owner, "event": event, "dag_id": dag_id, "run_id": run_id, "task_id": task_id}
    extra = {key: "***" if key in _PRIVATE else _brief(fact) for key, fact in facts.items() if fact is not None}
    audit.add(db, when=datetime.now(UTC), extra=extra, **{key: name and name[:MAX_NAME] for key, name in names.items()})


@contextmanager
def write(store: Store, owner: str, event: str, /, **facts: Any) -> Iterator[Db]:
    """A `store.write()` that records itself if it commits."""
    with store.write() as db:
        yield db
        record(db, owner, event, **facts)


def _brief(fact: Any) -> Any:
    text = msgspec.json.encode(fact, enc_hook=str).decode()
    return msgspec.json.decode(text) if len(text) <= _MAX_FACT else f"{text[:_MAX_FACT]}..."
