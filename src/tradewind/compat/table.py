"""Reading `table.txt`."""

from functools import cache
from pathlib import Path
from typing import NamedTuple


class Place(NamedTuple):
    """Where a thing is defined."""

    module: str
    name: str


class Contents(NamedTuple):
    """What one of Airflow's modules has: these names, and everything in these modules."""

    names: dict[str, Place]
    modules: list[str]


def _read(text: str) -> dict[str, list[str]]:
    table: dict[str, list[str]] = {}
    lines: list[str] = []
    for line in text.splitlines():
        if line.startswith(" "):
            lines.append(line)
        elif line and not line.startswith("#"):
            lines = [] if lines else lines  # headings that follow each other share their lines
            table.update(
                dict.fromkeys(("airflow" if path == "." else f"airflow.{path}" for path in line.split()), lines)
            )
    for path in list(table):
        while (path := path.rpartition(".")[0]) and path not in table:
            table[path] = []
    return table


MODULES = _read(Path(__file__).with_suffix(".txt").read_text(encoding="utf-8"))


@cache
def contents(path: str) -> Contents:
    found = Contents({}, [])
    for line in MODULES.get(path, ()):
        source, *words = line.split()
        if source == "like":
            other = contents(f"airflow.{words[0]}")
            found.names.update(other.names | found.names)
            found.modules.extend(other.modules)
            continue
        module = (source if source.startswith("airflow.") else f"tradewind.{source}").rstrip(":")
        if not words:
            found.modules.append(module)
        for word in words:
            theirs, _, ours = word.partition("=")
            found.names[theirs] = Place(module, ours or theirs)
    return found
