"""Trying out one task in this process. It reads the site's history, and what it writes goes nowhere."""

import asyncio
import logging
import pdb
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TextIO

from msgspec.structs import replace

from tradewind import compat
from tradewind.engine.graph import new_instance, sources
from tradewind.executors.inline import time_limit
from tradewind.model import naming, values
from tradewind.model import requests as ask
from tradewind.model.errors import NotFoundError, UserError
from tradewind.model.jobs import Launch, ManualSlot, Outcome, Watch
from tradewind.model.records import UNMAPPED, DagRecord, Payload, Run, XCom
from tradewind.model.spec import DagSpec, TaskSpec, length_of
from tradewind.model.states import RunState, RunType, TaskState
from tradewind.runner import interruptions
from tradewind.runner.attempt import render, run_attempt
from tradewind.runner.logs import log_to_stdout
from tradewind.runner.questions import answer as ask_timetable
from tradewind.runner.triggers import watch
from tradewind.sdk import dagfile, site
from tradewind.sdk.dag import DAG
from tradewind.sdk.describe import describe
from tradewind.service import files, lookup
from tradewind.service.replay import Attempt, History
from tradewind.service.requests import KeepingVariables, answer, answer_alone
from tradewind.store import runs, tasks
from tradewind.store.database import Store

log = logging.getLogger(__name__)


def try_task(
    store: Store,
    dag_id: str,
    task_id: str,
    *,
    when: str | datetime | None,
    map_index: int = UNMAPPED,
    params: dict[str, Any] | None = None,
    folder: Path | None = None,
    post_mortem: bool = False,
) -> Outcome:
    """`when` is a run id or a logical date. A task that defers or reschedules is seen through to its end."""
    with _prepared(store, dag_id, task_id, when, map_index, folder) as (dag, launch):
        operator = dag.get_task(task_id)
        if params:  # the way that reaches mapped tasks too
            launch.run.conf = values.encode(values.decode(launch.run.conf) | params)
            operator.params.update(params)
        if post_mortem:
            operator.on_failure_callback = [_debug]
        return _see_through(dag, launch, timed=not post_mortem)


def replay_task(store: Store, attempt: Attempt, *, folder: Path | None = None, post_mortem: bool = False) -> Outcome:
    """Run a past attempt with today's code. Its callbacks and emails are left out: they would announce it as real."""
    launch = attempt.launch
    record, _ = _defined(store, launch.run.dag_id, launch.task.task_id, launch.task.map_index, folder)
    sandbox = _Sandbox(store, attempt.ask)
    with site.connected(KeepingVariables(sandbox)):
        dag = dagfile.evaluate(record.path)[launch.run.dag_id]
        operator, sandbox.launch = dag.get_task(launch.task.task_id), launch
        operator.email = operator.on_execute_callback = operator.on_success_callback = []
        operator.on_skipped_callback = []
        operator.on_failure_callback = operator.on_retry_callback = [_debug] if post_mortem else []
        return _see_through(dag, launch, timed=not post_mortem)


def _see_through(dag: DAG, launch: Launch, *, timed: bool) -> Outcome:
    interruptions.install()
    timeout = lookup.task(describe(dag), launch.task.task_id).execution_timeout if timed else None
    with redirect_stdout(_Masked(sys.stdout)), redirect_stderr(_Masked(sys.stderr)):
        log_to_stdout()
        while True:
            with time_limit(timeout), interruptions.Interruptible(""):
                outcome = run_attempt(dag, launch, lambda _: None)
            if outcome.state not in (TaskState.DEFERRED, TaskState.UP_FOR_RESCHEDULE):
                return outcome
            _wait(dag, launch, outcome)


class _Masked:
    """A stream that hides secrets as a task's log does."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        self._stream.write(site.masker.mask(text))
        return len(text)


def render_task(
    store: Store,
    dag_id: str,
    task_id: str,
    *,
    when: str | datetime | None,
    map_index: int = UNMAPPED,
    folder: Path | None = None,
) -> dict[str, Any]:
    with _prepared(store, dag_id, task_id, when, map_index, folder) as (dag, launch):
        try:
            return render(dag, launch)
        except Exception as error:
            raise UserError(f"Task {task_id!r} does not render: {type(error).__name__}: {error}") from error


class WithoutEffect:
    """Answers requests that would change the site's history, which stays as it was.

    A run that is triggered is taken to have succeeded, so that a task which waits for it can go on.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._triggered: dict[tuple[str | None, tuple[str, ...] | None], Run] = {}

    def __call__(self, request: ask.TriggerRun | ask.MarkTask) -> Any:
        log.warning("This is a trial, so the site is left unchanged by %s.", type(request).__name__)
        with self._store.locked() as db, db.connection.begin_nested() as undo:
            reply = answer(db, request, None)
            undo.rollback()
        if isinstance(reply, Run):
            self._triggered[reply.dag_id, (reply.run_id,)] = replace(reply, state=RunState.SUCCESS)
        return reply

    def found(self, request: ask.Request[Any]) -> list[Run]:
        run = self._triggered.get((request.dag_id, request.run_ids)) if isinstance(request, ask.FindRuns) else None
        return [run] if run else []


