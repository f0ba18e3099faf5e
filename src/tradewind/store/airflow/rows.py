"""Airflow's rows, with the same fields whichever version wrote them."""

from collections.abc import Collection, Iterator
from typing import Any

from sqlalchemy import ColumnElement, Row, Select, TableClause, and_, case, func, null, or_, select, true

from tradewind.model.records import ConnectionRecord
from tradewind.store.airflow.source import Rows, Source, field

_Query = Select[*tuple[Any, ...]]
_INDEX = ("map_index", "region_index")


def _fields(of: TableClause, names: str) -> list[ColumnElement[Any]]:
    return [field(of, name) for name in names.split()]


def connections(source: Source) -> Rows:
    names = " ".join([*ConnectionRecord.__struct_fields__, "is_encrypted", "is_extra_encrypted"])
    return source.all(select(*_fields(source["connection"], names)))


def variables(source: Source) -> Rows:
    return source.all(select(*_fields(source["variable"], "key val description is_encrypted")))


def pools(source: Source) -> Rows:
    return source.all(select(*_fields(source["slot_pool"], "pool slots description include_deferred")))


def users(source: Source) -> Rows:
    return source.all(select(*_fields(source["ab_user"], "id username email first_name last_name password active")))


def memberships(source: Source) -> Rows:
    """A user's id and the name of a role."""
    link, role = source["ab_user_role"], source["ab_role"]
    return source.all(select(link.c.user_id, role.c.name).where(link.c.role_id == role.c.id).order_by(role.c.name))


def grants(source: Source) -> Rows:
    """A role, an action and a resource. A role with no permission has one row, with neither."""
    role, link, pair = source["ab_role"], source["ab_permission_view_role"], source["ab_permission_view"]
    action, resource = source["ab_permission"], source["ab_view_menu"]
    joined = (
        role.outerjoin(link, link.c.role_id == role.c.id)
        .outerjoin(pair, pair.c.id == link.c.permission_view_id)
        .outerjoin(action, action.c.id == pair.c.permission_id)
        .outerjoin(resource, resource.c.id == pair.c.view_menu_id)
    )
    names = (role.c.name, action.c.name, resource.c.name)
    return source.all(select(*names).select_from(joined).order_by(*names))


def paused(source: Source) -> dict[str, bool]:
    dag = source["dag"]
    return {dag_id: bool(is_paused) for dag_id, is_paused in source.all(select(dag.c.dag_id, dag.c.is_paused))}


def run_counts(source: Source) -> dict[str, int]:
    run = source["dag_run"]
    return {row[0]: row[1] for row in source.all(select(run.c.dag_id, func.count()).group_by(run.c.dag_id))}


def runs(source: Source, dag_id: str, after: int, limit: int) -> Rows:
    run = source["dag_run"]
    query = select(
        *_fields(run, "id run_id run_type state conf clear_number triggering_user_name"),
        *_fields(run, "data_interval_start data_interval_end run_after queued_at start_date end_date"),
        field(run, "logical_date", "execution_date"),
        _note(source, "dag_run_note", run),
    )
    return source.all(query.where(run.c.dag_id == dag_id, run.c.id > after).order_by(run.c.id).limit(limit))


def task_counts(source: Source, run_ids: Collection[int]) -> dict[int, int]:
    run_id = source["dag_run"].c.id
    query = _of_runs(source, source["task_instance"], run_ids, func.count()).group_by(run_id)
    return {row[0]: row[1] for row in source.all(query)}


def tasks(source: Source, run_ids: Collection[int]) -> Rows:
    task = source["task_instance"]
    return source.all(_tries(source, task, run_ids, _note(source, "task_instance_note", task)).where(_current(task)))


def past_tries(source: Source, run_ids: Collection[int]) -> Rows:
    task = source["task_instance"]
    if "task_instance_history" in source:
        return source.all(_tries(source, source["task_instance_history"], run_ids, null()))
    if "working_set" in task.c:
        return source.all(_tries(source, task, run_ids, null()).where(task.c.working_set.is_(None)))
    return []


