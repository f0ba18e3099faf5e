"""A throwaway OpenSSH server, which lets in only the user who runs the tests, and only with its own key."""

import getpass
import json
import os
import subprocess
import time
from pathlib import Path

import pytest

from tests.services.database import accepts, free_port, require

CONFIGURATION = """\
ListenAddress 127.0.0.1:{port}
HostKey {folder}/host
HostKey {folder}/second_host
AuthorizedKeysFile {folder}/user.pub
AuthenticationMethods publickey
PidFile none
StrictModes no
AcceptEnv GREETING
SetEnv HOME={folder}
Subsystem sftp internal-sftp
"""


class Sshd:
    def __init__(self, folder):
        self.program, self.folder, self.port = require("sshd", "/usr/sbin"), folder, free_port()
        for name, kind in {"host": "ed25519", "second_host": "ecdsa", "user": "ed25519"}.items():
            self.make_key(name, kind)
        (folder / "config").write_text(CONFIGURATION.format(port=self.port, folder=folder))
        if os.geteuid() == 0:  # the system's service would make it
            Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)

    def make_key(self, name, kind):
        (self.folder / name).unlink(missing_ok=True)
        subprocess.run([require("ssh-keygen"), "-q", "-t", kind, "-N", "", "-f", self.folder / name], check=True)

    def start(self):
        log = self.folder / "log"
        self.process = subprocess.Popen([self.program, "-D", "-f", self.folder / "config", "-E", log])
        while not accepts(self.port):
            assert self.process.poll() is None, log.read_text()
            time.sleep(0.02)

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def change_host_key(self):
        self.stop()
        self.make_key("host", "ed25519")
        self.start()

    def connection(self, **extra):
        extra = {"key_file": str(self.folder / "user"), "look_for_keys": False, "cmd_timeout": 60} | extra
        address = {"host": "127.0.0.1", "port": self.port, "login": getpass.getuser()}
        return json.dumps({"conn_type": "ssh", **address, "extra": extra})


@pytest.fixture(scope="session")
def sshd(tmp_path_factory):
    server = Sshd(tmp_path_factory.mktemp("sshd"))
    server.start()
    yield server
    server.stop()
