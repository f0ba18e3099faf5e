"""The versions of a DAG, for showing. What they give is shared between callers, and must not be changed."""

from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache

import msgspec
from sqlalchemy import Text, bindparam, select, type_coerce, union

from tradewind.model.spec import DagSpec, TaskSpec
from tradewind.store.database import Db
from tradewind.store.tables import dag, version

_THIS = (version.c.dag_id == bindparam("dag_id")) & (version.c.number == bindparam("number"))
_ONE = select(type_coerce(version.c.spec, Text), version.c.created_at).where(_THIS)
_LATEST = select(dag.c.version).where(dag.c.dag_id == bindparam("dag_id"))
_NEIGHBOURS = union(
    select(dag.c.dag_id).where(dag.c.path.in_(select(dag.c.path).where(dag.c.dag_id == bindparam("dag_id")))),
    select(version.c.dag_id).where(version.c.source.in_(select(version.c.source).where(_THIS))),
)


@dataclass(frozen=True)
class Version:
    number: int
    created_at: datetime
    spec: DagSpec
    tasks: dict[str, TaskSpec]


def get(db: Db, dag_id: str, number: int) -> Version | None:
    row = db.execute(_ONE, {"dag_id": dag_id, "number": number}).first()
    return None if row is None else _decode(number, *row)


def latest(db: Db, dag_id: str) -> int | None:
    return db.execute(_LATEST, {"dag_id": dag_id}).scalar()


def history(db: Db, dag_id: str, limit: int) -> dict[int, datetime]:
    """When each of the latest versions was made, newest first."""
    query = select(version.c.number, version.c.created_at).where(version.c.dag_id == dag_id)
    return {row.number: row.created_at for row in db.execute(query.order_by(version.c.number.desc()).limit(limit))}


def sharing_source(db: Db, dag_id: str, number: int) -> list[str]:
    """The DAGs whose code is in the source of this version."""
    return list(db.execute(_NEIGHBOURS, {"dag_id": dag_id, "number": number}).scalars())


@lru_cache(maxsize=256)  # keyed by the text itself, so it is never out of date
def _decode(number: int, text: str, created_at: datetime) -> Version:
    spec = msgspec.json.decode(text, type=DagSpec)
    return Version(number, created_at, spec, {task.task_id: task for task in spec.tasks})
