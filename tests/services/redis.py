"""A throwaway Redis server. It keeps nothing on disk, so a restart loses its messages."""

import signal

import pytest

from tests.services.database import DatabaseServer, accepts, require


class Redis(DatabaseServer):
    stop_signal = signal.SIGKILL

    def __init__(self):
        self.program = require("redis-server")

    @property
    def url(self):
        return f"redis://:@127.0.0.1:{self.port}/0"

    def installer(self):
        return ["true"]

    def command(self):
        return [self.program, "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]

    def answers(self):
        return accepts(self.port)


@pytest.fixture(scope="session")
def redis():
    with Redis() as server:
        yield server
