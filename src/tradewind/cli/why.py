"""`tradewind why`."""

import click
import msgspec

from tradewind.cli import options, site
from tradewind.cli.output import coloured
from tradewind.engine.explain import listed
from tradewind.model import naming
from tradewind.service.why import Cause, explain


@click.command(cls=options.Command)
@click.argument("dag_id")
@click.argument("task_id", required=False)
@click.option("-r", "--run", "when", metavar="DATE_OR_RUN_ID", help="By default the latest. A date need have no run.")
@click.option("--map-index", type=int, help="Only this instance of a mapped task.")
@options.text_or_json
def why(dag_id: str, task_id: str | None, when: str | None, map_index: int | None, output: str) -> None:
    """Explain a task's state, or a DAG's latest and next run, down to the root cause and what would fix it."""
    with site.with_history_of(dag_id).read() as db:
        answers = explain(db, dag_id, task_id, when and site.run_id_or_date(db, dag_id, when), map_index)
    if output == "json":
        click.echo(msgspec.json.encode(answers))
        return
    for number, answer in enumerate(answers):
        click.echo("\n" * bool(number) + f"{click.style(answer.subject, bold=True)}: {coloured(answer.state)}")
        for line in (*answer.reasons, *(line for cause in answer.causes for line in _lines(cause, answer.subject))):
            click.echo(f"  {line}")
        if answer.more:
            click.echo("  There may be more causes. Name a task to see its own.")


def _lines(cause: Cause, subject: str) -> list[str]:
    where = naming.instance(cause.task_id or "", cause.map_index)
    if cause.run_id and not subject.endswith(f" {cause.run_id}"):
        where += f" in {cause.run_id}"
    if cause.through:
        where += f", by way of {listed(cause.through)}"
    remedy = [*filter(None, [cause.advice]), *(click.style(f"$ {each}", fg="cyan") for each in cause.commands)]
    return [f"- {where.strip()}: {cause.text}" if where else f"- {cause.text}", *(f"    {line}" for line in remedy)]
