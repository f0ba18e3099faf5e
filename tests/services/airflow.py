"""Real Airflow 2 and 3, each in an environment of its own. `python -m tests.services.airflow` installs them.

A test that uses one carries the marker `airflow`. TEST_AIRFLOW_2 and TEST_AIRFLOW_3 may name existing environments.
"""

import json
import os
import secrets
import subprocess
import sys
import textwrap
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
import pytest
from cryptography.fernet import Fernet
from uv import find_uv_bin

from tests.services.database import free_port

PEERS = Path(__file__).parents[2] / ".peers"
# Airflow 2.11 cannot use a Fernet key with cryptography 51, and does not run on Python 3.13.
RECIPES = {2: ["apache-airflow[postgres]==2.11.2", "cryptography<51"], 3: ["apache-airflow[postgres]==3.4.1"]}
PYTHON = sys.executable if sys.version_info < (3, 13) else "3.12"
PASSWORD = "correct horse"
PATIENCE = 300  # seconds

SETTINGS = {
    "CORE__LOAD_EXAMPLES": "False",
    "CORE__HOSTNAME_CALLABLE": "socket.gethostname",  # the default asks DNS
    "CORE__PARALLELISM": "2",
    "DATABASE__LOAD_DEFAULT_CONNECTIONS": "False",
    "API__AUTH_BACKENDS": "airflow.api.auth.backend.basic_auth",
    "USAGE_DATA_COLLECTION__ENABLED": "False",
}


def environment(major):
    return Path(os.environ.get(f"TEST_AIRFLOW_{major}") or PEERS / f"test-airflow-{major}")


def install(major):
    folder, recipe = environment(major), " ".join(RECIPES[major])
    complete = folder / "complete"
    if folder.parent == PEERS and not (complete.exists() and complete.read_text() == recipe):
        print(f"Installing {recipe} in {folder}.", flush=True)
        uv = [find_uv_bin(), "--quiet"]
        subprocess.run([*uv, "venv", "--allow-existing", "--python", PYTHON, folder], check=True)
        subprocess.run([*uv, "pip", "install", "--compile-bytecode", "--python", folder, *RECIPES[major]], check=True)
        complete.write_text(recipe)


class Airflow:
    """A site in a scratch folder, on SQLite unless given a `database`. Leaving it stops what `start` began."""

    def __init__(self, major, home: Path, database=None):
        self.major, self.home, self.dags = major, home, home / "dags"
        self.bin = environment(major) / "bin"
        if not (self.bin / "airflow").exists():
            reason = f"This test needs Airflow {major}. Run `make test-airflow`, or set TEST_AIRFLOW_{major}."
            (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
        self.dags.mkdir(parents=True, exist_ok=True)
        self.database = database or f"sqlite:///{home}/source.db"
        self.fernet_key = Fernet.generate_key().decode()
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.services = []
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(("AIRFLOW", "TRADEWIND"))}
        self.env |= {"AIRFLOW_HOME": str(home), "PATH": f"{self.bin}{os.pathsep}{os.environ['PATH']}"}
        self.env |= {"DO_NOT_TRACK": "1", "SCARF_ANALYTICS": "false", "AWS_EC2_METADATA_DISABLED": "true"}
        self.configure(**SETTINGS, database__sql_alchemy_conn=self.database, core__fernet_key=self.fernet_key)
        if database:
            self.configure(core__executor="LocalExecutor")
        if major == 3:
            (home / "passwords.json").write_text(json.dumps({"admin": PASSWORD}))
            self.configure(
                api__base_url=self.url,
                api_auth__jwt_secret=secrets.token_hex(32),
                core__execution_api_server_url=f"{self.url}/execution/",
                core__simple_auth_manager_passwords_file=home / "passwords.json",
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for service in self.services:
            with suppress(psutil.NoSuchProcess):
                for process in [service, *service.children(recursive=True)]:
                    with suppress(psutil.NoSuchProcess):
                        process.kill()
            service.wait()

    def configure(self, **settings):
        """For example `core__parallelism=2`."""
        self.env |= {f"AIRFLOW__{name.upper()}": str(value) for name, value in settings.items()}

    def write(self, name, source):
        (self.dags / name).write_text(textwrap.dedent(source))

    def cli(self, *arguments):
        return self._call("airflow", *arguments)

    def python(self, source):
        """Run code in its interpreter. One script is much quicker than several commands."""
        return self._call("python", "-c", textwrap.dedent(source))

    def migrate(self):
        self.cli("db", "migrate")

    def start(self):
        """Start the scheduler and the REST API, whose Admin is `admin` with PASSWORD."""
        self._serve("scheduler", "--skip-serve-logs")
        if self.major == 2:
            self._serve("webserver", "--hostname=127.0.0.1", f"--port={self.port}", "--workers=1")
            person = ["-f", "Ada", "-l", "Admin", "-e", "admin@example.com"]
            self.cli("users", "create", "-u", "admin", "-p", PASSWORD, "-r", "Admin", *person)
        else:
            self._serve("api-server", "--host=127.0.0.1", f"--port={self.port}", "--workers=1")
            self._serve("dag-processor")
        self.wait(self._answers)

    def client(self):
        """Logged in, with the version's own prefix in its base URL."""
        options = {"timeout": PATIENCE, "trust_env": False}
        if self.major == 2:
            return httpx.Client(base_url=f"{self.url}/api/v1", auth=("admin", PASSWORD), **options)
        login = httpx.post(f"{self.url}/auth/token", json={"username": "admin", "password": PASSWORD}, **options)
        headers = {"Authorization": f"Bearer {login.raise_for_status().json()['access_token']}"}
        return httpx.Client(base_url=f"{self.url}/api/v2", headers=headers, **options)

    def wait(self, condition):
        """Returns the condition's first true value."""
        deadline = time.monotonic() + PATIENCE
        while not (value := condition()):
            for service in self.services:
                assert service.poll() is None, (self.home / f"{service.args[1]}.log").read_text()
            assert time.monotonic() < deadline, f"The condition never came true. Airflow's logs are in {self.home}."
            time.sleep(0.5)
        return value

    def _answers(self):
        with suppress(httpx.TransportError), self.client() as client:
            return client.get("/version").is_success

    def _call(self, program, *arguments):
        command = [self.bin / program, *map(str, arguments)]
        done = subprocess.run(command, env=self.env, cwd=self.home, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def _serve(self, *arguments):
        with (self.home / f"{arguments[0]}.log").open("w") as log:
            command = [self.bin / "airflow", *arguments]
            self.services.append(psutil.Popen(command, env=self.env, cwd=self.home, stdout=log, stderr=log))


if __name__ == "__main__":
    for major in RECIPES:
        install(major)
