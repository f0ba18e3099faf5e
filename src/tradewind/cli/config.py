"""`tradewind config`."""

from itertools import groupby

import click

from tradewind import settings
from tradewind.cli import options
from tradewind.model.errors import NotFoundError

_IN_THE_DOCS = "Tradewind's documentation describes each setting."


@click.group(cls=options.Group)
def config() -> None:
    """Show the settings in force."""


@config.command("get-value")
@click.argument("section")
@click.argument("option")
def get_value(section: str, option: str) -> None:
    """Print one setting."""
    click.echo(settings.current().get(section, option))


@config.command("list")
@click.option("--section", help="Only this section.")
@click.option("-s", "--include-sources", is_flag=True, help="Say where each value comes from.")
@click.option("-V", "--include-env-vars", is_flag=True, help="Name the environment variable that sets each.")
@click.option("-c", "--comment-out-everything", "commented", is_flag=True, help="Put # before each setting.")
@click.option("--show-values", is_flag=True, help="Show keys and passwords too.")
@click.option("--hide-sensitive", is_flag=True, hidden=True)
@options.accepted("-p", "--exclude-providers")
@options.accepted("--color", value=True)
@options.refused("-a", "--defaults", because="`tradewind db init` writes a short file with the usual defaults.")
@options.refused("-d", "--include-descriptions", because=_IN_THE_DOCS)
@options.refused("-e", "--include-examples", because=_IN_THE_DOCS)
def list_settings(
    section: str | None,
    include_sources: bool,
    include_env_vars: bool,
    commented: bool,
    show_values: bool,
    hide_sensitive: bool,
) -> None:
    """Print the settings, in the form of a configuration file."""
    current = settings.current()
    if section and not current.has_section(section):
        raise NotFoundError(f"There is no section [{section}]. Choose from {', '.join(current.sections())}.")
    entries = current.entries(show_secrets=show_values and not hide_sensitive)
    for name, group in groupby(entries, key=lambda entry: entry.section):
        if section and name != section.lower():
            continue
        click.echo(f"[{name}]")
        for entry in group:
            if include_sources:
                click.echo(f"# Source: {entry.origin}")
            if include_env_vars:
                click.echo(f"# Variable: TRADEWIND__{name.replace('.', '_').upper()}__{entry.key.upper()}")
            for line in f"{entry.key} = {entry.value}".replace("\n", "\n    ").splitlines():
                click.echo(f"# {line}" if commented else line)
        click.echo()
