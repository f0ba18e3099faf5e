"""Tradewind as this interpreter has it, with default settings."""

import secrets
import sys
from pathlib import Path

from benchmarks.systems import postgres, redis
from benchmarks.systems.base import AirflowCommands, answers, free_port


class Tradewind(AirflowCommands):
    name = "tradewind"

    @property
    def command(self) -> list[str | Path]:
        return [sys.executable, "-m", "tradewind"]

    def start(self, dag_id: str) -> None:
        self.env["TRADEWIND_HOME"] = str(self.folder)
        self.call(*self.command, "db", "migrate")
        self.serve("scheduler", *self.command, "scheduler")
        self.unpause(dag_id)

    def serve_api(self, port: int) -> dict[str, str]:
        password = secrets.token_hex(16)
        person = ["-f", "Bench", "-l", "Mark", "-e", "admin@example.com"]
        self.call(*self.command, "users", "create", "-u", "admin", "-p", password, "-r", "Admin", *person)
        self.serve("rest", *self.command, "api-server", "--host=127.0.0.1", f"--port={port}")
        return {"username": "admin", "password": password}


class TradewindOnPostgres(Tradewind):
    name = "tradewind-postgres"

    def start(self, dag_id: str) -> None:
        self.env["TRADEWIND__DATABASE__SQL_ALCHEMY_CONN"] = postgres.start(self)
        super().start(dag_id)


class TradewindOnCelery(TradewindOnPostgres):
    name = "tradewind-celery"

    def start(self, dag_id: str) -> None:
        broker, port = redis.start(self), free_port()
        settings = {"CORE__EXECUTOR": "CeleryExecutor", "CELERY__BROKER_URL": broker, "API__PORT": str(port)}
        self.env |= {f"TRADEWIND__{key}": value for key, value in settings.items()}
        super().start(dag_id)
        self.serve("api", *self.command, "api-server", "--host=127.0.0.1")
        self.serve("worker", *self.command, "celery", "worker", "-H", "bench@127.0.0.1")
        self.wait("the API server", lambda: answers(port, "/execution/health"))
        redis.await_worker(self, broker)
