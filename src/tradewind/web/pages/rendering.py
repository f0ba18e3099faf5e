"""Turning templates into replies, for one viewer."""

import json
from collections.abc import Callable
from contextvars import ContextVar
from datetime import UTC, datetime, tzinfo
from functools import cache, lru_cache
from hashlib import blake2b
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import unquote
from zoneinfo import ZoneInfo

from fastapi import Request, Response
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from tradewind.model import values
from tradewind.model.records import Run, TaskInstance
from tradewind.model.schedules import Unscheduled
from tradewind.web.guard import NOBODY, Caller
from tradewind.web.pages import addresses, words

STATIC = Path(__file__).parent.parent / "static"

# Macros do not see a page's variables, unless they are imported anew each time that it is rendered.
_viewer: ContextVar[Caller] = ContextVar("viewer")
_NOTHING = Markup('<span class="faint">&ndash;</span>')


def render(caller: Caller, template: str, status: int = 200, /, **facts: Any) -> Response:
    token = _viewer.set(caller)
    try:
        return HTMLResponse(_environment().get_template(template).render(facts), status)
    finally:
        _viewer.reset(token)


def error_page(request: Request, status: int, detail: str) -> Response:
    caller = getattr(request.state, "caller", None) or Caller(request, NOBODY)
    return render(caller, "error.html", status, code=status, phrase=HTTPStatus(status).phrase, detail=detail)


def zone(caller: Caller) -> tzinfo:
    """The one that the viewer chose, or else the site's."""
    chosen = unquote(caller.request.cookies.get("tradewind_zone", ""))
    return _zone(chosen) or _zone(caller.store.settings.default_ui_timezone) or UTC


def local(when: datetime, viewer_zone: tzinfo) -> datetime:
    """A time within hours of the first or last that there can be may not exist in the zone, and stays as it is."""
    try:
        return when.astimezone(viewer_zone)
    except OverflowError:
        return when


@lru_cache(maxsize=64)
def _zone(name: str) -> tzinfo | None:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        return None


@cache
def _edition() -> str:
    """Part of each static file's address, so that browsers may keep the file for ever."""
    return blake2b(b"".join(path.read_bytes() for path in sorted(STATIC.glob("*.*"))), digest_size=5).hexdigest()


def _static(name: str) -> str:
    return f"{_viewer.get().request.scope['root_path']}/static/{_edition()}/{name}"


def _local(when: datetime) -> datetime:
    return local(when, zone(_viewer.get()))


def _time(when: datetime | None) -> Markup:
    if when is None:
        return _NOTHING
    return Markup('<time datetime="{0}" title="{0}">{1:%Y-%m-%d %H:%M:%S}</time>').format(
        when.isoformat(), _local(when)
    )


def _ago(when: datetime | None) -> Markup:
    if when is None:
        return _NOTHING
    markup = Markup('<time datetime="{}" title="{:%Y-%m-%d %H:%M:%S %Z}" data-ago>{}</time>')
    return markup.format(when.isoformat(), _local(when), words.ago((datetime.now(UTC) - when).total_seconds()))


def _took(timed: Run | TaskInstance) -> Markup | str:
    if timed.start_date is None:
        return _NOTHING
    text = words.duration(((timed.end_date or datetime.now(UTC)) - timed.start_date).total_seconds())
    if timed.end_date:
        return text
    return Markup('<time datetime="{}" data-since>{}</time>').format(timed.start_date.isoformat(), text)


def _pretty(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False, default=str)


def _for_viewer(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *arguments, **keywords: function(_viewer.get(), *arguments, **keywords)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("tradewind.web"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "ago": _ago,
        "count": words.count,
        "decoded": lambda text: _pretty(values.to_plain(text)),
        "duration": lambda seconds: _NOTHING if seconds is None else words.duration(seconds),
        "label": words.label,
        "local": _local,
        "pretty": _pretty,
        "schedule": words.schedule,
        "time": _time,
        "took": _took,
    }
    environment.tests["unscheduled"] = lambda schedule: isinstance(schedule, Unscheduled)
    environment.globals |= {
        "arg": lambda name: _viewer.get().request.query_params.get(name, ""),
        "here": _for_viewer(addresses.here),
        "may": _for_viewer(Caller.may),
        "now": lambda: datetime.now(UTC),
        "run_url": _for_viewer(addresses.run_url),
        "static": _static,
        "task_url": _for_viewer(addresses.task_url),
        "url": _for_viewer(addresses.url),
        "viewer": _viewer.get,
        "zip": zip,
        "zone": _for_viewer(zone),
    }
    environment.globals["ui"] = environment.get_template("ui.html").module
    return environment
