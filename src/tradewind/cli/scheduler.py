"""`tradewind scheduler`, what it shares with the server's commands, and the command that checks on it."""

import logging
import os
import re
import socket
import time
from collections.abc import Sequence
from pathlib import Path

import click
from sqlalchemy.exc import OperationalError

from tradewind import settings
from tradewind.cli import options, site
from tradewind.cli.foreground import in_foreground, log_to_stderr, pid_file
from tradewind.cli.output import note
from tradewind.model.errors import ConflictError, NotFoundError
from tradewind.store import keys
from tradewind.store.database import Store

_ANY_ARGUMENTS = {"ignore_unknown_options": True, "allow_extra_args": True}
# What waiting will not mend. PostgreSQL gives no code with a refused connection.
_REFUSAL = re.compile("authentication failed|no password|pg_hba|does not exist|denied|Unknown database")

_log = logging.getLogger("tradewind")


@click.command(cls=options.Command)
@in_foreground
@options.subdir
@options.accepted("-s", "--skip-serve-logs")
@options.accepted("-p", "--do-pickle")
@options.refused("-d", "--dev", because="DAG files are reloaded when they change, with no option.")
@options.refused("-i", "--only-idle", because="The scheduler runs until it is stopped.")
@click.option("-n", "--num-runs", type=int, default=-1, hidden=True)
def scheduler(log_file: Path | None, pid: Path | None, subdir: Path | None, num_runs: int) -> None:
    """Load DAG files, and schedule and run their tasks.

    Ctrl-C or SIGTERM lets running tasks finish, and a second one stops them.
    """
    if num_runs > 0:
        raise click.UsageError("--num-runs is not supported. The scheduler runs until it is stopped.")
    if subdir:
        os.environ["TRADEWIND__CORE__DAGS_FOLDER"] = str(subdir)
        settings.current.cache_clear()
    schedule(start(pid=pid, log_files=[log_file]))


def start(*, upgrade: bool = False, pid: Path | None = None, log_files: Sequence[Path | None] = ()) -> Store:
    if pid:
        click.get_current_context().with_resource(pid_file(pid))
    current = settings.current()
    current.check()
    log_to_stderr(current.logging_level, log_files)
    return _await_store(upgrade=upgrade)


def _await_store(*, upgrade: bool) -> Store:
    """A database server may start later than its clients."""
    while True:
        try:
            store = site.open_store(upgrade=upgrade)
            keys.check(store)
        except OperationalError as error:
            if settings.current().database_url.startswith("sqlite") or _REFUSAL.search(str(error.orig)):
                raise
            _log.warning("Waiting for the database: %s", error.orig)
            time.sleep(1)
        else:
            return store


def schedule(store: Store) -> None:
    from tradewind.scheduler.main import serve

    current = store.settings
    _log.info("Home: %s", current.home)
    _log.info("DAG files: %s", current.dags_folder)
    if current.executor == "SequentialExecutor":
        _log.warning("[core] executor is SequentialExecutor: tasks run one at a time. LocalExecutor works on SQLite.")
    for ignored in current.ignored():
        _log.warning("This setting has no effect: %s", ignored)
    serve(store)


@click.command(context_settings=_ANY_ARGUMENTS)
def triggerer() -> None:
    """Not needed: the scheduler runs triggers."""
    note("Tradewind needs no triggerer: `tradewind scheduler` runs the triggers of deferred tasks.")


@click.command("dag-processor", context_settings=_ANY_ARGUMENTS)
def dag_processor() -> None:
    """Not needed: the scheduler loads DAG files."""
    note("Tradewind needs no DAG processor: `tradewind scheduler` loads DAG files, in processes of their own.")


@click.command("sync-perm", context_settings=_ANY_ARGUMENTS)
def sync_perm() -> None:
    """Not needed: access_control applies when its DAG loads."""
    note("Tradewind needs no sync-perm: a DAG's access_control applies as soon as its file is loaded.")


@click.group(cls=options.Group)
def jobs() -> None:
    """Check that a scheduler is alive."""


@jobs.command()
@click.option(
    "--job-type",
    type=click.Choice(["SchedulerJob", "TriggererJob", "DagProcessorJob"]),
    expose_value=False,
    help="The scheduler is all three.",
)
@click.option("--hostname", help="It must be on this host.")
@click.option("--local", is_flag=True, help="It must be on the host that runs this command.")
@options.accepted("--allow-multiple")
@options.accepted("--limit", value=True)
def check(hostname: str | None, local: bool) -> None:
    """Exit with 0 if a scheduler leads, and with 1 if none does."""
    from tradewind.service.snapshot import living_leader

    if hostname and local:
        raise click.UsageError("Give --hostname or --local, not both.")
    with site.open_store().read() as db:
        leader = living_leader(db)
    if leader is None or leader.guest:
        raise NotFoundError("No alive jobs found.")
    wanted = socket.gethostname() if local else hostname or leader.host
    if leader.host != wanted and leader.host != wanted.partition(".")[0]:  # Airflow names hosts in full
        raise ConflictError(f"No alive jobs found on that host. The scheduler is on {leader.host}.")
    click.echo("Found one alive job.")
