"""The assets that the site's DAGs produce and wait for."""

from dataclasses import dataclass, field

from tradewind.model.spec import AssetRef
from tradewind.store import assets, dags
from tradewind.store.database import Db


@dataclass
class Use:
    producers: list[tuple[str, str]] = field(default_factory=list)  # DAG and task ids
    consumers: list[str] = field(default_factory=list)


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
    return dict(sorted(uses.items(), key=lambda item: (item[0].name, item[0].uri)))
