"""Clearing and marking task instances. Each has a preview, which is also how it finds what to change."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache

from msgspec import structs

from tradewind.engine import transitions
from tradewind.engine.graph import Graph
from tradewind.model.errors import UserError
from tradewind.model.records import Run, TaskInstance
from tradewind.model.spec import DagSpec
from tradewind.model.states import ACTIVE, FAILURES, RunState, TaskState
from tradewind.service import lookup, relatives
from tradewind.service.relatives import Target
from tradewind.store import runs, tasks, xcoms
from tradewind.store.database import Db

MARKS = (TaskState.SUCCESS, TaskState.FAILED, TaskState.SKIPPED, TaskState.UPSTREAM_FAILED)


@dataclass(frozen=True, kw_only=True)
class Selection:
    """Which task instances of a run to clear."""

    task_ids: Collection[str] | None = None  # None for every task
    pattern: str | None = None  # only those whose ids contain a match for this regular expression
    map_index: int | None = None  # None for every instance of those tasks
    mapped: Collection[tuple[str, int]] = ()  # single instances to take as well, by task id and map index
    upstream: bool = False
    downstream: bool = False
    only_failed: bool = False
    only_running: bool = False  # with `only_failed`, those that are either
    subdags: bool = True  # a SubDagOperator brings the tasks of its SubDAG
    parent_dag: bool = True  # a task of a SubDAG brings the SubDagOperator, and what follows that

    def admits(self, state: TaskState) -> bool:
        if not self.only_failed and not self.only_running:
            return state is not TaskState.REMOVED
        return (self.only_failed and state in FAILURES) or (self.only_running and state is TaskState.RUNNING)


@dataclass(frozen=True)
class Touched:
    """Some instances of one run, as they were before the operation."""

    run: Run
    instances: list[TaskInstance]


@dataclass(frozen=True)
class Marking:
    marked: list[TaskInstance]
    cleared: list[TaskInstance]  # the descendants that get another chance


def preview_clear(db: Db, among: Iterable[Run], selection: Selection) -> list[Touched]:
    """What `clear` would touch, in these runs and in those of other DAGs that they lead to."""
    search = _Search(db, selection)
    for run in among:
        search.start_at(run)
    return [Touched(run, list(found.values())) for run, found in search.found.values() if found]


def clear(db: Db, among: Iterable[Run], selection: Selection, *, wake: bool = True) -> list[Touched]:
    """Without `wake`, a run that has ended stays so, and its cleared tasks wait until it is queued again."""
    touched = preview_clear(db, among, selection)
    _clear_all(db, touched, wake=wake)
    return touched


def preview_clear_run(db: Db, run: Run, *, only_failed: bool = False) -> list[Touched]:
    return preview_clear(db, [run], Selection(only_failed=only_failed, parent_dag=False))


def clear_run(db: Db, run: Run, *, only_failed: bool = False) -> list[Touched]:
    """Clear a run's tasks, and queue it again even if it has none to clear. `run` is brought up to date."""
    touched = preview_clear_run(db, run, only_failed=only_failed)
    _clear_all(db, touched)
    requeue(db, run)
    return touched


def requeue(db: Db, run: Run) -> None:
    """Have the scheduler take up a finished run again."""
    if run.state not in ACTIVE:
        run.state, run.queued_at = RunState.QUEUED, datetime.now(UTC)
        run.start_date = run.end_date = run.ends_as = None
        run.clear_number += 1
        runs.change(db, run)
    elif run.ends_as:
        run.ends_as = None
        runs.change(db, run)


def preview_mark(
    db: Db,
    run: Run,
    task_id: str,
    map_index: int | None,
    state: TaskState,
    *,
    upstream: bool = False,
    downstream: bool = False,
) -> Marking:
    """What `mark` would touch. A `map_index` of None stands for all of the task's instances."""
    lookup.named_instances(db, run, task_id, map_index)
    return preview_marks(db, run, {(task_id, map_index)}, state, upstream=upstream, downstream=downstream)


