"""Datasets: the graph that they make across DAGs, and their events."""

from collections import defaultdict
from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec
from fastapi import Depends, Form, Response

from tradewind.model import values
from tradewind.model.access import CREATE, READ
from tradewind.model.errors import NotFoundError, UserError
from tradewind.model.records import AssetUpdate
from tradewind.model.spec import AssetRef
from tradewind.service import assets, layout
from tradewind.service.assets import Use, number
from tradewind.store import asset_history
from tradewind.store.assets import publish
from tradewind.store.database import Db
from tradewind.web.guard import Caller, needs
from tradewind.web.pages import frames
from tradewind.web.pages.kit import Paging, done, page_router, render
from tradewind.web.pages.narrowing import cut, matches

router = page_router()

Reader = Annotated[Caller, needs(READ, "Datasets")]
Creator = Annotated[Caller, needs(CREATE, "Datasets")]
Node = AssetRef | str  # a dataset, or a DAG's id

_MOST_DRAWN = 300
_MOST_LETTERS = 40
_LETTER, _PADDING, _HEIGHT = 7.3, 48, 34  # pixels


@router.get("/datasets")
def datasets(caller: Reader, paging: Annotated[Paging, Depends()], dataset: int | None = None, q: str = "") -> Response:
    readable = caller.dags(READ)
    with caller.store.read() as db:
        uses = assets.readable(db, readable)
        if dataset is not None:
            asset, use = _find(caller, db, uses, dataset)
            waiting = asset_history.queued(db, readable, asset, None)
            facts = {"asset": asset, "use": use, "waiting": waiting, **_events(caller, db, asset, paging)}
            return render(caller, "dataset.html", **facts, number=number, graph=_graph(db, uses, [asset]))
        found = [asset for asset in uses if matches(q, asset.name, asset.uri)]
        listed = cut(found, paging)
        rows = [(asset, uses[asset], asset_history.latest(db, asset, readable)) for asset in listed]
        graph = _graph(db, uses, list(uses))
    return render(caller, "datasets.html", rows=rows, found=found, paging=paging, number=number, graph=graph)


@router.get("/datasets/event")
def event_form(caller: Creator, dataset: int = 0) -> Response:
    with caller.store.read() as db:
        asset, use = assets.get(db, caller.dags(READ), dataset)
    return render(caller, "dataset_event.html", asset=asset, use=use, dataset=dataset)


@router.post("/datasets/event")
def create_event(caller: Creator, dataset: int = 0, extra: Annotated[str, Form()] = "") -> Response:
    try:
        facts = msgspec.json.decode(extra.strip() or "{}", type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError) as error:
        raise UserError(f'The extra must be a JSON object, such as {{"rows": 10}}. {error}.') from None
    with caller.store.read() as db:
        asset, _ = assets.get(db, caller.dags(READ), dataset)
    with caller.write("create_asset_event", asset=asset.name) as db:
        publish(db, AssetUpdate(asset, values.encode(facts)), datetime.now(UTC))
    return done(f"Recorded an update of {asset.name or asset.uri}.")


def _find(caller: Caller, db: Db, uses: dict[AssetRef, Use], wanted: int) -> tuple[AssetRef, Use]:
    """A DAG may name a dataset by its name or its URI alone, and an event may outlive every DAG that named it."""
    for asset, use in uses.items():
        if wanted in map(number, (asset, AssetRef(asset.name), AssetRef(uri=asset.uri))):
            return asset, use
    if found := assets.find(db, caller.dags(READ), wanted):
        return found
    raise NotFoundError("There is no such dataset. A dataset exists once a DAG names it.")


def _events(caller: Caller, db: Db, asset: AssetRef, paging: Paging) -> dict[str, Any]:
    filters = asset_history.of(asset) + asset_history.seen_from(caller.dags(READ))
    rows, total = asset_history.EVENTS.page(db, filters, paging.window("-id"))
    events = [
        (row, [run for run in asset_history.runs_of(db, row.id) if caller.may(READ, "DAG Runs", run.dag_id)])
        for row in rows
    ]
    return {"events": events, "total": total, "paging": paging}


def _graph(db: Db, uses: dict[AssetRef, Use], chosen: list[AssetRef]) -> dict[str, Any] | None:
    """The chosen datasets, and whatever they lead to in either direction."""
    edges: list[tuple[Node, Node]] = []
    for asset, use in uses.items():
        edges += [(dag_id, asset) for dag_id in dict(use.producers)]
        edges += [(asset, dag_id) for dag_id in dict.fromkeys([*use.consumers, *dict(use.readers)])]
    neighbours: dict[Node, list[Node]] = defaultdict(list)
    for source, target in edges:
        neighbours[source].append(target)
        neighbours[target].append(source)
    ids: dict[Node, str] = {}
    for start in chosen:
        nearest_first: list[Node] = [start]
        for node in nearest_first:
            if node not in ids and len(ids) < _MOST_DRAWN:
                ids[node] = str(len(ids))
                nearest_first += neighbours[node]
    if not ids:
        return None
    labels = {node: _label(node) for node in ids}
    boxes = [layout.Box(ids[node], round(len(label) * _LETTER + _PADDING), _HEIGHT) for node, label in labels.items()]
    placed = layout.arrange(boxes, [layout.Link(ids[a], ids[b]) for a, b in edges if a in ids and b in ids])
    return {
        "layout": placed,
        "nodes": [(node, label, placed.boxes[ids[node]]) for node, label in labels.items()],
        "latest": {node: frames.latest_run(db, node) for node in ids if isinstance(node, str)},
        "partial": len(ids) == _MOST_DRAWN,
    }


def _label(node: Node) -> str:
    """URIs differ most at their ends."""
    text = node if isinstance(node, str) else node.name or node.uri
    return text if len(text) <= _MOST_LETTERS else f"{text[:12]}…{text[13 - _MOST_LETTERS :]}"
