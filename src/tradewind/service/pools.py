from tradewind.model.errors import ConflictError, UserError
from tradewind.model.records import Pool
from tradewind.model.spec import DEFAULT_POOL
from tradewind.service import lookup
from tradewind.store import pools
from tradewind.store.database import Db

_MAX_SLOTS = 2**31 - 1


def get(db: Db, name: str) -> Pool:
    if pool := pools.get(db, name):
        return pool
    raise lookup.not_found(f"There is no pool {name!r}.", name, (each.name for each in pools.every(db)))


def put(db: Db, pool: Pool) -> None:
    lookup.check_name("the name of a pool", pool.name)
    if not -1 <= pool.slots <= _MAX_SLOTS:
        raise UserError(f"Pool {pool.name!r} cannot have {pool.slots} slots. Give 0 or more, or -1 for no limit.")
    pools.put(db, pool)


def delete(db: Db, name: str) -> Pool:
    if name == DEFAULT_POOL:
        raise ConflictError(f"{DEFAULT_POOL} cannot be deleted: every task that names no pool is in it.")
    pool = get(db, name)
    pools.remove(db, name)
    return pool
