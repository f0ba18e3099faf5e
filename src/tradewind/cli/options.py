"""The options that several commands share, and Airflow's options that mean nothing here."""

import json
import re
from collections.abc import Callable
from itertools import takewhile
from pathlib import Path
from typing import Any, TypeVar

import click

from tradewind import settings
from tradewind.cli.completion import DagId
from tradewind.model.naming import BUNDLE
from tradewind.model.records import UNMAPPED
from tradewind.model.values import TOO_DEEP

Function = TypeVar("Function", bound=Callable[..., Any])

_DASHED_VALUE = re.compile(r"-[\d.]*|---.*", re.DOTALL)


class Command(click.Command):
    """Takes --verbose, as all of Airflow's commands do."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for param in self.params:
            if param.name in ("dag_id", "dag_ids") and param.type is click.STRING:
                param.type = DagId()
        self.params.append(
            click.Option(
                ["-v", "--verbose"],
                is_flag=True,
                expose_value=False,
                callback=lambda ctx, _, given: ctx.meta.update(verbose=given),
                help="Log more, and show the traceback of an error.",
            )
        )


class TakesValues(Command):
    """Lets a negative number or a PEM key be an argument. Click would pick known flags out of any other dashed word."""

    ignore_unknown_options = True

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        known = {name for param in self.get_params(ctx) for name in param.opts}
        for word in takewhile("--".__ne__, args):
            if word.startswith("-") and word.partition("=")[0] not in known and not _DASHED_VALUE.fullmatch(word):
                ctx.fail(f"No such option: {word}. If it is a value, put -- before the arguments.")
        return super().parse_args(ctx, args)


class Group(click.Group):
    command_class = Command


class _JsonObject(click.ParamType[dict[str, Any]]):
    name = "json"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> dict[str, Any]:
        advice = """Write it like '{"key": "value"}', with double quotes inside and single quotes around it."""
        try:
            parsed = json.loads(value or "{}")
        except RecursionError:
            self.fail(f"It {TOO_DEEP}. Flatten it.", param, ctx)
        except ValueError as error:
            self.fail(f"It is not JSON: {error}. {advice}", param, ctx)
        if not isinstance(parsed, dict):
            self.fail(f"It must be a JSON object. {advice}", param, ctx)
        return parsed


JSON_OBJECT = _JsonObject()
EXISTING_PATH = click.Path(exists=True, resolve_path=True, path_type=Path)
FILE = click.Path(dir_okay=False, allow_dash=True, path_type=Path)


def accepted(*names: str, value: bool = False) -> Callable[[Function], Function]:
    """An option of Airflow's that asks for what Tradewind does anyway, or tunes a part that it does not have."""
    return click.option(*names, is_flag=not value, hidden=True, expose_value=False)


def refused(*names: str, because: str, value: bool = False) -> Callable[[Function], Function]:
    """An option of Airflow's that would change the result, and that Tradewind cannot honour."""

    def refuse(ctx: click.Context, _: click.Parameter, given: object) -> None:
        if given:
            ctx.fail(f"{names[-1]} is not supported. {because}")

    return click.option(*names, is_flag=not value, hidden=True, expose_value=False, callback=refuse)


def _check_bundle(ctx: click.Context, _: click.Parameter, names: tuple[str, ...]) -> None:
    if others := set(names) - {BUNDLE}:
        ctx.fail(f"There is no bundle {others.pop()!r}. Tradewind has one, {BUNDLE}, which is [core] dags_folder.")


def _expand(_: click.Context, __: click.Parameter, text: str | None) -> Path | None:
    if text is None:
        return None
    path = Path(text.replace("DAGS_FOLDER", str(settings.current().dags_folder))).expanduser().resolve()
    if not path.exists():
        raise click.BadParameter(f"{path} does not exist.")
    return path


def _check_inside(ctx: click.Context, param: click.Parameter, text: str | None) -> None:
    folder = settings.current().dags_folder.resolve() if text else None
    if folder and (path := _expand(ctx, param, text)) and not path.is_relative_to(folder):
        raise click.BadParameter(
            f"This command works on the site's own DAGs, and {path} is outside {folder}. "
            "Move the file there, or set TRADEWIND__CORE__DAGS_FOLDER."
        )


output = click.option(
    "-o", "--output", type=click.Choice(["table", "json", "yaml", "plain"]), default="table", help="Output format."
)
columns = click.option("--columns", help="The fields to show, with commas between.")
yes = click.option("-y", "--yes", is_flag=True, help="Do not ask for confirmation.")
map_index = click.option("--map-index", type=int, default=UNMAPPED, help="Which instance of a mapped task.")
conf = click.option("-c", "--conf", type=JSON_OBJECT, help="The run's conf, which also sets its params.")
bundle = click.option("-B", "--bundle-name", multiple=True, hidden=True, expose_value=False, callback=_check_bundle)
subdir = click.option(
    "-S", "--subdir", metavar="PATH", callback=_expand, help="Read this file or folder instead of the DAG folder."
)
own_subdir = click.option("-S", "--subdir", hidden=True, expose_value=False, callback=_check_inside)
text_or_json = click.option(
    "-o", "--output", type=click.Choice(["text", "json"]), default="text", help="Output format."
)
