"""What the store holds, and what that allows, worked out without the engine."""

from collections import Counter
from collections.abc import Container
from datetime import datetime
from functools import cached_property, lru_cache
from sqlite3 import Connection
from typing import Any

from sqlalchemy import Dialect, Select, select

from tradewind.model.records import UNMAPPED, Backfill, DagRecord, Pool, Run, TaskInstance
from tradewind.model.spec import AssetRef, TaskSpec
from tradewind.model.states import ACTIVE, FINISHED, RunState, RunType, TaskState
from tradewind.store import tables

Key = tuple[int, str, int]
Limit = tuple[Any, ...]  # its kind, and which one of that kind

SUCCESS, FAILED, SKIPPED = TaskState.SUCCESS, TaskState.FAILED, TaskState.SKIPPED
_BAD = {FAILED, TaskState.UPSTREAM_FAILED}

# Whether a task may run, given the set of its parents' states.
_ALLOWS = {
    "all_success": lambda states: states <= {SUCCESS, TaskState.REMOVED},
    "all_failed": lambda states: states <= _BAD | {TaskState.REMOVED},
    "all_skipped": lambda states: states <= {SKIPPED, TaskState.REMOVED},
    "all_done": lambda states: states <= FINISHED,
    "all_done_setup_success": lambda states: states <= FINISHED,
    "all_done_min_one_success": lambda states: states <= FINISHED - {SKIPPED} and SUCCESS in states,
    "one_success": lambda states: SUCCESS in states,
    "one_failed": lambda states: bool(states & _BAD),
    "one_done": lambda states: bool(states & {SUCCESS, FAILED}),
    "none_failed": lambda states: states <= FINISHED - _BAD,
    "none_failed_min_one_success": lambda states: states <= FINISHED - _BAD and SUCCESS in states,
    "none_failed_or_skipped": lambda states: states <= FINISHED - _BAD and SUCCESS in states,
    "none_skipped": lambda states: states <= FINISHED - {SKIPPED},
    "always": lambda _: True,
    "dummy": lambda _: True,
}


class Camera:
    """Reads on the driver and decodes each distinct row once, as it is used after every step."""

    def __init__(self, connection: Connection, dialect: Dialect) -> None:
        def reader(kind: Any, query: Select) -> Any:
            sql = str(query.compile(dialect=dialect))
            columns = [
                (column.name, column.type.dialect_impl(dialect).result_processor(dialect, None))
                for column in query.selected_columns
            ]
            columns = [(name, read and lru_cache(64)(read)) for name, read in columns]

            @lru_cache(2048)
            def decode(row: tuple[Any, ...]) -> Any:
                fields = zip(columns, row, strict=True)
                return kind(**{name: read(value) if read else value for (name, read), value in fields})

            return lambda: list(map(decode, connection.execute(sql)))

        def records(kind: Any, *sources: Any) -> Select:
            return select(
                *(next(each.c[name] for each in sources if name in each.c) for name in kind.__struct_fields__)
            )

        dag, version = tables.dag, tables.version
        current = (version.c.dag_id == dag.c.dag_id) & (version.c.number == dag.c.version)
        self.dags = reader(DagRecord, records(DagRecord, dag, version).where(current))
        self.runs = reader(Run, records(Run, tables.run))
        self.tasks = reader(TaskInstance, records(TaskInstance, tables.task))
        self.pools = reader(Pool, records(Pool, tables.pool))
        self.backfills = reader(Backfill, records(Backfill, tables.backfill))
        self.deliveries = reader(dict, select(tables.asset_delivery))
        self.events = reader(dict, select(tables.asset_event.c.id))
        self.callbacks = reader(dict, select(tables.outbox.c.id))


