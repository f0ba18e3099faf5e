"""`tradewind assets` and `tradewind plugins`."""

import sys
from contextlib import redirect_stdout
from typing import Any

import click

from tradewind.cli import options, site
from tradewind.cli.output import pick, show
from tradewind.service import assets as asset_service

_OFFERS = ("macros", "timetables", "operators", "sensors", "hooks")


@click.group(cls=options.Group)
def assets() -> None:
    """List assets (datasets)."""


@assets.command("list")
@click.option("--alias", is_flag=True, help="List aliases instead.")
@options.columns
@options.output
def list_assets(alias: bool, columns: str | None, output: str) -> None:
    """List the assets, with the tasks that update each and the DAGs that wait for it."""
    with site.with_current_dags().read() as db:
        uses = asset_service.every(db)
    rows = [
        {
            "name": asset.name,
            "uri": asset.uri,
            "producing_tasks": [f"{dag_id}.{task_id}" for dag_id, task_id in use.producers],
            "scheduled_dags": use.consumers,
        }
        for asset, use in uses.items()
        if asset.alias == alias
    ]
    show(pick(rows, columns) if columns else rows, output)


@click.command(cls=options.Command)
@options.output
def plugins(output: str) -> None:
    """List the loaded plugins, and exit with 1 if any is broken."""
    from tradewind import compat
    from tradewind.sdk import plugins as registry
    from tradewind.sdk.dagfile import prepare_path

    compat.install()
    prepare_path()
    with redirect_stdout(sys.stderr):  # a plugin may print when it is imported
        loaded = registry.loaded()
    show([{"name": each.name, **{kind: _names(getattr(each, kind)) for kind in _OFFERS}} for each in loaded], output)
    sys.exit(1 if registry.errors() else 0)


def _names(things: Any) -> list[str]:
    return [getattr(thing, "__name__", str(thing)) for thing in things]
