"""Carrying out a job, in the process that is its own."""

import atexit
import gc
import io
import logging
import os
import pwd
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from tradewind.model.jobs import (
    Callback,
    Died,
    Done,
    Job,
    Launch,
    Load,
    ManualSlot,
    NextSlot,
    NotStarted,
    Outcome,
    Result,
    SlotsBetween,
    Watch,
    dag_id_of,
)
from tradewind.model.states import TaskState
from tradewind.runner.attempt import run_attempt
from tradewind.runner.callbacks import run_callback
from tradewind.runner.evaluation import Evaluation
from tradewind.runner.forking import libc
from tradewind.runner.interruptions import Interruptible
from tradewind.runner.questions import answer
from tradewind.sdk import scope, site
from tradewind.sdk.dag import DAG

log = logging.getLogger(__name__)

_OWN_HANDLERS = 2  # ours, and the standard library's last resort
_flush_c_streams = libc.fflush
_Stream = io.FileIO.__mro__[-2]  # the C base of all streams, which is much quicker to test for than io.IOBase


def perform(job: Job, evaluation: Evaluation, hold: Callable[[Outcome], None]) -> Result:
    work = job.work
    if isinstance(work, Load):
        if not work.inspect:
            return evaluation.describe()
        from tradewind.runner.survey import survey

        return survey(evaluation, work.then)
    assert not isinstance(work, Watch)
    dag = find_dag(job, evaluation)
    if isinstance(dag, NotStarted):
        return dag
    result: Result | None = None
    scope.single_use = isinstance(work, Launch)
    try:
        with Interruptible(f"It took longer than its timeout of {job.timeout:g} s." if job.timeout else "Timed out."):
            if job.user:
                _become(job.user)
            result = carry_out(work, dag, hold)
            if isinstance(result, Outcome) and result.state is not TaskState.FAILED:
                _join_threads(result, hold)
            _wind_down()
    except BaseException as error:
        log.exception("The job did not end cleanly.")
        if result is None or (isinstance(result, Outcome) and result.state is TaskState.SUCCESS):
            result = Died(site.masker.mask(ascii(error)))
    return result


def find_dag(job: Job, evaluation: Evaluation) -> DAG | NotStarted:
    work = job.work
    assert not isinstance(work, Load)
    dag_id = dag_id_of(work)
    if dag_id not in evaluation.dags:
        return NotStarted(f"{evaluation.path} no longer defines DAG {dag_id!r}.", file_differs=True)
    dag = evaluation.dags[dag_id]
    if isinstance(work, Launch) and work.task.task_id not in dag.task_dict:
        return NotStarted(f"{evaluation.path} no longer defines task {work.task.task_id!r}.", file_differs=True)
    return dag


def carry_out(
    work: Launch | Callback | NextSlot | SlotsBetween | ManualSlot, dag: DAG, hold: Callable[[Outcome], None]
) -> Result:
    if isinstance(work, Launch):
        return run_attempt(dag, work, hold)
    if isinstance(work, Callback):
        run_callback(dag, work)
        return Done()
    return answer(dag, work)


def _become(user: str) -> None:
    """Unless the site runs as root, sudo has done this already."""
    try:
        account = pwd.getpwnam(user)
    except KeyError:
        raise LookupError(f"run_as_user names {user!r}, and this machine has no such user.") from None
    if os.geteuid() != account.pw_uid:
        os.initgroups(user, account.pw_gid)
        os.setgid(account.pw_gid)
        os.setuid(account.pw_uid)
        os.environ.update(HOME=account.pw_dir, USER=user, LOGNAME=user)


def _join_threads(outcome: Outcome, hold: Callable[[Outcome], None]) -> None:
    if threading.active_count() > 1:
        hold(outcome)  # a thread that never ends must not make the task run again
        if names := [each.name for each in threading.enumerate()[1:] if not each.daemon]:
            log.info("Waiting for the task's threads: %s.", ", ".join(names))
        threading._shutdown()  # type: ignore[attr-defined]


def _wind_down() -> None:
    """Do what the interpreter would on its way out, so that a task's effects are complete when it reports."""
    atexit._run_exitfuncs()
    if len(logging._handlerList) > _OWN_HANDLERS:  # type: ignore[attr-defined]
        logging.shutdown()
    # What was inherited is frozen, so these are the streams that the task itself left open.
    for stream in sorted((each for each in gc.get_objects() if issubclass(type(each), _Stream)), key=_outermost_first):
        with suppress(ValueError, io.UnsupportedOperation):  # closed, detached or read-only
            if stream.writable():
                stream.flush()
                if _outermost_first(stream) == 1 and stream not in (sys.stdout, sys.stderr):
                    stream.close()  # a compressor writes its last block only now
    for stream in (sys.stdout, sys.stderr):
        try:  # noqa: SIM105 - `suppress` would be three more functions for each task to page in
            stream.flush()
        except Exception:
            pass
    _flush_c_streams(None)


def _outermost_first(stream: object) -> int:
    if isinstance(stream, io.TextIOWrapper):
        return 0
    return 2 if isinstance(stream, io.BufferedWriter | io.BufferedRandom | io.FileIO) else 1
