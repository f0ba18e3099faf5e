"""Telling open pages that the store has changed. They are told nothing else, and ask for what they show."""

import asyncio
from collections.abc import AsyncIterator, Callable
from datetime import UTC, datetime
from typing import Annotated

from fastapi import Response
from fastapi.responses import StreamingResponse
from sqlalchemy.exc import OperationalError

from tradewind.service.snapshot import LEASE
from tradewind.store.database import Store
from tradewind.store.site import Pulse
from tradewind.web.guard import LOGGED_IN, Caller
from tradewind.web.pages.kit import page_router

router = page_router()

_POLL = 0.04  # seconds. One row is read each time, however many pages are open, and none while none is.
_KEEP_ALIVE = 20  # seconds, well within what proxies allow a silent connection


class Changes:
    def __init__(self, store: Store) -> None:
        self.stopping: Callable[[], bool] = lambda: False
        self._pulse = Pulse(store)
        self._changed = asyncio.Event()
        self._listeners = 0
        self._watcher: asyncio.Task[None] | None = None

    def mark(self) -> str:
        """Differs after each change, and when the scheduler falls silent."""
        try:
            changes, heartbeat = self._pulse.read()
        except OperationalError:
            return "0-"
        return f"{changes}{'+' if heartbeat and datetime.now(UTC) - heartbeat < LEASE else '-'}"

    async def stream(self) -> AsyncIterator[str]:
        self._listeners += 1
        if self._watcher is None or self._watcher.done():
            self._watcher = asyncio.create_task(self._watch(self.mark()))
        try:
            while not self.stopping():
                changed = self._changed
                yield f"retry: 1000\ndata: {self.mark()}\n\n"
                try:
                    await asyncio.wait_for(changed.wait(), _KEEP_ALIVE)
                except TimeoutError:
                    continue
        finally:
            self._listeners -= 1

    async def _watch(self, seen: str) -> None:
        while self._listeners:
            await asyncio.sleep(_POLL)
            if (mark := self.mark()) != seen or self.stopping():
                self._changed.set()
                seen, self._changed = mark, asyncio.Event()


@router.get("/changes")
async def changes(caller: Annotated[Caller, LOGGED_IN]) -> Response:
    """A client that does not ask for a stream gets the present mark alone."""
    feed: Changes = caller.request.app.state.changes
    if "text/event-stream" not in caller.request.headers.get("accept", ""):
        return Response(feed.mark(), media_type="text/plain")
    return StreamingResponse(feed.stream(), media_type="text/event-stream", headers={"X-Accel-Buffering": "no"})
