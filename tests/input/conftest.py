import sys

import pytest

from tradewind import compat, settings


@pytest.fixture
def home(tmp_path, monkeypatch):
    """Of this process, with a space and an accent in its path."""
    home = tmp_path / "mes données"
    (home / "dags").mkdir(parents=True)
    monkeypatch.setenv("TRADEWIND_HOME", str(home))
    monkeypatch.setattr(sys, "path", sys.path.copy())
    settings.current.cache_clear()
    compat.install()
    yield home
    settings.current.cache_clear()
