"""What the routes of pages are made from."""

from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Depends, Query, Request, Response

from tradewind.model.errors import UserError
from tradewind.store.listing import Filter, Window
from tradewind.web.api.routing import CarefulRoute
from tradewind.web.guard import Caller
from tradewind.web.pages.addresses import DAG, INSTANCE, MAPPED, RUN, run_url, task_url, url
from tradewind.web.pages.airflow_links import follow_run_in_query
from tradewind.web.pages.rendering import local, render, zone

__all__ = [
    "DAG",
    "INSTANCE",
    "MAPPED",
    "RUN",
    "Paging",
    "done",
    "json_reply",
    "local",
    "moment",
    "page_router",
    "render",
    "run_url",
    "searching",
    "task_url",
    "url",
    "zone",
]

_MOST_WORDS = 20


def page_router(prefix: str = "") -> APIRouter:
    return APIRouter(
        prefix=prefix,
        include_in_schema=False,
        route_class=CarefulRoute,
        dependencies=[Depends(follow_run_in_query), Depends(_note_mark)],
    )


async def _note_mark(request: Request) -> None:
    """Before the page reads the store, so that the page can tell whether it has missed a change."""
    request.state.mark = request.app.state.changes.mark()


class Paging:
    size = 50

    def __init__(self, page: Annotated[int, Query(ge=1, le=10**9)] = 1, sort: str = "") -> None:
        self.page = page
        self.sort = sort
        self.offset = (page - 1) * self.size

    def window(self, *default_sort: str) -> Window:
        return Window(self.size, self.offset, (self.sort,) if self.sort else default_sort)


def searching(text: str, column: str = "names") -> list[Filter]:
    """Keeps the rows in which each of the words is found."""
    return [Filter(column, "word", word) for word in text.split(maxsplit=_MOST_WORDS)]


def json_reply(data: Any) -> Response:
    return Response(msgspec.json.encode(data), media_type="application/json")


def done(message: str, go: str | None = None) -> Response:
    """The reply to a form that has had its effect."""
    return json_reply({"message": message, "go": go})


def moment(caller: Caller, text: str) -> datetime:
    """A date as it was typed, which is in the viewer's zone unless it says otherwise."""
    try:
        typed = datetime.fromisoformat(text.strip())
        return typed.replace(tzinfo=typed.tzinfo or zone(caller)).astimezone(UTC)
    except (ValueError, OverflowError):
        raise UserError(f"{text!r} is not a date. One looks like 2024-01-31 or 2024-01-31 18:30.") from None
