"""Printing. Results go to standard output, and everything else to standard error."""

import json
import os
import re
import stat
import sys
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import click
import msgspec

from tradewind import settings
from tradewind.model.errors import NotFoundError, UserError

Row = Mapping[str, Any]
Shape = TypeVar("Shape")

_PRIVATE = 0o600
_LONG_ID = 50
_TIMESTAMP = re.compile(r"^([\d-]{10})T([\d:]{8})(\.\d+)?\+00:00$")  # too wide for a terminal as it is
_COLOURS = {
    "success": "green",
    "failed": "red",
    "upstream_failed": "yellow",
    "up_for_retry": "yellow",
    "running": "cyan",
    "skipped": "magenta",
}


def show(rows: Sequence[Row], output: str, columns: Sequence[str] | None = None) -> None:
    """Print rows in one of Airflow's four formats. JSON and YAML have every field, and the others only `columns`."""
    data = [{name: _value(value) for name, value in row.items()} for row in rows]
    if output == "json":
        click.echo(json.dumps(data, default=str))
    elif output == "yaml":
        import yaml

        click.echo(yaml.safe_dump(data, allow_unicode=True), nl=False)
    elif not data:
        click.echo("No data found")
    else:
        header = list(columns or data[0])
        cells = [[_cell(row[name]) for name in header] for row in data]
        if output == "table" and sys.stdout.isatty():
            _draw(header, cells)
        else:
            _align(header, cells, ruled=output == "table")


def pick(rows: Sequence[Row], columns: str) -> list[Row]:
    """Only the fields that are named, with commas or spaces between."""
    names = columns.replace(",", " ").split()
    for name in names:
        if rows and name not in rows[0]:
            raise NotFoundError(f"There is no column {name!r}. Choose from {', '.join(rows[0])}.")
    return [{name: row[name] for name in names} for row in rows]


def export(text: str, file: Path, what: str) -> None:
    """Write to a file that only its owner can read, or for `-` to standard output."""
    if str(file) == "-":
        click.echo(text, nl=False)
        return
    with open(file, "w", encoding="utf-8", opener=partial(os.open, mode=_PRIVATE)) as stream:
        if stat.S_ISREG(os.fstat(stream.fileno()).st_mode):
            os.fchmod(stream.fileno(), _PRIVATE)  # it may have been there already
        stream.write(text)
    note(f"Exported {what} to {file}.")


def read_json(file: Path, shape: type[Shape]) -> Shape:
    """Read back what `export` wrote."""
    try:
        with click.open_file(file, encoding="utf-8-sig") as stream:
            return msgspec.json.decode(stream.read(), type=shape)
    except ValueError as error:
        raise UserError(f"{file} is not an export in JSON and UTF-8: {error}.") from None


def by_dialect(two: str, three: str) -> list[str]:
    """The columns of the Airflow that the site stands in for, since scripts pick them by position."""
    return (three if settings.current().dialect == 3 else two).split()


def note(text: str) -> None:
    click.echo(text, err=True)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def coloured(state: str) -> str:
    return click.style(state, fg=_COLOURS.get(state))


def confirm(question: str, yes: bool) -> None:
    """Go on only if the person agrees, or has said --yes."""
    try:
        if yes or click.confirm(question, err=True):
            return
    except click.Abort:
        note("")
    raise click.ClickException("Nothing was changed. Answer y, or pass --yes.")


def _value(value: Any) -> Any:
    """Airflow prints numbers and booleans as strings, and scripts compare them as such."""
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, tuple):
        return list(value)
    return value if value is None or isinstance(value, list | dict) else str(value)


def _cell(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(_cell, value))
    text = json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, dict) else str(value or "")
    return text if text.isprintable() else "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def _align(header: list[str], cells: list[list[str]], *, ruled: bool) -> None:
    """One line a row, however long, for grep and awk."""
    rows = [header, *([cell.replace("\n", "\\n") for cell in row] for row in cells)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [(" | " if ruled else "  ").join(map(str.ljust, row, widths)).rstrip() for row in rows]
    if ruled:
        lines.insert(1, "=+=".join("=" * width for width in widths))
    click.echo("\n".join(lines))


def _draw(header: list[str], cells: list[list[str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name, column in zip(header, zip(*cells, strict=True), strict=True):
        whole = name.endswith(("_id", "state")) and max(map(len, column)) <= _LONG_ID  # so that it can be copied
        table.add_column(Text(name), overflow="fold", no_wrap=whole)
    for row in cells:
        styles = (_COLOURS.get(cell, "") if name == "state" else "" for name, cell in zip(header, row, strict=True))
        table.add_row(*map(Text, (_TIMESTAMP.sub(r"\1 \2Z", cell) for cell in row), styles))
    Console().print(table)
