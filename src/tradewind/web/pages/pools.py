"""Pools, and how full they are."""

from typing import Annotated

from fastapi import Depends, Response
from msgspec.structs import asdict

from tradewind.model.access import CREATE, EDIT, READ
from tradewind.model.errors import UserError
from tradewind.model.records import Pool
from tradewind.model.spec import DEFAULT_POOL
from tradewind.service import pools
from tradewind.store import pools as stored
from tradewind.web.guard import Caller, needs
from tradewind.web.pages import editing
from tradewind.web.pages.editing import Field, Flag, typed
from tradewind.web.pages.kit import Paging, done, page_router, render
from tradewind.web.pages.narrowing import cut, matches

router = page_router()
editing.add_deletion(
    router, "pool", "Tasks that name a missing pool wait until it exists.", lambda _, db, name: pools.delete(db, name)
)

Creator = Annotated[Caller, needs(CREATE, "Pools")]
Editor = Annotated[Caller, needs(EDIT, "Pools")]


def _entered(name: Field = "", slots: Field = "", description: Field = "", include_deferred: Flag = False) -> Pool:
    try:
        return Pool(name, int(slots), typed(description) or None, include_deferred)
    except ValueError:
        raise UserError(f"A pool cannot have {slots!r} slots. Give a whole number, or -1 for no limit.") from None


Entered = Annotated[Pool, Depends(_entered)]


@router.get("/pools")
def list_pools(
    caller: Annotated[Caller, needs(READ, "Pools")], paging: Annotated[Paging, Depends()], q: str = ""
) -> Response:
    with caller.store.read() as db:
        found = [pool for pool in stored.every(db) if matches(q, pool.name, pool.description)]
        use = pools.slots_in_use(db)
    rows = [(pool, pools.occupied(pool, use)) for pool in cut(found, paging)]
    return render(caller, "pools.html", rows=rows, use=use, total=len(found), paging=paging, default=DEFAULT_POOL)


@router.get("/pools/new")
def new_form(caller: Creator) -> Response:
    return render(caller, "pool_form.html", pool=Pool("", 1))


@router.post("/pools/new")
def create(caller: Creator, pool: Entered) -> Response:
    pool.name = pool.name.strip()
    with caller.write("post_pool", name=pool.name, slots=pool.slots) as db:
        pools.create(db, pool)
    return done(f"Added {pool.name}.")


@router.get("/pools/edit")
def edit_form(caller: Editor, name: str = "") -> Response:
    caller.require(READ, "Pools")
    with caller.store.read() as db:
        return render(caller, "pool_form.html", pool=pools.get(db, name))


@router.post("/pools/edit")
def edit(caller: Editor, pool: Entered) -> Response:
    with caller.write("patch_pool", **asdict(pool)) as db:
        pools.get(db, pool.name)
        pools.put(db, pool)
    return done(f"Saved {pool.name}.")
