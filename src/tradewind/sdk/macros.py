"""What templates reach as `macros`. Plugins' macros are under `macros.<plugin name>`."""

from datetime import datetime as datetime
from datetime import timedelta as timedelta
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import pendulum

from tradewind.sdk import plugins


def ds_add(ds: str, days: int) -> str:
    return (datetime.strptime(str(ds), "%Y-%m-%d") + timedelta(days=days)).strftime("%Y-%m-%d")


def ds_format(ds: str, input_format: str, output_format: str) -> str:
    return datetime.strptime(str(ds), input_format).strftime(output_format)


def ds_format_locale(ds: str, input_format: str, output_format: str, locale: str | None = None) -> str:
    """Like `ds_format`, with an output format of Babel's, which must be installed."""
    parsed = datetime.strptime(str(ds), input_format)
    return str(import_module("babel.dates").format_datetime(parsed, format=output_format, locale=locale or "en_US"))


def datetime_diff_for_humans(dt: datetime, since: datetime | None = None) -> str:
    return pendulum.instance(dt).diff_for_humans(pendulum.instance(since) if since else None)


def __getattr__(name: str) -> Any:
    if name in ("json", "time", "uuid", "yaml", "dateutil"):
        return import_module(name)
    if name == "random":
        return import_module("random").random
    if not name.startswith("__"):
        for plugin in plugins.loaded():
            if plugin.name == name:
                return SimpleNamespace(**{macro.__name__: macro for macro in plugin.macros})
    raise AttributeError(f"There is no macro or plugin named {name!r}.")
