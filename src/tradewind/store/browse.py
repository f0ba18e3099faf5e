"""The lists of DAGs and of their history, with the names by which each can be filtered and sorted."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, bindparam, func, select

from tradewind.model.records import Backfill, DagRecord, Run, TaskInstance
from tradewind.model.states import ACTIVE, RunState, TaskState
from tradewind.store.database import Db
from tradewind.store.listing import Condition, Filter, Listing, Window
from tradewind.store.runs import RUNS
from tradewind.store.sql import Seconds
from tradewind.store.tables import backfill, dag, file, label, run, task, version, xcom


def _has_any(kind: str) -> Condition:
    return lambda wanted: dag.c.dag_id.in_(select(label.c.dag_id).where(label.c.kind == kind, label.c.name.in_(wanted)))


def _of_last_run(column: ColumnElement[Any]) -> ColumnElement[Any]:
    return select(column).where(run.c.dag_id == dag.c.dag_id).order_by(run.c.date.desc()).limit(1).scalar_subquery()


LAST_RUN_STATE = _of_last_run(run.c.state)
IN_TROUBLE = dag.c.broken | LAST_RUN_STATE.is_not_distinct_from(RunState.FAILED)

# What DAGs can be filtered and sorted by that tells of their runs.
OF_LAST_RUN = frozenset({"in_trouble", "last_run_state", "last_dag_run_state", "last_run_start_date"})

_DAG_FIELDS = ("path", "version", "paused", "pause_reason", "present", "broken", "last", "next")
_DAGS = Listing(
    select(dag.c.outline, *dag.c[_DAG_FIELDS]),
    {
        "dag_id": dag.c.dag_id,
        "dag_display_name": dag.c.display_name,
        "names": dag.c.dag_id + " " + dag.c.display_name,
        "in_trouble": IN_TROUBLE,
        "next_run_after": dag.c.next_run_after,
        "fileloc": dag.c.path,
        "paused": dag.c.paused,
        "is_paused": dag.c.paused,
        "is_active": dag.c.present,
        "is_subdag": dag.c.is_subdag,
        "has_import_errors": dag.c.broken,
        "has_asset_schedule": dag.c.awaits_assets,
        "next_dagrun": dag.c.next_start,
        "last_run_state": LAST_RUN_STATE,
        "last_dag_run_state": LAST_RUN_STATE,
        "last_run_start_date": _of_last_run(run.c.start_date),
    },
    [dag.c.dag_id],
    {"tags": _has_any("tags"), "owners": _has_any("owners")},
)

_tags_in_use = select(label.c.name).where(label.c.kind == "tags", label.c.dag_id == dag.c.dag_id, dag.c.present)
_tags = _tags_in_use.distinct().subquery()
TAGS = Listing(
    select(_tags),
    {"name": _tags.c.name, "tag_name": _tags.c.name},
    [_tags.c.name],
    {"dag_id": lambda dag_ids: _tags.c.name.in_(_tags_in_use.where(dag.c.dag_id.in_(dag_ids)))},
)

VERSIONS = Listing(
    select(version.c.dag_id, version.c.number),
    {
        "id": version.c.created_at,
        "created_at": version.c.created_at,
        "dag_id": version.c.dag_id,
        "version_number": version.c.number,
    },
    [version.c.dag_id, version.c.number],
)

_OF_A_RUN: dict[str, ColumnElement[Any]] = {
    **{name: run.c[name] for name in ("dag_id", "run_id", "logical_date", "run_after")},
    **{name: run.c[name] for name in ("data_interval_start", "data_interval_end")},
    "id": run.c.pk,
    "dag_run_id": run.c.run_id,
    "execution_date": run.c.date,
}

_RUNS = Listing(
    RUNS,
    {
        **_OF_A_RUN,
        **{name: run.c[name] for name in ("state", "run_type", "start_date", "end_date", "conf", "backfill")},
        "duration": Seconds(run.c.start_date, run.c.end_date),
        "updated_at": func.coalesce(run.c.end_date, run.c.start_date, run.c.queued_at),
        "dag_version": run.c.version,
        "names": run.c.dag_id + " " + run.c.run_id,
        "triggering_user_name": run.c.triggered_by,
    },
    [run.c.pk],
    {
        "tags": lambda tags: run.c.dag_id.in_(select(dag.c.dag_id).where(_has_any("tags")(tags))),
        # Without the subquery, the planner walks all of a DAG's runs, since they come in the order that is wanted.
        "rare_state": lambda states: run.c.pk.in_(select(run.c.pk).where(run.c.state.in_(states)).correlate(None)),
    },
)

_INSTANCES = Listing(
    select(task).join_from(run, task, task.c.run == run.c.pk),
    {
        **_OF_A_RUN,
        **{name: task.c[name] for name in ("task_id", "map_index", "state", "try_number", "pool")},
        "start_date": task.c.start_date,
        "end_date": task.c.end_date,
        "duration": Seconds(task.c.start_date, task.c.end_date),
        "pool_name": task.c.pool,
        "names": run.c.dag_id + " " + task.c.task_id,
        "unstarted": task.c.start_date.is_(None),
        "version_number": task.c.version,
        "rendered_map_index": task.c.map_label,
    },
    [run.c.dag_id, run.c.pk, task.c.task_id, task.c.map_index],
    {
        "task": lambda names: (run.c.dag_id + " " + task.c.task_id).in_(names),
        "launched": lambda _: run.c.pk.in_(select(task.c.run).where(task.c.launch.is_not(None)).correlate(None)),
    },
)

XCOMS = Listing(
    select(
        *run.c["dag_id", "run_id", "version", "logical_date", "run_after", "date"],
        *xcom.c["task_id", "map_index", "key", "timestamp"],
    ).join_from(run, xcom, xcom.c.run == run.c.pk),
    {**_OF_A_RUN, **{name: xcom.c[name] for name in ("task_id", "map_index", "key", "timestamp")}}
    | {"xcom_key": xcom.c.key, "map_index_filter": xcom.c.map_index},
    [run.c.dag_id, run.c.pk, xcom.c.task_id, xcom.c.key, xcom.c.map_index],
)

_BACKFILLS = Listing(
    select(backfill),
    {name: backfill.c[name] for name in ("id", "dag_id", "from_date", "to_date", "created_at")},
    [backfill.c.id],
)

_RUNS_BY_PK = RUNS.where(run.c.pk.in_(bindparam("pks", expanding=True)))
_LOADED_AT = select(file.c.loaded_at).where(file.c.path == bindparam("path"))


def dags(db: Db, filters: Sequence[Filter], window: Window) -> tuple[list[DagRecord], int]:
    """Their specs leave out the tasks."""
    rows, total = _DAGS.page(db, filters, window)
    return [DagRecord(spec=row[0], **dict(zip(_DAG_FIELDS, row[1:], strict=True))) for row in rows], total


def runs(db: Db, filters: Sequence[Filter], window: Window) -> tuple[list[Run], int]:
    filters = [
        each._replace(name="rare_state") if each.name == "state" and ACTIVE.issuperset(each.value) else each
        for each in filters
    ]
    rows, total = _RUNS.page(db, filters, window)
    return [Run(**dict(zip(Run.__struct_fields__, row, strict=True))) for row in rows], total


def instances(db: Db, filters: Sequence[Filter], window: Window) -> tuple[list[tuple[Run, TaskInstance]], int]:
    if Filter("state", "in", [TaskState.RUNNING]) in filters:  # an index on states would cost every task time
        filters = [*filters, Filter("launched", "eq", True)]
    rows, total = _INSTANCES.page(db, filters, window)
    fields = task.c.keys()
    found = [TaskInstance(**dict(zip(fields, row, strict=True))) for row in rows]
    owners = {each.pk: each for each in db.all(Run, _RUNS_BY_PK, {"pks": list({each.run for each in found})})}
    return [(owners[each.run], each) for each in found], total


def of_tasks(tasks: Collection[tuple[str, str]]) -> Filter:
    """Keeps the instances of the tasks with these DAG and task ids."""
    return Filter("task", "in", [f"{dag_id} {task_id}" for dag_id, task_id in tasks])


def backfills(db: Db, filters: Sequence[Filter], window: Window) -> tuple[list[Backfill], int]:
    rows, total = _BACKFILLS.page(db, filters, window)
    return [Backfill(**row._mapping) for row in rows], total


def backfill_ended_at(db: Db, backfill_id: int) -> datetime | None:
    return db.execute(select(func.max(run.c.end_date)).where(run.c.backfill == backfill_id)).scalar()


def loaded_at(db: Db, path: str) -> datetime | None:
    return db.execute(_LOADED_AT, {"path": path}).scalar()


def run_counts(db: Db, dag_ids: Collection[str], states: Collection[RunState]) -> dict[tuple[str, RunState], int]:
    query = select(run.c.dag_id, run.c.state, func.count()).where(run.c.state.in_(states), run.c.dag_id.in_(dag_ids))
    return {(dag_id, state): count for dag_id, state, count in db.execute(query.group_by(run.c.state, run.c.dag_id))}
