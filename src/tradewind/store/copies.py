"""Copying a SQLite database while it is in use, and making any restored database fit to carry on."""

import sqlite3
from contextlib import closing
from pathlib import Path

from sqlalchemy import func, inspect, select, update

from tradewind.model.errors import UserError
from tradewind.store.database import Db, Store
from tradewind.store.tables import run, site

_NUMBER_RUNS_AFTER = {
    "sqlite": (
        "DELETE FROM sqlite_sequence WHERE name = 'tw_run' AND seq < {0}",
        "INSERT INTO sqlite_sequence SELECT 'tw_run', {0} EXCEPT SELECT name, {0} FROM sqlite_sequence",
    ),
    "postgresql": ("SELECT setval('tw_run_pk_seq', GREATEST(nextval('tw_run_pk_seq'), {0}))",),
    "mysql": ("ALTER TABLE tw_run AUTO_INCREMENT = {1}",),
}


def write(store: Store, path: Path) -> None:
    """From one consistent view, which holds up no writer. The file must be empty."""
    with store.engine.connect() as connection:
        connection.exec_driver_sql("VACUUM INTO ?", (str(path),))


def examine(path: Path) -> tuple[str, str]:
    """The backup's schema revision, and its proof of the site's key."""
    try:
        with _open(path) as copy:
            if (verdict := copy.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                raise sqlite3.DatabaseError(verdict)
            revision, proof = copy.execute("SELECT version_num, key_proof FROM tw_schema, tw_site").fetchone()
    except sqlite3.DatabaseError as error:
        raise UserError(f"{path} is not a whole backup by `tradewind db backup` ({error}). Choose another.") from None
    return revision, proof


def load(store: Store, path: Path) -> None:
    """Replace all that the database holds, in one transaction."""
    with _open(path) as copy, closing(store.engine.raw_connection()) as connection:
        assert connection.driver_connection is not None
        copy.backup(connection.driver_connection)
    store.close()


def foreign_tables(db: Db) -> list[str]:
    return [name for name in inspect(db.connection).get_table_names() if not name.startswith("tw_")]


def own_tables(db: Db) -> list[str]:
    """With the views."""
    found = inspect(db.connection)
    return [name for name in (*found.get_table_names(), *found.get_view_names()) if name.startswith("tw_")]


def count_on_from(db: Db, revision: int, generation: int) -> None:
    """A supervisor that outlived the restore remembers these numbers, and takes lower ones to be out of date."""
    db.execute(update(site).values(revision=site.c.revision + revision, generation=site.c.generation + generation))


def last_run(db: Db) -> int:
    return db.execute(select(func.max(run.c.pk))).scalar() or 0


def number_runs_after(db: Db, pk: int) -> None:
    """On MySQL this commits."""
    for statement in _NUMBER_RUNS_AFTER[db.connection.dialect.name]:
        db.connection.exec_driver_sql(statement.format(pk, pk + 1))


def _open(path: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True))
