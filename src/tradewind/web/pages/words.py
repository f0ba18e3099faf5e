"""Numbers, states and schedules as people say them. `static/core.js` words durations and ages in the same way."""

import calendar
import re

from tradewind.model.schedules import Continuous, Cron, Custom, Events, Every, Once, Span, Unscheduled
from tradewind.model.spec import AssetCondition, DagSpec
from tradewind.timetables.cron import normalize

_UNITS = (("year", 365 * 86400), ("month", 30 * 86400), ("day", 86400), ("hour", 3600), ("minute", 60))
_NUMBERS = re.compile(r"\d+(,\d+){0,3}")
_DAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def label(state: str) -> str:
    return "No status" if state == "none" else state.replace("_", " ").capitalize()


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{int(max(seconds, 0) * 1000)}ms"
    if seconds < 10:
        return f"{int(seconds * 10) / 10}s"
    minutes, second = divmod(int(seconds), 60)
    hours, minute = divmod(minutes, 60)
    days, hour = divmod(hours, 24)
    if days:
        return f"{days}d {hour}h"
    return f"{hour}h {minute}m" if hours else f"{minute}m {second}s" if minutes else f"{second}s"


def ago(seconds: float) -> str:
    """Negative seconds are in the future."""
    for unit, length in _UNITS:
        if number := int(abs(seconds) // length):
            return f"{count(number, unit)} ago" if seconds > 0 else f"in {count(number, unit)}"
    return "just now" if seconds >= 0 else "in a moment"


def schedule(spec: DagSpec) -> str:
    by_time = _by_time(spec)
    if spec.assets is None:
        return by_time or ("Run by its parent" if spec.parent else "When triggered")
    by_data = f"on updates to {_assets(spec.assets)}"
    return f"{by_time}, and {by_data}" if by_time else f"O{by_data[1:]}"


def _by_time(spec: DagSpec) -> str | None:
    match spec.schedule:
        case Unscheduled():
            return None
        case Once():
            return "Once"
        case Continuous():
            return "Continuously"
        case Cron(expressions, timezone):
            where = timezone if isinstance(timezone, str) else f"UTC{timezone / 3600:+g}"
            return "; ".join(cron(each, where) for each in expressions)
        case Every(step):
            return f"Every {_span(step)}"
        case Events(dates, description=description):
            return description or f"On {count(len(dates), 'date')}"
        case Custom(summary, description):
            return description or summary


def cron(expression: str, zone: str) -> str:
    """The common forms in words, and any other as it is written."""
    fields = normalize(expression).lower().split()
    if len(fields) == 5 and (days := _days(*fields[2:])):
        minute, hour = fields[:2]
        if minute.isdecimal() and _NUMBERS.fullmatch(hour):
            times = [f"{each:0>2}:{minute:0>2}" for each in hour.split(",")]
            return f"{days[0].upper()}{days[1:]} at {_listed(times)} {zone}"
        if often := _often(minute, hour):
            return often if days == "daily" else f"{often}, {days}"
    return f"Cron {expression} {zone}"


def _often(minute: str, hour: str) -> str | None:
    if hour == "*" and (step := _step(minute, 60)):
        return "Every minute" if step == 1 else f"Every {step} minutes"
    if minute.isdecimal() and (step := _step(hour, 24)):
        return ("Hourly" if step == 1 else f"Every {step} hours") + (f" at :{minute:0>2}" if int(minute) else "")
    return None


def _step(field: str, cycle: int) -> int | None:
    """A step that does not divide its cycle starts again at the cycle's end, and so is not even."""
    step = "1" if field == "*" else field[2:] if field.startswith("*/") else ""
    return int(step) if step.isdecimal() and int(step) and cycle % int(step) == 0 else None


def _days(day: str, month: str, weekday: str) -> str | None:
    for number, name in enumerate(_DAYS):
        weekday = weekday.replace(name, str(number))
    if day == month == "*":
        if _NUMBERS.fullmatch(weekday):
            return _listed([f"{calendar.day_name[(int(each) - 1) % 7]}s" for each in weekday.split(",")])
        return {"*": "daily", "1-5": "weekdays"}.get(weekday)
    if weekday != "*" or not _NUMBERS.fullmatch(day):
        return None
    days = _listed(day.split(","))
    if month.isdecimal():
        return f"every {calendar.month_name[int(month)]} {days}"
    return {"*": f"monthly on day {days}", "*/3": f"quarterly on day {days}"}.get(month)


def _span(span: Span) -> str:
    parts, rest = [(name.removesuffix("s"), amount) for name, amount in span.calendar], span.seconds
    for unit, length in _UNITS[2:]:
        amount, rest = divmod(rest, length)
        parts.append((unit, amount))
    said = [f"{amount:g} {unit}{'' if amount == 1 else 's'}" for unit, amount in [*parts, ("second", rest)] if amount]
    text = said[0].removeprefix("1 ") if len(said) == 1 else " ".join(said)
    return f"{text} on {calendar.day_name[span.weekday[0]]}".strip() if span.weekday else text


def _assets(condition: AssetCondition) -> str:
    parts = [each.name or each.uri for each in condition.assets]
    parts += [f"({_assets(each)})" for each in condition.conditions]
    return (" and " if condition.how == "all" else " or ").join(parts)


def _listed(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
