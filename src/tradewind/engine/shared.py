"""What all the DAGs and runs in one engine have in common."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, auto
from typing import TYPE_CHECKING

from tradewind.engine.decisions import Decisions
from tradewind.engine.limits import Dispatcher, Limit
from tradewind.engine.timers import Timers
from tradewind.model.jobs import ManualSlot, NextSlot, Result
from tradewind.model.records import Backfill, TaskInstance

if TYPE_CHECKING:
    from tradewind.engine.attempts import Attempts
    from tradewind.engine.dags import LiveDag
    from tradewind.engine.runs import LiveRun


class Duty(Enum):
    """Which runs an engine starts."""

    ALL = auto()
    TRIGGERED = auto()  # it makes none from schedules or assets
    BACKFILLS = auto()


@dataclass(slots=True)
class Shared:
    now: datetime
    new_id: Callable[[], str]
    dispatcher: Dispatcher[tuple[Attempts, TaskInstance]]
    duty: Duty
    draining: bool = False
    worker: str | None = None
    remote: Callable[[str | None], bool] = lambda _: False  # whether tasks that name this executor are queued
    out: Decisions = field(default_factory=Decisions)
    timers: Timers = field(default_factory=Timers)
    pools: dict[str, Limit] = field(default_factory=dict)
    pools_counting_deferred: set[str] = field(default_factory=set)
    backfills: dict[int, Backfill] = field(default_factory=dict)
    runs: dict[int, LiveRun] = field(default_factory=dict)
    jobs: dict[str, tuple[Attempts, TaskInstance]] = field(default_factory=dict)  # launches and watches that are out
    questions: dict[str, Callable[[Result], None]] = field(default_factory=dict)  # and what to do with the answers
    unopened: dict[LiveRun, None] = field(default_factory=dict)  # read from the store, and not acted on yet
    # Those with something new to consider, in the order in which it came up.
    stirred_runs: dict[LiveRun, None] = field(default_factory=dict)
    stirred_dags: dict[LiveDag, None] = field(default_factory=dict)

    def ask(self, question: NextSlot | ManualSlot, answered: Callable[[Result], None]) -> None:
        """Put a question to a custom timetable."""
        job_id = self.new_id()
        self.out.questions[job_id], self.questions[job_id] = question, answered

    def pool(self, name: str) -> Limit:
        if name not in self.pools:
            self.pools[name] = Limit("pool", name, 0, closed=missing_pool(name))
        return self.pools[name]


def missing_pool(name: str) -> str:
    return f"Pool {name!r} does not exist. Create it with `tradewind pools set`."
