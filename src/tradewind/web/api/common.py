"""What the resources of the API share: the types of their input, paging and filtering, and the reply."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, TypeVar

import msgspec
from fastapi import Response
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from tradewind.model import values
from tradewind.model.errors import UserError
from tradewind.store.listing import Filter, Test, Window
from tradewind.web.guard import Caller

Item = TypeVar("Item")

EVERY = "~"  # in a path, in place of an id
MAX_INTEGER = 2**31 - 1

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_YEARS = range(1900, 9000)  # which leaves room to add and subtract any schedule's step
_SUFFIXES: tuple[Test, ...] = ("gte", "gt", "lte", "lt", "prefix_pattern", "pattern", "contains")


def _storable(text: str) -> str:
    if found := _UNSTORABLE.search(text):
        raise ValueError(f"it holds {found[0]!a}, which is not a character that can be stored")
    return text


def _parse_date(text: object) -> datetime:
    try:
        # An offset's plus sign that was not escaped in a URL arrives as a space.
        return datetime.fromisoformat(re.sub(r"(?<=:\d\d)(\.\d+)? (?=\d\d:?\d\d$)", r"\1+", text))  # type: ignore[call-overload]
    except (TypeError, ValueError):
        raise ValueError("it is not a date such as 2024-03-31T18:00:00Z") from None


def _bound(date: datetime) -> datetime:
    try:
        return date.replace(tzinfo=date.tzinfo or UTC).astimezone(UTC)
    except OverflowError:
        return (datetime.min if date.year == 1 else datetime.max).replace(tzinfo=UTC)


def _moment(date: datetime) -> datetime:
    if date.tzinfo is None:
        raise ValueError("it has no time zone; end it with Z or an offset such as +02:00")
    if date.year not in _YEARS:
        raise ValueError(f"its year must be from {_YEARS[0]} to {_YEARS[-1]}")
    return date.astimezone(UTC)


def _encodable(value: Any) -> Any:
    try:
        values.encode(value)
    except UserError as error:
        raise ValueError(str(error)) from None
    return value


def _unset(value: object) -> None:
    if value:
        raise ValueError("Tradewind does not support it; leave it out")


def _split(given: object) -> object:
    if isinstance(given, list) and all(isinstance(each, str) for each in given):
        return [part.strip() for each in given for part in each.split(",") if part.strip()]
    return _split([given]) if isinstance(given, str) else given


Text = Annotated[str, AfterValidator(_storable)]
Name = Annotated[str, Field(max_length=1000), AfterValidator(_storable)]  # an id or a pattern
Names = Annotated[list[Name], Field(max_length=1000)]
Words = Annotated[list[Name], Field(max_length=100), BeforeValidator(_split)]  # repeated, or joined by commas
Integer = Annotated[int, Field(ge=-MAX_INTEGER, le=MAX_INTEGER)]
Count = Annotated[int, Field(ge=0, le=MAX_INTEGER)]
Seconds = Annotated[float, Field(allow_inf_nan=False)]
Moment = Annotated[datetime, BeforeValidator(_parse_date), AfterValidator(_moment)]  # a date to store
Bound = Annotated[datetime, BeforeValidator(_parse_date), AfterValidator(_bound)]  # to filter by; UTC unless it says
Value = Annotated[Any, AfterValidator(_encodable)]  # any JSON that `values.encode` takes
Object = Annotated[dict[str, Any], AfterValidator(_encodable)]
Unsupported = Annotated[Any, AfterValidator(_unset)]  # a field of Airflow's that clients send even when it is off


class Input(BaseModel):
    """A body, or with `Annotated[..., Query()]` a query string. A field that is not declared is refused by name."""

    model_config = ConfigDict(extra="forbid")


class Filters(Input):
    """Fields that are named for a column and a test, such as `state`, `start_date_gte` and `dag_id_pattern`."""

    def filters(self, *, but: Collection[str] = ()) -> list[Filter]:
        return [
            _filter(name, value)
            for name, value in vars(self).items()
            if value is not None and value != [] and name not in but and name not in _PAGING
        ]


class Page(Filters):
    limit: Count | None = None
    offset: Count = 0
    order_by: Words = []

    def window(self, caller: Caller) -> Window:
        return window(caller, self.limit, self.offset, self.order_by)

    def cut(
        self, caller: Caller, items: Iterable[Item], keys: Mapping[str, Callable[[Item], Any]]
    ) -> tuple[list[Item], int]:
        """A page of a short list that is not in the store as rows, and the length of the whole."""
        whole, (limit, offset, *_) = ordered(items, self.order_by, keys), self.window(caller)
        return whole[offset : offset + limit], len(whole)


class Batch(Filters):
    """Paging as the body of a `list` request spells it."""

    page_limit: Count | None = 100
    page_offset: Count = 0
    order_by: Name | None = None

    def window(self, caller: Caller) -> Window:
        return window(caller, self.page_limit, self.page_offset, [self.order_by] if self.order_by else [])


class Masked(Input):
    update_mask: Words = []

    def changes(self, body: BaseModel, allowed: Collection[str]) -> dict[str, Any]:
        """The fields that a PATCH is to change: those in the mask, or else all that the body gives."""
        for name in self.update_mask:
            if name not in allowed:
                raise UserError(f"update_mask cannot hold {name!r}. What can be changed is {', '.join(allowed)}.")
        wanted = self.update_mask or allowed
        given = {type(body).model_fields[name].alias or name: getattr(body, name) for name in body.model_fields_set}
        return {name: given[name] for name in wanted if name in given}


_PAGING = {*Page.model_fields, *Batch.model_fields, *Masked.model_fields, "fields"}


def _filter(name: str, value: Any) -> Filter:
    for test in _SUFFIXES:
        if name.endswith(f"_{test}"):
            return Filter(name.removesuffix(f"_{test}"), test, value)
    return Filter(name, "in" if isinstance(value, list) else "eq", value)


def window(caller: Caller, limit: int | None, offset: int, order: Sequence[str]) -> Window:
    """A limit above the site's maximum is lowered to it. Version 1 reads 0 as no limit given."""
    if limit is None or (limit == 0 and caller.version == 1):
        limit = 100 if caller.version == 1 else 50
    return Window(min(limit, caller.store.settings.getint("api", "maximum_page_limit")), offset, tuple(order))


