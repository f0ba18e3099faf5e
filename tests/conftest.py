import pytest

from tests.site import Site


@pytest.fixture
def site(tmp_path):
    with Site(tmp_path / "home") as site:
        yield site
