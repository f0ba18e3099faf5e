"""One DAG in memory: its limits, and which of its queued runs start."""

from __future__ import annotations

import math
from collections import defaultdict
from functools import cached_property, partial
from heapq import heappop, heappush
from itertools import count

from tradewind.engine.attempts import RESEND_DELAY
from tradewind.engine.graph import Graph
from tradewind.engine.limits import Limit
from tradewind.engine.past import Past
from tradewind.engine.planner import Planner
from tradewind.engine.reasons import Reason
from tradewind.engine.runs import LiveRun
from tradewind.engine.shared import Duty, Shared
from tradewind.model.jobs import Died, ManualSlot, NotStarted, Result, Slots
from tradewind.model.records import DagRecord, Run
from tradewind.model.schedules import Continuous, Custom
from tradewind.model.spec import TaskSpec
from tradewind.model.states import RunState


class LiveDag:
    """Made anew, with its runs, whenever the stored DAG changes."""

    def __init__(self, shared: Shared, record: DagRecord) -> None:
        self.shared = shared
        self.record = record
        self.spec = spec = record.spec
        self.closed = False
        self.runs: set[LiveRun] = set()
        self.active_runs: set[LiveRun] = set()  # those that count against the creation of more
        self.past = Past(spec)
        self.planner = Planner(self)
        self.task_slots = Limit("max_active_tasks", f"DAG {spec.dag_id!r}", spec.max_active_tasks)
        self._instance_slots: dict[str, Limit] = {}
        self._file_gate = Limit("file", record.path, 0 if record.broken or not record.present else math.inf)
        self._file_gate.closed = f"{record.path} {'does not load' if record.present else 'no longer defines the DAG'}."
        self._pause_gate = Limit("paused", spec.dag_id, 0 if record.paused else math.inf)
        self._pause_gate.closed = f"The DAG is paused. {record.pause_reason or ''}".strip()
        self._queues: dict[int | None, list[tuple[bool, float, int, LiveRun]]] = defaultdict(list)  # by backfill
        self._started: dict[int | None, set[LiveRun]] = defaultdict(set)  # by the backfill whose limit applies
        self._maybe_done: set[LiveRun] = set()
        self._arrivals = count()

    @cached_property
    def graph(self) -> Graph:
        return Graph(self.spec)

    def gates(self, run: Run) -> tuple[Limit, ...]:
        return (self._file_gate,) if run.backfill is not None else (self._file_gate, self._pause_gate)

    def instance_slots(self, task: TaskSpec) -> Limit:
        limit = Limit("max_active_tis_per_dag", f"task {task.task_id!r}", task.max_active_tis_per_dag or 0)
        return self._instance_slots.setdefault(task.task_id, limit)

    def stir(self) -> None:
        self.shared.stirred_dags[self] = None

    def add(self, run: LiveRun) -> None:
        record = run.record
        self.runs.add(run)
        self.shared.runs[record.pk] = run
        self.past.add(run)
        self.shared.unopened[run] = None
        if record.state is RunState.RUNNING or run.attempts.launches:
            self._started[self._lane(record)[0]].add(run)
        self._maybe_done.add(run)
        self.stir()

    def open(self, run: LiveRun) -> None:
        run.open()
        if run.record.state is RunState.QUEUED:
            self._enqueue(run)
        elif run.active:
            self._count(run)

    def remove(self, run: LiveRun) -> None:
        run.close()
        if previous := self.past.before(run):
            self._maybe_done.add(previous)
        self.past.remove(run)
        del self.shared.runs[run.record.pk]
        for group in (self.runs, self.active_runs, self._maybe_done, *self._started.values()):
            group.discard(run)
        self.stir()

    def close(self) -> None:
        self.closed = True
        for run in list(self.runs):
            self.remove(run)
        for limit in (self._file_gate, self._pause_gate, self.task_slots, *self._instance_slots.values()):
            self.shared.dispatcher.resize(limit, math.inf)  # lets the dispatcher drop what was parked on it
        self.shared.timers.cancel_all(self.planner)
        self.shared.stirred_dags.pop(self, None)

    def stopped(self, run: LiveRun) -> None:
        """A run that is not running keeps its place until its last process has gone, so that the limit is exact."""
        if not run.active:
            self.active_runs.discard(run)
        if not run.attempts.launches:
            self._started[self._lane(run.record)[0]].discard(run)
        self.past.notify(run)
        self._maybe_done.add(run)
        if previous := self.past.before(run):
            self._maybe_done.add(previous)
        self.stir()

    def settle(self) -> None:
        while self._maybe_done:
            run = self._maybe_done.pop()
            if not run.active and not run.attempts.launches and not self.past.needed(run):
                self.remove(run)
        while not self.shared.draining and (starter := self._next_to_start()):
            heappop(self._queues[starter.record.backfill])
            self._started[self._lane(starter.record)[0]].add(starter)
            starter.start()
            self.past.notify(starter)  # it is now known which tasks it lacks

    def plan(self) -> bool:
        """Ask for the runs that are due. Returns whether there were any."""
        if self.shared.duty is not Duty.ALL or self.shared.draining or self.spec.parent:
            return False
        return self.planner.plan(0 if self.closed_gates() else self.room)

    def closed_gates(self) -> list[Limit]:
        return [gate for gate in (self._file_gate, self._pause_gate) if not gate.size]

    @property
    def room(self) -> int:
        """For how many more runs."""
        if isinstance(self.spec.schedule, Continuous) and self.active_runs:
            return 0
        return max(0, self.spec.max_active_runs - len(self.active_runs))

    def obstacle(self, run: LiveRun) -> Reason | None:
        """What keeps a queued run from starting."""
        record = run.record
        backfill = None if record.backfill is None else self.shared.backfills[record.backfill]
        for gate in self.gates(record):
            if not gate.size:
                return gate.reason(1)
        if backfill and backfill.paused:
            return Reason("paused", "Its backfill is paused. Run the same backfill again to carry on.")
        if self.shared.duty is Duty.BACKFILLS and not backfill and not self.spec.parent:
            return Reason("scheduler", "No scheduler is running.")
        if record.run_after > self.shared.now:
            return Reason("time", f"It may not start before {record.run_after.isoformat()}.")
        lane, size = self._lane(record)
        if len(started := self._started[lane]) >= size:
            holders = tuple(sorted(other.record.run_id for other in started))
            return Reason("max_active_runs", f"max_active_runs is {size}, taken by {', '.join(holders)}.", holders)
        return None

    def _lane(self, run: Run) -> tuple[int | None, int]:
        if run.backfill is not None and (size := self.shared.backfills[run.backfill].max_active_runs):
            return run.backfill, size
        return None, self.spec.max_active_runs

    def _count(self, run: LiveRun) -> None:
        if run.record.backfill is None:
            self.active_runs.add(run)

    def _enqueue(self, run: LiveRun) -> None:
        record = run.record
        if record.run_after > self.shared.now:
            self.shared.timers.set(run, "due", record.run_after, partial(self._enqueue, run))
            return
        self._count(run)  # only now, or a run triggered for next week would hold up the schedule until then
        if isinstance(self.spec.schedule, Custom) and record.logical_date and not record.data_interval_start:
            if self._file_gate.size:
                self.shared.ask(ManualSlot(record.dag_id, record.logical_date), partial(self._dated, run))
            return
        # Backfills go last, and may go backwards, unless later runs would only wait for earlier ones.
        backfill = None if record.backfill is None or self.past.matters else self.shared.backfills[record.backfill]
        last, backwards = backfill is not None, backfill is not None and backfill.backwards
        order = record.date.timestamp() * (-1 if backwards else 1)
        heappush(self._queues[record.backfill], (last, order, next(self._arrivals), run))
        self.stir()

    def _dated(self, run: LiveRun, result: Result) -> None:
        """A custom timetable has said which interval a triggered run covers, or has failed to."""
        if run not in self.runs:
            return
        if isinstance(result, NotStarted):
            self.shared.timers.set(run, "due", self.shared.now + RESEND_DELAY, partial(self._enqueue, run))
        elif isinstance(result, Slots):
            interval = result.slots[0].interval
            run.record.data_interval_start, run.record.data_interval_end = interval.start, interval.end
            run.save()
            self._enqueue(run)
        elif isinstance(result, Died):
            cause = f"The DAG's timetable gave this run no data interval: {result.cause}"
            run.record.note = f"{run.record.note}\n\n{cause}" if run.record.note else cause
            run.end(RunState.FAILED, "timetable_failure")

    def _next_to_start(self) -> LiveRun | None:
        for backfill, queue in list(self._queues.items()):
            while queue and queue[0][-1] not in self.runs:
                heappop(queue)
            if not queue:
                del self._queues[backfill]
        for *_, run in sorted(queue[0] for queue in self._queues.values()):
            reason = self.obstacle(run)
            if reason is None or (reason.kind == "max_active_runs" and self._make_way_for(run)):
                return run
        return None

    def _make_way_for(self, run: LiveRun) -> bool:
        """Put back a later run that only waits for an earlier one, which could otherwise never start."""
        lane, size = self._lane(run.record)
        started = self._started[lane]
        stalled = [other for other in started if other.stalled and other.record.date > run.record.date]
        stalled = [other for other in stalled if not other.attempts.launches]  # a marked task may still be stopping
        stalled.sort(key=lambda other: other.record.date)
        excess = len(started) - size + 1
        if excess > len(stalled):
            return False
        for other in stalled[-excess:]:
            started.remove(other)
            other.give_way()
            self._enqueue(other)
        return True
