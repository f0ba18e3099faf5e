"""Deadline alerts: a callback for a run that has not finished by a certain time."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime, timedelta
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal, NoReturn

from tradewind.model.spec import Deadline
from tradewind.sdk.arguments import InvalidArguments, InvalidValue, as_list, not_supported, plain_utc
from tradewind.sdk.callables import determine_kwargs

if TYPE_CHECKING:
    from tradewind.sdk.dag import DAG

SLA_PREFIX = "sla:"  # with a task's id, the name of the deadline that its `sla` makes


@dataclass(frozen=True)
class _Reference:
    since: Literal["queued_at", "logical_date"] | None = None
    at: datetime | None = None


class DeadlineReference:
    """The time from which a deadline's interval is counted."""

    DAGRUN_LOGICAL_DATE = _Reference("logical_date")
    DAGRUN_QUEUED_AT = _Reference("queued_at")

    @staticmethod
    def FIXED_DATETIME(datetime: datetime) -> _Reference:
        return _Reference(at=plain_utc(datetime))

    @staticmethod
    def AVERAGE_RUNTIME(*args: object, **kwargs: object) -> NoReturn:
        not_supported("DeadlineReference.AVERAGE_RUNTIME", "Count a fixed interval from DAGRUN_QUEUED_AT.")


class SyncCallback:
    """A function or a notifier class, or the import path of either, with its arguments."""

    def __init__(self, callback_callable: Any, kwargs: dict[str, Any] | None = None, executor: None = None) -> None:
        if executor is not None:
            not_supported("Choosing an executor or a queue for a deadline's callback")
        self.callback_callable = callback_callable
        self.kwargs = kwargs or {}

    def __call__(self, context: dict[str, Any]) -> Any:
        target = self.callback_callable
        target = resolve_name(target) if isinstance(target, str) else target
        if isinstance(target, type):
            return target(**self.kwargs)(context)
        return target(**self.kwargs | determine_kwargs(target, (), {"context": context}))


class AsyncCallback(SyncCallback):
    def __init__(self, callback_callable: Any, kwargs: dict[str, Any] | None = None, queue: None = None) -> None:
        super().__init__(callback_callable, kwargs, queue)


@dataclass
class DeadlineAlert:
    reference: _Reference
    interval: timedelta
    callback: SyncCallback
    name: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.reference, _Reference) or not isinstance(self.interval, timedelta):
            not_supported("A deadline other than a timedelta after one of DeadlineReference's times")
        if not isinstance(self.callback, SyncCallback):
            raise InvalidArguments("A deadline's callback must be wrapped in AsyncCallback(...) or SyncCallback(...).")

    def describe(self, name: str) -> Deadline:
        return Deadline(name, self.interval.total_seconds(), self.reference.since, self.reference.at)


def alerts_by_name(dag: DAG) -> dict[str, DeadlineAlert]:
    alerts = {alert.name or f"deadline {number}": alert for number, alert in enumerate(as_list(dag.deadline), 1)}
    if len(alerts) < len(as_list(dag.deadline)):
        raise InvalidValue(f"Two deadlines of DAG {dag.dag_id!r} have the same name. Rename one.")
    return alerts
