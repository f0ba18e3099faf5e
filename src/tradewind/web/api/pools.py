from collections import Counter
from typing import Annotated, Any

from fastapi import Query, Response
from msgspec.structs import asdict, replace
from pydantic import AliasChoices, Field, StrictInt

from tradewind.model.access import CREATE, DELETE, EDIT, READ
from tradewind.model.records import Pool
from tradewind.model.states import TaskState
from tradewind.service import pools
from tradewind.store import pools as stored
from tradewind.store.database import Db
from tradewind.web.api import bulk
from tradewind.web.api.common import Input, Masked, Name, Page, Text, Unsupported, no_content, reply
from tradewind.web.api.routing import strict_router
from tradewind.web.api.short_lists import listed
from tradewind.web.guard import Caller, needs

v1, v2 = strict_router(), strict_router()

_ONE = "/pools/{pool_name:path}"


class PoolQuery(Page):
    pool_name_pattern: Name | None = None
    pool_name_prefix_pattern: Name | None = None


class PoolChange(Input):
    name: Name | None = Field(None, validation_alias=AliasChoices("name", "pool"))
    slots: StrictInt | None = None
    description: Text | None = None
    include_deferred: bool | None = None
    team_name: Unsupported = None


class NewPool(PoolChange):
    name: Name
    slots: StrictInt


@v1.get("/pools")
@v2.get("/pools")
def get_pools(query: Annotated[PoolQuery, Query()], caller: Annotated[Caller, needs(READ, "Pools")]) -> Response:
    with caller.store.read() as db:
        use = pools.slots_in_use(db)
        views = [_view(caller, pool, use) for pool in stored.every(db)]
    return listed(caller, "pools", query, views, "name", "slots", id="name", pool="name", pool_name="name")


@v1.get(_ONE)
@v2.get(_ONE)
def get_pool(pool_name: Name, caller: Annotated[Caller, needs(READ, "Pools")]) -> Response:
    with caller.store.read() as db:
        return reply(_view(caller, pools.get(db, pool_name), pools.slots_in_use(db)))


@v1.post("/pools")
@v2.post("/pools", status_code=201)
def post_pool(body: NewPool, caller: Annotated[Caller, needs(CREATE, "Pools")]) -> Response:
    with caller.write("post_pool", name=body.name, slots=body.slots) as db:
        return reply(_view(caller, _create(db, body), pools.slots_in_use(db)), 200 if caller.version == 1 else 201)


@v1.patch(_ONE)
@v2.patch(_ONE)
def patch_pool(
    pool_name: Name, body: PoolChange, mask: Annotated[Masked, Query()], caller: Annotated[Caller, needs(EDIT, "Pools")]
) -> Response:
    with caller.store.write() as db:
        pool = _update(db, pool_name, body, mask)
        caller.record(db, "patch_pool", pool=pool_name, **asdict(pool))
        return reply(_view(caller, pool, pools.slots_in_use(db)))


@v1.delete(_ONE, status_code=204)
@v2.delete(_ONE, status_code=204)
def delete_pool(pool_name: Name, caller: Annotated[Caller, needs(DELETE, "Pools")]) -> Response:
    with caller.write("delete_pool", name=pool_name) as db:
        pools.delete(db, pool_name)
    return no_content()


@v2.patch("/pools")
def bulk_pools(body: bulk.Bulk[NewPool], caller: Annotated[Caller, needs(EDIT, "Pools")]) -> Response:
    return bulk.Kind("Pools", lambda each: each.name, stored.get, _create, _update, pools.delete).apply(caller, body)


def _create(db: Db, body: NewPool) -> Pool:
    pools.create(db, pool := Pool(body.name, body.slots, body.description, bool(body.include_deferred)))
    return pool


def _update(db: Db, name: str, body: PoolChange, mask: Masked) -> Pool:
    changes = mask.changes(body, Pool.__struct_fields__)
    # Only the description can be null. For the others, null is how generated clients leave a field alone.
    given = {field: value for field, value in changes.items() if value is not None or field == "description"}
    pool = replace(pools.get(db, name), **given)
    if pool.name == name:
        pools.put(db, pool)
    else:
        pools.create(db, pool)
        pools.delete(db, name)
    return pool


def _view(caller: Caller, pool: Pool, use: Counter[tuple[str, TaskState]]) -> dict[str, Any]:
    running, queued, deferred = (
        use[pool.name, state] for state in (TaskState.RUNNING, TaskState.QUEUED, TaskState.DEFERRED)
    )
    occupied = pools.occupied(pool, use)
    view = asdict(pool) | {
        "occupied_slots": occupied,
        "running_slots": running,
        "queued_slots": queued,
        "scheduled_slots": use[pool.name, TaskState.SCHEDULED],
        "deferred_slots": deferred,
        "open_slots": -1 if pool.slots == -1 else pool.slots - occupied,
    }
    return view if caller.version == 1 else view | {"team_name": None}
