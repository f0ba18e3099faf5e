"""The commands that a remote worker runs. None of them opens the database."""

import os
import signal
import sys
from pathlib import Path

import click
import msgspec

from tradewind import settings
from tradewind.cli import options
from tradewind.cli.foreground import in_foreground, log_to_stderr, pid_file, pid_in
from tradewind.cli.output import note
from tradewind.model.errors import UserError, missing_extra
from tradewind.model.tickets import TICKET_VARIABLE, Ticket

_PID_FILE = "celery-worker.pid"


@click.group(cls=options.Group)
def celery() -> None:
    """Start or stop a Celery worker."""


@celery.command()
@in_foreground
@click.option("-q", "--queues", help="Those to serve, with commas between. By default [operators] default_queue.")
@click.option("-c", "--concurrency", type=click.IntRange(1), help="By default [celery] worker_concurrency.")
@click.option("-a", "--autoscale", metavar="MOST,LEAST", help="Run up to MOST tasks. An idle slot has no process.")
@click.option("-H", "--celery-hostname", help="Its name, which must differ from that of every other worker.")
@click.option("-u", "--umask", help="For the files that tasks create, in octal.")
@click.option("--without-mingle", is_flag=True, help="Do not ask other workers for their state at the start.")
@click.option("--without-gossip", is_flag=True, help="Do not follow other workers' events.")
@options.accepted("-s", "--skip-serve-logs")
def worker(
    log_file: Path | None,
    pid: Path | None,
    queues: str | None,
    concurrency: int | None,
    autoscale: str | None,
    celery_hostname: str | None,
    umask: str | None,
    without_mingle: bool,
    without_gossip: bool,
) -> None:
    """Run the tasks of some queues.

    Ctrl-C or SIGTERM lets running tasks finish. A second Ctrl-C, or SIGQUIT, stops them.
    """
    current, context = settings.current(), click.get_current_context()
    try:
        from tradewind.executors import celery_worker
    except ImportError as error:
        raise missing_extra("A Celery worker", "celery", error) from None
    if autoscale := autoscale or (None if concurrency else current.get("celery", "worker_autoscale")):
        concurrency = _number(autoscale.partition(",")[0], 10, "--autoscale and worker_autoscale look like 16,4.")
    if umask:
        os.umask(_number(umask, 8, "--umask looks like 022."))
    if pid is None:
        current.state_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    context.with_resource(pid_file(pid or _default_pid_file(celery_hostname)))
    log_to_stderr("INFO", [log_file])
    names = [name.strip() for name in (queues or current.get("operators", "default_queue")).split(",") if name.strip()]
    concurrency = concurrency or current.getint("celery", "worker_concurrency")
    note(f"Running up to {concurrency} tasks from {', '.join(names)}, with the DAG files in {current.dags_folder}.")
    status = celery_worker.serve(
        names,
        concurrency,
        hostname=celery_hostname,
        loglevel="INFO" if context.meta.get("verbose") else "WARNING",
        logfile=log_file and str(log_file),
        without_mingle=without_mingle,
        without_gossip=without_gossip,
    )
    sys.exit(status)


@celery.command()
@click.option("--pid", type=click.Path(dir_okay=False, path_type=Path), help="The file that the worker was given.")
@click.option("-H", "--celery-hostname", help="The name that the worker was given.")
def stop(pid: Path | None, celery_hostname: str | None) -> None:
    """Have a worker on this machine finish its tasks and exit."""
    os.kill(pid_in(pid or _default_pid_file(celery_hostname)), signal.SIGTERM)


@click.command("run-ticket", cls=options.Command)
def run_ticket() -> None:
    """Run the queued task whose ticket is in TRADEWIND_TICKET, as a pod does."""
    from tradewind.executors.worker import Workers

    try:
        ticket = msgspec.json.decode(os.environ.pop(TICKET_VARIABLE, ""), type=Ticket)
    except msgspec.DecodeError:
        raise UserError(f"{TICKET_VARIABLE} holds no ticket. To try a task, use `tradewind tasks test`.") from None
    log_to_stderr("INFO")
    workers = Workers(settings.current(), echo=True)
    click.get_current_context().call_on_close(workers.close)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: workers.stop_tasks())
    if not workers.run(ticket):
        raise UserError("The site could not be told of this task. Check [core] execution_api_server_url.")


def _default_pid_file(name: str | None) -> Path:
    """Containers may share a home."""
    return settings.current().state_folder / f"{(name or os.uname().nodename).replace('/', '_')}-{_PID_FILE}"


def _number(text: str, base: int, advice: str) -> int:
    try:
        return int(text, base)
    except ValueError:
        raise click.UsageError(f"{text!r} is not a number. {advice}") from None
