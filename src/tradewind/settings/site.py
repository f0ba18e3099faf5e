"""The settings that Tradewind's own parts use, checked and typed."""

import logging
import os
import re
import sys
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple, Self, TypeVar
from zoneinfo import ZoneInfo, available_timezones

from tradewind.settings.airflow_defaults import airflow_defaults, is_generated
from tradewind.settings.alerts import Route, parse_routes
from tradewind.settings.conf import Conf, bare, number, whole_number
from tradewind.settings.errors import AirflowConfigException
from tradewind.settings.keys import KEYS
from tradewind.settings.sources import find_files, find_home

T = TypeVar("T")
Number = TypeVar("Number", int, float)

_EXECUTORS = ("LocalExecutor", "SequentialExecutor", "CeleryExecutor", "DaskExecutor", "KubernetesExecutor")

_DEFAULT_CONFIG = """\
# Tradewind's settings. Each line shows a default: remove the # to change it, then restart.
# The environment overrides this file: TRADEWIND__CORE__PARALLELISM=8.
# `tradewind config list` shows every setting in force.

[core]
# dags_folder = {TRADEWIND_HOME}/dags

# How many tasks may run at once.
# parallelism = 32

# The zone of dates and schedules that do not name one.
# default_timezone = utc

# dags_are_paused_at_creation = True

[database]
# sql_alchemy_conn = sqlite:///{TRADEWIND_HOME}/.tradewind/tradewind.db
"""


class Ignored(NamedTuple):
    """A setting that a person gave and that has no effect. Its value is left out, as it may be a secret."""

    section: str
    key: str
    origin: str
    hint: str = ""

    def __str__(self) -> str:
        return f"[{self.section}] {self.key} in {self.origin}" + (f" ({self.hint})" if self.hint else "")


