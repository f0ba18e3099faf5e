"""The ticks of a schedule that moves on by a `timedelta` or a `relativedelta`. Steps are taken in UTC."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

from tradewind.model.errors import UserError
from tradewind.model.schedules import Span

if TYPE_CHECKING:
    from dateutil.relativedelta import relativedelta

    Delta = timedelta | relativedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_RELATIVE = ("years", "months", "days", "leapdays", "hours", "minutes", "seconds", "microseconds")
_ABSOLUTE = ("year", "month", "day", "hour", "minute", "second", "microsecond")


def to_span(delta: Any) -> Span:
    if isinstance(delta, timedelta):
        if getattr(delta, "years", 0) or getattr(delta, "months", 0):  # a pendulum Duration
            months = delta.years * 12 + delta.months  # type: ignore[attr-defined]
            rest = delta.total_seconds() - (delta.years * 365 + delta.months * 30) * 86400  # type: ignore[attr-defined]
            return Span(calendar=(("months", months), ("seconds", rest)))
        return Span(seconds=delta.total_seconds())
    if not hasattr(delta, "leapdays"):
        raise UserError(f"A schedule's step or interval must be a timedelta or a relativedelta, not {delta!r}")
    relative = [(name, getattr(delta, name)) for name in _RELATIVE if getattr(delta, name)]
    absolute = [(name, getattr(delta, name)) for name in _ABSOLUTE if getattr(delta, name) is not None]
    weekday = delta.weekday and (delta.weekday.weekday, delta.weekday.n)
    return Span(calendar=(*relative, *absolute), weekday=weekday)


def to_delta(span: Span) -> Delta:
    if not span.calendar and not span.weekday:
        return timedelta(seconds=span.seconds)
    from dateutil.relativedelta import relativedelta, weekday

    arguments: dict[str, Any] = {name: int(n) if n == int(n) else n for name, n in span.calendar}
    return relativedelta(**arguments, weekday=span.weekday and weekday(*span.weekday))


def check_step(span: Span) -> None:
    """Raise a `UserError` unless step after step moves forward."""
    try:
        delta = to_delta(span)
        first = _EPOCH + delta
        advances = _EPOCH < first < first + delta
    except (OverflowError, ValueError):
        raise UserError("The schedule's step is too long; use schedule=None for no runs") from None
    if not advances:
        raise UserError(f"A schedule's step must move time forward, and {delta} does not")


class StepTicks:
    """Any moment can be a tick: the series starts wherever the first run does."""

    def __init__(self, step: Span) -> None:
        self._delta = to_delta(step)

    def after(self, moment: datetime) -> datetime:
        return moment + self._delta

    def before(self, moment: datetime) -> datetime:
        return moment - self._delta

    def at_or_after(self, moment: datetime) -> datetime:
        return moment

    def at_or_before(self, moment: datetime) -> datetime:
        return moment

    def latest(self, now: datetime, origin: datetime | None) -> datetime:
        """Fixed steps count from the Unix epoch, as in Airflow. Months vary in length, and count from `origin`."""
        delta = self._delta
        if isinstance(delta, timedelta) or not (delta.years or delta.months or delta.weekday):
            return now - (now - _EPOCH) % (self.after(self.after(_EPOCH)) - self.after(_EPOCH))
        tick = origin or now
        while tick < self.after(tick) <= now:
            tick = self.after(tick)
        return tick
