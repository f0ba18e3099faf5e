"""Random DAGs, outcomes and interference. The simulation checks its invariants after each step."""

import os
from contextlib import suppress
from datetime import timedelta
from random import Random

import pytest
from msgspec.structs import replace

from tests.engine.simulation import day, deferred, task
from tradewind.model.errors import UserError
from tradewind.model.jobs import Died, Done, Fired, Launch, NotStarted, Outcome, Watch
from tradewind.model.records import Pool
from tradewind.model.schedules import Interval, Slot, Window
from tradewind.model.spec import Combined, DagSpec, length_of
from tradewind.model.states import ACTIVE, FINISHED, RunState, TaskState, TriggerRule
from tradewind.service import backfills
from tradewind.service import runs as run_service
from tradewind.service import tasks as task_service
from tradewind.store import dags, pools

SEEDS = range(*map(int, os.environ.get("SIMULATION_SEEDS", "0:12").split(":")))
DAG_IDS = ("one", "two")
POOLS = ("default_pool", "small", "large")
INTERFERENCES = (
    *["clear"] * 3,
    "mark",
    "mark run",
    "trigger",
    "backfill",
    "delete",
    "edit",
    "pool",
    "pause",
    "restart",
)


def random_tasks(random):
    specs, group = [], None
    for task_id in (f"t{number}" for number in range(9) if number == 0 or random.random() < 0.8):
        outside = [each.task_id for each in specs if not group or each.mapped_group != group[0]]
        upstream = {each.task_id for each in specs[-4:] if random.random() < 0.4}
        over = random.sample(outside, min(len(outside), random.choice([0, 1, 1, 1, 2])))
        length = Combined(random.choice(["sum", "min"]), tuple(over)) if over else random.randint(0, 3)
        if group and random.random() < 0.7:
            expand = group[1]
            upstream.add(specs[-1].task_id)
        elif random.random() < 0.4:
            expand, group = length, (f"group of {task_id}", length) if random.random() < 0.6 else None
            upstream.update(over)
        else:
            expand = group = None
        specs.append(
            task(
                task_id,
                *sorted(upstream),
                trigger_rule=random.choice(
                    [TriggerRule.ALL_SUCCESS, TriggerRule.ALL_DONE, *random.choices([*TriggerRule])]
                ),
                expand=expand,
                mapped_group=group and group[0],
                retries=random.choice([0, 0, 2]),
                retry_delay=random.choice([0, 30]),
                depends_on_past=(past := random.random() < 0.08),
                wait_for_downstream=past and random.random() < 0.5,
                pool=random.choice(POOLS),
                pool_slots=random.choice([1, 1, 2]),
                priority=random.randint(1, 3),
                max_active_tis_per_dag=random.choice([None, None, 1, 2]),
                max_active_tis_per_dagrun=random.choice([None, None, 1]),
                empty=random.random() < 0.1,
                has_failure_callbacks=random.random() < 0.2,
            )
        )
    return tuple(specs)


def random_dag(random, dag_id):
    return DagSpec(
        dag_id=dag_id,
        tasks=random_tasks(random),
        window=Window(catchup=False),
        max_active_runs=random.randint(1, 3),
        max_active_tasks=random.randint(1, 5),
        max_active_tasks_per_run=random.random() < 0.5,
        deferred_tis_are_active=random.random() < 0.5,
        max_map_length=8,
        dagrun_timeout=random.choice([None, None, 200]),
        fail_fast=random.random() < 0.1,
        has_failure_callback=True,
        paused_at_creation=False,
    )


def random_result(random, sim, work):
    if isinstance(work, Watch):
        return random.choice([Fired("1"), Fired(error="broken"), Died("killed")])
    if not isinstance(work, Launch):
        return Done()
    specs = sim.engine.dag(work.run.dag_id).spec.tasks
    children = [each.task_id for each in specs if work.task.task_id in each.upstream]
    if random.random() < 0.7:
        skips = tuple(each for each in children if random.random() < 0.1)
        length = random.randint(0, 4) if work.task.map_index < 0 else 1
        return Outcome(TaskState.SUCCESS, map_length=length, skips=skips or None)
    soon = sim.time + timedelta(seconds=20)
    return random.choice(
        [
            Outcome(TaskState.FAILED),
            Outcome(TaskState.SKIPPED),
            Outcome(TaskState.UP_FOR_RESCHEDULE, wake_at=soon),
            deferred(timeout_at=random.choice([None, soon])),
            Died("killed"),
            NotStarted("lost"),
        ]
    )


