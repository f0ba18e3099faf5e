"""Tradewind as this interpreter has it, with default settings."""

import sys
from pathlib import Path

from benchmarks.systems.base import AirflowCommands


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
