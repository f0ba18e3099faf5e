"""Looking a setting up by section and key, with the methods of Airflow's `conf`."""

import json
import math
import os
import re
from collections.abc import Callable, Iterator
from datetime import timedelta
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, overload

from tradewind.settings.airflow_defaults import airflow_default
from tradewind.settings.errors import AirflowConfigException
from tradewind.settings.keys import KEYS, Name, is_secret
from tradewind.settings.sources import Environment, File, Found, Source, Values

T = TypeVar("T")
Fallback = TypeVar("Fallback")

DEFAULT = "default"
HIDDEN = "< hidden >"

_REQUIRED: Any = object()
_COMMAND_TIMEOUT = 60
_HOME = re.compile(r"\$?\{(?:AIRFLOW|TRADEWIND)_HOME\}|\$(?:AIRFLOW|TRADEWIND)_HOME\b")
_BOOLEANS = dict.fromkeys(("true", "t", "1", "yes", "on"), True) | dict.fromkeys(
    ("false", "f", "0", "no", "off"), False
)


class Entry(NamedTuple):
    section: str
    key: str
    value: str
    origin: str  # a file, an environment variable or "default"


class Conf:
    """Tradewind's own settings are read once. Any other follows later changes to the environment."""

    def __init__(self, home: Path, files: list[Path]) -> None:
        self.home = home
        self.files = files
        self._assigned = Values()
        self._sources: list[Source] = [self._assigned, Environment("TRADEWIND"), Environment("AIRFLOW")]
        self._sources += map(File, files)
        self._known: dict[Name, Found | None] = {}
        self._outputs: dict[str, str] = {}
        self._printed: list[tuple[str, str]] = []  # each key that a command has answered for, with the answer
        self._watcher: Callable[[list[tuple[str, str]]], None] | None = None

    # Finding a value.

    def _find(self, section: str, key: str) -> Found | None:
        name = (section.lower(), key.lower())
        if name in self._known:
            return self._known[name]
        row = KEYS.get(name)
        if row is None:
            return self._search((name,), (), commands=is_secret(name[1]))
        found = self._search(row.names, row.placeholders, commands=True)
        if not (found and found.value):
            found = None if row.default is None else Found(self._expand(row.default), DEFAULT)
        self._known[name] = found
        return found

    def _search(self, names: tuple[Name, ...], placeholders: tuple[str, ...], *, commands: bool) -> Found | None:
        for source in self._sources:
            blank = None
            for section, key in names:
                found = source.find((section, key))
                value = self._expand(found.value) if found else ""
                if found and not value:
                    blank = found
                elif found and value not in map(self._expand, placeholders):
                    return found._replace(value=value)
                if commands and (command := source.find((section, f"{key}_cmd"))) and command.value:
                    output = self._run(command, f"[{section}] {key}_cmd")
                    if is_secret(key) and (key, output) not in self._printed:
                        self._printed.append((key, output))
                        if self._watcher:
                            self._watcher([(key, output)])
                    return command._replace(value=output)
                if commands and (secret := source.find((section, f"{key}_secret"))) and secret.value:
                    raise AirflowConfigException(
                        f"[{section}] {key}_secret in {secret.origin}: settings cannot come from a secrets backend. "
                        f"Set {key}_cmd to a command that prints the value."
                    )
            if blank:
                return blank
        return None

    def _expand(self, value: str) -> str:
        value = _HOME.sub(lambda _: str(self.home), os.path.expandvars(value))
        return os.path.expanduser(value)  # noqa: PTH111 - not every value is a path

    def _run(self, command: Found, label: str) -> str:
        if command.value not in self._outputs:
            import shlex
            import subprocess

            try:
                words = [self._expand(word) for word in shlex.split(command.value)]
                done = subprocess.run(
                    words, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=_COMMAND_TIMEOUT
                )
            except (OSError, ValueError, subprocess.TimeoutExpired) as error:
                raise AirflowConfigException(f"{label} in {command.origin} could not be run: {error}") from None
            if done.returncode or not done.stdout.strip():
                fault = f"exited with status {done.returncode}" if done.returncode else "printed nothing"
                raise AirflowConfigException(f"{label} in {command.origin} {fault}. {done.stderr}".strip())
            self._outputs[command.value] = done.stdout.strip()
        return self._outputs[command.value]

    def _require(self, section: str, key: str) -> Found:
        if found := self._find(section, key):
            return found
        default = airflow_default((section.lower(), key.lower()), latest=self.get("core", "airflow_dialect") == "3")
        if default is None:
            variable = f"TRADEWIND__{section.replace('.', '_')}__{key}".upper()
            raise AirflowConfigException(f"[{section}] {key} is not set. Add it to tradewind.cfg, or set {variable}.")
        return Found(self._expand(default), DEFAULT)

    def _parse(self, section: str, key: str, fallback: Any, parse: Callable[[str], T], expected: str) -> T:
        found = self._require(section, key) if fallback is _REQUIRED else self._find(section, key)
        if fallback is not _REQUIRED and not (found and found.value):
            return fallback  # type: ignore[no-any-return]
        assert found is not None
        try:
            return parse(found.value)
        except (ValueError, LookupError, ImportError, AttributeError) as error:
            shown = "not valid" if is_secret(key) else repr(found.value)
            cause = f" ({error})" if isinstance(error, ImportError | AttributeError | json.JSONDecodeError) else ""
            message = f"[{section}] {key} in {found.origin} is {shown}; it must be {expected}{cause}."
            raise AirflowConfigException(message) from None

    # One value. The keyword arguments that these drop only tune Airflow's warnings.

    @overload
    def get(self, section: str, key: str) -> str: ...
    @overload
    def get(self, section: str, key: str, fallback: Fallback, **_: Any) -> str | Fallback: ...
    def get(self, section: str, key: str, fallback: Any = _REQUIRED, **_: Any) -> Any:
        """The value as text. With no fallback, a key that Tradewind does not use has Airflow's default."""
        found = self._require(section, key) if fallback is _REQUIRED else self._find(section, key)
        return found.value if found else fallback

    get_mandatory_value = get

    @overload
    def getboolean(self, section: str, key: str) -> bool: ...
    @overload
    def getboolean(self, section: str, key: str, fallback: Fallback, **_: Any) -> bool | Fallback: ...
    def getboolean(self, section: str, key: str, fallback: Any = _REQUIRED, **_: Any) -> Any:
        return self._parse(section, key, fallback, lambda text: _BOOLEANS[bare(text).lower()], "True or False")

    @overload
    def getint(self, section: str, key: str) -> int: ...
    @overload
    def getint(self, section: str, key: str, fallback: Fallback, **_: Any) -> int | Fallback: ...
    def getint(self, section: str, key: str, fallback: Any = _REQUIRED, **_: Any) -> Any:
        return self._parse(section, key, fallback, whole_number, "a whole number")

    @overload
    def getfloat(self, section: str, key: str) -> float: ...
    @overload
    def getfloat(self, section: str, key: str, fallback: Fallback, **_: Any) -> float | Fallback: ...
    def getfloat(self, section: str, key: str, fallback: Any = _REQUIRED, **_: Any) -> Any:
        return self._parse(section, key, fallback, number, "a number")

    def gettimedelta(self, section: str, key: str, fallback: Any = None, **_: Any) -> timedelta | None:
        return self._parse(section, key, fallback, lambda text: timedelta(seconds=number(text)), "a number of seconds")

    def getlist(self, section: str, key: str, delimiter: str = ",", fallback: Any = _REQUIRED, **_: Any) -> list[str]:
        def items(text: str) -> list[str]:
            return [item.strip() for item in text.split(delimiter) if item.strip()]

        return self._parse(section, key, fallback, items, "a list")

    def getjson(self, section: str, key: str, fallback: Any = None, **_: Any) -> Any:
        return self._parse(section, key, fallback, json.loads, "JSON")

    def getenum(self, section: str, key: str, enum_class: type[Enum], fallback: Any = _REQUIRED, **_: Any) -> Any:
        fallback = enum_class[fallback] if isinstance(fallback, str) else fallback
        names = " or ".join(enum_class.__members__)
        return self._parse(section, key, fallback, lambda text: enum_class[bare(text)], names)

    def getimport(self, section: str, key: str, fallback: Any = _REQUIRED, **_: Any) -> Any:
        """The object that the setting names as `module.name`, or None if it is blank."""
        from pkgutil import resolve_name

        if not (path := self.get(section, key, fallback)):
            return None
        if self._find(section, key) is None:
            return resolve_name(path)
        return self._parse(section, key, None, lambda text: resolve_name(bare(text)), "a name that can be imported")

    def getpath(self, section: str, key: str) -> Path:
        """A relative path starts at the file that gives it, or at the working directory."""
        found = self._require(section, key)
        try:
            return ((found.folder or Path()) / Path(bare(found.value)).expanduser()).absolute()
        except RuntimeError:
            message = f"[{section}] {key} in {found.origin} is {found.value!r}, but there is no such user."
            raise AirflowConfigException(f"{message} Write ~/ for your own home folder.") from None

    def has_option(self, section: str, option: str) -> bool:
        return self._find(section, option) is not None

    def is_set(self, section: str, key: str) -> bool:
        """Whether the value comes from a file or the environment rather than from a default."""
        found = self._find(section, key)
        return found is not None and found.origin != DEFAULT

    # Changing values, for this process only.

    def set(self, section: str, option: str, value: object = "") -> None:
        self._assigned.values[section.lower(), option.lower()] = Found(str(value), "conf.set()")
        self._forget()

    def remove_option(self, section: str, option: str) -> None:
        for source in self._sources:
            if isinstance(source, Values):
                source.values.pop((section.lower(), option.lower()), None)
        self._forget()

    def add_section(self, section: str) -> None:
        """Sections need no making: `set` accepts any."""

    def _forget(self) -> None:
        self._known.clear()

    # Many values.

    def _names(self) -> list[Name]:
        names = {*KEYS, *(name for source in self._sources for name, _ in source.entries())}
        return sorted(names)

    def entries(self, *, show_secrets: bool = False) -> Iterator[Entry]:
        """Every setting in force, once, under its current name."""
        for section, key in self._names():
            row = KEYS.get((section, key))
            if row and row.names[0] != (section, key):
                continue
            if found := self._find(section, key):
                hidden = found.value and found.origin != DEFAULT and is_secret(key) and not show_secrets
                yield Entry(section, key, HIDDEN if hidden else found.value, found.origin)

    def watch_secrets(self, watcher: Callable[[list[tuple[str, str]]], None]) -> None:
        """Pass on the keys and values that may be secrets, in force or overridden, and later those of commands."""
        given = [(key, found.value) for source in self._sources for (_, key), found in source.entries()]
        watcher([(key, self._expand(value)) for key, value in given if value and is_secret(key)] + self._printed)
        self._watcher = watcher

    def as_dict(
        self, display_source: bool = False, display_sensitive: bool = False
    ) -> dict[str, dict[str, str | tuple[str, str]]]:
        sections: dict[str, dict[str, str | tuple[str, str]]] = {}
        for section, key, value, origin in self.entries(show_secrets=display_sensitive):
            sections.setdefault(section, {})[key] = (value, origin) if display_source else value
        return sections

    def sections(self) -> list[str]:
        return list(dict.fromkeys(section for section, _ in self._names()))

    def has_section(self, section: str) -> bool:
        return section.lower() in self.sections()

    def options(self, section: str) -> list[str]:
        return [key for name, key in self._names() if name == section.lower() and self.has_option(name, key)]

    def items(self, section: str) -> list[tuple[str, str]]:
        return [(key, self.get(section, key)) for key in self.options(section)]

    def getsection(self, section: str) -> dict[str, Any] | None:
        """A section with its numbers and booleans converted, or None if there is no such section."""
        return {key: _guess_type(value) for key, value in self.items(section)} or None

    def __getitem__(self, section: str) -> dict[str, str]:
        if not self.has_section(section):
            raise KeyError(section)
        return dict(self.items(section))

    __contains__ = has_section


def bare(text: str) -> str:
    """A word, number or path without the trailing comment or the quotes that people type around it."""
    return re.split(r"\s[#;]\s*", text, maxsplit=1)[0].strip().strip("\"'")


def number(text: str) -> float:
    value = float(bare(text))
    if math.isnan(value):
        raise ValueError(text)
    return value


def whole_number(text: str) -> int:
    return int(bare(text).removesuffix(".0"))


def _guess_type(text: str) -> Any:
    for convert in (int, float):
        try:
            return convert(text)
        except ValueError:
            continue
    return {"t": True, "true": True, "f": False, "false": False}.get(text.lower(), text)
