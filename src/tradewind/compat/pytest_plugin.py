"""Lets DAG tests that were written for Airflow run on Tradewind, with no set-up and no effect on a real site.

Every pytest run in the environment loads this, so it imports nothing heavy.
"""

import base64
import os
import sys
from collections.abc import Generator
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tradewind import compat, settings
from tradewind.compat import database, shim
from tradewind.model.environment import ADDRESS_VARIABLE

_HELP = "run `airflow` imports on Tradewind even though a real Airflow is installed"
_CODE_FOLDERS = ("dags", "config", "plugins")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--tradewind", action="store_true", help=_HELP)
    parser.addini("tradewind", _HELP, type="bool", default=False)


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, None, None]:
    asked = early_config.known_args_namespace.tradewind or early_config.getini("tradewind")
    if not asked and _real_airflow_is_installed():
        return (yield)
    compat.install()
    _isolate(early_config)
    _follow_environment()
    yield
    _follow_environment()  # a conftest.py often chooses the home


def _real_airflow_is_installed() -> bool:
    spec = find_spec("airflow")
    return bool(spec and spec.has_location and spec.origin and not shim.is_ours(Path(spec.origin)))


def _isolate(config: pytest.Config) -> None:
    """The database is always a throwaway one. Unless a home is named, so is the home, with the project's code in it."""
    scratch, patch = TemporaryDirectory(prefix="tradewind-", ignore_cleanup_errors=True), pytest.MonkeyPatch()
    config.add_cleanup(scratch.cleanup)
    config.add_cleanup(patch.undo)
    home = Path(scratch.name)
    for name in _CODE_FOLDERS:
        (home / name).symlink_to(config.rootpath / name)
    if not os.environ.get("AIRFLOW_HOME"):
        patch.setenv("AIRFLOW_HOME", str(home))
    patch.setattr(database, "scratch", home)
    patch.setenv(database.VARIABLE, f"sqlite:///{home}/tests.db")
    patch.setenv("TRADEWIND__CORE__FERNET_KEY", base64.urlsafe_b64encode(os.urandom(32)).decode())
    # When a task runs pytest, its tests must not reach the task's site.
    patch.delenv(ADDRESS_VARIABLE, raising=False)


def _follow_environment() -> None:
    """Put the site's code on the path, as importing Airflow does."""
    settings.current.cache_clear()
    site = settings.Settings.load()
    folders = map(str, (site.dags_folder, site.config_folder, site.plugins_folder))
    sys.path += [folder for folder in folders if folder not in sys.path]
