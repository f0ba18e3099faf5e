"""`tradewind connections`."""

import json
import sys
from pathlib import Path
from typing import Any

import click
from msgspec.structs import asdict

from tradewind import compat
from tradewind.cli import options, site
from tradewind.cli.output import count, export, note, show
from tradewind.model.errors import UserError
from tradewind.model.masking import MASK
from tradewind.model.records import ConnectionRecord
from tradewind.sdk.connection import Connection
from tradewind.sdk.exceptions import AirflowNotFoundException
from tradewind.sdk.secret_files import read_connections
from tradewind.sdk.secrets import find_connection
from tradewind.service import secrets
from tradewind.store import secrets as stored

_FORMATS = ("json", "yaml", "env")
_SECRET_FIELDS = ("password", "extra_dejson", "get_uri")
_color = options.accepted("--color", value=True)


@click.group(cls=options.Group)
def connections() -> None:
    """Manage Connections."""


@connections.command("list")
@click.option("--conn-id", help="Only this one.")
@click.option("--show-values", is_flag=True, help="Show passwords, extras and URIs too.")
@click.option("--hide-sensitive", is_flag=True, hidden=True)
@options.output
def list_connections(conn_id: str | None, show_values: bool, hide_sensitive: bool, output: str) -> None:
    """List the Connections in the database."""
    with site.open_store().read() as db:
        rows = [
            _row(Connection.from_record(each)) for each in stored.connections(db) if conn_id in (None, each.conn_id)
        ]
    if show_values and not hide_sensitive:
        show(rows, output)
    else:
        masked = [row | {name: MASK for name in _SECRET_FIELDS if row[name]} for row in rows]
        show(masked, output, ["conn_id", "conn_type", "description", "host", "schema", "login", "port"])


@connections.command()
@click.argument("conn_id")
@_color
@options.output
def get(conn_id: str, output: str) -> None:
    """Show a Connection as a task gets it, with its password."""
    show([_row(_find(conn_id))], output)


@connections.command()
@click.argument("conn_id")
@click.option("--conn-uri", "uri", help="The whole of it, as type://login:password@host:port/schema?key=value")
@click.option("--conn-json", "as_json", help="The whole of it, as a JSON object.")
@click.option("--conn-type")
@click.option("--conn-host", "host")
@click.option("--conn-port", "port")
@click.option("--conn-login", "login")
@click.option("--conn-password", "password")
@click.option("--conn-schema", "schema")
@click.option("--conn-extra", "extra", help="Further settings, as a JSON object.")
@click.option("--conn-description", "description")
def add(
    conn_id: str, uri: str | None, as_json: str | None, extra: str | None, description: str | None, **fields: str | None
) -> None:
    """Add a Connection, from a URI, from JSON or from separate fields."""
    separate = any(value is not None for value in fields.values())
    if [uri is not None, as_json is not None, separate].count(True) != 1:
        raise click.UsageError("Give just one of --conn-uri, --conn-json, or --conn-type with the other fields.")
    if uri is not None:
        connection = Connection.from_uri(uri, conn_id)
    else:
        connection = (
            Connection.from_dict(fields, conn_id) if as_json is None else Connection.from_json(as_json, conn_id)
        )
    if not connection.conn_type:
        raise UserError(f"Connection {conn_id!r} needs a type, such as postgres or http. Use generic if it has none.")
    if extra:
        if connection.extra:
            raise click.UsageError("The extra is given twice. Leave out --conn-extra, or put all of it there.")
        options.JSON_OBJECT.convert(extra, click.Option(["--conn-extra"]), click.get_current_context())
        connection.extra = extra
    connection.description = description or connection.description
    with site.writing(site.open_store(), conn_id=conn_id) as db:
        secrets.put_connections(db, [connection.to_record()])
    click.echo(f"Successfully added `conn_id`={conn_id}")


@connections.command()
@click.argument("conn_id")
@_color
def delete(conn_id: str) -> None:
    """Delete a Connection."""
    with site.writing(site.open_store(), conn_id=conn_id) as db:
        secrets.delete_connection(db, conn_id)
    click.echo(f"Successfully deleted connection with `conn_id`={conn_id}")


@connections.command()
@click.argument("conn_id")
def test(conn_id: str) -> None:
    """Try a Connection with its type's hook. Exits with 1 if that fails."""
    succeeded, message = _find(conn_id).test_connection()
    click.echo("Connection success!" if succeeded else f"Connection failed! {message}")
    sys.exit(0 if succeeded else 1)


@connections.command("import")
@click.argument("file", type=options.FILE)
@click.option("--overwrite", is_flag=True, help="Replace the Connections that exist, instead of skipping them.")
def import_connections(file: Path, overwrite: bool) -> None:
    """Import a .json, .yaml or .env file: all of it, or on any error none."""
    records = [connection.to_record() for connection in read_connections(file)]
    with site.writing(site.open_store(), conn_ids=[each.conn_id for each in records], overwrite=overwrite) as db:
        skipped = secrets.put_connections(db, records, "overwrite" if overwrite else "skip")
    click.echo(f"Imported {len(records) - len(skipped)} of {count(len(records), 'connection')}.")
    if skipped:
        note(f"Skipped, because they exist: {', '.join(skipped)}. Pass --overwrite to replace them.")
    if untyped := [record.conn_id for record in records if not record.conn_type]:
        note(f"These have no conn_type, so no hook can be chosen for them: {', '.join(untyped)}.")


@connections.command("export")
@click.argument("file", type=options.FILE)
@click.option("--file-format", "--format", type=click.Choice(_FORMATS), help="By default, as the file's name ends.")
@click.option("--serialization-format", type=click.Choice(["uri", "json"]), help="How an env file writes each one.")
def export_connections(file: Path, file_format: str | None, serialization_format: str | None) -> None:
    """Write the Connections to a file that only you can read, or for - to standard output."""
    ending = "json" if str(file) == "-" else file.name.lower().rpartition(".")[2].replace("yml", "yaml")
    if (file_format := file_format or ending) not in _FORMATS:
        raise UserError(
            f"The name {file} does not show a format. End it in .json, .yaml or .env, or pass --file-format."
        )
    if serialization_format and file_format != "env":
        raise click.UsageError("--serialization-format is only for the env format.")
    with site.open_store().read() as db:
        records = stored.connections(db)
    export(_text(records, file_format, serialization_format == "json"), file, count(len(records), "connection"))


def _find(conn_id: str) -> Connection:
    store = site.open_store()
    compat.install()  # for the secrets backend, and the hook
    try:
        return find_connection(conn_id)
    except AirflowNotFoundException:
        with store.read() as db:
            raise secrets.no_connection(db, conn_id) from None


def _row(connection: Connection) -> dict[str, Any]:
    row = asdict(connection.to_record())
    del row["extra"]
    return row | {"extra_dejson": connection.to_dict()["extra"], "get_uri": connection.get_uri()}


def _text(records: list[ConnectionRecord], file_format: str, json_lines: bool) -> str:
    entries = {fields.pop("conn_id"): fields for fields in map(asdict, records)}
    if file_format == "json":
        return json.dumps(entries, indent=2) + "\n"
    if file_format == "yaml":
        import yaml

        return yaml.safe_dump(entries, allow_unicode=True)
    if json_lines:
        return "".join(f"{conn_id}={json.dumps(fields)}\n" for conn_id, fields in entries.items())
    return "".join(f"{record.conn_id}={Connection.from_record(record).get_uri()}\n" for record in records)
