"""A throwaway PostgreSQL server."""

import signal
from pathlib import Path

import pytest

from tests.services.database import DatabaseServer, require


class Postgres(DatabaseServer):
    scheme = "postgresql+psycopg2"
    stop_signal = signal.SIGINT  # SIGTERM would wait for the clients to leave

    def __init__(self):
        self.programs = require("initdb", *Path("/usr/lib/postgresql").glob("*/bin")).resolve().parent

    def installer(self):
        # English collation, as most servers have: it does not sort by code point.
        locale = ["--encoding=UTF8", "--locale=C", "--locale-provider=icu", "--icu-locale=en"]
        access = ["--username=postgres", "--auth-local=trust", "--auth-host=scram-sha-256"]
        return [self.programs / "initdb", "--pgdata=data", "--no-sync", *locale, *access]

    def command(self):
        return [self.programs / "postgres", "-F", "-Ddata", "-h127.0.0.1", f"-p{self.port}", f"-k{self.folder}"]

    def connect(self):
        import psycopg

        return psycopg.connect(host=str(self.folder), port=self.port, user="postgres", autocommit=True)

    def answers(self):
        import psycopg

        try:
            self.connect().close()
        except psycopg.OperationalError:
            return False
        return True

    def create(self, name):
        with self.connect() as connection:
            connection.execute(f"CREATE USER {name} PASSWORD 'secret'")
            connection.execute(f"CREATE DATABASE {name} OWNER {name}")


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server
