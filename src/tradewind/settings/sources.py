"""The places that settings come from. Sections and keys are held in lower case."""

import configparser
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tradewind.settings.errors import AirflowConfigException
from tradewind.settings.keys import Name


class Found(NamedTuple):
    value: str
    origin: str  # the file or the environment variable
    folder: Path | None = None  # what a relative path starts from, if not the working directory


class Values:
    """Settings held in memory."""

    def __init__(self) -> None:
        self.values: dict[Name, Found] = {}

    def find(self, name: Name) -> Found | None:
        return self.values.get(name)

    def entries(self) -> Iterator[tuple[Name, Found]]:
        return iter(self.values.items())


class File(Values):
    def __init__(self, path: Path) -> None:
        super().__init__()
        parser = configparser.ConfigParser()
        try:
            if "\0" in (text := path.read_text(encoding="utf-8-sig")):
                raise configparser.Error("it holds a NUL character. Save it as UTF-8 text.")
            parser.read_string(text, str(path))
        except UnicodeDecodeError as error:
            raise AirflowConfigException(f"{path} is not UTF-8 text ({error}). Save it as UTF-8.") from None
        except OSError as error:
            raise AirflowConfigException(f"Cannot read the settings in {path}: {error.strerror}.") from None
        except configparser.Error as error:
            raise AirflowConfigException(f"Cannot read the settings in {path}: {error}") from None
        for section in parser.sections():
            for key in parser[section]:
                try:
                    value = parser.get(section, key)
                except configparser.InterpolationError:
                    # Airflow wants `%` doubled, but a single one, as in a quoted password, can only mean itself.
                    value = parser.get(section, key, raw=True)
                self.values[section.strip().lower(), key] = Found(value, str(path), path.parent)


class Environment:
    """Variables named `PREFIX__SECTION__KEY`."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix

    def find(self, name: Name) -> Found | None:
        section, key = name
        variable = f"{self.prefix}__{section.replace('.', '_')}__{key}".upper()
        value = os.environ.get(variable)
        return None if value is None else Found(value, variable)

    def entries(self) -> Iterator[tuple[Name, Found]]:
        for variable, value in sorted(os.environ.items()):
            match variable.lower().split("__", 2):
                case [prefix, section, key] if prefix == self.prefix.lower():
                    yield (section, key), Found(value, variable)


Source = Values | Environment


def find_home() -> Path:
    if chosen := os.environ.get("TRADEWIND_HOME") or os.environ.get("AIRFLOW_HOME"):
        return _absolute(chosen)
    airflow = Path.home() / "airflow"
    return airflow if airflow.is_dir() else Path.home() / "tradewind"


def find_files(home: Path) -> list[Path]:
    """The configuration files that exist, the one that wins first."""
    files = []
    for variable, name in (("TRADEWIND_CONFIG", "tradewind.cfg"), ("AIRFLOW_CONFIG", "airflow.cfg")):
        chosen = os.environ.get(variable)
        path = _absolute(chosen) if chosen else home / name
        if path.exists():
            files.append(path)
        elif chosen:
            raise AirflowConfigException(
                f"{variable} names {path}, which does not exist. Create it or unset {variable}."
            )
    return files


def _absolute(path: str) -> Path:
    return Path(os.path.expandvars(path)).expanduser().absolute()