def preview_marks(
    db: Db, run: Run, named: set[Target], state: TaskState, *, upstream: bool, downstream: bool
) -> Marking:
    """The same for several tasks at once. Those that the run does not have are passed over."""
    if state not in MARKS:
        raise UserError(f"A task cannot be marked {state}. Mark it {' or '.join(MARKS)}, or clear it to run it again.")
    graph, instances = Graph(lookup.dag(db, run.dag_id).spec), lookup.instances(db, run)
    known = {target for target in named if target[0] in graph.tasks}
    targets = named | _with_relatives(graph, known, upstream, downstream)
    marked = [
        each
        for each in relatives.covers(targets, instances)
        if each.state is not state and (each.state is not TaskState.REMOVED or (each.task_id, each.map_index) in named)
    ]
    if not marked or state in FAILURES:
        return Marking(marked, [])
    below = relatives.covers(relatives.descendants(graph, known), instances)
    settled = {name for name, _ in targets}
    return Marking(marked, [each for each in below if each.task_id not in settled and each.state in FAILURES])


def mark(
    db: Db,
    run: Run,
    task_id: str,
    map_index: int | None,
    state: TaskState,
    *,
    upstream: bool = False,
    downstream: bool = False,
) -> Marking:
    marking = preview_mark(db, run, task_id, map_index, state, upstream=upstream, downstream=downstream)
    apply_marking(db, run, marking, state)
    return marking


def apply_marking(db: Db, run: Run, marking: Marking, state: TaskState) -> None:
    """`marking` must come from this transaction."""
    end(db, run, [(each, state) for each in marking.marked])
    if marking.cleared:
        _clear_all(db, [Touched(run, marking.cleared)])


def end(db: Db, run: Run, endings: Collection[tuple[TaskInstance, TaskState]]) -> None:
    """Put instances of an active or finished run in finished states. The scheduler stops their processes."""
    if not endings:
        return  # rows added without a change would bring the scheduler no notice
    _store_all(db, run)
    now, changes = datetime.now(UTC), []
    for before, state in endings:
        after = structs.replace(before, error=before.error if state is TaskState.FAILED else None)
        transitions.end(after, state, now)
        changes.append((after, before.state))
    tasks.change(db, changes)


def tries(db: Db, task: TaskInstance) -> list[TaskInstance]:
    """Oldest first. The instance itself is the last, unless it only waits to follow a try that is in the history."""
    past = tasks.past_tries(db, task)
    return past if past and past[-1].try_number == task.try_number else [*past, task]


def set_note(db: Db, run: Run, instances: Collection[TaskInstance], note: str | None) -> None:
    """`instances` may be as they were before an earlier change in this transaction."""
    if instances:
        _store_all(db, run)
        wanted = {(each.task_id, each.map_index) for each in instances}
        found = (each for each in tasks.of_run(db, run.pk) if (each.task_id, each.map_index) in wanted)
        tasks.change(db, [(structs.replace(each, note=note), each.state) for each in found])


def _store_all(db: Db, run: Run) -> None:
    tasks.add(db, lookup.unstored(lookup.dag(db, run.dag_id).spec, run, tasks.of_run(db, run.pk)))


def _clear_all(db: Db, touched: Iterable[Touched], *, wake: bool = True) -> None:
    @cache
    def retries(dag_id: str) -> dict[str, int]:
        return {task.task_id: task.retries for task in lookup.dag(db, dag_id).spec.tasks}

    for each in touched:
        _keep_tries(db, each)
        xcoms.wipe(db, each.instances)
        changes = [(structs.replace(before), before.state) for before in each.instances]
        for after, _ in changes:
            transitions.clear(after, retries(each.run.dag_id)[after.task_id])
        tasks.change(db, changes)
        if wake:
            requeue(db, each.run)


