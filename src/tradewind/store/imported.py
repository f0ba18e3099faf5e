"""What has come from Airflow, so that an import can be repeated, and no DAG runs without its history."""

import sqlite3
from collections.abc import Collection
from contextlib import closing
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import column, delete, insert, inspect, or_, select, table, update
from sqlalchemy.exc import DBAPIError

from tradewind.model.records import Run
from tradewind.model.spec import AssetRef
from tradewind.model.states import RunType
from tradewind.store import runs
from tradewind.store.columns import Name
from tradewind.store.database import Db
from tradewind.store.sql import Upsert
from tradewind.store.tables import asset_delivery as delivery
from tradewind.store.tables import asset_event as event
from tradewind.store.tables import imported, run

DAG = "DAG"
NOT_IMPORTED = "Airflow has history that is not imported, so work could repeat. Run `tradewind import-airflow`."

_STAMPED = runs.RUNS.add_columns(run.c.airflow_stamp)
_AIRFLOW_RUNS = select(column("dag_id", Name)).select_from(table("dag_run")).limit(1)


class Mark(NamedTuple):
    """Fingerprints of a thing on both sides, as they were when it was last imported."""

    there: str = ""
    here: str = ""


AWAITED, ARRIVED = Mark(), Mark(here="arrived")  # a DAG's history


def marks(db: Db, kind: str) -> dict[str, Mark]:
    return {row.name: Mark(row.there, row.here) for row in db.execute(select(imported).where(imported.c.kind == kind))}


def mark(db: Db, kind: str, name: str, value: Mark) -> None:
    db.execute(Upsert(imported), {"kind": kind, "name": name, **value._asdict()})


def forget_history(db: Db, dag_id: str) -> None:
    db.execute(update(imported).where(imported.c.kind == DAG, imported.c.name == dag_id), AWAITED._asdict())


def lacks_history(db: Db, dag_id: str) -> bool:
    """For a DAG that is new here. Until the first import, any history beside the site counts for every DAG."""
    if db.store.scratch:
        return False
    known = select(imported.c.name).where(imported.c.kind == DAG).limit(1)
    any_import = db.execute(known).first()
    if any_import and db.execute(known.where(imported.c.name == dag_id)).first():
        return True
    query = _AIRFLOW_RUNS.where(column("dag_id") == dag_id) if any_import else _AIRFLOW_RUNS
    info, file = db.connection.info, db.store.settings.airflow_file
    if "beside_airflow" not in info:
        info["beside_airflow"] = inspect(db.connection).has_table("dag_run")
    try:
        if info["beside_airflow"]:
            with db.connection.begin_nested():
                return db.execute(query).first() is not None
        if file.is_file():
            with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True, timeout=1)) as airflow:
                sql = "SELECT 1 FROM dag_run WHERE ? OR dag_id = ? LIMIT 1"
                return airflow.execute(sql, (not any_import, dag_id)).fetchone() is not None
    except (DBAPIError, sqlite3.Error) as error:
        return "no such table" not in str(error)  # what cannot be read may well be history
    return False


def stamped_runs(db: Db, dag_id: str, after: int, limit: int) -> list[tuple[Run, str | None]]:
    return _stamped(db, _STAMPED.where(run.c.dag_id == dag_id, run.c.pk > after).order_by(run.c.pk).limit(limit))


def clashing_runs(
    db: Db, dag_id: str, run_ids: Collection[str], dates: Collection[datetime]
) -> list[tuple[Run, str | None]]:
    mine = run.c.dag_id == dag_id
    return _stamped(db, _STAMPED.where(or_(mine & run.c.run_id.in_(run_ids), mine & run.c.logical_date.in_(dates))))


def has_run_since(db: Db, dag_id: str, date: datetime) -> bool:
    """Whether the site's own schedule has passed this date."""
    own = (run.c.dag_id == dag_id, run.c.run_type == RunType.SCHEDULED, run.c.airflow_stamp.is_(None))
    return db.execute(select(run.c.pk).where(*own, run.c.date > date).limit(1)).first() is not None


def stamp(db: Db, pk: int, text: str) -> None:
    db.execute(update(run).where(run.c.pk == pk).values(airflow_stamp=text))


def drop_pending(db: Db, dag_id: str) -> set[int]:
    """Take back the imported events that no run here has consumed. Returns Airflow's ids for them."""
    pending = (delivery.c.dag_id == dag_id, delivery.c.run.is_(None), delivery.c.airflow_id.is_not(None))
    found = set(db.execute(select(delivery.c.airflow_id).where(*pending)).scalars())
    db.execute(delete(delivery).where(*pending))
    return found


def delivered(db: Db, dag_id: str) -> set[int]:
    query = select(delivery.c.airflow_id).where(delivery.c.dag_id == dag_id, delivery.c.airflow_id.is_not(None))
    return set(db.execute(query).scalars())


def deliver(
    db: Db, dag_id: str, airflow_id: int, fields: dict[str, Any], refs: Collection[AssetRef], run_pk: int | None
) -> None:
    """An event is stored once, however many DAGs and imports bring it."""
    pk = db.execute(select(event.c.id).filter_by(**fields)).scalar()
    if pk is None:
        key = db.execute(insert(event), fields).inserted_primary_key
        assert key is not None
        pk = key[0]
    for ref in refs:
        row = {"dag_id": dag_id, "event": pk, "asset": ref, "run": run_pk, "airflow_id": airflow_id}
        db.execute(insert(delivery), row)


def _stamped(db: Db, query: Any) -> list[tuple[Run, str | None]]:
    return [(Run(**dict(zip(Run.__struct_fields__, row, strict=False))), row[-1]) for row in db.execute(query)]
