from collections import Counter

from tradewind.model.errors import ConflictError, UserError
from tradewind.model.records import Pool
from tradewind.model.spec import DEFAULT_POOL
from tradewind.model.states import TaskState
from tradewind.service import lookup
from tradewind.store import dags, pools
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


def create(db: Db, pool: Pool) -> None:
    if pools.get(db, pool.name):
        raise ConflictError(f"Pool {pool.name!r} exists already. Change that one, or choose another name.")
    put(db, pool)


def delete(db: Db, name: str) -> Pool:
    if name == DEFAULT_POOL:
        raise UserError(f"{DEFAULT_POOL} cannot be deleted: every task that names no pool is in it.")
    pool = get(db, name)
    pools.remove(db, name)
    return pool


def occupied(pool: Pool, use: Counter[tuple[str, TaskState]]) -> int:
    holding = [TaskState.RUNNING, TaskState.QUEUED, TaskState.RESTARTING]
    return sum(use[pool.name, state] for state in holding) + use[pool.name, TaskState.DEFERRED] * pool.include_deferred


def slots_in_use(db: Db) -> Counter[tuple[str, TaskState]]:
    """The slots that task instances hold or wait for, by pool and state."""
    slots: Counter[tuple[str, TaskState]] = Counter()
    sizes: dict[str, dict[str, int]] = {}
    for dag_id, task_id, pool, state, count in pools.claims(db):
        if dag_id not in sizes:
            record = dags.get(db, dag_id)
            sizes[dag_id] = {task.task_id: task.pool_slots for task in record.spec.tasks} if record else {}
        slots[pool, state] += count * sizes[dag_id].get(task_id, 1)
    return slots