def ordered(items: Iterable[Item], order: Sequence[str], keys: Mapping[str, Callable[[Item], Any]]) -> list[Item]:
    result = list(items)
    for name in reversed(order):
        if (key := keys.get(name.removeprefix("-"))) is None:
            raise UserError(f"order_by cannot be {name!r}. Use one of {', '.join(sorted(keys))}.")
        result.sort(key=_nulls_first(key), reverse=name.startswith("-"))
    return result


def _nulls_first(key: Callable[[Item], Any]) -> Callable[[Item], Any]:
    return lambda item: (key(item) is not None, key(item))


def stamp(caller: Caller, date: datetime | None) -> datetime | str | None:
    """A date for `reply`. Version 1 ends it in +00:00, and version 2 in Z."""
    return date.isoformat() if date and caller.version == 1 else date


def only(fields: Sequence[str], item: dict[str, Any]) -> dict[str, Any]:
    """What version 1's `fields` parameter asks for."""
    if unknown := [name for name in fields if name not in item]:
        raise UserError(f"fields cannot hold {unknown[0]!r}. Choose from {', '.join(item)}.")
    return {name: item[name] for name in fields} if fields else item


def reply(content: Any, status: int = 200) -> Response:
    return Response(msgspec.json.encode(content), status, media_type="application/json")


def collection(name: str, items: Sequence[Any], total: int | None = None) -> Response:
    return reply({name: items, "total_entries": len(items) if total is None else total})


def no_content() -> Response:
    return Response(status_code=204)