class Picture:
    """The store at one moment. Its records are shared with other pictures, and must not be changed."""

    def __init__(self, camera: Camera, parallelism: int) -> None:
        self.parallelism = parallelism
        self.dags: dict[str, DagRecord] = {each.spec.dag_id: each for each in camera.dags()}
        self.runs: dict[int, Run] = {each.pk: each for each in camera.runs()}
        self.tasks: dict[Key, TaskInstance] = {
            (each.run, each.task_id, each.map_index): each for each in camera.tasks()
        }
        self.pools: dict[str, Pool] = {each.name: each for each in camera.pools()}
        self.backfills: dict[int, Backfill] = {each.id: each for each in camera.backfills()}
        self.deliveries: list[dict[str, Any]] = camera.deliveries()
        self.events = len(camera.events())
        self.launches = {each.launch: each for each in self.tasks.values() if each.launch}
        self.of_run: dict[int, list[TaskInstance]] = {pk: [] for pk in self.runs}
        for each in self.tasks.values():
            self.of_run[each.run].append(each)

    def spec(self, task: TaskInstance) -> TaskSpec | None:
        return next((each for each in self.dag_of(task).spec.tasks if each.task_id == task.task_id), None)

    def dag_of(self, task: TaskInstance) -> DagRecord:
        return self.dags[self.runs[task.run].dag_id]

    def states(self, pk: int, task_id: str) -> dict[int, TaskState]:
        return {each.map_index: each.state for each in self.of_run[pk] if each.task_id == task_id}

    def has_process(self, run: Run) -> bool:
        return any(each.launch for each in self.of_run[run.pk])

    def assets(self, dag_id: str, consumed_by: int | None) -> set[AssetRef]:
        return {row["asset"] for row in self.deliveries if (row["dag_id"], row["run"]) == (dag_id, consumed_by)}

    def needs(self, task: TaskInstance, pool_name: str) -> list[tuple[Limit, int, int | None]]:
        """Each limit, with the slots that the instance takes of it and its size."""
        dag, spec = self.dag_of(task).spec, self.spec(task) or TaskSpec(task_id=task.task_id, operator="")
        pool = self.pools.get(pool_name) or Pool(pool_name, 0)
        return [
            (("parallelism",), 1, self.parallelism),
            (("max_active_tasks", task.run if dag.max_active_tasks_per_run else dag.dag_id), 1, dag.max_active_tasks),
            (("max_active_tis_per_dag", dag.dag_id, task.task_id), 1, spec.max_active_tis_per_dag),
            (("max_active_tis_per_dagrun", task.run, task.task_id), 1, spec.max_active_tis_per_dagrun),
            (("pool", pool_name), spec.pool_slots, None if pool.slots < 0 else pool.slots),
        ]

    @cached_property
    def used(self) -> Counter[Limit]:
        used = Counter[Limit]()
        for task in self.tasks.values():
            if task.launch or task.state is TaskState.DEFERRED:
                for limit, slots, _ in self.needs(task, task.pool):
                    used[limit] += slots if task.launch or self._counts_deferred(task, limit[0]) else 0
        return used

    def _counts_deferred(self, task: TaskInstance, kind: str) -> bool:
        if kind == "pool":
            return task.pool in self.pools and self.pools[task.pool].include_deferred
        return kind.startswith("max_active_tis") and self.dag_of(task).spec.deferred_tis_are_active

    def places(self, run: Run) -> tuple[int, int]:
        """How many runs have a place under the `max_active_runs` that applies to this one, and how many may."""

        def owner(each: Run) -> Backfill | None:
            return backfill if (backfill := self.backfills.get(each.backfill)) and backfill.max_active_runs else None

        rivals = [each for each in self.runs.values() if each.dag_id == run.dag_id and owner(each) is owner(run)]
        taken = sum(each.state is RunState.RUNNING or self.has_process(each) for each in rivals)
        return taken, (owner(run) or self.dags[run.dag_id].spec).max_active_runs

    def room(self, dag_id: str, now: datetime) -> int:
        """For how many more runs of its own making."""
        own = (each for each in self.runs.values() if each.dag_id == dag_id and each.backfill is None)
        dag, active = self.dags[dag_id], sum(each.state in ACTIVE and each.run_after <= now for each in own)
        return 0 if dag.paused or dag.broken else dag.spec.max_active_runs - active

    def parents_allow(self, task: TaskInstance) -> bool:
        spec, only = self.spec(task), self.runs[task.run].only_tasks
        groups = {each.task_id: each.mapped_group for each in self.dag_of(task).spec.tasks}
        seen = set()
        for parent in (each for each in spec.upstream if only is None or each in only):
            states = self.states(task.run, parent)
            if spec.mapped_group and groups[parent] == spec.mapped_group:
                lacking = SKIPPED if states and FINISHED.issuperset(states.values()) else TaskState.NONE
                seen.add(states.get(task.map_index) or states.get(UNMAPPED) or lacking)
            else:
                seen.update(states.values())
        return not seen or _ALLOWS[spec.trigger_rule](seen)

    def past_allows(self, task: TaskInstance, among: Container[int] | None = None) -> bool:
        return self._past(task, among)[1] <= FINISHED - _BAD

    def held_for_good(self, task: TaskInstance) -> bool:
        """Whether it depends on something in the previous run that will not come right by itself."""
        previous, states = self._past(task)
        return not self.past_allows(task) and (previous.state not in ACTIVE or bool(states & _BAD))

    def _past(self, task: TaskInstance, among: Container[int] | None = None) -> tuple[Run | None, set[TaskState]]:
        """The previous run, and the states in it that the instance depends on."""
        run, spec, dag = self.runs[task.run], self.spec(task), self.dag_of(task).spec
        if not spec.depends_on_past or run.ignore_past:
            return None, set()
        earlier = [
            each
            for each in self.runs.values()
            if each.dag_id == run.dag_id and each.date < run.date and (among is None or each.pk in among)
            if each.run_type is not RunType.MANUAL or not dag.window.catchup
        ]
        if not (previous := max(earlier, key=lambda each: each.date, default=None)):
            return None, set()
        if not self.states(previous.pk, task.task_id):
            return previous, {TaskState.NONE} if previous.state is RunState.QUEUED else set()
        children = [each.task_id for each in dag.tasks if spec.wait_for_downstream and task.task_id in each.upstream]
        names = (task.task_id, *children)
        return previous, {state for name in names for state in self.states(previous.pk, name).values()}

    def ruled_out(self, task: TaskInstance) -> bool:
        """Whether a branch among its parents has chosen against it."""
        spec = self.spec(task)
        return any(
            each.state is SUCCESS and task.task_id in (each.skips or ()) and each.task_id in spec.upstream
            for each in self.of_run[task.run]
            if each.map_index in (UNMAPPED, task.map_index) or spec.expand is None
        )
