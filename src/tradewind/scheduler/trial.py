"""Trying out a whole DAG with the real engine, on a throwaway store, so that the site's history is left alone."""

import asyncio
import re
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from weakref import finalize

from msgspec.structs import replace

from tradewind import settings
from tradewind.engine.decisions import Decisions
from tradewind.engine.shared import Duty
from tradewind.executors.inline import InlineExecutor
from tradewind.model import requests as ask
from tradewind.model import values
from tradewind.model.records import Pool, Run, TaskInstance
from tradewind.model.spec import DagSpec
from tradewind.runner.logs import log_to_stdout
from tradewind.scheduler.lease import Lease
from tradewind.scheduler.main import Candidate
from tradewind.scheduler.scheduler import Role, Scheduler
from tradewind.scheduler.task_trial import WithoutEffect, render_task, try_task
from tradewind.sdk import site
from tradewind.sdk.connection import Connection
from tradewind.sdk.dag import DAG
from tradewind.sdk.describe import describe
from tradewind.service import files, lookup
from tradewind.service.requests import answer_alone
from tradewind.service.runs import trigger
from tradewind.service.snapshot import parallelism
from tradewind.store import dags, pools, runs, tasks, xcoms
from tradewind.store.database import Store
from tradewind.store.schema import open_store

__all__ = ["render_task", "test_dag", "try_dag", "try_task"]

_FIRST_RUN = 2**40  # the trial's runs are numbered from here, so that none is taken for one of the site's
_VALUES = (ask.GetVariable, ask.SetVariable, ask.DeleteVariable, ask.ListVariables, ask.GetConnection)


class _Trial:
    def __init__(self, store: Store, scratch: Store, skipping: str | re.Pattern[str] | None) -> None:
        self.site = store
        self.scratch = scratch
        self.dag_ids: set[str] = set()
        self._skipping = lookup.regex(skipping) if isinstance(skipping, str) else skipping
        with scratch.write() as db:
            runs.number_from(db, _FIRST_RUN)

    def include(self, path: str, specs: Iterable[DagSpec]) -> None:
        with self.site.read() as db:
            known = {pool.name: pool for pool in pools.every(db)}
        with self.scratch.write() as db:
            for spec in specs:
                self.dag_ids.add(spec.dag_id)
                dags.put(db, path, self._without_skipped(spec), "trial", "", datetime.now(UTC))
                dags.set_paused(db, spec.dag_id, False)
                for name, needed in dict(sorted((task.pool, task.pool_slots) for task in spec.tasks)).items():
                    fits = name in known and known[name].slots >= needed  # a missing or shut one holds up no trial
                    pools.put(db, known[name] if fits else Pool(name, -1))

    def borrow(self, source: Store, dag_id: str) -> None:
        """Bring in a DAG, with the others of its file, if `source` has it."""
        with source.read() as db:
            record = dags.get(db, dag_id)
            file = dags.get_file(db, record.path) if record else None
            records = [dags.get(db, each) for each in file.dag_ids] if file else []
        if file:
            self.include(file.path, [each.spec for each in records if each])
            with self.scratch.write() as db:
                dags.put_file(db, file)

    def begin(self, dag_id: str, logical_date: datetime | None, conf: str) -> Run:
        now = datetime.now(UTC)
        with self.scratch.write() as db:
            return trigger(db, dag_id, logical_date=logical_date or now, run_after=now, conf=conf)

    def result(self, run: Run) -> tuple[Run, list[TaskInstance]]:
        with self.scratch.read() as db:
            return runs.get(db, run.pk) or run, tasks.of_run(db, run.pk)

    def other_store(self, request: ask.Request[Any]) -> Store | None:
        """The site answers for values and for other DAGs' history."""
        about = getattr(request, "dag_id", None)
        if isinstance(request, _VALUES) or getattr(request, "include_prior_dates", False):
            return self.site
        if isinstance(request, ask.FindTasks) and request.run < _FIRST_RUN:
            return self.site
        if isinstance(request, ask.GetChunk):
            with self.scratch.read() as db:
                return None if xcoms.get_chunk(db, request.blob, request.number) else self.site
        return self.site if about and about not in self.dag_ids and not isinstance(request, ask.TriggerRun) else None

    def _without_skipped(self, spec: DagSpec) -> DagSpec:
        if not (pattern := self._skipping):
            return spec
        matched = (replace(task, empty=True) if pattern.fullmatch(task.task_id) else task for task in spec.tasks)
        return replace(spec, tasks=tuple(matched))


