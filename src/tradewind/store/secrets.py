"""Variables and Connections, which are encrypted before they reach the database."""

import msgspec
from sqlalchemy import ColumnElement, bindparam, delete, insert, select, true

from tradewind.model.notices import ValueChanged
from tradewind.model.reads import value_name
from tradewind.model.records import ConnectionRecord, VariableRecord
from tradewind.store.database import Db
from tradewind.store.listing import Listing
from tradewind.store.tables import connection, variable

_VARIABLE = select(variable).where(variable.c.key == bindparam("key"))
VARIABLE_KEYS = Listing(
    select(variable.c.key),
    dict.fromkeys(("key", "variable_key", "id"), variable.c.key) | {"description": variable.c.description},
    [variable.c.key],
)


def variable_keys(db: Db) -> list[str]:
    return list(db.execute(select(variable.c.key).order_by(variable.c.key)).scalars())


def variable_descriptions(db: Db, key: str | None = None) -> dict[str, str | None]:
    """Of every Variable, or of the one with this key."""
    query = select(variable.c.key, variable.c.description).where(true() if key is None else variable.c.key == key)
    return {row.key: row.description for row in db.execute(query)}


def get_variable(db: Db, key: str) -> VariableRecord | None:
    if row := db.execute(_VARIABLE, {"key": key}).first():
        return VariableRecord(key, db.store.cipher.open(row.sealed, f"Variable {key!r}").decode(), row.description)
    return None


def put_variable(db: Db, record: VariableRecord) -> None:
    remove_variable(db, record.key)
    sealed = db.store.cipher.seal(record.value.encode())
    db.execute(insert(variable), {"key": record.key, "sealed": sealed, "description": record.description})


def remove_variable(db: Db, key: str) -> bool:
    db.post(ValueChanged(value_name("variable", key)))
    return db.execute(delete(variable).where(variable.c.key == key)).rowcount > 0


def connection_ids(db: Db) -> list[str]:
    return list(db.execute(select(connection.c.conn_id).order_by(connection.c.conn_id)).scalars())


def has_connection(db: Db, conn_id: str) -> bool:
    return db.execute(select(connection.c.conn_id).where(connection.c.conn_id == conn_id)).first() is not None


def connections(db: Db) -> list[ConnectionRecord]:
    return _connections(db, true())


def get_connection(db: Db, conn_id: str) -> ConnectionRecord | None:
    return next(iter(_connections(db, connection.c.conn_id == conn_id)), None)


def put_connection(db: Db, record: ConnectionRecord) -> None:
    remove_connection(db, record.conn_id)
    sealed = db.store.cipher.seal(msgspec.json.encode(record))
    db.execute(insert(connection), {"conn_id": record.conn_id, "sealed": sealed})


def remove_connection(db: Db, conn_id: str) -> bool:
    db.post(ValueChanged(value_name("connection", conn_id)))
    return db.execute(delete(connection).where(connection.c.conn_id == conn_id)).rowcount > 0


def fingerprints(db: Db) -> dict[str, str]:
    """For each value, by its `value_name`, text that changes when the value does."""
    return {
        value_name(kind, row[0]): row[1][-32:]
        for kind, query in [
            ("variable", select(variable.c.key, variable.c.sealed)),
            ("connection", select(connection.c.conn_id, connection.c.sealed)),
        ]
        for row in db.execute(query)
    }


def _connections(db: Db, which: ColumnElement[bool]) -> list[ConnectionRecord]:
    return [
        msgspec.json.decode(db.store.cipher.open(row.sealed, f"Connection {row.conn_id!r}"), type=ConnectionRecord)
        for row in db.execute(select(connection).where(which).order_by(connection.c.conn_id))
    ]
