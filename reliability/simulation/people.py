"""What users do, through the operations that the CLI and the server use. Each returns what it chose."""

from datetime import datetime
from hashlib import sha256
from random import Random
from typing import NamedTuple

from msgspec import msgpack
from msgspec.structs import replace

from reliability.simulation.clock import START
from reliability.simulation.generate import ASSETS, MINUTE, Size, random_tasks
from reliability.simulation.picture import Picture
from tradewind.model.errors import UserError
from tradewind.model.records import AssetUpdate, DagRecord, Pool, Run
from tradewind.model.schedules import Interval, Slot
from tradewind.model.spec import DagSpec
from tradewind.model.states import RunState
from tradewind.service import backfills, runs, tasks
from tradewind.store import assets, dags, pools
from tradewind.store.database import Db


class Whim(NamedTuple):
    random: Random
    size: Size
    remote: bool
    picture: Picture
    now: datetime

    def dag(self) -> DagRecord:
        return self.random.choice(sorted(self.picture.dags.items()))[1]

    def run(self) -> Run:
        if not self.picture.runs:
            raise UserError("There is no run yet.")
        return replace(self.random.choice([*self.picture.runs.values()][-4:]))

    def target(self) -> tuple[Run, str, int | None]:
        run = self.run()
        task = self.random.choice(self.picture.dags[run.dag_id].spec.tasks)
        return run, task.task_id, None if task.expand is None else self.random.choice([None, 0, 1])

    def date(self) -> datetime:
        return START + MINUTE * self.random.randint(-self.size.intervals - 2, 1)


def put(db: Db, spec: DagSpec, now: datetime) -> object:
    dags.put(db, f"{spec.dag_id}.py", spec, sha256(msgpack.encode(spec)).hexdigest(), "", now)
    return spec


def clear(db: Db, whim: Whim) -> object:
    run, task_id, index = whim.target()
    selection = tasks.Selection(task_ids=[task_id], map_index=index, downstream=whim.random.random() < 0.6)
    tasks.clear(db, [run], selection)
    return run.pk, task_id, index, selection.downstream


def clear_run(db: Db, whim: Whim) -> object:
    run, only_failed = whim.run(), whim.random.random() < 0.5
    tasks.clear_run(db, run, only_failed=only_failed)
    return run.pk, only_failed


def mark(db: Db, whim: Whim) -> object:
    (run, task_id, index), state = whim.target(), whim.random.choice(tasks.MARKS)
    tasks.mark(db, run, task_id, index, state)
    return run.pk, task_id, index, state


def mark_run(db: Db, whim: Whim) -> object:
    run, state = whim.run(), whim.random.choice([RunState.FAILED, RunState.SUCCESS, RunState.QUEUED])
    runs.mark(db, run, state)
    return run.pk, state


def delete_run(db: Db, whim: Whim) -> object:
    runs.delete(db, run := whim.run())
    return run.pk


def trigger(db: Db, whim: Whim) -> object:
    return runs.trigger(db, whim.dag().spec.dag_id, logical_date=whim.date()).run_id


def backfill(db: Db, whim: Whim) -> object:
    random, spec, first = whim.random, whim.dag().spec, whim.date()
    part = backfills.part_of(spec, [random.choice(spec.tasks).task_id], upstream=random.random() < 0.5)
    request = backfills.Request(
        dag_id=spec.dag_id,
        from_date=first,
        to_date=first + MINUTE,
        only_tasks=random.choice([None, None, part]),
        reprocess=random.choice([*backfills.Reprocess]),
        backwards=random.random() < 0.2,
        max_active_runs=random.choice([None, 1]),
    )
    backfills.start(db, request, [Slot(Interval(at, at + MINUTE), at + MINUTE) for at in (first, first + MINUTE)])
    return request


def hold_backfill(db: Db, whim: Whim) -> object:
    number, cancel = max(whim.picture.backfills, default=0), whim.random.random() < 0.4
    if cancel:
        backfills.cancel(db, number)
    else:
        backfills.set_paused(db, number, True)
    return number, cancel


def edit(db: Db, whim: Whim) -> object:
    spec = whim.dag().spec
    return put(db, replace(spec, tasks=random_tasks(whim.random, whim.size, spec.dag_id, remote=whim.remote)), whim.now)


def break_or_mend_file(db: Db, whim: Whim) -> object:
    if broken := [dag for dag in whim.picture.dags.values() if dag.broken]:
        return put(db, broken[0].spec, whim.now)
    dags.set_broken(db, path := whim.dag().path)
    return path


def pause_or_unpause(db: Db, whim: Whim) -> object:
    dag = next((dag for dag in whim.picture.dags.values() if dag.paused), None) or whim.dag()
    dags.set_paused(db, dag.spec.dag_id, not dag.paused)
    return dag.spec.dag_id, not dag.paused


def change_pool(db: Db, whim: Whim) -> object:
    pool = Pool("small", whim.random.randint(-1, 3), include_deferred=whim.random.random() < 0.5)
    pools.put(db, pool)
    return pool


def publish(db: Db, whim: Whim) -> object:
    assets.publish(db, AssetUpdate(asset := whim.random.choice(ASSETS)), whim.now)
    return asset


ACTIONS = (
    *(clear, clear, clear, clear_run, mark, mark, mark_run, delete_run, trigger, backfill, hold_backfill),
    *(edit, edit, break_or_mend_file, pause_or_unpause, change_pool, publish),
)
