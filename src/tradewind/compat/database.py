"""The throwaway database of DAG tests, and the calls with which their fixtures prepare Airflow's."""

import os
from pathlib import Path
from tempfile import mkdtemp

from tradewind import settings
from tradewind.model.errors import UserError

VARIABLE = "TRADEWIND__DATABASE__SQL_ALCHEMY_CONN"

scratch: Path | None = None  # set by the pytest plugin


def initdb(session: object = None, load_connections: bool = True) -> None:
    """A database is created when it is first used."""


def resetdb(session: object = None, skip_init: bool = False) -> None:
    from tradewind.sdk import site

    if scratch is None:
        raise UserError("resetdb() works only on the database of the pytest plugin. Use `tradewind db reset`.")
    os.environ[VARIABLE] = f"sqlite:///{mkdtemp(dir=scratch)}/tests.db"
    settings.current.cache_clear()
    site.connect(None)
