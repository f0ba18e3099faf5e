"""`tradewind replay`."""

import sys
from pathlib import Path

import click

from tradewind.cli import options, site
from tradewind.cli.output import coloured, note
from tradewind.model.records import RETURN_KEY
from tradewind.model.states import TaskState
from tradewind.scheduler.task_trial import replay_task
from tradewind.service.replay import from_server, from_store


@click.command(cls=options.Command)
@click.argument("dag_id")
@click.argument("task_id")
@click.argument("when", metavar="RUN")
@click.option("--try-number", type=click.IntRange(min=1), help="Which try. By default the latest.")
@click.option("--pdb", is_flag=True, help="Open the debugger where it raises an exception.")
@click.option("--server", metavar="URL", help="Take the run and its XComs from this site's API.")
@click.option("--token", envvar="TRADEWIND_TOKEN", show_envvar=True, help="An API token of that site.")
@options.map_index
@options.subdir
def replay(
    dag_id: str,
    task_id: str,
    when: str,
    try_number: int | None,
    pdb: bool,
    server: str | None,
    token: str | None,
    map_index: int,
    subdir: Path | None,
) -> None:
    """Run a past attempt again here, with its run's context and XComs and today's code. Exits with 1 if it fails.

    RUN is a run id, or on this site a logical date. No history changes, but the task does what its code says.
    """
    if server is not None and not token:
        raise click.UsageError("--server needs TRADEWIND_TOKEN or --token. `tradewind tokens create` there makes one.")
    store = site.open_store()
    if server is not None and token:
        remote = from_server(server, token.strip(), dag_id, when, task_id, map_index, try_number)
        attempt = click.get_current_context().with_resource(remote)
    else:
        with store.read() as db:
            run = site.find_run(db, dag_id, when)
        attempt = from_store(store, run, task_id, map_index, try_number)
    note(f"Replaying try {attempt.launch.task.try_number} of {task_id} in {attempt.launch.run.run_id}.")
    outcome = replay_task(store, attempt, folder=subdir, post_mortem=pdb)
    returned = ", and returned a value that is not stored" if RETURN_KEY in outcome.xcoms else ""
    note(f"{task_id}: {coloured(outcome.state)}" + (f": {outcome.error}" if outcome.error else returned))
    sys.exit(1 if outcome.state is TaskState.FAILED else 0)
