"""`tradewind users`."""

import json
from pathlib import Path
from typing import Any

import click
import msgspec

from tradewind.cli import options, site
from tradewind.cli.output import count, export, note, read_json, show
from tradewind.model.access import User
from tradewind.model.errors import ConflictError
from tradewind.service import roles
from tradewind.service import users as user_service
from tradewind.store import users as stored
from tradewind.store.database import Db

_role = click.option("-r", "--role", required=True, help="Admin, Op, User, Viewer, Public or one of your own.")


class _Entry(msgspec.Struct, forbid_unknown_fields=True):
    username: str
    roles: list[str]
    email: str = ""
    firstname: str = ""
    lastname: str = ""
    id: int | None = None  # in exports, and of no use in another database


def _which_user(command: options.Function) -> options.Function:
    command = click.option("-e", "--email", help="The user's email address, in place of the username.")(command)
    return click.option("-u", "--username")(command)


def _new_password(command: options.Function) -> options.Function:
    command = click.option("--use-random-password", "random", is_flag=True, help="Make one up, and show it.")(command)
    return click.option("-p", "--password", help="If it is left out, it is asked for.")(command)


@click.group(cls=options.Group)
def users() -> None:
    """Manage who can log in."""


@users.command("list")
@options.output
def list_users(output: str) -> None:
    """List the users."""
    with site.open_store().read() as db:
        show([_row(user) for user in stored.every(db)], output)


@users.command()
@click.option("-u", "--username", required=True)
@_role
@click.option("-e", "--email", default="")
@click.option("-f", "--firstname", "first_name", default="")
@click.option("-l", "--lastname", "last_name", default="")
@_new_password
def create(username: str, role: str, password: str | None, random: bool, **details: Any) -> None:
    """Create a user. One who exists is left as they are, so that a start-up script can repeat this."""
    store = site.open_store()
    with store.read() as db:
        role = roles.get(db, role).name
        if existing := stored.get(db, username.strip()):
            note(
                f'User "{existing.username}" exists already, and was not changed. See `tradewind users reset-password`.'
            )
            return
    password = _password(password, random)
    password_hash = user_service.hash_password(password)
    with site.writing(store, username=username, role=role) as db:
        user = user_service.create(db, username, roles=[role], password_hash=password_hash, **details)
    click.echo(f'User "{user.username}" created with role "{role}"')
    if random:
        click.echo(f"Password: {password}")


@users.command("reset-password")
@_which_user
@_new_password
def reset_password(username: str | None, email: str | None, password: str | None, random: bool) -> None:
    """Set a user's password, and end all their logins and tokens."""
    store = site.open_store()
    with store.read() as db:
        user = _find(db, username, email)
    password = _password(password, random)
    password_hash = user_service.hash_password(password)
    with site.writing(store, username=user.username) as db:
        user_service.update(db, user.username, password_hash=password_hash)
    click.echo(f'User "{user.username}" password reset successfully')
    if random:
        click.echo(f"Password: {password}")


@users.command()
@_which_user
def delete(username: str | None, email: str | None) -> None:
    """Delete a user, with all their logins and tokens."""
    with site.open_store().write() as db:
        user = user_service.delete(db, _find(db, username, email).username)
        site.record(db, username=user.username)
    click.echo(f'User "{user.username}" deleted')


@users.command("add-role")
@_which_user
@_role
def add_role(username: str | None, email: str | None, role: str) -> None:
    """Give a user a role."""
    with site.open_store().write() as db:
        user, role = _find(db, username, email), roles.get(db, role).name
        if role in user.roles:
            raise ConflictError(f'User "{user.username}" is already a member of role "{role}".')
        user_service.update(db, user.username, roles=[*user.roles, role])
        site.record(db, username=user.username, role=role)
    click.echo(f'User "{user.username}" added to role "{role}"')


@users.command("remove-role")
@_which_user
@_role
def remove_role(username: str | None, email: str | None, role: str) -> None:
    """Take a role from a user."""
    with site.open_store().write() as db:
        user, role = _find(db, username, email), roles.get(db, role).name
        if role not in user.roles:
            raise ConflictError(f'User "{user.username}" is not a member of role "{role}".')
        user_service.update(db, user.username, roles=[name for name in user.roles if name != role])
        site.record(db, username=user.username, role=role)
    click.echo(f'User "{user.username}" removed from role "{role}"')


@users.command("import")
@click.argument("file", type=options.FILE)
def import_users(file: Path) -> None:
    """Create or update users from an export, Airflow's too: all, or on any error none. It holds no passwords."""
    entries, created = read_json(file, list[_Entry]), 0
    with site.writing(site.open_store(), usernames=[entry.username for entry in entries]) as db:
        for entry in entries:
            fields: dict[str, Any] = {"email": entry.email, "first_name": entry.firstname, "last_name": entry.lastname}
            if stored.get(db, entry.username.strip()):
                user_service.update(db, entry.username, roles=entry.roles, **fields)
            else:
                user_service.create(db, entry.username, roles=entry.roles, **fields)
                created += 1
    click.echo(f"Created {count(created, 'user')} and updated {len(entries) - created}.")
    if created:
        note("New users have no password. Give them one with `tradewind users reset-password`.")


@users.command("export")
@click.argument("file", type=options.FILE)
def export_users(file: Path) -> None:
    """Write the users as JSON, without passwords, to a file or for - to standard output."""
    with site.open_store().read() as db:
        rows = [{name.replace("_", ""): value for name, value in _row(user).items()} for user in stored.every(db)]
    export(json.dumps(rows, indent=4) + "\n", file, count(len(rows), "user"))


def _find(db: Db, username: str | None, email: str | None) -> User:
    if (username is None) == (email is None):
        raise click.UsageError("Give one of --username and --email.")
    return user_service.with_email(db, email or "") if username is None else user_service.get(db, username)


def _password(given: str | None, random: bool) -> str:
    if random and given is not None:
        raise click.UsageError("Give --password or --use-random-password, not both.")
    if random:
        return user_service.random_password()
    return (
        str(click.prompt("Password", hide_input=True, confirmation_prompt=True, err=True)) if given is None else given
    )


def _row(user: User) -> dict[str, Any]:
    return {name: getattr(user, name) for name in ("id", "username", "email", "first_name", "last_name", "roles")}
