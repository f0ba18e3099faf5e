"""What the periodic schedules have in common: a series of moments."""

from datetime import UTC, datetime, timedelta
from typing import Protocol

INSTANT = timedelta(microseconds=1)


class Ticks(Protocol):
    def after(self, moment: datetime) -> datetime: ...

    def before(self, moment: datetime) -> datetime: ...

    def at_or_after(self, moment: datetime) -> datetime: ...

    def at_or_before(self, moment: datetime) -> datetime: ...

    def latest(self, now: datetime, origin: datetime | None) -> datetime:
        """Where the last complete interval ended, for a schedule that began at `origin`."""


def plain_utc(moment: datetime) -> datetime:
    """The same moment without pendulum's or a zone's arithmetic."""
    if type(moment) is datetime and moment.tzinfo is UTC:
        return moment
    return datetime(*moment.utctimetuple()[:6], moment.microsecond, UTC)