def _keep_tries(db: Db, touched: Touched) -> None:
    """A try that is in the history already stays as it is: the row has since been retried, skipped or marked."""
    kept, now = tasks.archived(db, touched.run.pk), datetime.now(UTC)
    tries = [
        structs.replace(each, state=TaskState.FAILED, end_date=now, launch=None) if each.mid_try else each
        for each in touched.instances
        if each.start_date and each.try_number and (each.task_id, each.map_index, each.try_number) not in kept
    ]
    tasks.archive(db, tries)


class _Search:
    """Follows a selection through edges, SubDAGs and ExternalTaskMarkers. Markers may form a cycle."""

    def __init__(self, db: Db, selection: Selection) -> None:
        self.db = db
        self.selection = selection
        self.found: dict[int, tuple[Run, dict[tuple[str, int], TaskInstance]]] = {}
        self._dags: dict[str, tuple[DagSpec, Graph]] = {}

    def start_at(self, run: Run) -> None:
        spec, graph = self._dag(run.dag_id)
        for task_id in {*(self.selection.task_ids or ()), *dict(self.selection.mapped)} - graph.tasks.keys():
            lookup.task(spec, task_id)
        to_visit: list[tuple[Run, Selection, str | None]] = [(run, self.selection, None)]
        while to_visit:
            to_visit.extend(self._visit(*to_visit.pop()))

    def _visit(self, run: Run, wanted: Selection, child: str | None) -> Iterator[tuple[Run, Selection, str | None]]:
        """Take what is wanted of one run, and give the runs that this leads to. `child` is the SubDAG it came from."""
        spec, graph = self._dag(run.dag_id)
        found = self.found.setdefault(run.pk, (run, {}))[1]
        covered = relatives.covers(_targets(graph, wanted), tasks.of_run(self.db, run.pk))
        new = [each for each in covered if wanted.admits(each.state) and (each.task_id, each.map_index) not in found]
        found.update(((each.task_id, each.map_index), each) for each in new)

        onward = replace(wanted, pattern=None, map_index=None, mapped=(), upstream=False, downstream=True)
        for dag_id, task_id in dict.fromkeys(link for each in new for link in graph.tasks[each.task_id].clears):
            if (other := self._counterpart(run, dag_id)) is None:
                continue
            if task_id is not None:
                yield other, replace(onward, task_ids=[task_id]), None
            elif wanted.subdags and dag_id != child:
                yield other, replace(onward, task_ids=None, parent_dag=False), None
        if new and wanted.parent_dag and spec.parent and (other := self._counterpart(run, spec.parent)):
            operators = [each.task_id for each in self._dag(spec.parent)[0].tasks if (run.dag_id, None) in each.clears]
            yield other, replace(onward, task_ids=operators), run.dag_id

    def _counterpart(self, run: Run, dag_id: str) -> Run | None:
        return runs.clashing(self.db, dag_id, run.run_id, run.logical_date)

    def _dag(self, dag_id: str) -> tuple[DagSpec, Graph]:
        if dag_id not in self._dags:
            spec = lookup.dag(self.db, dag_id).spec
            self._dags[dag_id] = spec, Graph(spec)
        return self._dags[dag_id]


def _targets(graph: Graph, wanted: Selection) -> set[Target]:
    task_ids: Iterable[str] = graph.tasks if wanted.task_ids is None else wanted.task_ids
    if wanted.pattern is not None:
        task_ids = filter(lookup.regex(wanted.pattern).search, task_ids)
    named: set[Target] = {(task_id, wanted.map_index) for task_id in task_ids if task_id in graph.tasks}
    named.update(wanted.mapped)
    return relatives.with_setups(graph, _with_relatives(graph, named, wanted.upstream, wanted.downstream))


def _with_relatives(graph: Graph, named: set[Target], upstream: bool, downstream: bool) -> set[Target]:
    above = relatives.ancestors(graph, named) if upstream else named
    below = relatives.descendants(graph, named) if downstream else named
    return above | below
