"""The assets that the site's DAGs produce and wait for."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime

from tradewind.model import naming
from tradewind.model.errors import NotFoundError
from tradewind.model.spec import AssetRef
from tradewind.store import asset_history, assets, dags
from tradewind.store.database import Db


@dataclass
class Use:
    producers: list[tuple[str, str]] = field(default_factory=list)  # DAG and task ids
    consumers: list[str] = field(default_factory=list)
    readers: list[tuple[str, str]] = field(default_factory=list)  # tasks that have it as an inlet
    event_times: tuple[datetime, ...] = ()  # the first and the last, for an asset that no DAG names

    @property
    def dag_ids(self) -> set[str]:
        return {*self.consumers, *(dag_id for dag_id, _ in self.producers + self.readers)}


def every(db: Db) -> dict[AssetRef, Use]:
    specs = [record.spec for record in dags.every(db) if record.present]
    uses: dict[AssetRef, Use] = {}
    for spec in specs:
        for task in spec.tasks:
            for asset in task.outlets:
                uses.setdefault(asset, Use()).producers.append((spec.dag_id, task.task_id))
    # A DAG may wait for an asset by its name or its URI alone.
    whole = {ref: asset for asset in uses for ref in (AssetRef(asset.name), AssetRef(uri=asset.uri)) if not asset.alias}
    for spec in specs:
        for asset in dict.fromkeys(assets.referred_to(spec.assets) if spec.assets else ()):
            uses.setdefault(whole.get(asset, asset), Use()).consumers.append(spec.dag_id)
        for task in spec.tasks:
            for asset in task.inlets:
                uses.setdefault(whole.get(asset, asset), Use()).readers.append((spec.dag_id, task.task_id))
    return dict(sorted(uses.items(), key=lambda item: (item[0].name, item[0].uri)))


def readable(db: Db, dag_ids: Collection[str] | None, *, past: bool = False) -> dict[AssetRef, Use]:
    """As far as these DAGs, or with None all, use them. With `past`, also those that only events tell of."""
    uses = every(db)
    if dag_ids is not None:
        for use in uses.values():
            use.producers = [each for each in use.producers if each[0] in dag_ids]
            use.consumers = [each for each in use.consumers if each in dag_ids]
            use.readers = [each for each in use.readers if each[0] in dag_ids]
        uses = {asset: use for asset, use in uses.items() if use.dag_ids}
    for asset, times in asset_history.recorded(db, dag_ids).items() if past else ():
        uses.setdefault(asset, Use(event_times=times))
    return uses


def number(asset: AssetRef) -> int:
    return naming.number(repr((asset.name, asset.uri, asset.alias)))


def find(db: Db, dag_ids: Collection[str] | None, key: str | int) -> tuple[AssetRef, Use] | None:
    """By its URI or its `number`."""
    for past in (False, True):
        for asset, use in readable(db, dag_ids, past=past).items():
            if not asset.alias and key in (asset.uri, number(asset)):
                return asset, use
    return None


def get(db: Db, dag_ids: Collection[str] | None, key: str | int) -> tuple[AssetRef, Use]:
    if found := find(db, dag_ids, key):
        return found
    kind = "URI" if isinstance(key, str) else "asset_id"
    raise NotFoundError(f"No asset has the {kind} {key!r}. An asset exists once a DAG names it.")
