"""XComs, and the chunks of those that are too big for one row."""

from collections.abc import Collection
from datetime import datetime
from functools import cache

from msgspec.structs import asdict
from sqlalchemy import Executable, bindparam, delete, select

from tradewind.model.records import RETURN_KEY, UNMAPPED, Payload, TaskInstance, XCom
from tradewind.model.requests import PAGE_SIZE, GetXComs, PutChunk
from tradewind.store.database import Db
from tradewind.store.prepared import Prepared
from tradewind.store.sql import Upsert
from tradewind.store.tables import chunk, run, xcom
from tradewind.store.tasks import ANY_MAPPED, key, same_instance

_PUT = Prepared(Upsert(xcom))
_PUT_CHUNK = Upsert(chunk)
_XCOMS = select(
    run.c.dag_id,
    run.c.run_id,
    run.c.logical_date,
    xcom.c.task_id,
    xcom.c.map_index,
    xcom.c.key,
    xcom.c.value,
    xcom.c.timestamp,
).join_from(run, xcom, xcom.c.run == run.c.pk)
_RETURNED = (
    select(xcom.c.value)
    .where(xcom.c.run == bindparam("run"), xcom.c.task_id == bindparam("task_id"), xcom.c.key == RETURN_KEY)
    .order_by(xcom.c.map_index)
    .offset(bindparam("position"))
    .limit(1)
)
_WHOLE_RETURN = select(xcom.c.value).where(
    xcom.c.run == bindparam("run"),
    xcom.c.task_id == bindparam("task_id"),
    xcom.c.map_index == UNMAPPED,
    xcom.c.key == RETURN_KEY,
    ~ANY_MAPPED.exists(),
)


def put(db: Db, values: Collection[tuple[TaskInstance, str, Payload]], now: datetime) -> None:
    _PUT.run(db, [{**_owner(task), "key": name, "value": value, "timestamp": now} for task, name, value in values])


def find(db: Db, wanted: GetXComs) -> list[XCom]:
    given = {name: value for name, value in asdict(wanted).items() if value is not None}
    return db.all(XCom, _search(frozenset(given), wanted.include_prior_dates), given)


@cache  # building a statement takes longer than running it
def _search(filters: frozenset[str], prior_dates: bool) -> Executable:
    query = _XCOMS.where(run.c.dag_id == bindparam("dag_id"))
    own = run.alias()
    own_date = select(own.c.date).where(own.c.dag_id == bindparam("dag_id"), own.c.run_id == bindparam("run_id"))
    conditions = {
        "run_id": run.c.date <= own_date.scalar_subquery() if prior_dates else run.c.run_id == bindparam("run_id"),
        "task_ids": xcom.c.task_id.in_(bindparam("task_ids", expanding=True)),
        "key": xcom.c.key == bindparam("key"),
        "map_indexes": xcom.c.map_index.in_(bindparam("map_indexes", expanding=True)),
    }
    query = query.where(*(condition for name, condition in conditions.items() if name in filters))
    query = query.order_by(run.c.date.desc(), xcom.c.task_id, xcom.c.map_index, xcom.c.key)
    return query.offset(bindparam("offset")).limit(PAGE_SIZE)


def returned(db: Db, run_pk: int, task_id: str, position: int) -> Payload | None:
    """A return value, counting through those of a task's instances that have one."""
    return db.execute(_RETURNED, {"run": run_pk, "task_id": task_id, "position": position}).scalar()


def whole_return(db: Db, run_pk: int, task_id: str) -> Payload | None:
    """The return value of a task that is not mapped."""
    return db.execute(_WHOLE_RETURN, {"run": run_pk, "task_id": task_id}).scalar()


def remove(db: Db, owner: TaskInstance, name: str, value: Payload) -> None:
    db.execute(delete(xcom).where(same_instance(xcom), xcom.c.key == name), key(owner))
    db.execute(delete(chunk).where(chunk.c.blob == value.blob))


def wipe(db: Db, instances: Collection[TaskInstance]) -> None:
    if instances:
        for table in (xcom, chunk):
            db.execute(delete(table).where(same_instance(table)), [key(instance) for instance in instances])


def put_chunk(db: Db, owner: TaskInstance, piece: PutChunk) -> None:
    db.execute(_PUT_CHUNK, {**_owner(owner), "blob": piece.blob, "number": piece.number, "text": piece.text})


def get_chunk(db: Db, blob: str, number: int) -> str | None:
    return db.execute(select(chunk.c.text).where(chunk.c.blob == blob, chunk.c.number == number)).scalar()


def text_of(db: Db, value: Payload) -> str:
    """The whole encoded value."""
    if value.blob is None:
        return value.text
    return "".join(
        db.execute(select(chunk.c.text).where(chunk.c.blob == value.blob).order_by(chunk.c.number)).scalars()
    )


def _owner(task: TaskInstance) -> dict[str, object]:
    return {"run": task.run, "task_id": task.task_id, "map_index": task.map_index}
