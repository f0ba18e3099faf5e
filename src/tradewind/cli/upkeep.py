"""The commands that keep a site going: backups, cleaning and keys."""

from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import click

from tradewind.cli import options, site
from tradewind.cli.dates import DATE
from tradewind.cli.output import confirm, count, note
from tradewind.model.errors import UserError
from tradewind.store import dags


@click.command(cls=options.Command)
@click.argument("path", type=click.Path(path_type=Path))
def backup(path: Path) -> None:
    """Copy the database to a new file, or into a folder that exists, while the site runs."""
    from tradewind.service import backups

    store = site.open_store()
    if path.is_dir():
        path /= f"tradewind-{datetime.now(UTC):%Y%m%dT%H%M%SZ}.db"
    backups.back_up(store, path)
    with store.write() as db:
        site.record(db, file=str(path))
    click.echo(path)
    note(f"The backup has no logs and no key. A restore needs the key, which is {store.cipher.origin}.")


@click.command(cls=options.Command)
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path), required=False)
@click.option("--already-loaded", is_flag=True, help="The database server's own tool has loaded the backup.")
@click.option("--pause/--no-pause", default=True, help="Pause every DAG, as runs since the backup would be repeated.")
@options.yes
def restore(file: Path | None, already_loaded: bool, pause: bool, yes: bool) -> None:
    """Replace the database with a backup. Stop the scheduler first."""
    from tradewind.service import backups

    if bool(file) == already_loaded:
        raise click.UsageError("Give either the backup's FILE or --already-loaded.")
    store = site.store_as_it_is()
    if file:
        backups.check_restorable(store, file)
        confirm(f"Replace all of the site's data with that in {file}?", yes)
    paused = backups.restore(store, file, pause=pause)
    with store.write() as db:
        site.record(db, file=file and str(file), paused=paused)
    click.echo("The database has been restored.")
    if paused:
        click.echo(f"Paused, as they may have run since the backup: {', '.join(paused)}")
        note("`tradewind dags unpause DAG` says what would start, and can skip it.")


@click.command(cls=options.Command)
@click.option("--before", "--clean-before-timestamp", type=DATE, required=True, help="Delete what ended before this.")
@click.option("--dag-ids", help="Only the runs of these DAGs, with commas between.")
@click.option("--exclude-dag-ids", help="Only the runs of other DAGs than these.")
@click.option("--logs-only", is_flag=True, help="Delete the logs of all DAGs, and keep the history.")
@click.option("--dry-run", is_flag=True, help="Count what would go.")
@options.yes
@options.accepted("--skip-archive")
@options.accepted("--batch-size", value=True)
@options.refused("-t", "--tables", value=True, because="A run goes whole, with its tasks, XComs and logs.")
def clean(
    before: datetime, dag_ids: str | None, exclude_dag_ids: str | None, logs_only: bool, dry_run: bool, yes: bool
) -> None:
    """Delete old runs, with their logs, and old events. It is safe while the site runs, and archives nothing."""
    from tradewind.service import lookup, retention

    if before > datetime.now(UTC):
        raise UserError(f"{before.isoformat()} is in the future. Give a time that has passed.")
    store, chosen = site.open_store(), None
    if dag_ids is not None or exclude_dag_ids is not None:
        if logs_only:
            raise click.UsageError("--logs-only is for all DAGs. Leave out --dag-ids and --exclude-dag-ids.")
        with store.read() as db:
            only, others = (
                {lookup.dag(db, name).spec.dag_id for name in (given or "").replace(",", " ").split()}
                for given in (dag_ids, exclude_dag_ids)
            )
            chosen = ({each.spec.dag_id for each in dags.outlines(db)} if dag_ids is None else only) - others

    def sweep(*, dry_run: bool) -> Counter[str]:
        if logs_only:
            return sum(retention.clean_logs(store, before, dry_run=dry_run), Counter())
        return sum(retention.clean(store, before, chosen, dry_run=dry_run), Counter())

    if dry_run:
        click.echo(f"Would delete {_tally(sweep(dry_run=True))}.")
        return
    if not yes and (found := sweep(dry_run=True)):
        confirm(f"Delete {_tally(found)} from before {before.isoformat()}, for good?", yes)
    gone = sweep(dry_run=False)
    with store.write() as db:
        site.record(db, before=before, deleted=gone)
    click.echo(f"Deleted {_tally(gone)}.")


@click.command("rotate-fernet-key", cls=options.Command)
def rotate_fernet_key() -> None:
    """Encrypt everything again with the first key in [core] fernet_key, or replace the generated key."""
    from tradewind.service import rotation

    store = site.open_store()
    done = rotation.rotate(store)
    with store.write() as db:
        site.record(db)
    click.echo(f"Encrypted {_tally(done)} again. The site's key is {store.cipher.origin}.")
    if not store.settings.fernet_key:
        note("That key is new, so back it up. Earlier backups need the old one.")
    elif "," in store.settings.fernet_key:
        note("Once the remote tasks that are under way have ended, only earlier backups need the other keys.")


def _tally(things: Counter[str]) -> str:
    return ", ".join(count(number, noun) for noun, number in things.items()) or "nothing"
