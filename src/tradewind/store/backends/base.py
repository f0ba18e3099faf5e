import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import DBAPIError, OperationalError

from tradewind.store.bell import Bell

LOCK_WAIT = 60  # seconds
CONNECT_WAIT = 5


class Backend(ABC):
    engine: Engine
    bell: Bell
    run_folder: Path  # for the files of the running processes that use this database, and no other
    packet: float = math.inf  # the most bytes that one statement may have

    reading: Sequence[str]  # the statements that begin a consistent view

    @abstractmethod
    def locking(self, patience: int) -> Sequence[str]:
        """Those that take the write lock. A server takes it back from a holder that is silent for `patience` s."""

    def restructuring(self) -> Sequence[str]:
        """Those that take a lock under which to change the tables, which need not exist."""
        return self.locking(3600)

    def begin(self, connection: Connection, statements: Sequence[str], *, again: bool = True) -> int:
        """Returns the number of rows that the last statement changed. Every task pays for it, so it skips SQLAlchemy.

        The server may have closed the connection since it was last used. Asking first would cost a round trip.
        """
        connection.begin()
        driver, dialect = connection.connection, connection.dialect
        try:
            return self._run(driver.cursor(), statements)
        except dialect.loaded_dbapi.Error as error:
            if not dialect.is_disconnect(error, driver, None):
                raise DBAPIError.instance(None, None, error, dialect.loaded_dbapi.Error) from error
            connection.invalidate()
            connection.rollback()
            self.engine.dispose()  # the others in the pool have probably gone too
            if not again:
                raise OperationalError(None, None, error) from error
        return self.begin(connection, statements, again=False)

    def _run(self, cursor: Any, statements: Sequence[str]) -> int:
        for statement in statements:
            cursor.execute(statement)
        return int(cursor.rowcount)


def server_folder(url: URL, state_folder: Path) -> Path:
    which = repr((url.host or url.query.get("host"), url.port, url.database))
    return state_folder / f"{hashlib.sha256(which.encode()).hexdigest()[:12]}-run"


def server_engine(url: URL, **connect_args: Any) -> Engine:
    # Parameters stay out of error messages, since they may be secrets.
    engine = create_engine(url, paramstyle="format", hide_parameters=True, connect_args=connect_args)

    @event.listens_for(engine, "handle_error")
    def name_a_lost_connection(context: ExceptionContext) -> OperationalError | None:
        """Drivers have several errors for it, and callers wait out only this one."""
        if context.is_disconnect and isinstance(cause := context.original_exception, Exception):
            return OperationalError(None, None, cause, connection_invalidated=True)
        return None

    return engine
