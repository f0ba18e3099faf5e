from contextlib import closing

import pytest

from tests.engine.simulation import Simulation
from tests.site import Site
from tradewind.store.schema import open_store


@pytest.fixture(scope="session")
def settings(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("site")) as site:
        return site.store.settings


@pytest.fixture
def sim(settings, tmp_path, monkeypatch):
    with closing(open_store(settings, tmp_path)) as store:
        simulation = Simulation(store)
        monkeypatch.setattr("tradewind.scheduler.step.datetime", simulation)
        yield simulation
