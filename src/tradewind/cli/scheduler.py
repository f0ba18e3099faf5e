"""`tradewind scheduler`, what it shares with the server's commands, and the command that checks on it."""

import fcntl
import logging
import os
import re
import socket
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import click
from sqlalchemy.exc import OperationalError

from tradewind import settings
from tradewind.cli import options, site
from tradewind.cli.output import note
from tradewind.model.errors import ConflictError, NotFoundError
from tradewind.store import keys
from tradewind.store.database import Store

_FOREGROUND = "Tradewind runs in the foreground. Leave it to systemd, a container or nohup to detach it."
_FORMAT = logging.Formatter("%(asctime)s %(levelname)-7s %(message)s", "%Y-%m-%d %H:%M:%S")
_ANY_ARGUMENTS = {"ignore_unknown_options": True, "allow_extra_args": True}
_NEW_FILE = click.Path(dir_okay=False, path_type=Path)
# What waiting will not mend. PostgreSQL gives no code with a refused connection.
_REFUSAL = re.compile("authentication failed|no password|pg_hba|does not exist|denied|Unknown database")

_log = logging.getLogger("tradewind")


class _Stderr(logging.Handler):
    """Looks the stream up each time, because a progress bar replaces it while it is shown."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            print(self.format(record), file=sys.stderr, flush=True)
        except OSError:
            self.handleError(record)


def log_to_stderr(level: str) -> None:
    _log.setLevel("DEBUG" if click.get_current_context().meta.get("verbose") else level)
    _log.handlers, _log.propagate = [_Stderr()], False
    _log.handlers[0].setFormatter(_FORMAT)


def in_foreground(command: options.Function) -> options.Function:
    """The options of a command that runs until it is stopped."""
    for option in (
        options.refused("--stderr", value=True, because=_FOREGROUND),
        options.refused("--stdout", value=True, because=_FOREGROUND),
        options.refused("-D", "--daemon", because=_FOREGROUND),
        click.option("--pid", type=_NEW_FILE, help="Keep the process id in this file while it runs."),
        click.option("-l", "--log-file", type=_NEW_FILE, help="Also append the log to this file."),
    ):
        command = option(command)
    return command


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


@contextmanager
def _pid_file(path: Path) -> Iterator[None]:
    with path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ConflictError(f"{path} belongs to a process that is running. Give this one another.") from None
        file.truncate(0)
        print(os.getpid(), file=file, flush=True)
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


def start(*, upgrade: bool = False, pid: Path | None = None, log_files: Sequence[Path | None] = ()) -> Store:
    if pid:
        click.get_current_context().with_resource(_pid_file(pid))
    current = settings.current()
    current.check()
    level = current.get("logging", "logging_level").strip().upper()
    log_to_stderr(level if level in logging.getLevelNamesMapping() else "INFO")
    for path in log_files:
        if path and str(path) != "-":
            _log.addHandler(logging.FileHandler(path, encoding="utf-8"))
            _log.handlers[-1].setFormatter(_FORMAT)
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
