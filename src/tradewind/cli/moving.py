"""`tradewind import-airflow` and `tradewind handover`."""

import sys
from collections import Counter
from collections.abc import Collection
from contextlib import closing
from functools import partial
from typing import Any

import click
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from tradewind.cli import options, site
from tradewind.cli.output import confirm, count, note
from tradewind.model.errors import UserError
from tradewind.service.moving import importing
from tradewind.service.moving.airflow_api import AirflowApi
from tradewind.service.moving.handover import Handover
from tradewind.service.moving.report import Report
from tradewind.service.snapshot import living_leader
from tradewind.store.airflow.source import Source, open_source
from tradewind.store.database import Store

_option = partial(click.option, show_envvar=True)
_source = _option(
    "--source",
    "address",
    metavar="URL",
    envvar="AIRFLOW_DATABASE",
    help="Airflow's sql_alchemy_conn, or its SQLite file. By default this site's database, or airflow.db in its home.",
)
_fernet_key = _option("--fernet-key", envvar="AIRFLOW_FERNET_KEY", help="Airflow's. By default this site's.")


@click.command("import-airflow", cls=options.Command)
@_source
@_fernet_key
@click.option("-n", "--dry-run", is_flag=True, help="Say what would be imported, and change nothing.")
@click.option("--overwrite", is_flag=True, help="Take Airflow's Connections, Variables, pools and users over ours.")
def import_airflow(address: str | None, fernet_key: str | None, dry_run: bool, overwrite: bool) -> None:
    """Copy secrets, pools, users and history from the database of Airflow 2 or 3, which is only read.

    DAGs arrive paused. Run it again to pick up what is new.
    """
    store = site.open_store()
    with open_source(store, address) as source:
        report = _import(store, source, fernet_key, (), dry_run=dry_run, overwrite=overwrite)
    _show(store, source, report, dry_run)
    if dry_run:
        click.echo("This was a dry run, and nothing was changed.")
    elif report.brought["DAG"]:
        click.echo("The DAGs are paused here. Move them with `tradewind handover`, or stop Airflow and unpause them.")
    sys.exit(int(report.locked))


@click.command(cls=options.Command)
@click.argument("dag_ids", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Every DAG that is unpaused on the side that gives it up.")
@click.option("--back", is_flag=True, help="From this site to Airflow, where its runs are marked as done.")
@_option("--url", envvar="AIRFLOW_URL", required=True, help="The address of Airflow's web server.")
@_option("-u", "--username", envvar="AIRFLOW_USERNAME", help="A user of Airflow's who may edit DAGs and runs.")
@_option("-p", "--password", envvar="AIRFLOW_PASSWORD", help="Asked for if it is not given.")
@_option("--token", envvar="AIRFLOW_TOKEN", help="A bearer token, instead of a username and password.")
@_source
@_fernet_key
@click.option(
    "--timeout", type=click.FloatRange(min=0), default=3600, show_default=True, help="Seconds to wait for runs."
)
@options.yes
def handover(
    dag_ids: Collection[str],
    everything: bool,
    back: bool,
    url: str,
    username: str | None,
    password: str | None,
    token: str | None,
    address: str | None,
    fernet_key: str | None,
    timeout: float,
    yes: bool,
) -> None:
    """Move DAGs from a live Airflow: let their runs end, pause them there, import the rest and unpause them here."""
    if bool(dag_ids) == everything:
        raise click.UsageError("Name the DAGs to move, or give --all.")
    if username and password is None and not token:
        password = click.prompt(f"{username}'s password in Airflow", hide_input=True, err=True)
    store, said = site.open_store(), Counter[str]()

    def chosen() -> Collection[str]:
        if not everything:
            return dag_ids
        if not (active := move.active(here=back)):
            raise UserError(f"No DAG that both sides have is unpaused {'here' if back else 'in Airflow'}.")
        confirm(f"Move {', '.join(active)} {'to' if back else 'from'} Airflow?", yes)
        return active

    def bring(some: Collection[str], *, final: bool = True) -> None:
        report = _import(store, source, fernet_key, some)
        if not final:
            report.under_way.clear()
        report.left -= said
        said.update(report.left)
        if +report.brought or report.left or report.under_way or report.dialect:
            _show(store, source, report, dry_run=False)
        if report.locked:
            raise UserError("Tasks would lack secrets that could not be imported, so no more was moved.")

    with closing(AirflowApi(url, username, password, token)) as airflow:
        move = Handover(store, airflow, site.user(), timeout, click.echo)
        if back:
            move.give_back(chosen())
            return
        with open_source(store, address) as source:
            bring(dag_ids, final=False)
            move.take(chosen(), source, bring)
    with store.read() as db:
        if not living_leader(db):
            note("No scheduler is running. Start one with `tradewind standalone`.")


def _import(store: Store, source: Source, fernet_key: str | None, dag_ids: Collection[str], **how: Any) -> Report:
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    # Drawn by hand, as a process that starts others must have no thread of its own.
    with Progress(
        *columns, console=console, auto_refresh=False, transient=True, disable=not console.is_terminal
    ) as bar:
        row = bar.add_task("Runs", total=None)

        def advance(runs: int, total: int) -> None:
            bar.update(row, advance=runs, total=total, refresh=True)

        report = importing.import_airflow(store, source, fernet_key, dag_ids, progress=advance, **how)
    if not how.get("dry_run"):
        with store.write() as db:
            site.record(db, source=source.name, brought=dict(+report.brought))
    return report


def _show(store: Store, source: Source, report: Report, dry_run: bool) -> None:
    things = ", ".join(count(number, kind) for kind, number in (+report.brought).items()) or "nothing new"
    click.echo(f"{'Would import' if dry_run else 'Imported'} from Airflow {source.major} at {source.name}: {things}.")
    if report.dialect:
        click.echo(f"{'Would set' if dry_run else 'Set'} [core] airflow_dialect to {report.dialect}.")
        with store.read() as db:
            if living_leader(db) and not dry_run:
                click.echo("Restart the scheduler, so that it loads DAGs in that dialect.")
    if report.under_way:
        names = ", ".join(sorted(report.under_way))
        click.echo(f"Under way in Airflow, and failed here until an import finds that they have ended: {names}.")
    if report.left:
        click.echo("Not imported:")
    for line, times in report.left.items():
        click.echo(f"  {line}" + (f" ({times:,} times)" if times > 1 else ""))
