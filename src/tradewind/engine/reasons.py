"""Why something waits, or ended without running."""

from dataclasses import dataclass, replace
from typing import Literal, Self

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
    "branch",
    "skipped",
    "unscheduled",
    "start_date",
    "end_date",
    "interval",
    "datasets",
]
Holder = tuple[str, str, str, int]  # the DAG, run, task and map index of an instance


@dataclass(frozen=True, slots=True)
class Reason:
    kind: Kind
    text: str
    subjects: tuple[str, ...] = ()  # the tasks, runs, pool, queue or datasets that it is about
    holders: tuple[Holder, ...] = ()  # those that have the slots of a limit

    def without(self, error: str | None) -> Self:
        """A reason may end with its task's error, which not every reader may see."""
        return replace(self, text=self.text.strip().removesuffix(error.strip()).strip()) if error else self