def try_dag(
    store: Store,
    dag_id: str,
    *,
    logical_date: datetime | None = None,
    conf: str = "{}",
    folder: Path | None = None,
    mark_success_pattern: str | None = None,
    changed: Callable[[TaskInstance], None] | None = None,
) -> tuple[Run, list[TaskInstance]]:
    """Run it as the scheduler would, a process to each task, with the tasks' output on standard output."""
    with files.holding(store, dag_id, folder) as source, files.scratch_store(store) as scratch:
        trial = _Trial(store, scratch, mark_success_pattern)
        trial.borrow(source, dag_id)
        run = trial.begin(dag_id, logical_date, conf)

        def other_store(request: ask.Request[Any]) -> Store | None:
            if isinstance(request, ask.TriggerRun) and request.dag_id not in trial.dag_ids:
                trial.borrow(source, request.dag_id)
            return trial.other_store(request)

        def committed(decisions: Decisions) -> None:
            for task in [*decisions.added.values(), *(task for task, _ in decisions.changed.values())]:
                if changed and task.run == run.pk:
                    changed(task)
            if any(each.pk == run.pk for each in decisions.ended_runs):
                candidate.leave()

        role = Role(parallelism(store.settings), Duty.TRIGGERED, False, committed, _print, other_store)
        candidate = Candidate(scratch, role, echo=True)
        asyncio.run(candidate.run())
        with scratch.read() as db:
            for other in runs.in_play(db):
                if other.pk != run.pk:
                    _print("", f"The run of {other.dag_id} that it triggered was not seen through.\n")
        return trial.result(run)


def test_dag(
    dag: DAG,
    *,
    logical_date: datetime | None = None,
    conf: Mapping[str, Any] | None = None,
    variables: Mapping[str, str] | None = None,
    connections: Mapping[str, Connection] | None = None,
    mark_success_pattern: str | re.Pattern[str] | None = None,
) -> tuple[Run, list[TaskInstance], site.Backend]:
    """`DAG.test`: run the tasks one at a time in this thread. The backend goes on answering for the finished run."""
    store, resources = open_store(settings.current()), ExitStack()
    trial = _Trial(store, resources.enter_context(files.scratch_store(store)), mark_success_pattern)
    objects = {each.dag_id: each for each in (dag, *dag.subdags)}
    trial.include(dag.fileloc, map(describe, objects.values()))
    run = trial.begin(dag.dag_id, logical_date, values.encode(dict(conf or {})))
    executor, pretend = InlineExecutor(objects), WithoutEffect(store)

    def backend(request: ask.Request[Any]) -> Any:
        if isinstance(request, ask.GetVariable) and variables and request.key in variables:
            return variables[request.key]
        if isinstance(request, ask.GetConnection) and connections and request.conn_id in connections:
            return connections[request.conn_id].to_record()
        if isinstance(request, ask.TriggerRun) and request.dag_id not in objects:
            return pretend(request)
        if pretended := pretend.found(request):
            return pretended
        return answer_alone(trial.other_store(request) or trial.scratch, request, executor.current)

    finalize(backend, resources.close)
    log_to_stdout()
    with site.connected(backend), _scheduling(trial.scratch, executor, run):
        executor.serve()
    return *trial.result(run), backend


@contextmanager
def _scheduling(scratch: Store, executor: InlineExecutor, run: Run) -> Iterator[None]:
    """Run a scheduler on another thread, until the run has ended or this block is left."""
    abandoned = threading.Event()

    async def schedule() -> None:
        def committed(decisions: Decisions) -> None:
            if abandoned.is_set():
                raise SystemExit
            if any(each.pk == run.pk for each in decisions.ended_runs):
                scheduler.drain()

        lease = Lease(scratch)
        lease.acquire()
        scheduler = Scheduler(scratch, lease, executor, Role(1, Duty.TRIGGERED, False, committed))
        try:
            await scheduler.run()
        finally:
            lease.release()

    thread = threading.Thread(target=lambda: asyncio.run(schedule()), name="trial", daemon=True)
    thread.start()
    try:
        yield
    finally:
        abandoned.set()
        thread.join()


def _print(_: str, text: str) -> None:
    sys.stdout.write(text)
    sys.stdout.flush()
