"""The API's paths, and routers that are strict about queries and bodies."""

from collections.abc import Callable, Coroutine
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError
from starlette.convertors import StringConvertor, register_url_convertor
from starlette.exceptions import HTTPException as HttpError

from tradewind.model.values import TOO_DEEP
from tradewind.service import lookup
from tradewind.store.database import Db
from tradewind.store.listing import Filter
from tradewind.web.api.common import EVERY
from tradewind.web.guard import Caller, rules
from tradewind.web.permitted import visible

Handler = TypeVar("Handler", bound=Callable[..., Any])

DAG = "/dags/{dag_id}"
RUN = DAG + "/dagRuns/{dag_run_id}"
INSTANCE = RUN + "/taskInstances/{task_id}"
MAPPED = INSTANCE + "/{map_index:index}"

_MAX_VALUES = 100_000  # in a body. Each is parsed and validated on the event loop, while every other caller waits.


class _Index(StringConvertor):
    """Any segment but the words that can also follow a task's id, so that the order of routes does not matter."""

    regex = r"(?!(?:dependencies|dry_run|links|listMapped|logs|setNote|tries|xcomEntries)\b)[^/]+"


register_url_convertor("index", _Index())


class Both:
    """Puts one handler in both versions of the API."""

    def __init__(self) -> None:
        self.v1, self.v2 = strict_router(), strict_router()

    def __call__(self, method: str, path: str, **options: Any) -> Callable[[Handler], Handler]:
        def add(handler: Handler) -> Handler:
            for router in (self.v1, self.v2):
                router.add_api_route(path, handler, methods=[method], **options)
            return handler

        return add


def strict_router() -> APIRouter:
    return APIRouter(dependencies=[Depends(_refuse_unknown)], route_class=CarefulRoute)


class CarefulRoute(APIRoute):
    """FastAPI parses a body before it runs any dependency, so for any caller and at any cost."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()

        async def checked(request: Request) -> Response:
            for rule in rules(self.dependant):
                await rule(request)
            if _count_values(await request.body()) > _MAX_VALUES:
                raise HTTPException(413, f"The body has more than {_MAX_VALUES:,} JSON values. Send it in parts.")
            try:
                return await handler(request)
            except HttpError as error:
                if isinstance(error.__cause__, RecursionError):
                    raise HTTPException(400, f"The body {TOO_DEEP}. Flatten it.") from None
                raise

        return checked if self.body_field else handler


def _count_values(json: bytes) -> int:
    """Near enough, and without parsing."""
    unescaped = json.replace(b"\\\\", b"").replace(b'\\"', b"")
    outside_strings = b"".join(unescaped.split(b'"', 4 * _MAX_VALUES)[::2])  # a value and its key have four quotes
    return sum(map(outside_strings.count, b",[{"))


async def _refuse_unknown(request: Request) -> None:
    """FastAPI ignores a query parameter that is not declared, unless a model takes them all."""
    dependant = request.scope["route"].dependant
    if any(isinstance(each.call, WholeQuery) for each in dependant.dependencies):
        return
    declared = dependant.query_params
    if any(isinstance(kind := each.field_info.annotation, type) and issubclass(kind, BaseModel) for each in declared):
        return
    for name in request.query_params.keys() - {each.name for each in declared}:
        fault = {"type": "extra_forbidden", "loc": ("query", name), "msg": "Extra inputs are not permitted"}
        raise RequestValidationError([fault])


class WholeQuery:
    """A query string, validated in one step. FastAPI spends 1 ms of each request on a model with 40 fields."""

    def __init__(self, model: type[BaseModel]) -> None:
        self._model = model
        schema = model.model_json_schema()
        definitions, fields = schema.get("$defs", {}), schema["properties"]
        self._lists = {name for name, field in fields.items() if field.get("type") == "array"}
        for name in self._lists:
            if reference := fields[name]["items"].get("$ref"):
                fields[name]["items"] = definitions[reference.rpartition("/")[2]]
        self.openapi = {"parameters": [{"name": name, "in": "query", "schema": each} for name, each in fields.items()]}

    async def __call__(self, request: Request) -> Any:
        given = request.query_params
        try:
            return self._model.model_validate(
                {name: given.getlist(name) if name in self._lists else given[name] for name in given}
            )
        except ValidationError as error:
            raise RequestValidationError(
                [{**each, "loc": ("query", *each["loc"])} for each in error.errors()]
            ) from None


def scope(caller: Caller, db: Db, dag_id: str, run_id: str = EVERY) -> list[Filter]:
    """Keeps a list to what its path names, which must exist, and to what the caller may read."""
    if dag_id == EVERY:
        return visible(caller) + ([] if run_id == EVERY else [Filter("run_id", "eq", run_id)])
    if run_id != EVERY:
        return [Filter("id", "eq", lookup.run(db, dag_id, run_id).pk)]
    lookup.require_dag(db, dag_id)
    return [Filter("dag_id", "eq", dag_id)]


def transaction(caller: Caller, dry_run: bool, event: str, **facts: Any) -> AbstractContextManager[Db]:
    return caller.store.read() if dry_run else caller.write(event, **facts)


def wants_text(caller: Caller, accept: str) -> bool:
    """Where either will do, version 1 gives text and version 2 gives JSON."""
    return "application/json" not in accept and ("text/" in accept or (caller.version == 1 and "*/*" in accept))
