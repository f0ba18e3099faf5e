"""Dates as people type them. One that could mean two moments is refused."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

import click

from tradewind import settings
from tradewind.model.errors import UserError

_EXAMPLE = "Write it like 2024-03-31, 2024-03-31T18:00 or 2024-03-31T18:00+02:00."
_ISO = re.compile(r"\d{4}-?\d\d-?\d\d([T ]\d.*)?")
_DAY_AND_OFFSET = re.compile(r"\d{4}-\d\d-\d\d ?[+-].*")


def parse_date(text: str) -> datetime:
    """The moment, in UTC. One without an offset is read in the site's default time zone."""
    try:
        moment = _read(" ".join(text.split()))
        if moment.tzinfo is None:
            moment = moment.replace(tzinfo=ZoneInfo(settings.current().default_timezone))
            if moment.utcoffset() != moment.replace(fold=1).utcoffset():
                raise UserError(f"Clocks in {moment.tzinfo} skip or repeat {text!r}. Add its offset from UTC.")
        return moment.astimezone(UTC)
    except (ValueError, OverflowError):
        raise UserError(f"{text!r} is not a date. {_EXAMPLE}") from None


def _read(text: str) -> datetime:
    if _ISO.fullmatch(text):
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            pass  # it may end in UTC, or in PM
    if _DAY_AND_OFFSET.fullmatch(text):  # parsers take the offset for a time of day
        raise UserError(f"{text!r} has an offset but no time of day. {_EXAMPLE}")
    from dateutil import parser

    # dateutil reads UTC+2 as POSIX does, two hours behind, and fills in what is missing from `default`.
    spelling = re.sub(r"(UTC|GMT) ?(?=[+-])", "", text)
    year_first = re.match(r"\d{4}", text)
    readings = {
        parser.parse(spelling, default=default, dayfirst=day_first and not year_first, tzinfos=_zone)
        for default, day_first in ((datetime(2000, 1, 1), False), (datetime(2004, 3, 3), True))
    }
    moment = readings.pop()
    if year_first and (numbers := re.match(r"\d{4}\D(\d+)\D", text)) and int(numbers[1]) != moment.month:
        raise ValueError(text)
    if readings or str(moment.year) not in text:
        raise UserError(f"{text!r} could be more than one date. {_EXAMPLE}")
    return moment


def _zone(name: str | None, offset: int | None) -> tzinfo | None:
    if name and offset is None:
        raise UserError(f"The time zone {name} is an abbreviation, which may stand for several. {_EXAMPLE}")
    return None if offset is None else timezone(timedelta(seconds=offset))


class _Date(click.ParamType[datetime]):
    name = "date"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> datetime:
        try:
            return parse_date(value)
        except UserError as error:
            self.fail(str(error), param, ctx)


DATE = _Date()
