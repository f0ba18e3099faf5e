"""Using hooks and operators in the test's own process."""

import json

import pytest

from tradewind import settings
from tradewind.sdk import site


@pytest.fixture
def connect(tmp_path, monkeypatch):
    """Defines a connection, from a URI or from fields, on a site whose home is `tmp_path`."""

    def define(conn_id, uri=None, **fields):
        monkeypatch.setenv(f"AIRFLOW_CONN_{conn_id.upper()}", uri or json.dumps(fields))
        return conn_id

    monkeypatch.setenv("TRADEWIND_HOME", str(tmp_path))
    settings.current.cache_clear()
    with site.connected(lambda request: None):
        yield define
    settings.current.cache_clear()
