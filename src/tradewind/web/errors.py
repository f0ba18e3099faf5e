"""Errors as replies, in the shape of the API version that was called."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any, Literal
from urllib.parse import quote, urlencode

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from msgspec import json
from sqlalchemy.exc import OperationalError
from starlette.exceptions import HTTPException
from starlette.types import Scope

from tradewind.model.access import READ
from tradewind.model.errors import ConflictError, NotFoundError, UserError

_MAX_FAULTS = 20


def route_path(scope: Scope) -> str:
    """The path without the site's prefix, which a proxy may or may not have taken off."""
    path: str = scope["path"]
    prefix = scope.get("root_path", "")
    return path.removeprefix(prefix) if path.startswith(f"{prefix}/") else path


def api_version(scope: Scope) -> Literal[1, 2]:
    return 1 if route_path(scope).startswith("/api/v1/") else 2


def _is_for_people(scope: Scope) -> bool:
    return not route_path(scope).startswith(("/api/", "/auth/", "/execution/", "/metrics"))


def _is_navigation(request: Request) -> bool:
    return _is_for_people(request.scope) and "text/html" in request.headers.get("accept", "")


def reply(scope: Scope, status: int, detail: Any, headers: Mapping[str, str] | None = None) -> Response:
    if status >= 400 and _is_navigation(request := Request(scope)):
        page: Response = request.app.state.error_page(request, status, detail)
        return page
    if api_version(scope) == 1:
        problem = {"detail": detail, "status": status, "title": HTTPStatus(status).phrase, "type": "about:blank"}
        return Response(json.encode(problem), status, headers, "application/problem+json")
    return Response(json.encode({"detail": detail}), status, headers, "application/json")


def status_of(error: UserError) -> int:
    return 404 if isinstance(error, NotFoundError) else 409 if isinstance(error, ConflictError) else 400


def install(app: FastAPI) -> None:
    @app.exception_handler(UserError)
    async def refused(request: Request, error: UserError) -> Response:
        text = _text(error)
        if text.startswith("There is no DAG") and request.state.caller.dags(READ) is not None:
            text = text.partition(" Did you mean")[0]
        return reply(request.scope, status_of(error), text)

    @app.exception_handler(HTTPException)
    async def http(request: Request, error: HTTPException) -> Response:
        path, prefix = route_path(request.scope), request.scope["root_path"]
        # A script goes to the login page by itself.
        fetched = "x-requested-with" in request.headers or request.headers.get("accept") == "text/event-stream"
        if error.status_code == 401 and request.method == "GET" and _is_for_people(request.scope) and not fetched:
            back = f"{prefix}{quote(path)}?{request.scope['query_string'].decode('latin-1')}".removesuffix("?")
            return RedirectResponse(f"{prefix}/login?{urlencode({'next': back})}", 303)
        return reply(request.scope, error.status_code, error.detail, error.headers)

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        faults = [_fault(each) for each in error.errors()[:_MAX_FAULTS]]
        if api_version(request.scope) == 2 and not _is_for_people(request.scope):
            return reply(request.scope, 422, faults)
        lines = (f"{'.'.join(each['loc'][1:] or each['loc'])}: {each['msg']}" for each in faults)
        return reply(request.scope, 400, "; ".join(lines))

    @app.exception_handler(UnicodeEncodeError)
    async def half_a_character(request: Request, _: UnicodeEncodeError) -> Response:
        return reply(request.scope, 400, "The request has text with half of a surrogate pair. Send valid Unicode.")

    @app.exception_handler(OperationalError)
    async def unavailable(request: Request, error: OperationalError) -> Response:
        return reply(request.scope, 503, f"The database cannot be used: {error.orig}. Try again.")

    @app.exception_handler(Exception)
    async def bug(request: Request, _: Exception) -> Response:
        return reply(request.scope, 500, "The server failed. Its log has the cause.")


def _fault(error: Mapping[str, Any]) -> dict[str, Any]:
    """The input is left out: it may be a password."""
    where, message = error["loc"], error["msg"]
    if error["type"] == "json_invalid":
        where, message = ["body"], f"It is not JSON. {error['ctx']['error']}, after {where[1]} characters"
    elif isinstance(error.get("input"), bytes):
        message = "Send JSON, with the header Content-Type: application/json"
    return {"type": error["type"], "loc": [_text(part) for part in where], "msg": _text(message)}


def _text(value: object) -> str:
    return str(value).encode(errors="backslashreplace").decode()
