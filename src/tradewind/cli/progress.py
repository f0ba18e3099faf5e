"""Waiting for a backfill: a bar on a terminal, and a line for each change elsewhere."""

import sys
import time
from collections import Counter

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from tradewind.cli import site
from tradewind.cli.clearing import label
from tradewind.cli.foreground import log_to_stderr
from tradewind.cli.output import count, note
from tradewind.model.records import Backfill
from tradewind.model.states import ACTIVE, RunState, TaskState
from tradewind.scheduler.main import follow
from tradewind.service import backfills, lookup
from tradewind.service.snapshot import engine_now
from tradewind.store import backfills as stored
from tradewind.store import tasks
from tradewind.store.database import Db, Store

_QUIET_SECONDS = 3  # with no task running for this long, it says what they wait for
_INTERRUPTED = 130
_LISTED = 10


def wait_for(store: Store, backfill: Backfill) -> bool:
    """Returns whether all of its runs succeeded. Ctrl-C pauses it, and exits."""
    log_to_stderr("WARNING")
    console = Console(stderr=True)
    columns = (BarColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn())
    # Drawn by hand, as a process that starts others must have no thread of its own.
    with Progress(*columns, console=console, auto_refresh=False, disable=not console.is_terminal) as bar:
        watcher = _Watcher(store, backfill, bar)
        try:
            completed = follow(store, watcher.finished, watcher.interrupted)
        except KeyboardInterrupt:  # it came before `follow` had taken over the signal
            watcher.interrupted()
            completed = False
    if not completed:
        note(f"Backfill {backfill.id} is paused. Run the same command to carry on.")
        sys.exit(_INTERRUPTED)
    with store.read() as db:
        failed = [run for run in stored.runs_of(db, backfill.id) if run.state is RunState.FAILED]
        for run in failed[:_LISTED]:
            culprits = [task for task in tasks.of_run(db, run.pk) if task.state is TaskState.FAILED][:_LISTED]
            note(f"{run.run_id} failed." + "".join(f"\n  {label(task)}: {task.error}" for task in culprits))
    if failed:
        note(f"{count(len(failed), 'run')} failed. `tradewind tasks logs` shows why; --rerun-failed-tasks tries again.")
    return not failed


class _Watcher:
    def __init__(self, store: Store, backfill: Backfill, bar: Progress) -> None:
        self.store = store
        self.backfill = backfill
        self.bar = bar
        self.row = bar.add_task("")
        self.states: Counter[RunState] = Counter()
        self.explain_at = 0.0
        self.explained: set[str] = set()

    def finished(self) -> bool:
        with self.store.read() as db:
            backfills.get(db, self.backfill.id)  # fails if its DAG was deleted meanwhile
            states = stored.progress(db, self.backfill.id)
            if states != self.states:
                self._changed(states)
            elif time.monotonic() > self.explain_at:
                self._explain(db)
        self.bar.refresh()
        return ACTIVE.isdisjoint(states)

    def interrupted(self) -> None:
        with site.writing(self.store, dag_id=self.backfill.dag_id, backfill_id=self.backfill.id, paused=True) as db:
            backfills.set_paused(db, self.backfill.id, True)
        note("Pausing. Running tasks finish first.")

    def _changed(self, states: Counter[RunState]) -> None:
        self.states, self.explain_at = states, time.monotonic() + _QUIET_SECONDS
        done = states[RunState.SUCCESS] + states[RunState.FAILED]
        tally = ", ".join(f"{states[state]} {state}" for state in RunState if states[state])
        text = f"{done} of {count(states.total(), 'run')} finished: {tally}"
        self.bar.update(self.row, description=text, completed=done, total=states.total())
        if self.bar.disable:
            note(text)

    def _explain(self, db: Db) -> None:
        """Say, once, what holds up the run that is furthest on."""
        self.explain_at = time.monotonic() + _QUIET_SECONDS
        active = [run for run in stored.runs_of(db, self.backfill.id) if run.state in ACTIVE]
        running = [run for run in active if run.state is RunState.RUNNING]
        if not active or any(task.launch for run in running for task in tasks.of_run(db, run.pk)):
            return
        run, engine = (running or active)[0], engine_now(db)
        if not engine.has_run(run.pk):
            return
        if queued := engine.why_queued(run.pk):
            lines = [f"{run.run_id}: {queued.text}"]
        else:
            lines = [
                f"{task.task_id} in {run.run_id}: {reason.text}"
                for task in lookup.instances(db, run)
                for reason in engine.why_waiting(run.pk, task.task_id, task.map_index)
                if reason.kind not in ("parents", "scheduler")
            ]
        for line in lines[:_LISTED]:
            if line not in self.explained:
                self.explained.add(line)
                note(line)
