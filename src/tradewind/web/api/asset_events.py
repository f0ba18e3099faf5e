from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import Query, Response
from sqlalchemy import Row

from tradewind.model import values
from tradewind.model.access import CREATE, READ
from tradewind.model.records import AssetUpdate, Run
from tradewind.model.spec import AssetRef
from tradewind.service import assets, lookup
from tradewind.store import asset_history
from tradewind.store.assets import publish
from tradewind.store.database import Db
from tradewind.store.listing import Filter, Window
from tradewind.web.api.common import (
    MAX_INTEGER,
    Bound,
    Input,
    Integer,
    Name,
    Object,
    Page,
    Unsupported,
    collection,
    reply,
    stamp,
)
from tradewind.web.api.routing import strict_router
from tradewind.web.api.short_lists import View
from tradewind.web.guard import Caller, needs

v1, v2 = strict_router(), strict_router()


class AssetEventQuery(Page):
    asset_id: int | None = None
    dataset_id: int | None = None
    source_dag_id: Name | None = None
    source_task_id: Name | None = None
    source_run_id: Name | None = None
    source_map_index: Integer | None = None
    name_pattern: Name | None = None
    name_prefix_pattern: Name | None = None
    timestamp_gte: Bound | None = None
    timestamp_gt: Bound | None = None
    timestamp_lte: Bound | None = None
    timestamp_lt: Bound | None = None


class NewDatasetEvent(Input):
    dataset_uri: Name
    extra: Object | None = None


class NewAssetEvent(Input):
    asset_id: int
    extra: Object | None = None
    partition_key: Unsupported = None
    access_control: Unsupported = None


@v1.get("/datasets/events")
@v2.get("/assets/events")
def get_asset_events(
    query: Annotated[AssetEventQuery, Query()], caller: Annotated[Caller, needs(READ, "Datasets")]
) -> Response:
    filters = query.filters(but=("asset_id", "dataset_id"))
    with caller.store.read() as db:
        for key in {query.asset_id, query.dataset_id}:
            if key is not None:
                found = assets.find(db, caller.dags(READ), key)
                filters += asset_history.of(found[0]) if found else [Filter("id", "in", [])]
        return _events(caller, db, filters, query.window(caller))


@v1.get("/dags/{dag_id}/dagRuns/{dag_run_id}/upstreamDatasetEvents")
@v2.get("/dags/{dag_id}/dagRuns/{dag_run_id}/upstreamAssetEvents")
def get_upstream_events(
    dag_id: Name, dag_run_id: Name, caller: Annotated[Caller, needs(READ, "DAG Runs", "Datasets")]
) -> Response:
    with caller.store.read() as db:
        run = lookup.run(db, dag_id, dag_run_id)
        return _events(caller, db, [Filter("consumed_by", "eq", run.pk)], Window(MAX_INTEGER))


@v1.post("/datasets/events")
def create_dataset_event(body: NewDatasetEvent, caller: Annotated[Caller, needs(CREATE, "Datasets")]) -> Response:
    return _create(caller, body.dataset_uri, body.extra)


@v2.post("/assets/events")
def create_asset_event(body: NewAssetEvent, caller: Annotated[Caller, needs(CREATE, "Datasets")]) -> Response:
    return _create(caller, body.asset_id, body.extra)


def _create(caller: Caller, key: str | int, extra: dict[str, Any] | None) -> Response:
    with caller.store.read() as db:  # this reads every DAG, which no lock should wait for
        asset, _ = assets.get(db, caller.dags(READ), key)
    news = AssetUpdate(asset, values.encode({**(extra or {}), "from_rest_api": True}))
    with caller.write("create_asset_event", asset=asset.name) as db:
        rows, _ = asset_history.EVENTS.page(db, [Filter("id", "eq", publish(db, news, datetime.now(UTC)))], Window(1))
        return reply(_views(caller, db, rows)[0])


def _events(caller: Caller, db: Db, filters: list[Filter], window: Window) -> Response:
    rows, total = asset_history.EVENTS.page(db, filters + asset_history.seen_from(caller.dags(READ)), window)
    return collection("dataset_events" if caller.version == 1 else "asset_events", _views(caller, db, rows), total)


def _views(caller: Caller, db: Db, rows: Sequence[Row[Any]]) -> list[View]:
    views = []
    for row in rows:
        runs = [run for run in asset_history.runs_of(db, row.id) if caller.may(READ, "DAGs", run.dag_id)]
        number = assets.number(AssetRef(row.name, row.uri))
        view: View = {
            "id": row.id,
            "extra": values.to_plain(row.extra),
            "timestamp": stamp(caller, row.timestamp),
            "source_dag_id": row.source_dag_id,
            "source_run_id": row.source_run_id,
            "source_task_id": row.source_task_id,
            "source_map_index": row.source_map_index,
            "created_dagruns": [_run(caller, run) for run in runs],
        }
        if caller.version == 1:
            view |= {"dataset_id": number, "dataset_uri": row.uri}
        else:
            view |= {"asset_id": number, "uri": row.uri, "name": row.name, "group": "asset"}
        views.append(view)
    return views


def _run(caller: Caller, run: Run) -> View:
    view = {
        "dag_id": run.dag_id,
        "run_id": run.run_id,
        "state": run.state,
        "logical_date": stamp(caller, run.date if caller.version == 1 else run.logical_date),
        "start_date": stamp(caller, run.start_date),
        "end_date": stamp(caller, run.end_date),
        "data_interval_start": stamp(caller, run.data_interval_start),
        "data_interval_end": stamp(caller, run.data_interval_end),
    }
    return view if caller.version == 1 else view | {"partition_key": None, "triggering": True}
