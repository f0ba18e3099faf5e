"""Assets, which version 1 calls datasets and finds by URI, and the events that wait in DAGs' queues."""

from collections.abc import Collection
from datetime import datetime
from operator import itemgetter
from typing import Annotated

from fastapi import Query, Response
from pydantic import Field

from tradewind.model.access import DELETE, EDIT, READ
from tradewind.model.errors import NotFoundError
from tradewind.model.spec import AssetRef
from tradewind.service import assets, lookup
from tradewind.service.assets import Use, number
from tradewind.store import asset_history, dags
from tradewind.store.database import Db
from tradewind.web.api.common import Bound, Input, Name, Names, Page, Words, collection, no_content, reply, stamp
from tradewind.web.api.routing import strict_router
from tradewind.web.api.short_lists import View, listed, passes
from tradewind.web.guard import Caller, needs

v1, v2 = strict_router(), strict_router()

Reader = Annotated[Caller, needs(READ, "Datasets")]
Deleter = Annotated[Caller, needs(DELETE, "Datasets")]


class AliasQuery(Page):
    name_pattern: Name | None = None
    name_prefix_pattern: Name | None = None


class AssetQuery(AliasQuery):
    uri: Names = Field([])
    uri_pattern: Name | None = None
    uri_prefix_pattern: Name | None = None
    dag_ids: Words = Field([])
    only_active: bool = True


class QueueQuery(Input):
    before: Bound | None = None


@v1.get("/datasets")
@v2.get("/assets")
def get_assets(query: Annotated[AssetQuery, Query()], caller: Reader) -> Response:
    filters = query.filters(but=("dag_ids", "only_active"))
    with caller.store.read() as db:
        times = dags.version_times(db)
        views = [
            _view(caller, asset, use, times)
            for asset, use in assets.readable(db, caller.dags(READ), past=not query.only_active).items()
            if not asset.alias
            and all(passes(wanted, getattr(asset, wanted.name)) for wanted in filters)
            and (not query.dag_ids or use.dag_ids.intersection(query.dag_ids))
        ]
        fields = ("id", "uri", "created_at", "updated_at", *(["name"] if caller.version == 2 else []))
        page, total = query.cut(caller, views, {field: itemgetter(field) for field in fields})
        name = "datasets" if caller.version == 1 else "assets"
        return collection(name, [_with_last_event(caller, db, view) for view in page], total)


@v2.get("/assets/aliases")
def get_asset_aliases(query: Annotated[AliasQuery, Query()], caller: Reader) -> Response:
    return listed(caller, "asset_aliases", query, _aliases(caller), "id", "name")


@v2.get("/assets/aliases/{asset_alias_id}")
def get_asset_alias(asset_alias_id: int, caller: Reader) -> Response:
    for view in _aliases(caller):
        if view["id"] == asset_alias_id:
            return reply(view)
    raise NotFoundError(f"There is no alias with the asset_alias_id {asset_alias_id}.")


@v1.get("/dags/{dag_id}/datasets/queuedEvent")
@v2.get("/dags/{dag_id}/assets/queuedEvents")
def get_dag_queue(dag_id: Name, query: Annotated[QueueQuery, Query()], caller: Reader) -> Response:
    return collection("queued_events", _queued(caller, dag_id, None, query))


@v1.get("/dags/{dag_id}/datasets/queuedEvent/{uri:path}")
def get_dag_dataset_queue(dag_id: Name, uri: Name, query: Annotated[QueueQuery, Query()], caller: Reader) -> Response:
    return reply(_queued(caller, dag_id, uri, query)[0])


@v2.get("/dags/{dag_id}/assets/{asset_id}/queuedEvents")
def get_dag_asset_queue(dag_id: Name, asset_id: int, query: Annotated[QueueQuery, Query()], caller: Reader) -> Response:
    return reply(_queued(caller, dag_id, asset_id, query)[0])


@v1.get("/datasets/queuedEvent/{uri:path}")
def get_dataset_queue(uri: Name, query: Annotated[QueueQuery, Query()], caller: Reader) -> Response:
    return collection("queued_events", _queued(caller, None, uri, query))


@v2.get("/assets/{asset_id}/queuedEvents")
def get_asset_queue(asset_id: int, query: Annotated[QueueQuery, Query()], caller: Reader) -> Response:
    return collection("queued_events", _queued(caller, None, asset_id, query))


@v1.delete("/dags/{dag_id}/datasets/queuedEvent", status_code=204)
@v2.delete("/dags/{dag_id}/assets/queuedEvents", status_code=204)
def delete_dag_queue(dag_id: Name, query: Annotated[QueueQuery, Query()], caller: Deleter) -> Response:
    return _discard(caller, dag_id, None, query)


@v1.delete("/dags/{dag_id}/datasets/queuedEvent/{uri:path}", status_code=204)
def delete_dag_dataset_queue(
    dag_id: Name, uri: Name, query: Annotated[QueueQuery, Query()], caller: Deleter
) -> Response:
    return _discard(caller, dag_id, uri, query)


