"""Random DAGs, and random ends for their jobs."""

from datetime import datetime, timedelta
from random import Random
from typing import NamedTuple

from reliability.simulation.clock import START
from reliability.simulation.processes import REMOTE
from tradewind.model.jobs import Died, Done, Fired, Job, Launch, NotStarted, Outcome, Result, Watch
from tradewind.model.records import AssetUpdate, Deferral
from tradewind.model.schedules import Cron, Every, Span, Unscheduled, Window
from tradewind.model.spec import AssetCondition, AssetRef, Combined, DagSpec, TaskSpec
from tradewind.model.states import TaskState, TriggerRule

MINUTE = timedelta(minutes=1)
ASSETS = (AssetRef("a", "s3://a"), AssetRef("b", "s3://b"))
PRODUCER, CONSUMER = "one", "two"
_RULES = [TriggerRule.ALL_SUCCESS] * 9 + [TriggerRule.ALL_DONE] * 5 + [*TriggerRule]


class Size(NamedTuple):
    rounds: int  # of actions and faults, before the calm
    tasks: int  # at most, in a DAG
    items: int  # at most, in a list that is mapped over
    intervals: int  # at most, in a schedule
    second_dag: float  # the chance of one


SHORT = Size(rounds=3, tasks=4, items=2, intervals=2, second_dag=0.25)
LONG = Size(rounds=60, tasks=9, items=4, intervals=8, second_dag=1)


def random_dag(random: Random, size: Size, dag_id: str, *, remote: bool) -> DagSpec:
    schedule, window, assets = Unscheduled(), Window(catchup=random.random() < 0.6), None
    if dag_id == CONSUMER and random.random() < 0.8:
        assets = AssetCondition(random.choice(["all", "any", "any"]), ASSETS)
    elif random.random() < 0.5:
        intervals = random.random() < 0.6
        # Steps that neither cover intervals nor catch up start from the present, and so not on the minute.
        steps = (intervals or window.catchup) and random.random() < 0.9
        schedule = Every(Span(60), intervals) if steps else Cron(("* * * * *",), intervals=intervals)
        earliest = START - MINUTE * random.randint(intervals, size.intervals)
        window = Window(earliest, earliest + MINUTE * random.randint(1, size.intervals) - MINUTE, window.catchup)
        if not window.catchup:
            window = Window(earliest, START + MINUTE * (size.intervals - 2), False)
    return DagSpec(
        dag_id=dag_id,
        tasks=random_tasks(random, size, dag_id, remote=remote),
        schedule=schedule,
        window=window,
        assets=assets,
        max_active_runs=random.randint(1, 3),
        max_active_tasks=random.randint(1, 5),
        max_active_tasks_per_run=random.random() < 0.5,
        deferred_tis_are_active=random.random() < 0.5,
        max_map_length=2 * size.items,
        dagrun_timeout=random.choice([None, None, None, 15 * size.tasks]),
        fail_fast=random.random() < 0.1,
        has_failure_callback=random.random() < 0.3,
        paused_at_creation=False,
    )


def random_tasks(random: Random, size: Size, dag_id: str, *, remote: bool) -> tuple[TaskSpec, ...]:
    specs: list[TaskSpec] = []
    group = None
    for task_id in (f"t{number}" for number in range(size.tasks) if number == 0 or random.random() < 0.7):
        outside = [each.task_id for each in specs if not group or each.mapped_group != group[0]]
        upstream = {each.task_id for each in specs[-4:] if random.random() < 0.45}
        over = random.sample(outside, min(len(outside), random.choice([0, 1, 1, 1, 2])))
        length = Combined(random.choice(["sum", "min"]), tuple(over)) if over else random.randint(0, size.items)
        if group and random.random() < 0.7:
            expand = group[1]
            upstream.add(specs[-1].task_id)
        elif random.random() < 0.3:
            expand, group = length, (f"group of {task_id}", length) if random.random() < 0.6 else None
            upstream.update(over)
        else:
            expand = group = None
        outlets = (random.choice(ASSETS),) if dag_id == PRODUCER and expand is None and random.random() < 0.25 else ()
        spec = TaskSpec(
            task_id=task_id,
            operator="Simulated",
            upstream=tuple(sorted(upstream)),
            trigger_rule=random.choice(_RULES),
            expand=expand,
            mapped_group=group and group[0],
            retries=random.choice([0, 1, 2]),
            retry_delay=random.choice([0, 20]),
            depends_on_past=(past := random.random() < 0.08),
            wait_for_downstream=past and random.random() < 0.5,
            pool=random.choice(["default_pool", "small", "large"]),
            pool_slots=random.choice([1, 1, 2]),
            priority=random.randint(1, 3),
            max_active_tis_per_dag=random.choice([None, None, None, 1, 2]),
            max_active_tis_per_dagrun=random.choice([None, None, None, 1]),
            executor=REMOTE if remote and random.random() < 0.5 else None,
            empty=not outlets and random.random() < 0.1,
            has_failure_callbacks=random.random() < 0.2,
            outlets=outlets,
        )
        specs.append(spec)
    return tuple(specs)


def random_result(random: Random, size: Size, job: Job, dag: DagSpec, now: datetime, mishaps: float) -> Result:
    """A task may turn out to be a branch, a sensor that reschedules itself, or one that defers."""
    if isinstance(job.work, Watch):
        return random.choice([Fired(error="broken"), Died("killed")]) if random.random() < mishaps else Fired("1")
    if not isinstance(job.work, Launch):
        return Done()
    task, soon = job.work.task, now + timedelta(seconds=20)
    if random.random() >= mishaps:
        children = [each.task_id for each in dag.tasks if task.task_id in each.upstream]
        outlets = [asset for each in dag.tasks if each.task_id == task.task_id for asset in each.outlets]
        return Outcome(
            TaskState.SUCCESS,
            map_length=random.randint(0, size.items) if task.map_index < 0 else 1,
            skips=tuple(each for each in children if random.random() < 0.1) or None,
            assets=tuple(map(AssetUpdate, outlets)),
        )
    watched = Deferral(method="resume", trigger="Trigger", timeout_at=random.choice([None, soon]))
    return random.choice(
        [
            Outcome(TaskState.FAILED),
            Outcome(TaskState.FAILED),
            Outcome(TaskState.SKIPPED),
            Outcome(TaskState.UP_FOR_RESCHEDULE, wake_at=soon),
            Outcome(TaskState.DEFERRED, deferral=watched),
            Outcome(TaskState.DEFERRED, deferral=Deferral(method="resume"), wake_at=soon),
            Died("killed"),
            NotStarted("lost"),
        ]
    )
