"""`tradewind plugins`."""

import sys
from contextlib import redirect_stdout
from typing import Any

import click

from tradewind.cli import options
from tradewind.cli.output import show

_OFFERS = ("macros", "timetables", "operators", "sensors", "hooks")


@click.command(cls=options.Command)
@options.output
def plugins(output: str) -> None:
    """List the loaded plugins, and exit with 1 if any is broken."""
    from tradewind import compat
    from tradewind.sdk import plugins as registry
    from tradewind.sdk.dagfile import prepare_path

    compat.install()
    prepare_path()
    with redirect_stdout(sys.stderr):  # a plugin may print when it is imported
        loaded = registry.loaded()
    show([{"name": each.name, **{kind: _names(getattr(each, kind)) for kind in _OFFERS}} for each in loaded], output)
    sys.exit(1 if registry.errors() else 0)


def _names(things: Any) -> list[str]:
    return [getattr(thing, "__name__", str(thing)) for thing in things]
