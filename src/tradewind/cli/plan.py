"""`tradewind plan`."""

import sys
from collections import Counter, defaultdict
from itertools import groupby
from pathlib import Path

import click
import msgspec

from tradewind.cli import options, site
from tradewind.cli.output import count
from tradewind.engine.explain import listed
from tradewind.model.errors import NotFoundError
from tradewind.model.jobs import Finding
from tradewind.service import plan as planning

_COLOURS = {"error": "red", "warning": "yellow", "change": "green"}


@click.command(cls=options.Command)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path), required=False)
@click.option("--strict", is_flag=True, help="Exit with 1 for warnings too.")
@options.text_or_json
def plan(folder: Path | None, strict: bool, output: str) -> None:
    """Say what would change, and what would fail, if FOLDER became the DAG folder. Exits with 1 if there are errors.

    By default the DAG folder itself is compared with what the site has loaded from it.
    """
    store = site.open_store()
    folder = folder.resolve() if folder else store.settings.dags_folder
    if not folder.is_dir():
        raise NotFoundError(f"There is no folder {folder}. Name the folder that has the DAG files.")
    result = planning.plan(store, folder)
    levels = Counter(each.level for each in result.findings)
    failed = bool(levels["error"] or (strict and levels["warning"]))
    if output == "json":
        click.echo(msgspec.json.encode({"ok": not failed, **msgspec.structs.asdict(result)}))
    else:
        for (file, dag_id), findings in groupby(result.findings, lambda each: (each.file, each.dag_id)):
            _show(f"{file}: {dag_id}" if dag_id else file, list(findings))
        tally = ", ".join(count(levels[level], level) for level in _COLOURS)  # type: ignore[index]
        click.echo(f"{count(result.dags, 'DAG')} in {count(result.files, 'file')}: {tally}. Nothing was changed.")
    sys.exit(failed)


def _show(title: str, findings: list[Finding]) -> None:
    """What holds for many tasks is said once."""
    places = defaultdict[tuple[str, str], list[str]](list)
    for each in findings:
        places[each.level, each.text] += filter(None, [f"line {each.line}" if each.line else each.task_id])
    click.secho(title, bold=True)
    for (level, text), where in places.items():
        click.echo(f"  {click.style(level.ljust(7), fg=_COLOURS[level])}  {f'{listed(where)}: ' * bool(where)}{text}")
    click.echo()
