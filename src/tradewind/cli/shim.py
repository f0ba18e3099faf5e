"""`tradewind shim`."""

import click

from tradewind.cli import options
from tradewind.compat import shim as stand_in


@click.group(cls=options.Group)
def shim() -> None:
    """Provide the `airflow` package and command in this environment.

    Tasks have them anyway. This is for `python my_dag.py`, editors, scripts and packages that require Airflow.
    """


@shim.command()
def install() -> None:
    """Install the shim. Refuses where a real Airflow is installed."""
    click.echo(f"Installed {stand_in.install()} and the `airflow` command.")


@shim.command()
def uninstall() -> None:
    """Remove the shim."""
    stand_in.uninstall()
    click.echo("Removed the `airflow` package and command.")
