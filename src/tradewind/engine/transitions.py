"""The legal moves of a task instance: the engine's, in one table, and the two that a person can make."""

from datetime import datetime

from tradewind.model.records import TaskInstance
from tradewind.model.states import TaskState as State

# A branch, a timeout, a failure elsewhere or an edit to the file can end a task at any point before it has finished.
_CUT_SHORT = {State.SKIPPED, State.FAILED, State.REMOVED}

# Every wait ends in NONE, where dependencies are looked at again: a parent may have been cleared meanwhile.
LEGAL: dict[State, set[State]] = {
    State.NONE: {State.SCHEDULED, State.UPSTREAM_FAILED, State.SUCCESS, *_CUT_SHORT},
    State.SCHEDULED: {State.QUEUED, State.RUNNING, State.NONE, State.UPSTREAM_FAILED, *_CUT_SHORT},
    State.QUEUED: {State.RUNNING, State.UP_FOR_RETRY, State.UP_FOR_RESCHEDULE, *_CUT_SHORT},
    State.RUNNING: {State.SUCCESS, State.UP_FOR_RETRY, State.UP_FOR_RESCHEDULE, State.DEFERRED, *_CUT_SHORT},
    State.RESTARTING: {State.NONE, *_CUT_SHORT},
    State.UP_FOR_RETRY: {State.NONE, *_CUT_SHORT},
    State.UP_FOR_RESCHEDULE: {State.NONE, *_CUT_SHORT},
    State.DEFERRED: {State.NONE, *_CUT_SHORT},
    State.REMOVED: {State.NONE, State.UP_FOR_RETRY, State.UP_FOR_RESCHEDULE, State.DEFERRED},
    State.SUCCESS: set(),
    State.FAILED: set(),
    State.UPSTREAM_FAILED: set(),
    State.SKIPPED: set(),
}


class IllegalTransitionError(Exception):
    pass


def check(task: TaskInstance, state: State) -> None:
    if state not in LEGAL[task.state]:
        raise IllegalTransitionError(f"{task.state} cannot become {state}: {task}")


def restored(task: TaskInstance, now: datetime) -> State:
    """One that comes back after it was removed goes on with the wait that it was in."""
    deferral = task.deferral
    if deferral and deferral.trigger and not (deferral.event or deferral.error or deferral.end_state):
        return State.DEFERRED
    if not task.wake_at or task.wake_at <= now:
        return State.NONE
    if deferral and not deferral.trigger:
        return State.DEFERRED
    return State.UP_FOR_RETRY if task.end_date else State.UP_FOR_RESCHEDULE


def forget_try(task: TaskInstance) -> None:
    """Drop what the last try left, so that the next launch begins a new one."""
    task.start_date = task.end_date = task.wake_at = task.deferral = None
    task.map_length = task.skips = task.error = task.rendered = task.links = None
    task.reschedules = 0


def claim(task: TaskInstance, worker: str, now: datetime) -> None:
    """A remote worker has taken it. Time in the queue is no part of a try."""
    task.worker, task.start_date, task.error = worker, task.start_date or now, None


def clear(task: TaskInstance, retries: int) -> None:
    """Make it run again, with its retries renewed. A live process is stopped first."""
    forget_try(task)
    task.state = State.RESTARTING if task.launch else State.NONE
    task.max_tries = task.try_number + retries


def end(task: TaskInstance, state: State, now: datetime) -> None:
    """Put it in a finished state. If it has a live process, that is stopped and its outcome ignored."""
    task.state = state
    task.start_date = task.start_date or now
    task.end_date = task.end_date or now
    task.wake_at = task.deferral = None
