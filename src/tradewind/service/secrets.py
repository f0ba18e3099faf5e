"""Variables and Connections in the store."""

from collections.abc import Iterable
from typing import Literal

from tradewind.model.errors import ConflictError, NotFoundError, UserError
from tradewind.model.records import ConnectionRecord, VariableRecord
from tradewind.service import lookup
from tradewind.store import secrets
from tradewind.store.database import Db

IfExists = Literal["overwrite", "skip", "fail"]


def variables(db: Db) -> list[VariableRecord]:
    return [record for key in secrets.variable_keys(db) if (record := secrets.get_variable(db, key))]


def variable(db: Db, key: str) -> VariableRecord:
    if record := secrets.get_variable(db, key):
        return record
    raise no_variable(db, key)


def put_variables(db: Db, records: Iterable[VariableRecord], if_exists: IfExists = "overwrite") -> list[str]:
    """Returns the keys that were skipped. A record with no description keeps the one that its Variable has."""
    skipped = []
    for record in records:
        lookup.check_name("the key of a Variable", record.key)
        _check_text(f"Variable {record.key!r}", record.value, record.description)
        descriptions = secrets.variable_descriptions(db, record.key)
        if record.key in descriptions and if_exists == "fail":
            raise ConflictError(f"Variable {record.key!r} exists already, so nothing was changed.")
        if record.key in descriptions and if_exists == "skip":
            skipped.append(record.key)
        else:
            description = descriptions.get(record.key) if record.description is None else record.description
            secrets.put_variable(db, VariableRecord(record.key, record.value, description or None))
    return skipped


def delete_variable(db: Db, key: str) -> None:
    if not secrets.remove_variable(db, key):
        raise no_variable(db, key)


def no_variable(db: Db, key: str) -> NotFoundError:
    return lookup.not_found(f"Variable {key!r} does not exist.", key, secrets.variable_keys(db))


def connection(db: Db, conn_id: str) -> ConnectionRecord:
    if record := secrets.get_connection(db, conn_id):
        return record
    raise no_connection(db, conn_id)


def put_connections(db: Db, records: Iterable[ConnectionRecord], if_exists: IfExists = "fail") -> list[str]:
    """Returns the ids that were skipped."""
    skipped = []
    for record in records:
        lookup.check_name("the id of a Connection", record.conn_id)
        _check_text(f"Connection {record.conn_id!r}", *(getattr(record, name) for name in record.__struct_fields__))
        exists = secrets.has_connection(db, record.conn_id)
        if exists and if_exists == "fail":
            raise ConflictError(f"Connection {record.conn_id!r} exists already. Delete it first, or choose another id.")
        if exists and if_exists == "skip":
            skipped.append(record.conn_id)
        else:
            secrets.put_connection(db, record)
    return skipped


def delete_connection(db: Db, conn_id: str) -> None:
    if not secrets.remove_connection(db, conn_id):
        raise no_connection(db, conn_id)


def no_connection(db: Db, conn_id: str) -> NotFoundError:
    return lookup.not_found(f"Connection {conn_id!r} does not exist.", conn_id, secrets.connection_ids(db))


def _check_text(owner: str, *parts: object) -> None:
    try:
        "".join(map(str, parts)).encode()
    except UnicodeEncodeError:
        raise UserError(f"{owner} holds half of a character, such as \\ud83d. Complete or remove it.") from None
