"""`tradewind pools`."""

import json
from pathlib import Path
from typing import Any

import click
import msgspec

from tradewind.cli import options, site
from tradewind.cli.output import count, export, show
from tradewind.model.errors import UserError
from tradewind.model.records import Pool
from tradewind.service import pools as pool_service
from tradewind.store import pools as stored

_NO_TEAMS = "Tradewind has no teams."


class _Entry(msgspec.Struct, forbid_unknown_fields=True):
    slots: int
    description: str | None = None
    include_deferred: bool = False
    team_name: None = None


@click.group(cls=options.Group)
def pools() -> None:
    """Manage pools."""


@pools.command("list")
@options.output
def list_pools(output: str) -> None:
    """List the pools."""
    with site.open_store().read() as db:
        show([_row(pool) for pool in stored.every(db)], output)


@pools.command()
@click.argument("name")
@options.output
def get(name: str, output: str) -> None:
    """Show a pool."""
    with site.open_store().read() as db:
        show([_row(pool_service.get(db, name))], output)


@pools.command("set", cls=options.TakesValues)
@click.argument("name")
@click.argument("slots", type=int)
@click.argument("description", required=False)
@click.option("--include-deferred", is_flag=True, help="Deferred tasks keep their slots.")
@options.refused("--team-name", value=True, because=_NO_TEAMS)
@options.output
def set_pool(name: str, slots: int, description: str | None, include_deferred: bool, output: str) -> None:
    """Create or change a pool. -1 slots means no limit."""
    with site.writing(site.open_store(), pool=name, slots=slots) as db:
        old = stored.get(db, name)
        pool = Pool(name, slots, old.description if old and description is None else description, include_deferred)
        pool_service.put(db, pool)
    _report(pool, "updated" if old else "created", output)


@pools.command()
@click.argument("name")
@options.output
def delete(name: str, output: str) -> None:
    """Delete a pool. Tasks that name it wait until it is there again."""
    with site.writing(site.open_store(), pool=name) as db:
        pool = pool_service.delete(db, name)
    _report(pool, "deleted", output)


@pools.command("import")
@click.argument("file", type=options.FILE)
def import_pools(file: Path) -> None:
    """Import a .json or .yaml file: all of it, or on any error none."""
    from tradewind.sdk.secret_files import read_variables

    # The file has the shape of a file of Variables: names, each with a JSON value.
    records = [_read(file, entry.key, entry.value) for entry in read_variables(file)]
    with site.writing(site.open_store(), pools=[pool.name for pool in records]) as db:
        for pool in records:
            pool_service.put(db, pool)
    click.echo(f"Imported {count(len(records), 'pool')}.")


@pools.command("export")
@click.argument("file", type=options.FILE)
def export_pools(file: Path) -> None:
    """Write the pools as JSON, to a file or for - to standard output."""
    with site.open_store().read() as db:
        entries = {row.pop("pool"): row for row in map(_row, stored.every(db))}
    export(json.dumps(entries, indent=4, sort_keys=True) + "\n", file, count(len(entries), "pool"))


def _read(file: Path, name: str, text: str) -> Pool:
    try:
        entry = msgspec.json.decode(text, type=_Entry, strict=False)
    except msgspec.DecodeError as error:
        example = '{"slots": 4, "description": "..."}'
        raise UserError(f"{file}: pool {name!r} must look like {example}. {error}.") from None
    return Pool(name, entry.slots, entry.description, entry.include_deferred)


def _report(pool: Pool, change: str, output: str) -> None:
    if output == "table":
        click.echo(f"Pool {pool.name} {change}")
    else:
        show([_row(pool)], output)


def _row(pool: Pool) -> dict[str, Any]:
    fields = msgspec.structs.asdict(pool)
    return {"pool": fields.pop("name"), **fields}
