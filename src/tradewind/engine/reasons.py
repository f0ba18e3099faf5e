"""Why something waits."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal[
    "parents",
    "past",
    "run_ended",
    "time",
    "trigger",
    "stopping",
    "paused",
    "file",
    "parallelism",
    "pool",
    "max_active_runs",
    "max_active_tasks",
    "max_active_tis_per_dag",
    "max_active_tis_per_dagrun",
    "scheduler",
    "worker",
]


@dataclass(frozen=True, slots=True)
class Reason:
    kind: Kind
    text: str
    subjects: tuple[str, ...] = ()  # the tasks, run or pool that it is about
