"""Assets (datasets, in Airflow 2): things that tasks update, and conditions over them that start runs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal
from urllib.parse import parse_qsl, urlencode, urlsplit

from tradewind.model import spec
from tradewind.sdk.arguments import InvalidArguments, InvalidValue, not_supported


def normal_uri(uri: str) -> str:
    """One spelling for each URI, without the credentials in it."""
    parts = urlsplit(uri)
    if not parts.scheme or parts.scheme.startswith("x-"):
        return uri
    if parts.scheme == "airflow":
        raise InvalidValue(f"The asset {uri!r} uses the reserved scheme 'airflow'. Choose another.")
    host = parts.netloc.rpartition("@")[2]
    query = urlencode(sorted(parse_qsl(parts.query)))
    return parts._replace(netloc=host, path=parts.path.rstrip("/") or "/", query=query, fragment="").geturl()


def _identifier(value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise InvalidValue(f"An asset needs a name or a URI that is not blank, and got {value!r}.")
    return value


class BaseAsset:
    """An asset, or a condition over several."""

    def __or__(self, other: BaseAsset) -> AssetAny:
        return AssetAny(self, other)

    def __and__(self, other: BaseAsset) -> AssetAll:
        return AssetAll(self, other)

    def iter_assets(self) -> Iterator[tuple[str, Asset]]:
        return iter(())

    def iter_datasets(self) -> Iterator[tuple[str, Asset]]:
        return self.iter_assets()


class AssetRef(BaseAsset):
    """Names one asset or alias."""

    def __init__(self, reference: spec.AssetRef) -> None:
        self.reference = reference
        self.name, self.uri = reference.name, reference.uri

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AssetRef) and self.reference == other.reference

    def __hash__(self) -> int:
        return hash(self.reference)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(name={self.name!r}, uri={self.uri!r})"


class Asset(AssetRef):
    asset_type: ClassVar[str] = "asset"

    def __init__(
        self,
        name: str | None = None,
        uri: str | None = None,
        *,
        group: str | None = None,
        extra: dict[str, Any] | None = None,
        watchers: list[Any] | None = None,
        access_control: object = None,
    ) -> None:
        if watchers:
            not_supported("Asset watchers", "Use a sensor in a DAG that has the asset as an outlet.")
        if access_control:
            not_supported("access_control on an asset")
        address = normal_uri(_identifier(name if uri is None else uri))
        # An asset known by one string is the same asset under every spelling of it.
        super().__init__(spec.AssetRef(address if name is None or uri is None else _identifier(name), address))
        self.name = name or address
        self.group = group or self.asset_type
        self.extra = extra or {}

    @staticmethod
    def ref(*, name: str | None = None, uri: str | None = None) -> AssetRef:
        if (name is None) == (uri is None):
            raise InvalidArguments("Asset.ref() takes either name or uri.")
        return AssetRef(spec.AssetRef(name=normal_uri(name or ""), uri=normal_uri(uri or "")))

    @property
    def normalized_uri(self) -> str | None:
        return self.uri if urlsplit(self.uri).scheme else None

    def __fspath__(self) -> str:
        return self.uri

    def iter_assets(self) -> Iterator[tuple[str, Asset]]:
        yield self.uri, self


class Dataset(Asset):
    asset_type = "dataset"

    def __init__(self, uri: str | None = None, extra: dict[str, Any] | None = None, **kwargs: Any) -> None:
        super().__init__(uri=uri, extra=extra, **kwargs)


class Model(Asset):
    asset_type = "model"


class AssetAlias(AssetRef):
    """Stands for whichever assets tasks attach to it when they run."""

    def __init__(self, name: str, *, group: str = "asset") -> None:
        super().__init__(spec.AssetRef(name=_identifier(name), alias=True))
        self.group = group


class _Condition(BaseAsset):
    how: ClassVar[Literal["all", "any"]]

    def __init__(self, *objects: BaseAsset) -> None:
        self.objects: list[BaseAsset] = []
        for each in objects:
            if not isinstance(each, BaseAsset):
                raise InvalidArguments(f"A schedule on assets can hold only assets, and {each!r} is not one.")
            self.objects += each.objects if isinstance(each, type(self)) else [each]

    def iter_assets(self) -> Iterator[tuple[str, Asset]]:
        for each in self.objects:
            yield from each.iter_assets()

    def describe(self) -> spec.AssetCondition:
        assets = dict.fromkeys(each.reference for each in self.objects if isinstance(each, AssetRef))
        conditions = (each.describe() for each in self.objects if isinstance(each, _Condition))
        return spec.AssetCondition(self.how, tuple(assets), tuple(conditions))


class AssetAny(_Condition):
    how = "any"


class AssetAll(_Condition):
    how = "all"


def condition_of(assets: Any) -> AssetAll | AssetAny:
    """A `schedule` argument as a condition: a list of assets means all of them."""
    if isinstance(assets, AssetAll | AssetAny):
        return assets
    if isinstance(assets, set | frozenset):
        assets = sorted(assets, key=repr)
    return AssetAll(assets) if isinstance(assets, BaseAsset) else AssetAll(*assets)


@dataclass
class Metadata:
    """Yield this from a task to attach `extra` to the event of one of its outlets."""

    asset: Asset | str
    extra: dict[str, Any] = field(default_factory=dict)
    alias: AssetAlias | str | None = None
