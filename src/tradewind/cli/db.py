"""`tradewind db`."""

import time

import click
from sqlalchemy.exc import DatabaseError

from tradewind import settings
from tradewind.cli import options, site, upkeep
from tradewind.cli.output import confirm, note
from tradewind.model.errors import UserError
from tradewind.store import keys, schema
from tradewind.store.database import Store

_TO_LATEST = "Tradewind migrates its own tables, and always to the latest schema."


@click.group("db", cls=options.Group)
def database() -> None:
    """Create, migrate, check, back up, clean or reset the database. Only Tradewind's own tables are touched."""


@database.command()
@options.accepted("-m", "--use-migration-files")
@options.accepted("--no-reserialize-dags")
@options.refused("-s", "--show-sql-only", because=_TO_LATEST)
@options.refused("-r", "--to-revision", value=True, because=_TO_LATEST)
@options.refused("-n", "--to-version", value=True, because=_TO_LATEST)
@options.refused("--from-revision", value=True, because=_TO_LATEST)
@options.refused("--from-version", value=True, because=_TO_LATEST)
def migrate() -> None:
    """Create the database or bring it up to date, and write a configuration file if the site has none."""
    current = settings.current()
    current.check()
    store = site.store_as_it_is()
    if (before := schema.revision(store)) != schema.HEAD:
        schema.migrate(store)
        with store.write() as db:
            site.record(db, before=before, after=schema.HEAD)
    if written := current.write_default_config():
        click.echo(f"Wrote {written}")
    click.echo(f"The database is ready: {_address(store)}")
    click.echo(f"DAG files go in {current.dags_folder}")


database.add_command(migrate, "init")
database.add_command(migrate, "upgrade")
database.add_command(upkeep.backup)
database.add_command(upkeep.restore)
database.add_command(upkeep.clean)


@database.command()
@click.option("--retry", type=click.IntRange(min=0), default=0, help="How many more times to try.")
@click.option("--retry-delay", type=click.FloatRange(min=0), default=1, help="Seconds between tries.")
def check(retry: int, retry_delay: float) -> None:
    """Exit with 0 if the database can be reached."""
    store = site.store_as_it_is()
    for left in reversed(range(retry + 1)):
        try:
            schema.revision(store)
            break
        except DatabaseError as error:
            if not left:
                raise
            note(f"{error.orig}; trying again.")
            time.sleep(retry_delay)
    click.echo("Connection successful.")


@database.command("check-migrations")
@click.option("-t", "--migration-wait-timeout", "seconds", type=click.FloatRange(min=0), default=60, show_default=True)
def check_migrations(seconds: float) -> None:
    """Wait until the database is up to date, and exit with 1 if it is not in time."""
    store, deadline = site.store_as_it_is(), time.monotonic() + seconds
    while (found := schema.revision(store)) != schema.HEAD:
        if time.monotonic() >= deadline:
            fault = f"has schema {found}, not {schema.HEAD}" if found else "has not been set up"
            raise UserError(f"The database {fault}. Run `tradewind db migrate`.")
        time.sleep(0.2)
    click.echo("The database is up to date.")


@database.command()
@options.yes
@options.accepted("-m", "--use-migration-files")
@options.refused("-s", "--skip-init", because="The next command would create the tables again anyway.")
def reset(yes: bool) -> None:
    """Erase all history, task logs, Variables, Connections, pools and users."""
    from tradewind.service import site as site_service

    store = site.store_as_it_is()
    confirm(f"Erase all of Tradewind's data in {_address(store)}, and the logs in {store.settings.log_folder}?", yes)
    site_service.reset(store)
    with store.write() as db:
        site.record(db)
    click.echo("The database has been reset.")


@database.command("accept-key")
@options.yes
def accept_key(yes: bool) -> None:
    """Make this process's encryption key the site's, when the old one is lost."""
    store = site.store_as_it_is()
    if schema.revision(store) != schema.HEAD:
        raise UserError("The database is not up to date. Run `tradewind db migrate`.")
    confirm("Change the site's key? Variables and Connections that the old one encrypted must be set again.", yes)
    with site.writing(store) as db:
        keys.accept(db)
    click.echo(f"The site's key is now {store.cipher.origin}.")


def _address(store: Store) -> str:
    return store.engine.url.set(query={}).render_as_string(hide_password=True)  # a query may hold a password too