def interfere(random, sim):
    dag_id = random.choice(DAG_IDS)
    spec, run = sim.read(dags.get, dag_id).spec, random.choice(sim.runs(dag_id))
    task_id, index = random.choice(spec.tasks).task_id, random.choice([None, None, 0, 1])
    match random.choice(INTERFERENCES):
        case "clear":
            selection = task_service.Selection(task_ids=[task_id], map_index=index, downstream=random.random() < 0.6)
            sim.write(task_service.clear, [run], selection)
        case "mark":
            sim.write(task_service.mark, run, task_id, index, random.choice(task_service.MARKS))
        case "mark run":
            sim.write(run_service.mark, run, random.choice([RunState.FAILED, RunState.SUCCESS, RunState.QUEUED]))
        case "trigger":
            sim.write(run_service.trigger, dag_id, logical_date=day(random.randint(1, 6)))
        case "backfill":
            part = random.choice([None, backfills.part_of(spec, [task_id], upstream=random.random() < 0.5)])
            request = backfills.Request(
                dag_id=dag_id,
                from_date=day(1),
                to_date=day(2),
                only_tasks=part,
                max_active_runs=random.choice([None, 1]),
            )
            sim.write(backfills.start, request, [Slot(Interval(day(n), day(n + 1)), day(n + 1)) for n in (1, 2)])
        case "delete" if len(sim.runs(dag_id)) > 1:
            sim.write(run_service.delete, run)
        case "edit":
            sim.put(replace(spec, tasks=random_tasks(random)))
        case "pool":
            sim.write(pools.put, Pool("small", random.randint(0, 3), include_deferred=random.random() < 0.5))
        case "pause":
            sim.write(dags.set_paused, dag_id, random.random() < 0.3)
        case "restart":
            sim.forget()


def carry_on(random, sim):
    known = set(sim.jobs)
    sim.time += timedelta(seconds=random.choice([0.01, 0.01, 15]))
    sim.settle()
    for launch in (job.work for job in sim.out(Launch) if job.id not in known):
        specs = {each.task_id: each for each in sim.engine.dag(launch.run.dag_id).spec.tasks}
        expand = specs[launch.task.task_id].expand
        assert launch.task.map_index in ([-1] if expand is None else range(length_of(expand, launch.lengths)))
    for job in [job for job in sim.jobs.values() if random.random() < 0.5]:
        sim.report(job.id, random_result(random, sim, job.work))


@pytest.mark.parametrize("seed", SEEDS)
def test_whatever_happens_limits_hold_and_every_run_ends(sim, seed):
    random = Random(seed)
    sim.parallelism = random.randint(1, 8)
    sim.pool("small", 2)
    sim.pool("large", 4, include_deferred=True)
    for dag_id in DAG_IDS:
        sim.put(random_dag(random, dag_id))
        for number in (2, 4):
            sim.trigger(number, dag_id)

    for _ in range(40):
        while random.random() < 0.4:
            with suppress(UserError):  # such as an index or a date that is not to be had
                interfere(random, sim)
        carry_on(random, sim)

    # Take away what may rightly hold a run for ever.
    sim.write(pools.put, Pool("small", 2))
    for dag_id in DAG_IDS:
        spec = sim.read(dags.get, dag_id).spec
        sim.put(replace(spec, tasks=tuple(replace(each, depends_on_past=False) for each in spec.tasks)))
        sim.write(dags.set_paused, dag_id, False)
    while any(run.state in ACTIVE for dag_id in DAG_IDS for run in sim.runs(dag_id)):
        carry_on(random, sim)
    assert "all_tasks_deadlocked" not in [callback.reason for callback in sim.callbacks]
    for run in (run for dag_id in DAG_IDS for run in sim.runs(dag_id)):
        assert set(sim.states(run).values()) <= FINISHED
