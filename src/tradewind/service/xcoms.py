"""Reading and changing XComs by hand."""

from datetime import UTC, datetime
from uuid import uuid4

from tradewind.model.errors import ConflictError, NotFoundError
from tradewind.model.records import Payload, Run, TaskInstance, XCom
from tradewind.model.requests import CHUNK_SIZE, INLINE_SIZE, GetXComs, PutChunk
from tradewind.service import lookup
from tradewind.store import xcoms
from tradewind.store.database import Db


def get(db: Db, run: Run, task: TaskInstance, key: str) -> XCom:
    if found := _find(db, run, task, key):
        return found[0]
    raise NotFoundError(f"Task {task.task_id!r} has no XCom {key!r} in run {run.run_id!r}.")


def create(db: Db, run: Run, task: TaskInstance, key: str, text: str) -> None:
    """`text` is an encoded value."""
    lookup.check_name("an XCom key", key)
    if _find(db, run, task, key):
        raise ConflictError(f"Task {task.task_id!r} already has an XCom {key!r} in run {run.run_id!r}.")
    xcoms.put(db, [(task, key, payload(db, task, text))], datetime.now(UTC))


def payload(db: Db, task: TaskInstance, text: str) -> Payload:
    """Stores the chunks of a value that is too big for one row."""
    if len(text) <= INLINE_SIZE:
        return Payload(text)
    blob, starts = uuid4().hex, range(0, len(text), CHUNK_SIZE)
    for number, start in enumerate(starts):
        xcoms.put_chunk(db, task, PutChunk(blob, number, text[start : start + CHUNK_SIZE]))
    return Payload(blob=blob, chunks=len(starts))


def delete(db: Db, run: Run, task: TaskInstance, key: str) -> None:
    xcoms.remove(db, task, key, get(db, run, task, key).value)


def _find(db: Db, run: Run, task: TaskInstance, key: str) -> list[XCom]:
    return xcoms.find(db, GetXComs(run.dag_id, run.run_id, (task.task_id,), key, (task.map_index,)))
