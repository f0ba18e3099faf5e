"""`depends_on_past` and `wait_for_downstream`.

For a DAG that uses them, the run before each active run is in memory too, even if it ended long ago. A run
without a logical date has no run before it, and comes before none.
"""

from __future__ import annotations

from bisect import bisect_left, insort
from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING

from tradewind.engine.reasons import Reason
from tradewind.model.spec import DagSpec, TaskSpec
from tradewind.model.states import RunState, RunType

if TYPE_CHECKING:
    from tradewind.engine.runs import LiveRun


def preceding_types(spec: DagSpec) -> tuple[RunType, ...]:
    """A DAG that catches up is an unbroken series, in which a manual run has no place."""
    return tuple(kind for kind in RunType if kind is not RunType.MANUAL or not spec.window.catchup)


def looks_back(spec: DagSpec) -> bool:
    return any(task.depends_on_past for task in spec.tasks)


def _place(run: LiveRun) -> tuple[datetime, int]:
    return run.record.date, run.record.pk


class Past:
    def __init__(self, spec: DagSpec) -> None:
        self._dependents = dict.fromkeys(task.task_id for task in spec.tasks if task.depends_on_past)
        self.matters = bool(self._dependents)
        self._types = preceding_types(spec)
        self._runs: list[LiveRun] = []

    def add(self, run: LiveRun) -> None:
        if self.matters:
            insort(self._runs, run, key=_place)
            self.notify(run)

    def remove(self, run: LiveRun) -> None:
        if self.matters:
            self.notify(run)
            del self._runs[bisect_left(self._runs, _place(run), key=_place)]

    def before(self, run: LiveRun) -> LiveRun | None:
        earlier = (self._runs[at] for at in reversed(range(bisect_left(self._runs, _place(run), key=_place))))
        return next((other for other in earlier if self._precedes(other)), None)

    def needed(self, run: LiveRun) -> bool:
        return any(later.active for later in self._after(run))

    def notify(self, run: LiveRun, task: TaskSpec | None = None) -> None:
        """Have the runs that follow look again at what depends on this task, or on any. It may only wait for a slot."""
        names = self._dependents if task is None else (task.task_id, *task.upstream)
        for later in self._after(run):
            if later.record.state is RunState.RUNNING:
                later.recheck(later.progress.nodes[name] for name in names if name in self._dependents)

    def obstacle(self, run: LiveRun, task: TaskSpec) -> Reason | None:
        previous = None if run.record.ignore_past or not run.record.logical_date else self.before(run)
        if previous is None or (task.start_date and previous.record.date < task.start_date):
            return None
        run_id, nodes = previous.record.run_id, previous.progress.nodes
        if not nodes[task.task_id].instances:
            if task.ignore_first_depends_on_past and previous.record.state is not RunState.QUEUED:
                return None
            return Reason("past", f"depends_on_past: {task.task_id} has not run in {run_id}.", (run_id, task.task_id))
        children = run.dag.graph.children[task.task_id] if task.wait_for_downstream else []
        for task_id in (task.task_id, *children):
            if not nodes[task_id].own.done or nodes[task_id].own.failed:
                rule = "depends_on_past" if task_id == task.task_id else "wait_for_downstream"
                return Reason("past", f"{rule}: {task_id} has not succeeded in {run_id}.", (run_id, task_id))
        return None

    def _precedes(self, run: LiveRun) -> bool:
        return run.record.run_type in self._types and run.record.logical_date is not None

    def _after(self, run: LiveRun) -> Iterator[LiveRun]:
        """The runs that have this one as their previous run."""
        if self.matters and self._precedes(run):
            for at in range(bisect_left(self._runs, _place(run), key=_place) + 1, len(self._runs)):
                yield self._runs[at]
                if self._precedes(self._runs[at]):
                    return
