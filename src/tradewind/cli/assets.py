"""`tradewind assets`."""

import click

from tradewind.cli import options, site
from tradewind.cli.output import pick, show
from tradewind.service import assets as asset_service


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
