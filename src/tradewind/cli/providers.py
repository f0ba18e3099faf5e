"""`tradewind providers`."""

import re
import subprocess
import sys
from contextlib import suppress
from importlib import metadata
from importlib.util import find_spec

import click

from tradewind import compat
from tradewind.cli import options
from tradewind.cli.output import note, show
from tradewind.compat import shim
from tradewind.model.errors import ConflictError, UserError
from tradewind.sdk.providers import PREFIX, STANDARD, installed

# Providers import these without requiring them, since Airflow does.
_UNDECLARED = "asgiref attrs deprecated packaging python-slugify structlog tabulate"


@click.group(cls=options.Group)
def providers() -> None:
    """Install and list Airflow's provider packages."""


@providers.command("list")
@options.output
def list_providers(output: str) -> None:
    """List the installed providers."""
    compat.install()
    rows = [
        {"package_name": name, "description": _summary(data.get("description", "")), "version": version}
        for name, (version, data) in sorted(installed().items())
    ]
    show(rows, output)


@providers.command()
@click.argument("names", nargs=-1, required=True)
@click.option("--installer", type=click.Choice(["pip", "uv"]), help="By default pip, if this environment has it.")
def install(names: tuple[str, ...], installer: str | None) -> None:
    """Install providers into this environment, without Airflow.

    A name is such as amazon, microsoft-azure or 'google[leveldb]==22.8.0'.
    """
    wanted = [_requirement(name) for name in names]
    if STANDARD in wanted:
        note("The standard provider is built in.")
    if not (wanted := [each for each in wanted if each != STANDARD]):
        return
    with suppress(ConflictError):  # a real Airflow meets the providers' requirement as well
        shim.install()
    # Named, so that the installer picks providers that suit these and does not replace them.
    kept = [f"apache-airflow=={metadata.version('apache-airflow')}"]
    kept += [each for each in metadata.requires("tradewind") or () if "extra ==" not in each]
    if (installer or ("pip" if find_spec("pip") else "uv")) == "pip":
        command = [sys.executable, "-P", "-m", "pip", "install"]
    else:
        command = [sys.executable, "-P", "-m", "uv", "pip", "install", "--python", sys.executable]
    if subprocess.run([*command, *wanted, *kept, *_UNDECLARED.split()]).returncode:
        raise UserError(f"{', '.join(wanted)} could not be installed. The installer gives its reason above.")


def _requirement(name: str) -> str:
    if not (match := re.fullmatch(r"([a-z][\w.-]*) *([\[<>=~!].*)?", name.strip().lower())):
        raise UserError(f"{name!r} is not a provider's name. Write it like amazon, microsoft-azure or amazon==9.39.0.")
    return PREFIX + re.sub(r"[._]", "-", match[1]).removeprefix(PREFIX) + (match[2] or "")


def _summary(description: str) -> str:
    """The first line, without the addresses of its reStructuredText links."""
    return re.sub(r"`([^`<]*?) *<[^>]*>`_+", r"\1", description.strip().partition("\n")[0])
