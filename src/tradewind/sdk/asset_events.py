"""A running task's view of asset events: those that it will send, and those that came before."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from tradewind.model import records, spec, values
from tradewind.model.requests import FindAssetEvents, FindRuns
from tradewind.sdk import site, timezone
from tradewind.sdk.arguments import InvalidValue, not_supported
from tradewind.sdk.assets import Asset, AssetAlias, AssetRef, Metadata, normal_uri
from tradewind.sdk.dag_run import DagRun


def _among(key: AssetRef | str, candidates: list[Any]) -> AssetRef | None:
    """The candidate that a key means. A key is an asset, a reference to one, or its name or URI."""
    for each in candidates:
        if not isinstance(each, AssetRef):
            continue
        own = each.reference
        if isinstance(key, str):
            if key == each.name or normal_uri(key) == own.uri:
                return each
        elif key.reference.alias == own.alias:
            pairs = [(key.reference.name, own.name), (key.reference.uri, own.uri)]
            if {wanted == found for wanted, found in pairs if wanted and found} == {True}:
                return each
    return None


class OutletEvent:
    """What will be said about one outlet if the task succeeds."""

    def __init__(self, outlet: AssetRef) -> None:
        self.key = outlet
        self.extra: dict[str, Any] = {}
        self.attached: list[tuple[Asset, dict[str, Any]]] = []

    def add(self, asset: Asset | str, extra: dict[str, Any] | None = None) -> None:
        """Send an event for `asset` through this alias."""
        if not isinstance(self.key, AssetAlias):
            raise InvalidValue(f"add() attaches an asset to an alias, and {self.key} is not one. Set .extra instead.")
        self.attached.append((Asset(asset) if isinstance(asset, str) else asset, extra or {}))

    def add_partitions(self, keys: object) -> None:
        not_supported("Asset partitions")


class OutletEventAccessors(Mapping[Any, OutletEvent]):
    def __init__(self, outlets: list[Any] | None = None) -> None:
        self._outlets = [] if outlets is None else outlets
        self._events: dict[AssetRef, OutletEvent] = {}

    def __getitem__(self, key: AssetRef | str) -> OutletEvent:
        outlet = _among(key, self._outlets) or (Asset(key) if isinstance(key, str) else key)
        return self._events.setdefault(outlet, OutletEvent(outlet))

    def __iter__(self) -> Iterator[AssetRef]:
        return iter(self._events)

    def __len__(self) -> int:
        return len(self._events)

    def for_asset(self, *, name: str | None = None, uri: str | None = None) -> OutletEvent:
        return self[Asset(name, uri) if name and uri else Asset.ref(name=name, uri=uri)]

    def for_asset_alias(self, *, name: str) -> OutletEvent:
        return self[AssetAlias(name)]

    def note(self, metadata: Metadata) -> None:
        self[metadata.asset].extra.update(metadata.extra)
        if alias := metadata.alias:
            self[AssetAlias(alias) if isinstance(alias, str) else alias].add(metadata.asset, metadata.extra)

    def updates(self, outlets: list[Any]) -> tuple[records.AssetUpdate, ...]:
        """One update for each asset and distinct `extra`, however many aliases it went through."""
        aliases: dict[tuple[spec.AssetRef, str], list[str]] = {}
        for outlet in outlets:
            if isinstance(outlet, AssetAlias):
                for asset, extra in self[outlet].attached:
                    aliases.setdefault((asset.reference, values.encode(extra)), []).append(outlet.name)
            elif isinstance(outlet, AssetRef):
                aliases.setdefault((outlet.reference, values.encode(self[outlet].extra)), [])
        return tuple(records.AssetUpdate(*update, tuple(dict.fromkeys(names))) for update, names in aliases.items())


class AssetEvent:
    def __init__(self, record: records.AssetEvent, declared: list[Any]) -> None:
        """An asset's own `extra` is not stored, so it comes from the assets that the reader declares."""
        self.id = record.id
        stored = Asset(record.name or None, record.uri or None)
        self.asset = self.dataset = known if isinstance(known := _among(stored, declared), Asset) else stored
        self.uri = record.uri
        self.extra = values.decode(record.extra)
        self.timestamp = timezone.coerce_datetime(record.timestamp)
        self.source_aliases = [AssetAlias(name) for name in record.aliases]
        self.source_dag_id = record.source_dag_id
        self.source_run_id = record.source_run_id
        self.source_task_id = record.source_task_id
        self.source_map_index = record.source_map_index

    def __repr__(self) -> str:
        return f"AssetEvent(uri={self.uri!r}, extra={self.extra!r}, source_dag_id={self.source_dag_id!r})"

    @cached_property
    def source_dag_run(self) -> DagRun | None:
        if self.source_run_id is None:
            return None
        runs = site.ask(FindRuns(self.source_dag_id, run_ids=(self.source_run_id,)))
        return DagRun.of(runs[0]) if runs else None

    @cached_property
    def source_task_instance(self) -> Any:
        run = self.source_dag_run
        return run.get_task_instance(self.source_task_id or "", map_index=self.source_map_index) if run else None


class InletEventsAccessors(Mapping[Any, list[AssetEvent]]):
    """Past events, oldest first, by inlet or by its position among the inlets."""

    def __init__(self, inlets: list[Any]) -> None:
        self._inlets = inlets

    def __getitem__(self, key: AssetRef | str | int) -> list[AssetEvent]:
        inlet = self._inlets[key] if isinstance(key, int) else _among(key, self._inlets)
        if inlet is None:
            raise KeyError(f"{key!r} is not among the task's inlets.")
        return [AssetEvent(record, [inlet]) for record in site.ask(FindAssetEvents(asset=inlet.reference))]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._inlets)

    def __len__(self) -> int:
        return len(self._inlets)


class TriggeringEvents(Mapping[Any, list[AssetEvent]]):
    """The events that started a run. Airflow 2 lists them by URI, and Airflow 3 by asset; either finds them."""

    def __init__(self, run: DagRun, by_uri: bool) -> None:
        self._run = run
        self._by_uri = by_uri

    @cached_property
    def _events(self) -> dict[AssetRef, list[AssetEvent]]:
        grouped: dict[AssetRef, list[AssetEvent]] = {}
        for event in self._run.consumed_asset_events:
            for key in [event.asset, *([] if self._by_uri else event.source_aliases)]:
                grouped.setdefault(key, []).append(event)
        return grouped

    def __getitem__(self, key: AssetRef | str) -> list[AssetEvent]:
        found = _among(key, list(self._events))
        return self._events[found] if found else []

    def __contains__(self, key: Any) -> bool:
        return bool(self[key])

    def get(self, key: Any, default: Any = None) -> Any:
        return self[key] or default

    def __iter__(self) -> Iterator[Any]:
        return (key.uri if self._by_uri else key for key in self._events)

    def __len__(self) -> int:
        return len(self._events)

    def __repr__(self) -> str:
        return repr(dict(self))
