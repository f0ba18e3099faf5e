"""`tradewind roles`."""

import json
from collections.abc import Iterable
from pathlib import Path

import click
import msgspec

from tradewind.cli import options, site
from tradewind.cli.output import count, export, note, read_json, show
from tradewind.model.access import Role
from tradewind.model.errors import NotFoundError
from tradewind.service import roles as role_service

_names = click.argument("names", metavar="ROLE...", nargs=-1, required=True)
_resources = click.option(
    "-r", "--resource", "resources", multiple=True, required=True, help="Such as DAGs or DAG:etl."
)
_ACTIONS = "can_read, can_edit, can_create or can_delete."


class _Entry(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    resource: str = ""
    action: str = ""  # with commas between


class _TakesLists(options.Command):
    """Lets several values follow one flag, as in `-a can_read can_edit`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        words: list[str] = []
        flag = None
        for word in args:
            if word.startswith("-"):
                flag = word if word in ("-a", "--action", "-r", "--resource") else None
            elif flag and words[-1] != flag:
                words.append(flag)
            words.append(word)
        return super().parse_args(ctx, words)


@click.group(cls=options.Group)
def roles() -> None:
    """Manage roles and their permissions."""


@roles.command("list")
@click.option("-p", "--permission", "detailed", is_flag=True, help="Show their permissions too.")
@options.output
def list_roles(detailed: bool, output: str) -> None:
    """List the roles."""
    with site.open_store().read() as db:
        every = role_service.every(db)
    show(_rows(every) if detailed else [{"name": role.name} for role in every], output)


@roles.command()
@_names
def create(names: tuple[str, ...]) -> None:
    """Create roles, with no permissions. One that exists is left as it is."""
    created = 0
    with site.writing(site.open_store(), roles=names) as db:
        for name in names:
            if existing := role_service.find(db, name):
                note(f"Role {existing.name!r} exists already, and was not changed.")
            else:
                role_service.create(db, name)
                created += 1
    click.echo(f"Added {count(created, 'role')}")


@roles.command()
@_names
def delete(names: tuple[str, ...]) -> None:
    """Delete roles. Their users lose them."""
    with site.writing(site.open_store(), roles=names) as db:
        for name in names:
            role_service.delete(db, name)
    click.echo(f"Deleted {count(len(names), 'role')}")


@roles.command("add-perms", cls=_TakesLists)
@_names
@_resources
@click.option("-a", "--action", "actions", multiple=True, required=True, help=_ACTIONS)
def add_permissions(names: tuple[str, ...], resources: tuple[str, ...], actions: tuple[str, ...]) -> None:
    """Allow each action on each resource."""
    given, added = {role_service.permission(action, resource) for action in actions for resource in resources}, 0
    with site.writing(site.open_store(), roles=names, resources=resources, actions=actions) as db:
        for name in names:
            held = role_service.get(db, name).permissions
            role_service.set_permissions(db, name, given.union(held))
            added += len(given.difference(held))
    click.echo(f"Added {count(added, 'permission')}")


@roles.command("del-perms", cls=_TakesLists)
@_names
@_resources
@click.option(
    "-a", "--action", "actions", multiple=True, default=role_service.ACTIONS, help=f"{_ACTIONS} By default all."
)
def delete_permissions(names: tuple[str, ...], resources: tuple[str, ...], actions: tuple[str, ...]) -> None:
    """Stop allowing each action on each resource."""
    given, deleted = {role_service.permission(action, resource) for action in actions for resource in resources}, 0
    with site.writing(site.open_store(), roles=names, resources=resources, actions=actions) as db:
        for name in names:
            held = set(role_service.get(db, name).permissions)
            if held.isdisjoint(given):
                raise NotFoundError(f"Role {name!r} has no such permission. See `tradewind roles list -p`.")
            role_service.set_permissions(db, name, held - given)
            deleted += len(held & given)
    click.echo(f"Deleted {count(deleted, 'permission')}")


@roles.command("import")
@click.argument("file", type=options.FILE)
def import_roles(file: Path) -> None:
    """Create roles from an export, Airflow's too: all, or on any error none. One that exists is left as it is."""
    wanted: dict[str, list[tuple[str, str]]] = {}
    for entry in read_json(file, list[_Entry]):
        actions = entry.action.replace(",", " ").split()
        wanted.setdefault(entry.name, []).extend((action, entry.resource) for action in actions)
    with site.open_store().write() as db:
        new = [name for name in wanted if not role_service.find(db, name)]
        for name in new:
            role_service.create(db, name, wanted.pop(name))
        site.record(db, roles=new)
    click.echo(f"Imported {count(len(new), 'role')}.")
    if wanted:
        note(f"Skipped, because they exist: {', '.join(wanted)}")


@roles.command("export")
@click.argument("file", type=options.FILE)
@click.option("-p", "--pretty", is_flag=True, help="Indent the JSON.")
def export_roles(file: Path, pretty: bool) -> None:
    """Write the roles that are not built in as JSON, to a file or for - to standard output."""
    with site.open_store().read() as db:
        own = [role for role in role_service.every(db) if role.name not in role_service.BUILT_IN]
    export(json.dumps(_rows(own), indent=4 if pretty else None) + "\n", file, count(len(own), "role"))


def _rows(listed: Iterable[Role]) -> list[dict[str, str]]:
    rows = []
    for role in listed:
        for resource in sorted({each.resource for each in role.permissions}) or [""]:
            actions = ",".join(each.action for each in role.permissions if each.resource == resource)
            rows.append({"name": role.name, "resource": resource, "action": actions})
    return rows
