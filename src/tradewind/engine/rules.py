"""Trigger rules: what the states of a task's parents mean for it."""

from collections.abc import Callable, Iterable
from enum import Enum, auto

from tradewind.model.states import FAILURES, FINISHED, TaskState, TriggerRule

SUCCESS, FAILED, SKIPPED = TaskState.SUCCESS, TaskState.FAILED, TaskState.SKIPPED


class Verdict(Enum):
    RUN = auto()
    WAIT = auto()
    SKIP = auto()
    UPSTREAM_FAILED = auto()


class Tally:
    """How many of some task instances are in each finished state. The rest are counted under None."""

    __slots__ = ("_counts",)

    def __init__(self) -> None:
        self._counts: dict[TaskState | None, int] = {}

    def add(self, state: TaskState, count: int) -> bool:
        """Returns whether that could change a verdict. Rules only ask whether a count is zero."""
        kind = state if state in FINISHED else None
        before = self._counts.pop(kind, 0)
        if before + count:
            self._counts[kind] = before + count
        return not (before and before + count)

    def plus(self, states: Iterable[TaskState]) -> "Tally":
        total = Tally()
        total._counts = self._counts.copy()
        for state in states:
            total.add(state, 1)
        return total

    def any(self, *states: TaskState) -> bool:
        return not self._counts.keys().isdisjoint(states)

    @property
    def empty(self) -> bool:
        return not self._counts

    @property
    def done(self) -> bool:
        return None not in self._counts

    @property
    def failed(self) -> bool:
        return self.any(*FAILURES)


def verdict(rule: TriggerRule, parents: Tally, setups: Tally) -> Verdict:
    """A verdict other than WAIT is final, even if some parents have not finished."""
    if parents.empty or rule in (TriggerRule.ALWAYS, TriggerRule.DUMMY):
        return Verdict.RUN
    if rule is TriggerRule.ALL_DONE_SETUP_SUCCESS:
        if not parents.done:
            return Verdict.WAIT
        return Verdict.RUN if setups.empty else _one_success(setups)
    if not setups.empty and (of_setups := _all_success(setups)) is not Verdict.RUN:
        return of_setups
    return _RULES[rule](parents)


def _when_done(parents: Tally, result: Verdict = Verdict.RUN) -> Verdict:
    return result if parents.done else Verdict.WAIT


def _none_of(*states: TaskState) -> Callable[[Tally], Verdict]:
    return lambda parents: Verdict.SKIP if parents.any(*states) else _when_done(parents)


def _one_of(*states: TaskState) -> Callable[[Tally], Verdict]:
    return lambda parents: Verdict.RUN if parents.any(*states) else _when_done(parents, Verdict.SKIP)


def _all_success(parents: Tally) -> Verdict:
    if parents.failed:
        return Verdict.UPSTREAM_FAILED
    return Verdict.SKIP if parents.any(SKIPPED) else _when_done(parents)


def _one_success(parents: Tally) -> Verdict:
    if parents.any(SUCCESS):
        return Verdict.RUN
    return _when_done(parents, Verdict.UPSTREAM_FAILED if parents.failed else Verdict.SKIP)


def _none_failed(parents: Tally) -> Verdict:
    return Verdict.UPSTREAM_FAILED if parents.failed else _when_done(parents)


def _none_failed_min_one_success(parents: Tally) -> Verdict:
    if parents.failed:
        return Verdict.UPSTREAM_FAILED
    return _when_done(parents, Verdict.RUN if parents.any(SUCCESS) else Verdict.SKIP)


def _all_done_min_one_success(parents: Tally) -> Verdict:
    if parents.any(SKIPPED):
        return Verdict.SKIP
    return _when_done(parents, Verdict.RUN if parents.any(SUCCESS) else Verdict.UPSTREAM_FAILED)


_RULES: dict[TriggerRule, Callable[[Tally], Verdict]] = {
    TriggerRule.ALL_SUCCESS: _all_success,
    TriggerRule.ALL_FAILED: _none_of(SUCCESS, SKIPPED),
    TriggerRule.ALL_SKIPPED: _none_of(SUCCESS, *FAILURES),
    TriggerRule.ALL_DONE: _when_done,
    TriggerRule.ALL_DONE_MIN_ONE_SUCCESS: _all_done_min_one_success,
    TriggerRule.ONE_SUCCESS: _one_success,
    TriggerRule.ONE_FAILED: _one_of(*FAILURES),
    TriggerRule.ONE_DONE: _one_of(SUCCESS, FAILED),
    TriggerRule.NONE_FAILED: _none_failed,
    TriggerRule.NONE_FAILED_MIN_ONE_SUCCESS: _none_failed_min_one_success,
    TriggerRule.NONE_FAILED_OR_SKIPPED: _none_failed_min_one_success,
    TriggerRule.NONE_SKIPPED: _none_of(SKIPPED),
}
