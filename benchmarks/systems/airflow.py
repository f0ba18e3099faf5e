"""Apache Airflow on PostgreSQL: with a short idle sleep, tuned for speed, and that on Celery with Redis."""

import json
import os
import secrets
import subprocess
import sys
from argparse import ArgumentParser
from functools import cached_property
from pathlib import Path

from benchmarks.systems import postgres, redis
from benchmarks.systems.base import PEERS, AirflowCommands, BenchmarkError, answers, free_port

VERSION = "3.4.1"

SETTINGS = {
    "CORE__EXECUTOR": "LocalExecutor",
    "CORE__LOAD_EXAMPLES": "False",
    "CORE__HOSTNAME_CALLABLE": "socket.gethostname",  # the default asks DNS
    "SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "0.05",
    "METRICS__STATSD_ON": "False",
    "METRICS__OTEL_ON": "False",
    "TRACES__OTEL_ON": "False",
    "SENTRY__SENTRY_ON": "False",
}
TUNING = {
    "SCHEDULER__MAX_TIS_PER_QUERY": "0",  # as many as there are free slots
    "DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "3600",
    "DATABASE__SQL_ALCHEMY_POOL_PRE_PING": "False",
    "LOGGING__LOGGING_LEVEL": "WARNING",
    "LOGGING__UVICORN_LOGGING_LEVEL": "WARNING",
}


class Airflow(AirflowCommands):
    name = "airflow"
    settings = SETTINGS
    extras = "postgres"

    @classmethod
    def add_options(cls, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--airflow-venv",
            type=Path,
            metavar="FOLDER",
            help=f"an environment with apache-airflow[postgres,celery] 3 (default: build {VERSION} in .peers/)",
        )
        parser.add_argument(
            "--airflow-setting",
            action="append",
            default=[],
            metavar="SECTION__KEY=VALUE",
            help="override one of Airflow's settings; may be repeated",
        )

    @cached_property
    def command(self) -> list[str | Path]:
        program = (self.options.airflow_venv or _built_environment(self.extras)).absolute() / "bin" / "airflow"
        if not program.exists():
            raise BenchmarkError(f"There is no {program}. Give --airflow-venv an environment that has Airflow.")
        return [program]

    def start(self, dag_id: str) -> None:
        database = postgres.start(self)
        port = free_port()
        settings = self.settings | {
            "DATABASE__SQL_ALCHEMY_CONN": database,
            "CELERY__RESULT_BACKEND": f"db+{database}",
            "API__BASE_URL": f"http://127.0.0.1:{port}",
            "CORE__EXECUTION_API_SERVER_URL": f"http://127.0.0.1:{port}/execution/",
            "API_AUTH__JWT_SECRET": secrets.token_hex(32),
        }
        for setting in self.options.airflow_setting:
            key, equals, value = setting.partition("=")
            if not equals or "__" not in key:
                raise BenchmarkError(f"--airflow-setting is {setting!r}. Write it like CORE__PARALLELISM=8.")
            settings[key.upper()] = value
        self.env |= {f"AIRFLOW__{key}": value for key, value in settings.items()}
        self.env |= {"AIRFLOW_HOME": str(self.folder), "DO_NOT_TRACK": "1", "SCARF_ANALYTICS": "false"}
        self.env["PATH"] = f"{Path(self.command[0]).parent}{os.pathsep}{self.env['PATH']}"
        self.call(*self.command, "db", "migrate")
        self.serve("api", *self.command, "api-server", "--apps=execution", "--host=127.0.0.1", f"--port={port}")
        self.serve("dag-processor", *self.command, "dag-processor")
        self.serve("scheduler", *self.command, "scheduler", "--skip-serve-logs")
        self.wait("the API server", lambda: answers(port, "/execution/health"))
        self.unpause(dag_id)

    def serve_api(self, port: int) -> dict[str, str]:
        password, file = secrets.token_hex(16), self.folder / "passwords.json"
        file.write_text(json.dumps({"admin": password}))
        self.env["AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE"] = str(file)
        self.serve("rest", *self.command, "api-server", "--apps=core", "--host=127.0.0.1", f"--port={port}")
        return {"username": "admin", "password": password}


class TunedAirflow(Airflow):
    name = "airflow-tuned"
    settings = SETTINGS | TUNING

    @classmethod
    def add_options(cls, parser: ArgumentParser) -> None:
        """It shares `Airflow`'s, which can be added only once."""


class CeleryAirflow(TunedAirflow):
    name = "airflow-celery"
    extras = "postgres,celery,redis"

    def start(self, dag_id: str) -> None:
        broker = redis.start(self)
        self.settings = self.settings | {"CORE__EXECUTOR": "CeleryExecutor", "CELERY__BROKER_URL": broker}
        super().start(dag_id)
        self.serve("worker", *self.command, "celery", "worker", "--skip-serve-logs", "-H", "bench@127.0.0.1")
        redis.await_worker(self, broker)


def _built_environment(extras: str) -> Path:
    folder = PEERS / f"airflow-{VERSION}-{extras.replace(',', '-')}"
    if not (complete := folder / "complete").exists():
        print(f"  Installing Airflow {VERSION} in {folder}.", flush=True)
        uv = [sys.executable, "-m", "uv", "--quiet"]
        for arguments in (
            ["venv", "--allow-existing", "--python", sys.executable, folder],
            ["pip", "install", "--python", folder, f"apache-airflow[{extras}]=={VERSION}"],
        ):
            if subprocess.run([*uv, *arguments]).returncode:
                raise BenchmarkError("Airflow could not be installed. Install it yourself and give --airflow-venv.")
        complete.touch()
    return folder
