"""`tradewind variables`."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from tradewind import compat
from tradewind.cli import options, site
from tradewind.cli.output import count, export, note, show
from tradewind.model.errors import UserError
from tradewind.model.masking import MASK
from tradewind.model.records import VariableRecord
from tradewind.sdk.secret_files import read_variables
from tradewind.sdk.secrets import VAR_ENV_PREFIX, find_variable
from tradewind.service import secrets
from tradewind.store import secrets as stored


@click.group(cls=options.Group)
def variables() -> None:
    """Manage Variables."""


@variables.command("list")
@click.option("--show-values", is_flag=True, help="Show the values too.")
@click.option("--hide-sensitive", is_flag=True, help="Show *** for each value.")
@options.output
def list_variables(show_values: bool, hide_sensitive: bool, output: str) -> None:
    """List the Variables in the database."""
    with site.open_store().read() as db:
        if show_values:
            rows = [{"key": each.key, "val": MASK if hide_sensitive else each.value} for each in secrets.variables(db)]
        else:
            rows = [{"key": key} for key in stored.variable_keys(db)]
    show(rows, output)


@variables.command()
@click.argument("key")
@click.option("-d", "--default", help="What to print if there is no such Variable.")
@click.option("-j", "--json", "as_json", is_flag=True, help="Decode the value as JSON.")
def get(key: str, default: str | None, as_json: bool) -> None:
    """Print a Variable as a task gets it: from the secrets backend, the environment or the database."""
    store = site.open_store()
    compat.install()  # for the secrets backend
    value = find_variable(key)
    if value is None and default is None:
        with store.read() as db:
            raise secrets.no_variable(db, key)
    if as_json and isinstance(value, str):
        try:
            decoded = json.loads(value)
        except ValueError as error:
            raise UserError(f"Variable {key!r} is not JSON: {error}. Leave out --json.") from None
        value = decoded if isinstance(decoded, str) else json.dumps(decoded)
    click.echo(default if value is None else value, color=True)


@variables.command("set", cls=options.TakesValues)
@click.argument("key")
@click.argument("value")
@click.option("--description", help="What it is for.")
@click.option("-j", "--json", "as_json", is_flag=True, help="Store VALUE as a JSON string. JSON itself needs no flag.")
def set_variable(key: str, value: str, description: str | None, as_json: bool) -> None:
    """Create or replace a Variable."""
    with site.writing(site.open_store(), key=key) as db:
        secrets.put_variables(db, [VariableRecord(key, json.dumps(value) if as_json else value, description)])
    click.echo(f"Variable {key} created")
    if (name := VAR_ENV_PREFIX + key.upper()) in os.environ:
        note(f"{name} is set, and is read instead wherever it is.")


@variables.command()
@click.argument("key")
def delete(key: str) -> None:
    """Delete a Variable."""
    with site.writing(site.open_store(), key=key) as db:
        secrets.delete_variable(db, key)
    click.echo(f"Variable {key} deleted")


@variables.command("import")
@click.argument("file", type=options.FILE)
@click.option(
    "-a",
    "--action-on-existing-key",
    "if_exists",
    type=click.Choice(["overwrite", "fail", "skip"]),
    default="overwrite",
    show_default=True,
)
def import_variables(file: Path, if_exists: secrets.IfExists) -> None:
    """Import a .json, .yaml or .env file: all of it, or on any error none."""
    records = read_variables(file)
    with site.writing(site.open_store(), keys=[each.key for each in records], if_exists=if_exists) as db:
        skipped = secrets.put_variables(db, records, if_exists)
    click.echo(f"{len(records) - len(skipped)} of {len(records)} variables successfully updated.")
    if skipped:
        note(f"Skipped, because they exist: {', '.join(skipped)}")


@variables.command("export")
@click.argument("file", type=options.FILE)
def export_variables(file: Path) -> None:
    """Write the Variables as JSON, to a file that only you can read, or for - to standard output."""
    if file.suffix.lower() == ".env":
        raise UserError(f"Variables are exported as JSON, which {file} would not be read back as. Name a .json file.")
    with site.open_store().read() as db:
        entries = {record.key: _exported(record) for record in secrets.variables(db)}
    export(json.dumps(entries, indent=4) + "\n", file, count(len(entries), "variable"))


def _exported(record: VariableRecord) -> Any:
    """JSON is written as data only where importing it gives back the very same text."""
    value: Any = record.value
    with suppress(ValueError, RecursionError):
        data = json.loads(value)
        if not isinstance(data, str) and json.dumps(data, indent=2, allow_nan=False) == value:
            value = data
    if record.description or (isinstance(value, dict) and "value" in value):
        return {"value": value, "description": record.description}
    return value
