"""What the benchmark needs of an orchestrator, and the handling of its processes."""

import json
import os
import socket
import subprocess
import time
from abc import ABC, abstractmethod
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, ClassVar

import psutil

PEERS = Path(__file__).parents[2] / ".peers"
PATIENCE = 300  # seconds
STOP_GRACE = 15


class BenchmarkError(Exception):
    pass


class System(ABC):
    """One site in a scratch folder, with its DAG files in `folder / "dags"`. Leaving `cleanup` stops it."""

    name: ClassVar[str]

    def __init__(self, folder: Path, options: Namespace, cleanup: ExitStack) -> None:
        self.folder = folder
        self.options = options
        self.cleanup = cleanup
        self.services: list[psutil.Popen] = []
        foreign = ("AIRFLOW", "TRADEWIND", "PYTHONDONTWRITEBYTECODE")
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
        # Each system runs from compiled bytecode, even where its environment has none and cannot be written to.
        self.env["PYTHONPYCACHEPREFIX"] = str(PEERS / "bytecode")

    @classmethod  # noqa: B027
    def add_options(cls, parser: ArgumentParser) -> None:
        """Add any command-line options of its own."""

    @abstractmethod
    def start(self, dag_id: str) -> None:
        """Returns once the DAG can be triggered."""

    @abstractmethod
    def serve_api(self, port: int) -> dict[str, str]:
        """Start its REST API, as the last of `services`. Returns an admin's username and password."""

    @abstractmethod
    def version(self) -> str: ...

    @abstractmethod
    def trigger(self, dag_id: str, run_id: str, conf: dict[str, Any]) -> None: ...

    @abstractmethod
    def run_state(self, dag_id: str, run_id: str) -> str:
        """`success` or `failed` once the run has ended."""

    @abstractmethod
    def task_states(self, dag_id: str, run_id: str) -> Counter[str]: ...

    def call(self, *command: str | Path, **options: Any) -> str:
        done = subprocess.run(command, env=self.env, cwd=self.folder, capture_output=True, text=True, **options)
        if done.returncode:
            raise BenchmarkError(f"`{' '.join(map(str, command))}` failed:\n{done.stdout}{done.stderr}")
        return done.stdout

    def serve(self, name: str, *command: str | Path, **options: Any) -> None:
        with (self.folder / f"{name}.log").open("w") as log:
            service = psutil.Popen(
                command, env=self.env, cwd=self.folder, stdout=log, stderr=log, start_new_session=True, **options
            )
        self.services.append(service)
        self.cleanup.callback(_stop, service)

    def processes(self) -> list[psutil.Process]:
        return [process for service in self.services for process in _tree(service)]

    def wait(self, what: str, condition: Callable[[], object], pause: float = 0.1) -> None:
        deadline = time.monotonic() + PATIENCE
        while not condition():
            self.check_alive()
            if time.monotonic() > deadline:
                raise BenchmarkError(f"{self.name}: waited {PATIENCE} s for {what}.")
            time.sleep(pause)

    def check_alive(self) -> None:
        for service in self.services:
            if service.poll() is not None:
                raise BenchmarkError(f"`{' '.join(map(str, service.args))}` exited with {service.returncode}.")


class AirflowCommands(System):
    """A system that has Airflow's command line."""

    @property
    @abstractmethod
    def command(self) -> list[str | Path]: ...

    def version(self) -> str:
        return self.call(*self.command, "version").splitlines()[-1]

    def trigger(self, dag_id: str, run_id: str, conf: dict[str, Any]) -> None:
        self.call(*self.command, "dags", "trigger", dag_id, "--run-id", run_id, "--conf", json.dumps(conf))

    def run_state(self, dag_id: str, run_id: str) -> str:
        return next(run["state"] for run in self.listing("dags", "list-runs", dag_id) if run["run_id"] == run_id)

    def task_states(self, dag_id: str, run_id: str) -> Counter[str]:
        return Counter(task["state"] for task in self.listing("tasks", "states-for-dag-run", dag_id, run_id))

    def unpause(self, dag_id: str) -> None:
        def loaded() -> bool:
            return any(dag["dag_id"] == dag_id for dag in self.listing("dags", "list"))

        self.wait(f"{dag_id}.py to load", loaded)
        self.call(*self.command, "dags", "unpause", dag_id)

    def listing(self, *arguments: str) -> list[dict[str, Any]]:
        output = self.call(*self.command, *arguments, "--output", "json")
        return json.loads(output[max(0, output.rfind("\n[")) :])  # Airflow may print log lines first


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def answers(port: int, path: str) -> bool:
    connection = HTTPConnection("127.0.0.1", port, timeout=5)
    try:
        connection.request("GET", path)
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()


def _tree(root: psutil.Process) -> list[psutil.Process]:
    try:
        return [root, *root.children(recursive=True)]
    except psutil.NoSuchProcess:
        return []


def _stop(service: psutil.Popen) -> None:
    processes = _tree(service)
    with suppress(psutil.NoSuchProcess, psutil.TimeoutExpired):
        service.terminate()
        service.wait(STOP_GRACE)
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
