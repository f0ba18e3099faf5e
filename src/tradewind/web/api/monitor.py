"""Health and version, which anyone may ask for."""

from importlib import metadata
from typing import Annotated, Any

from fastapi import APIRouter, Response
from sqlalchemy.exc import DBAPIError

from tradewind.service.snapshot import living_leader
from tradewind.store import site
from tradewind.web.api.common import reply
from tradewind.web.guard import PUBLIC, Caller

v1, v2, root = (APIRouter() for _ in range(3))

_VERSION = metadata.version("tradewind")


@root.get("/health")
@v1.get("/health")
@v2.get("/monitor/health")
def get_health(caller: Annotated[Caller, PUBLIC]) -> Response:
    """The status is 200 whatever the body says."""
    try:
        with caller.store.read() as db:
            reachable, alive, heartbeat = True, living_leader(db) is not None, site.get(db).heartbeat
    except DBAPIError:
        reachable, alive, heartbeat = False, False, None
    health: dict[str, Any] = {"metadatabase": {"status": _status(reachable)}}
    for part in ("scheduler", "triggerer", "dag_processor"):  # the scheduler is all three
        health[part] = {"status": _status(alive), f"latest_{part}_heartbeat": heartbeat and heartbeat.isoformat()}
        if caller.version == 2:
            health[part]["detailed_status"] = "healthy" if alive else "down"
    return reply(health)


@v1.get("/version", dependencies=[PUBLIC])
@v2.get("/version", dependencies=[PUBLIC])
def get_version() -> Response:
    return reply({"version": _VERSION, "git_version": None})


def _status(healthy: bool) -> str:
    return "healthy" if healthy else "unhealthy"
