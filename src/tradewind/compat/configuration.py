"""`airflow.configuration` and `airflow.settings`. Their values are read when asked for, from the site's settings."""

import json
from collections.abc import Callable
from typing import Any

from tradewind import settings
from tradewind.sdk import timezone

__all__ = ["get_airflow_home", "json"]

# Airflow 1.10 had these methods of `conf` as functions too.
_METHODS = ("get", "getboolean", "getfloat", "getint", "getsection", "has_option", "remove_option", "as_dict", "set")

_VALUES: dict[str, Callable[[settings.Settings], Any]] = {
    "conf": lambda site: site,
    "AIRFLOW_HOME": lambda site: str(site.home),
    "AIRFLOW_CONFIG": lambda site: str(next(iter(site.files), site.home / "airflow.cfg")),
    "DAGS_FOLDER": lambda site: str(site.dags_folder),
    "PLUGINS_FOLDER": lambda site: str(site.plugins_folder),
    "SQL_ALCHEMY_CONN": lambda site: site.database_url,
    "LOGGING_LEVEL": lambda site: site.logging_level,
    "LOG_FORMAT": lambda site: site.get("logging", "log_format", fallback="%(asctime)s %(levelname)s - %(message)s"),
    "TIMEZONE": lambda site: timezone.default_timezone(),
}


def get_airflow_home() -> str:
    return str(settings.current().home)


def __getattr__(name: str) -> Any:
    if name in _METHODS:
        return getattr(settings.current(), name)
    if name in _VALUES:
        return _VALUES[name](settings.current())
    raise AttributeError(name)