def xcoms(source: Source, run_ids: Collection[int]) -> Iterator[Row[*tuple[Any, ...]]]:
    """A few at a time, as they may be large. Airflow 3.4 keeps those from before it in a table apart."""
    for name in ("xcom", "xcom_v1", "xcom_v2"):
        if name not in source:
            continue
        xcom = source[name]
        owner = source["task_instance"] if name == "xcom_v2" else xcom
        query = _of_runs(source, owner, run_ids, owner.c.task_id, _index(owner), *_fields(xcom, "key value timestamp"))
        if name == "xcom_v2":
            query = query.where(xcom.c.task_instance_id == owner.c.id, _current(owner))
        yield from source.stream(query)


def pending_events(source: Source, dag_id: str) -> Rows:
    """The asset events that wait for a run of the DAG."""
    word = _asset_word(source)
    if word not in source:
        return []
    event, queue, run = source[f"{word}_event"], source[f"{word}_dag_run_queue"], source["dag_run"]
    if "asset_event_id" in queue.c:
        waiting = queue.c.asset_event_id == event.c.id
    else:  # the queue names only the asset, and a run takes all its events since the run before
        when = run.c.run_after if "run_after" in run.c else run.c.execution_date
        last = select(func.max(when)).where(run.c.dag_id == dag_id, run.c.run_type == f"{word}_triggered")
        since = or_(last.scalar_subquery().is_(None), event.c.timestamp > last.scalar_subquery())
        waiting = and_(queue.c[f"{word}_id"] == event.c[f"{word}_id"], since)
    return source.all(_events(source).where(queue.c.target_dag_id == dag_id, waiting))


def consumed_events(source: Source, run_id: int) -> Rows:
    word = _asset_word(source)
    link = source[f"dagrun_{word}_event"]
    mine = and_(link.c.dag_run_id == run_id, link.c.event_id == source[f"{word}_event"].c.id)
    return source.all(_events(source).where(mine))


def aliases(source: Source, event_id: int) -> tuple[str, ...]:
    word = _asset_word(source)
    if f"{word}_alias" not in source:
        return ()
    alias, link = source[f"{word}_alias"], source[f"{word}_alias_{word}_event"]
    query = select(alias.c.name).where(link.c.alias_id == alias.c.id, link.c.event_id == event_id)
    return tuple(row.name for row in source.all(query))


def _asset_word(source: Source) -> str:
    return "asset" if source.major == 3 else "dataset"


def _events(source: Source) -> _Query:
    word = _asset_word(source)
    asset, event = source[word], source[f"{word}_event"]
    origin = _fields(event, "id extra timestamp source_dag_id source_run_id source_task_id source_map_index")
    query = select(field(asset, "name", "uri"), field(asset, "uri"), *origin)
    return query.where(asset.c.id == event.c[f"{word}_id"]).order_by(event.c.id)


def _tries(source: Source, of: TableClause, run_ids: Collection[int], note: ColumnElement[Any]) -> _Query:
    # A deferred task whose trigger has fired is "scheduled" again, though it has begun.
    resuming = and_(of.c.state == "scheduled", field(of, "next_method").is_not(None))
    state = case((resuming, "deferred"), else_=of.c.state).label("state")
    rest = _fields(of, "try_number max_tries pool hostname queued_dttm start_date end_date rendered_map_index")
    return _of_runs(source, of, run_ids, of.c.task_id, _index(of), state, *rest, note)


def _of_runs(source: Source, of: TableClause, run_ids: Collection[int], *columns: ColumnElement[Any]) -> _Query:
    """Each row begins with its run's id."""
    run = source["dag_run"]
    if "dag_run_id" in of.c:
        same = of.c.dag_run_id == run.c.id
    else:
        key = "run_id" if "run_id" in of.c else "execution_date"
        same = and_(of.c.dag_id == run.c.dag_id, of.c[key] == run.c[key])
    return select(run.c.id, *columns).where(same, run.c.id.in_(run_ids))


def _index(of: TableClause) -> ColumnElement[Any]:
    return func.coalesce(field(of, *_INDEX), -1)


def _current(task: TableClause) -> ColumnElement[bool]:
    return task.c.working_set.is_not(None) if "working_set" in task.c else true()


def _note(source: Source, name: str, owner: TableClause) -> ColumnElement[Any]:
    if name not in source:
        return null().label("note")
    note = source[name]
    keys = {"dag_run_id": "id", "ti_id": "id"} | {key: key for key in ("dag_id", "task_id", "run_id", "map_index")}
    same = (note.c[ours] == owner.c[theirs] for ours, theirs in keys.items() if ours in note.c)
    return select(note.c.content).where(*same).scalar_subquery().label("note")
