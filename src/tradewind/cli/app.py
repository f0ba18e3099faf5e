"""The root command, which loads a sub-command only when it is asked for, and reports errors."""

import gc
import io
import sys
from difflib import get_close_matches
from pkgutil import resolve_name
from typing import Any

import click
from click.shell_completion import CompletionItem

from tradewind.model.errors import UserError

# Where each command is, and its line in the help, which would otherwise have to import them all.
_COMMANDS = {
    "standalone": ("server:standalone", "Set the site up and run it."),
    "scheduler": ("scheduler:scheduler", "Load DAG files, and schedule and run their tasks."),
    "webserver": ("server:webserver", "Serve the pages, the REST API and the worker API."),
    "api-server": ("server:api_server", "The same as webserver."),
    "celery": ("workers:celery", "Start or stop a Celery worker."),
    "run-ticket": ("workers:run_ticket", "Run one queued task, as a pod does."),
    "dags": ("dags:dags", "List, trigger, pause, test and delete DAGs."),
    "tasks": ("tasks:tasks", "Inspect, test and clear tasks, and read their logs."),
    "backfill": ("backfill:backfill", "Run a DAG for a range of past dates."),
    "why": ("why:why", "Explain the state of a DAG, a run or a task, and say what would fix it."),
    "plan": ("plan:plan", "Say what deploying a folder would do, and what would fail."),
    "replay": ("replay:replay", "Run a past attempt again here, with today's code."),
    "import-airflow": ("moving:import_airflow", "Copy secrets, users and history from Airflow's database."),
    "handover": ("moving:handover", "Move DAGs from a live Airflow, or back."),
    "variables": ("variables:variables", "Manage Variables."),
    "connections": ("connections:connections", "Manage Connections."),
    "pools": ("pools:pools", "Manage pools."),
    "users": ("users:users", "Manage who can log in."),
    "roles": ("roles:roles", "Manage roles and their permissions."),
    "tokens": ("tokens:tokens", "Create, list and revoke API tokens and browser logins."),
    "assets": ("assets:assets", "List assets (datasets)."),
    "plugins": ("plugins:plugins", "List the loaded plugins."),
    "providers": ("providers:providers", "Install and list Airflow's provider packages."),
    "config": ("config:config", "Show the settings in force."),
    "db": ("db:database", "Create, migrate, check, back up, clean or reset the database."),
    "rotate-fernet-key": ("upkeep:rotate_fernet_key", "Encrypt Variables and Connections again, with a new key."),
    "alerts": ("alerts:alerts", "Try the site's alerts."),
    "completion": ("completion:completion", "Print the script for completion in bash, zsh or fish."),
    "jobs": ("scheduler:jobs", "Check that a scheduler is alive."),
    "shim": ("shim:shim", "Provide the `airflow` package and command in this environment."),
    "triggerer": ("scheduler:triggerer", "Not needed: the scheduler runs triggers."),
    "dag-processor": ("scheduler:dag_processor", "Not needed: the scheduler loads DAG files."),
    "sync-perm": ("scheduler:sync_perm", "Not needed: access_control applies when its DAG loads."),
    "version": ("app:version", "Show Tradewind's version."),
}


class _Root(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            if ctx.resilient_parsing:  # the shell is completing
                return None
            close = get_close_matches(cmd_name, _COMMANDS, n=1)
            ctx.fail(f"No such command {cmd_name!r}." + (f" Did you mean {close[0]!r}?" if close else ""))
        # Imports leave next to no garbage, and searching them for it, now and at exit, slows every command.
        gc.disable()
        command: click.Command = resolve_name(f"tradewind.cli.{_COMMANDS[cmd_name][0]}")
        gc.freeze()
        gc.set_threshold(20_000, 1, 1)  # fewer small collections, and about as many full ones
        gc.enable()
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, line) for name, (_, line) in _COMMANDS.items()])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        names = [
            CompletionItem(name, help=line) for name, (_, line) in _COMMANDS.items() if name.startswith(incomplete)
        ]
        return names + click.Command.shell_complete(self, ctx, incomplete)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except Exception as error:
            if (message := _explain(error)) is None or ctx.meta.get("verbose"):
                raise
            raise click.ClickException(message) from None


def _explain(error: Exception) -> str | None:
    """None for what click handles itself, and for a bug, whose traceback is what a report needs."""
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    failures = sys.modules.get("sqlalchemy.exc")
    if failures and type(error) in (failures.OperationalError, failures.DatabaseError):
        return f"The database cannot be used: {error.__cause__}. Check [database] sql_alchemy_conn."
    return None


@click.group(cls=_Root, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="tradewind", message="%(version)s")
def tradewind() -> None:
    """Run Apache Airflow DAG files. The site's folder is TRADEWIND_HOME, or else AIRFLOW_HOME."""


@click.command()
def version() -> None:
    """Show Tradewind's version."""
    from importlib import metadata

    click.echo(metadata.version("tradewind"))


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    for position, argument in enumerate(sys.argv):
        if argument != argument.encode(errors="replace").decode():
            sys.exit(f"Error: Argument {position} is not valid UTF-8. Convert it, or check the terminal's encoding.")
    tradewind(prog_name="tradewind")
