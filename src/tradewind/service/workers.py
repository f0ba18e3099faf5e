"""The site's side of the worker API. A claim is what keeps a launch from running twice."""

import logging
import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from msgspec import msgpack

from tradewind.engine import transitions
from tradewind.model.errors import NotFoundError, UserError
from tradewind.model.jobs import Died, Launch, Result
from tradewind.model.records import TaskInstance
from tradewind.model.requests import FindTasks
from tradewind.model.states import UNDER_WAY, TaskState
from tradewind.model.tickets import Inquiry, Standing, Update, Updates, Verdict
from tradewind.runner.messages import Question, Reply
from tradewind.runner.output import open_log
from tradewind.service import requests
from tradewind.service.errands import reply_to
from tradewind.service.log_archive import archive_of
from tradewind.store import launches
from tradewind.store.database import Db, Store

log = logging.getLogger(__name__)

_PURPOSE = b"launch token "  # so that nothing else that was sealed with the site's key passes for one
_OVER = "Its launch is over."


def token_for(store: Store, launch: str) -> str:
    return store.cipher.seal(_PURPOSE + launch.encode())


def result_of(store: Store, sealed: str) -> Result:
    result: Result = msgpack.decode(store.cipher.open(sealed, "A task's result"), type=Result)
    return result


def exchange(store: Store, word: Updates) -> list[Verdict]:
    """Everything that one worker has to say, in one commit."""
    ids = [_launch_of(store, update.token) for update in word.updates]
    if not ids:  # or anyone could take the site's lock
        raise ForeignTokenError
    claimed = [launch for launch, update in zip(ids, word.updates, strict=True) if update.claim]
    if archive := archive_of(store):
        _restore_earlier_logs(store, claimed)
    # Only a result wakes the scheduler. It looks for claims and heartbeats every second.
    with store.locked(ringing=any(update.result for update in word.updates)) as db:
        found = launches.with_tasks(db, ids, jobs=bool(claimed))
        verdicts = [
            _judge(db, word.worker, update, found[launch]) if launch in found else Verdict(refusal=_OVER)
            for launch, update in zip(ids, word.updates, strict=True)
        ]
        if found:
            launches.save(db, [each.standing for each in found.values()])
    for standing, _, _ in found.values():
        if archive and standing.result:
            archive.keep(standing.log)
    return verdicts


def inquire(store: Store, inquiry: Inquiry) -> Reply:
    launch = _launch_of(store, inquiry.token)
    with store.read() as db:
        if not any(each.worker and not each.result for each in launches.find(db, [launch])):
            raise NotFoundError(_OVER)

    def answer() -> Any:
        found = requests.answer_alone(store, inquiry.request, launch if inquiry.own else None)
        if isinstance(inquiry.request, FindTasks):
            _show_claims(store, found)
        return found

    return reply_to(Question(0, launch, inquiry.request), answer)


def _show_claims(store: Store, instances: list[TaskInstance]) -> None:
    """A task must find itself running, even before the scheduler has heard of its claim."""
    queued = {each.launch: each for each in instances if each.launch and each.state is TaskState.QUEUED}
    with store.read() as db:
        for standing in launches.find(db, queued):
            if standing.worker and standing.claimed_at:
                queued[standing.id].state = TaskState.RUNNING
                transitions.claim(queued[standing.id], standing.worker, standing.claimed_at)


class ForeignTokenError(Exception):
    """The token was not made with this site's key."""


def _launch_of(store: Store, token: str) -> str:
    try:
        purpose, found, launch = store.cipher.open(token, "The token").partition(_PURPOSE)
    except (UserError, ValueError):
        raise ForeignTokenError from None
    if purpose or not found:
        raise ForeignTokenError
    return launch.decode()


def _judge(db: Db, worker: str, update: Update, found: launches.Found) -> Verdict:
    standing, state, job = found
    path = db.store.settings.log_folder / standing.log
    if update.claim and standing.worker is None and state is TaskState.QUEUED:
        standing.worker, standing.claimed_at, standing.log_start = worker, datetime.now(UTC), _size(path)
    if standing.worker != worker or standing.result:
        return Verdict(refusal=f"It is claimed by {standing.worker}." if standing.worker else f"Its task is {state}.")
    standing.beats += 1
    verdict = Verdict(standing.lease, logged=_append(path, standing, update))
    verdict.stop = None if state in UNDER_WAY else state
    if update.claim:
        assert job and isinstance(job.work, Launch) and standing.claimed_at
        transitions.claim(job.work.task, worker, standing.claimed_at)
        verdict.job = job
    elif update.result and verdict.logged == update.offset + len(update.log):
        standing.result, verdict.lease = _sealed(db, update.result), 0
    return verdict


def _sealed(db: Db, result: Result) -> str:
    """One that cannot be stored would be sent again for ever, and with it all else that its worker has to say."""
    sealed = db.store.cipher.seal(msgpack.encode(result))
    try:
        db.check_size("Its result", sealed, share=0.9)
    except UserError as error:
        return _sealed(db, Died(str(error)))
    return sealed


def _append(path: Path, standing: Standing, update: Update) -> int:
    """Returns how much of the launch's log this server has. A worker sends again what another server was given."""
    end = update.offset + len(update.log)
    if not end:
        return 0
    size = _size(path)
    if (have := max(0, size - standing.log_start)) < update.offset:
        return have
    try:
        with os.fdopen(open_log(str(path), os.O_RDWR), "r+b") as file:
            file.seek(min(size, standing.log_start + update.offset))
            file.write(b"\n".rjust(gap) if (gap := standing.log_start - size) > 0 else b"")  # it is on another server
            file.write(update.log)
    except OSError as error:
        log.error("Cannot write the log %s: %s", path, error)
        standing.log_start = _size(path) - end  # as on a full disk: pass over this piece, and take the next
    return end


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:
        return 0


def _restore_earlier_logs(store: Store, claimed: list[str]) -> None:
    """A poke or a resumption adds to its try's log."""
    with store.read() as db:
        found = launches.with_tasks(db, claimed, jobs=True) if claimed else {}
    for standing, _, job in found.values():
        if job and isinstance(job.work, Launch) and job.work.task.mid_try and (archive := archive_of(store)):
            archive.restore(standing.log)
