"""A throwaway MariaDB server. Its own defaults stay: Latin-1, compared without case or accents."""

import signal

import pytest

from tests.services.database import DatabaseServer, require

_SMALL = ["--innodb-log-file-size=16M", "--innodb-flush-log-at-trx-commit=2", "--debug-no-sync"]


class MariaDb(DatabaseServer):
    scheme = "mysql+mysqldb"
    stop_signal = signal.SIGTERM

    def __init__(self):
        self.server, self.install = require("mariadbd", "/usr/sbin"), require("mariadb-install-db")

    def installer(self):
        access = ["--auth-root-authentication-method=normal", "--skip-test-db", "--skip-name-resolve"]
        return [self.install, *self._options(), *access]

    def command(self):
        address = ["--bind-address=127.0.0.1", f"--port={self.port}", f"--socket={self.folder}/socket"]
        return [self.server, *self._options(), *address, "--skip-name-resolve"]

    def _options(self):
        return ["--no-defaults", f"--datadir={self.folder}/data", f"--tmpdir={self.folder}", *_SMALL]

    def connect(self):
        import pymysql

        return pymysql.connect(unix_socket=f"{self.folder}/socket", user="root")

    def answers(self):
        import pymysql

        try:
            self.connect().close()
        except pymysql.OperationalError:
            return False
        return True

    def create(self, name):
        with self.connect() as connection, connection.cursor() as cursor:
            cursor.execute(f"CREATE DATABASE {name}")
            cursor.execute(f"GRANT ALL ON {name}.* TO {name} IDENTIFIED BY 'secret'")


@pytest.fixture(scope="session")
def mariadb():
    with MariaDb() as server:
        yield server