class Settings(Conf):
    @classmethod
    def load(cls) -> Self:
        home = find_home()
        return cls(home, find_files(home))

    @cached_property
    def state_folder(self) -> Path:
        """For the default database, the generated key and the files of running processes."""
        return self.home / ".tradewind"

    @cached_property
    def airflow_file(self) -> Path:
        """Where an Airflow with the same home keeps its database unless told otherwise."""
        return self.home / "airflow.db"

    @cached_property
    def dags_folder(self) -> Path:
        return self.getpath("core", "dags_folder")

    @cached_property
    def plugins_folder(self) -> Path:
        return self.getpath("core", "plugins_folder")

    @cached_property
    def config_folder(self) -> Path:
        return self.home / "config"

    @cached_property
    def log_folder(self) -> Path:
        return self.getpath("logging", "base_log_folder") / "tradewind"

    @cached_property
    def database_url(self) -> str:
        return bare(self.get("database", "sql_alchemy_conn"))

    @cached_property
    def fernet_key(self) -> str | None:
        """One key, or several separated by commas, of which the first encrypts."""
        return bare(self.get("core", "fernet_key")) or None

    @cached_property
    def base_url(self) -> str:
        return bare(self.get("api", "base_url")).rstrip("/")

    @cached_property
    def host(self) -> str:
        """Airflow writes 0.0.0.0 into every airflow.cfg, so there it is no request to be reachable from outside."""
        found = self._require("api", "host")
        generated = bare(found.value) == "0.0.0.0" and Path(found.origin).name == "airflow.cfg"
        return "127.0.0.1" if generated else bare(found.value)

    @cached_property
    def port(self) -> int:
        """0 takes any that is free."""
        ports = range(2**16)
        return self._parse("api", "port", None, lambda text: ports.index(whole_number(text)), "from 0 to 65535")

    def words(self, section: str, key: str) -> list[str]:
        """A list with commas or spaces between."""
        return bare(self.get(section, key)).replace(",", " ").split()

    @cached_property
    def executors(self) -> dict[str | None, str]:
        """Class names, by all that a task's `executor=` may call them. The first that is listed is the default."""
        found: dict[str | None, str] = {}
        for entry in self.words("core", "executor") or ["LocalExecutor"]:
            alias, _, path = entry.rpartition(":")
            name = path.rpartition(".")[2] or path
            name = next((known for known in _EXECUTORS if known.lower() == name.lower()), name)
            found = dict.fromkeys((None, alias or name, path, name), name) | found
        return found

    @cached_property
    def executor(self) -> str:
        return self.executors[None]

    @cached_property
    def worker_api(self) -> str:
        """Where workers reach the web server."""
        url = bare(self.get("core", "execution_api_server_url")).rstrip("/")
        if url and not url.startswith(("http://", "https://")):
            raise AirflowConfigException(f"[core] execution_api_server_url is {url!r}. Begin it with http or https.")
        if not url and self.base_url.startswith("http") and self.base_url != KEYS["api", "base_url"].default:
            url = self.base_url
        elif not url:
            host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host).strip("[]")
            scheme = "https" if self.get("api", "ssl_cert") else "http"
            url = f"{scheme}://{f'[{host}]' if ':' in host else host}:{self.port}"
        return f"{url.removesuffix('/execution')}/execution"

    @cached_property
    def worker_lease(self) -> float:
        """For how long a remote worker may be silent. Airflow writes 300 into every airflow.cfg."""
        name = ("scheduler", "task_instance_heartbeat_timeout")
        found = self._require(*name)
        generated = bare(found.value) == "300" and Path(found.origin).name == "airflow.cfg"
        return float(KEYS[name].default or 0) if generated else self._at_least(4, *name, number)

    @cached_property
    def parallelism(self) -> int:
        """Airflow's 0, for no limit, is `sys.maxsize`."""
        return self._at_least(0, "core", "parallelism", whole_number) or sys.maxsize

    @cached_property
    def default_pool_slots(self) -> int:
        return self._at_least(-1, "core", "default_pool_task_slot_count", whole_number)

    @cached_property
    def max_map_length(self) -> int:
        return self._at_least(0, "core", "max_map_length", whole_number)

    @cached_property
    def max_templated_field_length(self) -> int:
        return self.getint("core", "max_templated_field_length")

    @cached_property
    def logging_level(self) -> str:
        levels = {name.lower(): name for name in logging.getLevelNamesMapping()}
        return self._choice("logging", "logging_level", levels, "INFO")

    @cached_property
    def kill_grace(self) -> float:
        return self._at_least(0, "core", "killed_task_cleanup_time", number)

    @cached_property
    def fresh_interpreter(self) -> bool:
        return self.getboolean("core", "execute_tasks_new_python_interpreter")

    @cached_property
    def default_timezone(self) -> str:
        return self._parse("core", "default_timezone", None, _zone_name, _ZONES)

    @cached_property
    def default_ui_timezone(self) -> str:
        return self._parse("webserver", "default_ui_timezone", self.default_timezone, _zone_name, _ZONES)

    @cached_property
    def dialect(self) -> Literal[2, 3] | None:
        return self._choice("core", "airflow_dialect", {"2": 2, "3": 3}, None)

    @cached_property
    def xcom_backend(self) -> str | None:
        return self.get("core", "xcom_backend", None)

    @cached_property
    def hides_sensitive_fields(self) -> bool:
        return self.getboolean("core", "hide_sensitive_var_conn_fields")

    @cached_property
    def sensitive_names(self) -> tuple[str, ...]:
        return tuple(self.getlist("core", "sensitive_var_conn_names"))

    @cached_property
    def load_examples(self) -> bool:
        return self.getboolean("core", "load_examples")

    @cached_property
    def safe_mode(self) -> bool:
        return self.getboolean("core", "dag_discovery_safe_mode")

    @cached_property
    def ignore_syntax(self) -> Literal["regexp", "glob"]:
        default: Literal["regexp", "glob"] = "glob" if self.dialect == 3 else "regexp"
        return self._choice("core", "dag_ignore_file_syntax", {"regexp": "regexp", "glob": "glob"}, default)

    @cached_property
    def import_timeout(self) -> float:
        """Airflow's 0 or less, for no limit, is a day: a file that hangs must not hold a process for ever."""
        seconds = self.getfloat("core", "dagbag_import_timeout")
        return seconds if seconds > 0 else 86400.0

    @cached_property
    def reload_interval(self) -> float:
        return self._at_least(0, "dag_processor", "min_file_process_interval", number)

    @cached_property
    def rescan_interval(self) -> float:
        return self._at_least(0, "dag_processor", "refresh_interval", number)

    @cached_property
    def alert_routes(self) -> list[Route]:
        return parse_routes(self.get("alerts", "urls"))

    @cached_property
    def alert_limits(self) -> dict[str, float]:
        keys = ("group_seconds", "late_seconds", "slow_factor", "slow_seconds", "down_seconds", "heartbeat_seconds")
        return {key: self._at_least(0, "alerts", key, number) for key in keys}

    @cached_property
    def heartbeat_url(self) -> str:
        url = bare(self.get("alerts", "heartbeat_url"))
        if url and not url.startswith(("http://", "https://")):
            raise AirflowConfigException("[alerts] heartbeat_url is not a web address. Begin it with http or https.")
        return url

    @cached_property
    def retention_days(self) -> dict[str, float]:
        """0 keeps everything."""
        return {key: self._at_least(0, "retention", key, number) for key in ("history_days", "log_days")}

    def _at_least(self, least: int, section: str, key: str, convert: Callable[[str], Number]) -> Number:
        def parse(text: str) -> Number:
            if (value := convert(text)) < least:
                raise ValueError(text)
            return value

        kind = "a number" if convert is number else "a whole number"
        return self._parse(section, key, None, parse, f"{kind}, {least} or more")

    def _choice(self, section: str, key: str, choices: dict[str, T], default: T) -> T:
        return self._parse(section, key, default, lambda text: choices[bare(text).lower()], " or ".join(choices))

    def _forget(self) -> None:
        super()._forget()
        for name in _TYPED:
            self.__dict__.pop(name, None)

    def check(self) -> None:
        """Read every setting now: a bad one is reported at once, and forked processes inherit the values."""
        for attribute in _TYPED:
            getattr(self, attribute)
        for name, row in KEYS.items():
            if row.default in ("True", "False"):
                self.getboolean(*name)
            elif row.default and row.default.isdigit():
                self.getfloat(*name)
            else:
                self._find(*name)

    def ignored(self) -> list[Ignored]:
        """What a person changed in Airflow's sections to no effect. Other sections are there for tasks to read."""
        from difflib import get_close_matches

        known = {*KEYS, *airflow_defaults()}
        sections = {section.replace(".", "_"): section for section, _ in known}
        ignored = []
        seen = set()
        for source in self._sources:
            for (spelling, key), found in source.entries():
                section = sections.get(spelling.replace(".", "_"))
                if section is None or (section, key) in seen:
                    continue
                if source.find((spelling, key)) != found:
                    ignored.append(Ignored(section, key, found.origin, "the name must be in upper case"))
                    continue
                seen.add((section, key))
                if (section, key.removesuffix("_cmd")) in KEYS or not found.value:
                    continue
                if (section, key.removesuffix("_cmd")) not in known:
                    homes = {name: f"[{place}] {name}" for place, name in reversed(KEYS)}
                    hints = [f"did you mean {homes[name]}?" for name in get_close_matches(key, homes, cutoff=0.85)]
                    ignored.append(Ignored(section, key, found.origin, *hints[:1]))
                elif not is_generated((section, key), found.value):
                    ignored.append(Ignored(section, key, found.origin))
        return ignored

    def save(self, section: str, key: str, value: object) -> None:
        """Set a key that has no value yet in `tradewind.cfg`, keeping the file's comments."""
        self.write_default_config()
        path = Path(os.environ.get("TRADEWIND_CONFIG") or self.home / "tradewind.cfg").expanduser()
        path.touch(mode=0o600)
        text = re.sub(rf"(?im)^{key}[ \t]*[=:][ \t]*$", "", path.read_text(encoding="utf-8-sig"))
        text, found = re.subn(rf"(?im)^\[{section}\].*", rf"\g<0>\n{key} = {value}", text, count=1)
        path.write_text(text if found else f"{text}\n[{section}]\n{key} = {value}\n", encoding="utf-8")
        self.set(section, key, value)

    def write_default_config(self) -> Path | None:
        """Write a short `tradewind.cfg` if the site has no configuration file, and return its path."""
        if self.files:
            return None
        path = self.home / "tradewind.cfg"
        try:
            self.home.mkdir(parents=True, exist_ok=True)
            if path.exists():
                return None
            path.touch(mode=0o600)  # a database password is likely to be typed into it
            path.write_text(_DEFAULT_CONFIG, encoding="utf-8")
        except OSError as error:
            message = f"Cannot write {path}: {error.strerror}. Set TRADEWIND_HOME to a folder that you can write to."
            raise AirflowConfigException(message) from None
        return path


_TYPED = [name for name, member in vars(Settings).items() if isinstance(member, cached_property)]
_ZONES = "utc, system or a name like Europe/Paris"


def _zone_name(text: str) -> str:
    name = bare(text)
    if name.lower() == "utc":
        return "UTC"
    if name.lower() == "system":
        from pendulum.tz.local_timezone import get_local_timezone

        name = get_local_timezone().name
    try:
        return ZoneInfo(name).key
    except (LookupError, OSError):
        return {zone.lower(): zone for zone in available_timezones()}[name.lower()]
