"""The worker API. It knows no users: each call carries the tokens of the launches that it is about."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from fastapi import HTTPException, Request, Response
from msgspec import DecodeError, msgpack
from starlette.routing import Route

from tradewind.model.tickets import Inquiry, Updates
from tradewind.service import workers
from tradewind.store.database import Store

Body = TypeVar("Body", Updates, Inquiry)

_THREADS = ThreadPoolExecutor(16)  # of their own, so that slow pages cannot hold up a heartbeat
_NO_TOKEN = "This takes the token of a launch. If it came from a scheduler, that one belongs to another site."


async def health(_request: Request) -> Response:
    return Response()


async def updates(request: Request) -> Response:
    return await _serve(request, Updates, workers.exchange)


async def inquiries(request: Request) -> Response:
    return await _serve(request, Inquiry, workers.inquire)


async def _serve(request: Request, kind: type[Body], operation: Callable[[Store, Body], object]) -> Response:
    try:
        body = msgpack.decode(await request.body(), type=kind)
    except (DecodeError, UnicodeError, RecursionError) as error:
        raise HTTPException(401, f"Only a worker of this version of Tradewind may call this: {error}") from None
    try:
        answer = await asyncio.get_running_loop().run_in_executor(_THREADS, operation, request.app.state.store, body)
    except workers.ForeignTokenError:
        raise HTTPException(401, _NO_TOKEN) from None
    return Response(msgpack.encode(answer), media_type="application/msgpack")


# Starlette's own, as they have no parameters or permissions for FastAPI to spend time on.
routes = [
    Route("/execution/updates", updates, methods=["POST"]),
    Route("/execution/inquiries", inquiries, methods=["POST"]),
    Route("/execution/health", health),
]
