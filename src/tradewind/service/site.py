"""Operations on the site as a whole."""

import shutil

from tradewind.model.errors import ConflictError
from tradewind.service.snapshot import living_leader
from tradewind.store import schema
from tradewind.store.database import Store


def refuse_while_scheduling(store: Store, operation: str) -> None:
    if schema.revision(store) != schema.HEAD:  # the lease cannot be read, and no scheduler of this version holds it
        return
    with store.read() as db:
        if leader := living_leader(db):
            raise ConflictError(f"A scheduler is running (pid {leader.pid} on {leader.host}). Stop it to {operation}.")


def reset(store: Store) -> None:
    """Erase Tradewind's tables and task logs. Logs have to go, as new runs would take over their names."""
    refuse_while_scheduling(store, "reset the database")
    if store.settings.log_folder.exists():
        shutil.rmtree(store.settings.log_folder)
    schema.reset(store)
