"""`tradewind tokens`."""

from datetime import timedelta

import click
from msgspec.structs import asdict

from tradewind.cli import options, site
from tradewind.cli.output import count, show
from tradewind.model.access import LoginKind
from tradewind.service import logins, users


@click.group(cls=options.Group)
def tokens() -> None:
    """Create, list and revoke API tokens and browser logins."""


@tokens.command()
@click.option("-u", "--username", required=True, help="Whose permissions it has.")
@click.option("-n", "--name", help="What it is for.")
@click.option("--days", type=click.IntRange(1, 36500), default=90, show_default=True, help="How long it lasts.")
def create(username: str, name: str | None, days: int) -> None:
    """Print a new token, to send as `Authorization: Bearer`. It cannot be shown again."""
    with site.writing(site.open_store(), username=username, name=name, days=days) as db:
        secret = logins.issue(db, users.get(db, username), LoginKind.TOKEN, timedelta(days=days), name)
    click.echo(secret)


@tokens.command("list")
@click.option("-u", "--username", help="Only this user's.")
@options.output
def list_tokens(username: str | None, output: str) -> None:
    """List the tokens and browser logins that have not expired."""
    with site.open_store().read() as db:
        found = logins.living(db, None if username is None else users.get(db, username))
    show([asdict(login) for login in found], output)


@tokens.command()
@click.argument("ids", metavar="[ID]...", type=int, nargs=-1)
@click.option("-u", "--username", help="All of this user's.")
def revoke(ids: tuple[int, ...], username: str | None) -> None:
    """Revoke tokens or browser logins, at once."""
    if bool(ids) == (username is not None):
        raise click.UsageError("Give either ids from `tradewind tokens list`, or --username.")
    with site.open_store().write() as db:
        chosen = set(ids) if username is None else {login.id for login in logins.living(db, users.get(db, username))}
        logins.revoke(db, chosen)
        site.record(db, ids=sorted(chosen), username=username)
    click.echo(f"Revoked {count(len(chosen), 'token')}.")
