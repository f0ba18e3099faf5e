"""What the throwaway database servers have in common."""

import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import time
from itertools import count
from pathlib import Path

import pytest


def require(program, *folders):
    """The program's path. Without it the test is skipped, or in CI fails."""
    found = shutil.which(program, path=os.pathsep.join([os.environ["PATH"], *map(str, folders)]))
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"This test needs {program}, which is not installed.")
    return Path(found)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class DatabaseServer:
    """On 127.0.0.1. It can be stopped and started again, and keeps its port and its data."""

    scheme = ""
    stop_signal = None

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="tradewind-database-"))
        self.account = {}
        if os.geteuid() == 0:  # which neither server will run as
            nobody = pwd.getpwnam("nobody")
            self.account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
        self.port = free_port()
        self._numbers = count()
        subprocess.run(self.installer(), cwd=self.folder, check=True, stdout=subprocess.DEVNULL, **self.account)
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        log = self.folder / "log"
        with log.open("a") as output:
            self.process = subprocess.Popen(
                self.command(), cwd=self.folder, stdout=output, stderr=output, **self.account
            )
        while not self.answers():
            assert self.process.poll() is None, log.read_text()
            time.sleep(0.05)

    def stop(self):
        self.process.send_signal(self.stop_signal)
        self.process.wait()

    def restart(self):
        self.stop()
        self.start()

    def new_database(self):
        """The URL of an empty one, as Airflow's documentation writes it. Its owner has no other rights."""
        name = f"site{next(self._numbers)}"
        self.create(name)
        return f"{self.scheme}://{name}:secret@127.0.0.1:{self.port}/{name}"