@v2.delete("/dags/{dag_id}/assets/{asset_id}/queuedEvents", status_code=204)
def delete_dag_asset_queue(
    dag_id: Name, asset_id: int, query: Annotated[QueueQuery, Query()], caller: Deleter
) -> Response:
    return _discard(caller, dag_id, asset_id, query)


@v1.delete("/datasets/queuedEvent/{uri:path}", status_code=204)
def delete_dataset_queue(uri: Name, query: Annotated[QueueQuery, Query()], caller: Deleter) -> Response:
    return _discard(caller, None, uri, query)


@v2.delete("/assets/{asset_id}/queuedEvents", status_code=204)
def delete_asset_queue(asset_id: int, query: Annotated[QueueQuery, Query()], caller: Deleter) -> Response:
    return _discard(caller, None, asset_id, query)


# These two come last, and this module after asset_events, as their paths also match the others'.
@v1.get("/datasets/{uri:path}")
def get_dataset(uri: Name, caller: Reader) -> Response:
    return _one(caller, uri)


@v2.get("/assets/{asset_id}")
def get_asset(asset_id: int, caller: Reader) -> Response:
    return _one(caller, asset_id)


def _one(caller: Caller, key: str | int) -> Response:
    with caller.store.read() as db:
        asset, use = assets.get(db, caller.dags(READ), key)
        return reply(_with_last_event(caller, db, _view(caller, asset, use, dags.version_times(db))))


def _view(caller: Caller, asset: AssetRef, use: Use, times: dict[str, tuple[datetime, datetime]]) -> View:
    def dated(*dag_ids: str) -> View:
        """By the first and the latest version of the DAGs, or else by the asset's events."""
        dates = [date for dag_id in dag_ids for date in times[dag_id]] or use.event_times
        return {"created_at": stamp(caller, min(dates)), "updated_at": stamp(caller, max(dates))}

    def tasks(pairs: list[tuple[str, str]]) -> list[View]:
        return [{"dag_id": dag_id, "task_id": task_id, **dated(dag_id)} for dag_id, task_id in pairs]

    consumers = [{"dag_id": dag_id, **dated(dag_id)} for dag_id in use.consumers]
    view = {"id": number(asset), "uri": asset.uri, "extra": None, "producing_tasks": tasks(use.producers)}
    view |= dated(*use.dag_ids)
    if caller.version == 1:
        return view | {"consuming_dags": consumers}
    return view | {
        "name": asset.name,
        "group": "asset",
        "scheduled_dags": consumers,
        "consuming_tasks": tasks(use.readers),
        "aliases": [],
        "watchers": [],
    }


def _with_last_event(caller: Caller, db: Db, view: View) -> View:
    if caller.version == 1:
        return view
    last = asset_history.latest(db, AssetRef(view["name"], view["uri"]), caller.dags(READ))
    return view | {"last_asset_event": {"id": last and last.id, "timestamp": last and last.timestamp}}


def _aliases(caller: Caller) -> list[View]:
    with caller.store.read() as db:
        found = assets.readable(db, caller.dags(READ))
    return [{"id": number(asset), "name": asset.name, "group": "asset"} for asset in found if asset.alias]


def _waiting(
    caller: Caller, db: Db, action: str, dag_id: str | None, key: str | int | None, query: QueueQuery
) -> list[asset_history.Queued]:
    dag_ids: Collection[str] | None = caller.dags(action)
    if dag_id is not None:
        dag_ids = [lookup.dag(db, dag_id).spec.dag_id]
    asset = None if key is None else assets.get(db, caller.dags(READ), key)[0]
    found = asset_history.queued(db, dag_ids, asset, query.before)
    # Version 2 answers with an empty list where a list was asked for.
    if not found and (caller.version == 1 or action != READ or None not in (dag_id, key)):
        raise NotFoundError("No such event is queued. An event leaves the queue when a run consumes it.")
    return found


def _queued(caller: Caller, dag_id: str | None, key: str | int | None, query: QueueQuery) -> list[View]:
    with caller.store.read() as db:
        found = _waiting(caller, db, READ, dag_id, key, query)
    return [
        {"dag_id": each.dag_id, "created_at": stamp(caller, each.since)}
        | (
            {"uri": each.uri}
            if caller.version == 1
            else {"asset_id": number(AssetRef(each.name, each.uri)), "dag_display_name": each.dag_id}
        )
        for each in found
    ]


def _discard(caller: Caller, dag_id: str | None, key: str | int | None, query: QueueQuery) -> Response:
    with caller.store.write() as db:
        for each in _waiting(caller, db, EDIT, dag_id, key, query):
            asset_history.discard(db, each, query.before)
            caller.record(db, "delete_queued_asset_events", dag_id=each.dag_id, asset=each.name)
    return no_content()
