"""What people are alerted to. A cause that lasts is told once, and again only if it ends and comes back."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from functools import cache, partial
from pathlib import Path
from urllib.parse import quote

from tradewind.engine.engine import Engine
from tradewind.model.jobs import FileRecord
from tradewind.model.records import Run
from tradewind.model.spec import DagSpec
from tradewind.model.states import FINISHED, RunState, TaskState
from tradewind.service.alerts.outbox import Trouble, key_of, post
from tradewind.service.snapshot import engine_now
from tradewind.store import alerts, dags, site, tables, tasks, vitals
from tradewind.store.database import Db, Store

_FAILED, _LATE, _SLOW, _BROKEN, _DOWN = "failed", "late", "slow", "not loading", "scheduler down"
_NAMED = 3  # tasks in one alert
_ERROR = 400  # characters

# By key. A trouble is worded only if it is new, as that may take an engine.
_Cause = tuple[str, Callable[[], Trouble]]


def runs_ended(db: Db, ended: Iterable[Run]) -> None:
    """Call this in the transaction that ends them."""
    for run in ended:
        if run.state is RunState.FAILED:
            failed = [task for task in tasks.of_run(db, run.pk) if task.state is TaskState.FAILED]
            errors = [f"{task.task_id}: {(task.error or 'It was marked failed.')[:_ERROR]}" for task in failed]
            detail = _some(errors, "\n") or run.note or "No task failed: it timed out, or its tasks could not go on."
            trouble = Trouble(
                _FAILED, f"Run {run.run_id} of {run.dag_id} failed", detail, _page(run), _dag(db, run.dag_id)
            )
            post(db, key_of(_FAILED, run.pk, run.end_date), trouble)


def look_at_dags(store: Store) -> None:
    with store.read() as db:
        now = datetime.now(UTC)
        causes = dict([*_late(db, now), *_slow(db, now), *_broken(db)])
        known = alerts.standing(db, (_FAILED, _LATE, _SLOW, _BROKEN))
        new = {key: word() for key, word in causes.items() if key not in known}
    _record(store, new, [key for key, sent in known.items() if sent and key not in causes])


class SchedulerWatch:
    """For a web server. It goes by its own clock, which need not agree with the scheduler's."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._heartbeat: datetime | None = None
        self._heard_at = time.monotonic()

    def look(self) -> None:
        key, limit = key_of(_DOWN), self._store.settings.alert_limits["down_seconds"]
        with self._store.read() as db:
            state, known = site.get(db), alerts.standing(db, [_DOWN])
        beating = state.leader and not state.leader.guest and self._heartbeat not in (None, state.heartbeat)
        self._heartbeat = state.heartbeat
        if beating:
            self._heard_at = time.monotonic()
            _record(self._store, {}, [key] if known.get(key) else [])
        elif limit and not known and time.monotonic() - self._heard_at > limit:
            who = f"The one with pid {state.leader.pid} on {state.leader.host}" if state.leader else "The last one"
            fault = f"{who} was last heard from at {_clock(state.heartbeat)}." if state.heartbeat else "None has run."
            detail = f"{fault} No task starts until `tradewind scheduler` runs."
            _record(self._store, {key: Trouble(_DOWN, "The scheduler is down", detail, "/", None)}, [])


def _record(store: Store, new: dict[str, Trouble], over: Collection[str]) -> None:
    if new or over:
        with store.locked() as db:
            alerts.forget_sent(db, over)
            # Another server may have seen it too.
            known = alerts.standing(db, {trouble.kind for trouble in new.values()})
            for key, trouble in new.items():
                if key not in known:
                    post(db, key, trouble)


def _late(db: Db, now: datetime) -> Iterator[_Cause]:
    """One for a DAG, however many of its runs are behind."""
    if seconds := db.store.settings.alert_limits["late_seconds"]:
        moment, engine = now - timedelta(seconds=seconds), cache(partial(engine_now, db))
        for dag_id, due in vitals.next_runs(db).items():
            if due < moment:
                yield key_of(_LATE, dag_id), partial(_not_created, db, dag_id, due)
        for run in vitals.queued_since(db, moment):
            yield key_of(_LATE, run.dag_id), partial(_not_started, db, run, engine)


def _not_created(db: Db, dag_id: str, due: datetime) -> Trouble:
    detail = f"The run that was due at {_clock(due)} has not been created. `tradewind why {dag_id}` says why."
    return Trouble(_LATE, f"DAG {dag_id} is late", detail, f"/dags/{quote(dag_id)}", _dag(db, dag_id))


def _not_started(db: Db, run: Run, engine: Callable[[], Engine]) -> Trouble:
    reason = engine().why_queued(run.pk)
    detail = (
        f"Run {run.run_id} was due at {_clock(run.run_after)}, and has not started. {reason.text if reason else ''}"
    )
    return Trouble(_LATE, f"DAG {run.dag_id} is late", detail.strip(), _page(run), _dag(db, run.dag_id))


def _slow(db: Db, now: datetime) -> Iterator[_Cause]:
    limits, usual_of = db.store.settings.alert_limits, cache(partial(vitals.usual_seconds, db))
    factor, margin = limits["slow_factor"], limits["slow_seconds"]
    for run in vitals.running_since(db, now - timedelta(seconds=margin)) if factor else ():
        usual, taken = usual_of(run.dag_id), (now - (run.start_date or now)).total_seconds()
        if usual is not None and taken > max(usual * factor, usual + margin):
            yield key_of(_SLOW, run.pk, run.clear_number), partial(_still_running, db, run, taken, usual)


def _still_running(db: Db, run: Run, taken: float, usual: float) -> Trouble:
    unfinished = [task for task in tasks.of_run(db, run.pk) if task.state not in {*FINISHED, TaskState.NONE}]
    detail = f"It has run for {timedelta(seconds=round(taken))}, and usually takes {timedelta(seconds=round(usual))}.\n"
    detail += _some([f"{task.task_id} is {task.state}" for task in unfinished], ", ")
    return Trouble(_SLOW, f"Run {run.run_id} of {run.dag_id} is slow", detail.strip(), _page(run), _dag(db, run.dag_id))


def _broken(db: Db) -> Iterator[_Cause]:
    for file in dags.failed_files(db):
        yield key_of(_BROKEN, file.path), partial(_not_loading, db, file)


def _not_loading(db: Db, file: FileRecord) -> Trouble:
    assert file.error is not None
    specs = [each.spec for each in dags.outlines(db, tables.dag.c.path == file.path) if each.present]
    detail = f"{file.path}{f', line {file.error.line}' if file.error.line else ''}: {file.error.message[:_ERROR]}"
    return Trouble(_BROKEN, f"{Path(file.path).name} does not load", detail, "/errors", specs)


def _dag(db: Db, dag_id: str) -> list[DagSpec]:
    return [each.spec for each in dags.outlines(db, tables.dag.c.dag_id == dag_id)]


def _page(run: Run) -> str:
    return f"/dags/{quote(run.dag_id)}/runs/{quote(run.run_id, safe=':')}"


def _some(parts: list[str], separator: str) -> str:
    return separator.join(parts[:_NAMED] + [f"and {len(parts) - _NAMED} more"] * (len(parts) > _NAMED))


def _clock(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S} UTC"
