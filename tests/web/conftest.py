import pytest

from tests.server import Server
from tests.site import Site


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """One server for a module, with no scheduler until a test calls `server.site.start()`."""
    with Site(tmp_path_factory.mktemp("web") / "home") as site, Server(site) as server:
        yield server
