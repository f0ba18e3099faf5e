import os

import pytest

from tests.connections import connect  # noqa: F401
from tests.services.azurite import azurite  # noqa: F401
from tests.services.bigquery import bigquery  # noqa: F401
from tests.services.kubernetes import kubernetes  # noqa: F401
from tests.services.mariadb import mariadb  # noqa: F401
from tests.services.postgres import postgres  # noqa: F401
from tests.services.providers import moto, provider_python  # noqa: F401
from tests.services.rabbitmq import rabbitmq  # noqa: F401
from tests.services.redis import redis  # noqa: F401
from tests.services.slack import slack  # noqa: F401
from tests.services.smtp import smtp  # noqa: F401
from tests.services.sshd import sshd  # noqa: F401
from tests.site import Site


@pytest.fixture(scope="session", autouse=True)
def _chosen_database(request):
    """With TEST_DATABASE=postgres or mariadb, every site is on that instead of SQLite."""
    if name := os.environ.get("TEST_DATABASE"):
        Site.new_database = request.getfixturevalue(name).new_database


@pytest.fixture
def site(tmp_path):
    with Site(tmp_path / "home") as site:
        yield site
