"""Backing the database up while the site runs, and restoring it."""

import os
from datetime import UTC, datetime
from pathlib import Path
from shlex import quote
from tempfile import NamedTemporaryFile

from tradewind.model.errors import ConflictError, UserError
from tradewind.service.retention import log_folders
from tradewind.service.site import refuse_while_scheduling
from tradewind.store import copies, dags, schema, site
from tradewind.store.database import Store

_RESTORED = "The database was restored from a backup, which lacks the runs that came after it."


def back_up(store: Store, path: Path) -> None:
    """The file appears whole and checked, or not at all. Only its owner can read it."""
    if store.on_server:
        raise UserError(
            f"A database server has its own tool, which is safe while the site runs:\n{_tools(store, path)[0]}"
        )
    if path.exists():
        raise ConflictError(f"{path} exists already. Choose another name, or remove it.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with NamedTemporaryFile(dir=path.parent, prefix=".backup-", delete=False) as file:
        draft = Path(file.name)
        try:
            copies.write(store, draft)
            os.fsync(file.fileno())
            copies.examine(draft)
            draft.rename(path)
        finally:
            draft.unlink(missing_ok=True)


def check_restorable(store: Store, path: Path) -> None:
    if store.on_server:
        raise UserError(
            "A database server has its own tool. Stop Tradewind, and run:\n"
            f"{_tools(store, path)[1]}\ntradewind db restore --already-loaded"
        )
    revision, proof = copies.examine(path)
    if revision > schema.HEAD:
        raise UserError(f"{path} is from a newer Tradewind (schema {revision}, not {schema.HEAD}). Upgrade Tradewind.")
    if path.samefile(store.engine.url.database or ""):
        raise UserError(f"{path} is the database itself. Name a backup.")
    refuse_while_scheduling(store, "restore the database")
    with store.read() as db:
        if others := copies.foreign_tables(db):
            raise ConflictError(
                f"The database also holds tables that are not Tradewind's, such as {others[0]}, and a restore would "
                "replace them too. Point [database] sql_alchemy_conn at a new file first."
            )
    if store.cipher.position(proof) is None:
        raise UserError(f"{path} was made with another encryption key. Put that key in [core] fernet_key.")


def restore(store: Store, path: Path | None, *, pause: bool) -> list[str]:
    """Without a `path`, the server's own tool has loaded the backup. Returns the DAGs that this paused."""
    if path:
        check_restorable(store, path)
    else:
        refuse_while_scheduling(store, "restore the database")
    schema.migrate(store)
    with store.read() as db:
        before, last_run = site.get(db), copies.last_run(db)
    if path:
        copies.load(store, path)
        schema.migrate(store)
    with store.write() as db:
        copies.count_on_from(db, before.revision, before.generation)
        site.set_leader(db, None, datetime.now(UTC))
        # The backup does not know of the runs that came after it, so their schedules would make them again.
        paused = [each.spec.dag_id for each in dags.outlines(db) if pause and not (each.paused or each.spec.parent)]
        for dag_id in paused:
            dags.set_paused(db, dag_id, True, _RESTORED)
        # Those runs' logs are still there, under the numbers that new runs would get.
        copies.number_runs_after(db, max([last_run, *log_folders(store.settings)]))
    return paused


def _tools(store: Store, path: Path) -> tuple[str, str]:
    """The commands that dump and load this database. Both ask for the password."""
    url, file = store.engine.url, quote(str(path))
    postgres = store.engine.dialect.name == "postgresql"
    given = {"host": url.host, "port": url.port, "username" if postgres else "user": url.username}
    address = " ".join(f"--{name}={quote(str(value))}" for name, value in given.items() if value)
    name = quote(url.database or "")
    if postgres:
        return (
            f"pg_dump {address} --format=custom --table='tw_*' --file={file} {name}",
            f"pg_restore {address} --clean --if-exists --no-owner --single-transaction --dbname={name} {file}",
        )
    with store.read() as db:  # loading a dump must not take anyone else's tables back in time
        chosen = " ".join([name, *(copies.own_tables(db) if copies.foreign_tables(db) else ())])
    return (
        f"mysqldump {address} --password --single-transaction --no-tablespaces {chosen} > {file}",
        f"mysql {address} --password {name} < {file}",
    )