class _Sandbox:
    """A site backend that keeps the task's own XComs to itself."""

    def __init__(self, store: Store, history: site.Backend | None = None) -> None:
        self.launch: Launch | None = None
        self._store = store
        self._history = history
        self._pretend = WithoutEffect(store)
        self._pushed: dict[str, Payload] = {}
        self._chunks: dict[tuple[str, int], str] = {}

    def __call__(self, request: ask.Request[Any]) -> Any:
        match request:
            case ask.PutXCom(key, value):
                self._pushed[key] = value
            case ask.PutChunk(blob, number, text):
                self._chunks[blob, number] = text
            case ask.GetChunk(blob, number) if (blob, number) in self._chunks:
                return self._chunks[blob, number]
            case ask.GetXComs() if self.launch:
                return self._xcoms(request, self.launch)
            case ask.TriggerRun() | ask.MarkTask():
                return self._pretend(request)
            case _ if pretended := self._pretend.found(request):
                return pretended
            case _:
                return self._read(request)
        return None

    def _read(self, request: ask.Request[Any]) -> Any:
        if self._history and isinstance(request, History):
            return self._history(request)
        return answer_alone(self._store, request, self.launch.task if self.launch else None)

    def _xcoms(self, request: ask.GetXComs, launch: Launch) -> list[XCom]:
        run, task = launch.run, launch.task
        own = (run.dag_id, run.run_id, task.task_id)
        if (request.dag_id, request.run_id, *(request.task_ids or ())) != own or request.include_prior_dates:
            found: list[XCom] = self._read(request)
            return found
        place = {"dag_id": run.dag_id, "run_id": run.run_id, "task_id": task.task_id}
        return [
            XCom(
                **place,
                logical_date=run.logical_date,
                map_index=task.map_index,
                key=key,
                value=value,
                timestamp=run.queued_at,
            )
            for key, value in self._pushed.items()
            if request.key in (None, key)
        ]


def _defined(
    store: Store, dag_id: str, task_id: str, map_index: int, folder: Path | None
) -> tuple[DagRecord, TaskSpec]:
    with files.holding(store, dag_id, folder) as source, source.read() as db:
        record = lookup.present_dag(db, dag_id)
    spec = lookup.task(record.spec, task_id)
    if (spec.expand is None) != (map_index == UNMAPPED):
        raise UserError(
            f"Task {task_id!r} is {'not mapped: give no' if spec.expand is None else 'mapped: give a'} map index."
        )
    compat.install()
    return record, spec


@contextmanager
def _prepared(
    store: Store, dag_id: str, task_id: str, when: str | datetime | None, map_index: int, folder: Path | None
) -> Iterator[tuple[DAG, Launch]]:
    record, spec = _defined(store, dag_id, task_id, map_index, folder)
    sandbox = _Sandbox(store)
    with site.connected(sandbox):
        dag = dagfile.evaluate(record.path)[dag_id]
        run = _run(store, dag, record.spec, when)
        task = new_instance(spec, run, map_index)
        task.state, task.try_number, task.max_tries, task.start_date = TaskState.RUNNING, 1, 0, datetime.now(UTC)
        sandbox.launch = Launch(run, task, _lengths(store, run, () if spec.expand is None else sources(spec.expand)))
        if spec.expand is not None and not 0 <= map_index < (length := length_of(spec.expand, sandbox.launch.lengths)):
            raise UserError(f"Task {task_id!r} has {length} instances, so there is no map index {map_index}.")
        yield dag, sandbox.launch


def _run(store: Store, dag: DAG, spec: DagSpec, when: str | datetime | None) -> Run:
    """The site's run of that name or date, or else one that is made up."""
    now = datetime.now(UTC)
    date = now if when is None or isinstance(when, str) else when
    with store.read() as db:
        if isinstance(when, str):
            return lookup.run(db, spec.dag_id, when)
        if existing := runs.clashing(db, spec.dag_id, "", date):
            return existing
    (slot,) = ask_timetable(dag, ManualSlot(spec.dag_id, date)).slots
    return Run(
        dag_id=spec.dag_id,
        run_id=naming.run_id(spec, RunType.MANUAL, date, now),
        state=RunState.RUNNING,
        logical_date=date,
        data_interval_start=slot.interval.start,
        data_interval_end=slot.interval.end,
        run_after=now,
        queued_at=now,
        start_date=now,
    )


def _lengths(store: Store, run: Run, task_ids: Iterable[str]) -> dict[str, int]:
    lengths = {}
    with store.read() as db:
        for task_id in task_ids:
            known = [each.map_length for each in tasks.of_run(db, run.pk, [task_id]) if each.map_length is not None]
            if not known:
                raise NotFoundError(f"The task maps over {task_id!r}. Name a run in which that has succeeded.")
            lengths[task_id] = sum(known)
    return lengths


def _wait(dag: DAG, launch: Launch, outcome: Outcome) -> None:
    """Sit out what the scheduler would, and make the launch ready to go on."""
    task, deferral = launch.task, outcome.deferral
    task.deferral, task.reschedules = deferral, task.reschedules + (deferral is None)
    limit = deferral.timeout_at if deferral else None

    async def wait() -> None:
        async with asyncio.timeout((limit - datetime.now(UTC)).total_seconds() if limit else None):
            if deferral and deferral.trigger:
                fired = await watch(dag, Watch(launch.run, task))
                deferral.event, deferral.error, deferral.end_state = fired.event, fired.error, fired.end_state
            elif outcome.wake_at:
                await asyncio.sleep((outcome.wake_at - datetime.now(UTC)).total_seconds())

    try:
        asyncio.run(wait())
    except TimeoutError:
        assert deferral is not None
        deferral.timed_out = True


def _debug(context: Any) -> None:
    pdb.post_mortem(context["exception"].__traceback__)
