"""States, run types and weight rules as DAG code spells them."""

from __future__ import annotations

from datetime import datetime
from enum import Enum, StrEnum

from tradewind.model import states
from tradewind.model.states import RunState, RunType, TaskState

TaskInstanceState = TaskState
DagRunState = RunState

_COLORS: dict[str | None, str] = {
    None: "lightblue",
    TaskState.SCHEDULED: "tan",
    TaskState.QUEUED: "gray",
    TaskState.RUNNING: "lime",
    TaskState.RESTARTING: "violet",
    TaskState.UP_FOR_RETRY: "gold",
    TaskState.UP_FOR_RESCHEDULE: "turquoise",
    TaskState.DEFERRED: "mediumpurple",
    TaskState.SUCCESS: "green",
    TaskState.FAILED: "red",
    TaskState.UPSTREAM_FAILED: "orange",
    TaskState.SKIPPED: "hotpink",
    TaskState.REMOVED: "lightgrey",
}


class State:
    """Task and run states together. To DAG code, a task without a state has the state `None`."""

    NONE = None
    SCHEDULED = TaskState.SCHEDULED
    QUEUED = TaskState.QUEUED
    RUNNING = TaskState.RUNNING
    RESTARTING = TaskState.RESTARTING
    UP_FOR_RETRY = TaskState.UP_FOR_RETRY
    UP_FOR_RESCHEDULE = TaskState.UP_FOR_RESCHEDULE
    DEFERRED = TaskState.DEFERRED
    SUCCESS = TaskState.SUCCESS
    FAILED = TaskState.FAILED
    UPSTREAM_FAILED = TaskState.UPSTREAM_FAILED
    SKIPPED = TaskState.SKIPPED
    REMOVED = TaskState.REMOVED
    # No task is ever in these two, but code may compare with them.
    SHUTDOWN = "shutdown"
    AWAITING_INPUT = "awaiting_input"

    task_states = tuple(_COLORS)
    finished = states.FINISHED
    unfinished = frozenset(task_states) - finished
    failed_states = states.FAILURES
    success_states = frozenset({SUCCESS, SKIPPED})
    terminating_states = frozenset({SHUTDOWN, RESTARTING})
    adoptable_states = frozenset({QUEUED, RUNNING, RESTARTING})

    dag_states = tuple(RunState)
    unfinished_dr_states = states.ACTIVE
    finished_dr_states = frozenset(RunState) - states.ACTIVE

    state_color = _COLORS

    @classmethod
    def color(cls, state: str | None) -> str:
        return cls.state_color.get(state, "white")

    @classmethod
    def color_fg(cls, state: str | None) -> str:
        return "white" if cls.color(state) in ("green", "red") else "black"


class TerminalTIState(StrEnum):
    SUCCESS = TaskState.SUCCESS
    FAILED = TaskState.FAILED
    SKIPPED = TaskState.SKIPPED
    UPSTREAM_FAILED = TaskState.UPSTREAM_FAILED
    REMOVED = TaskState.REMOVED


class IntermediateTIState(StrEnum):
    SCHEDULED = TaskState.SCHEDULED
    QUEUED = TaskState.QUEUED
    RESTARTING = TaskState.RESTARTING
    UP_FOR_RETRY = TaskState.UP_FOR_RETRY
    UP_FOR_RESCHEDULE = TaskState.UP_FOR_RESCHEDULE
    DEFERRED = TaskState.DEFERRED


class JobState(StrEnum):
    RUNNING = "running"
    SUCCESS = "success"
    RESTARTING = "restarting"
    FAILED = "failed"


class DagRunType(StrEnum):
    MANUAL = RunType.MANUAL
    SCHEDULED = RunType.SCHEDULED
    BACKFILL_JOB = RunType.BACKFILL
    ASSET_TRIGGERED = RunType.ASSET_TRIGGERED
    DATASET_TRIGGERED = "dataset_triggered"
    OPERATOR_TRIGGERED = "operator_triggered"
    ASSET_MATERIALIZATION = "asset_materialization"

    @classmethod
    def of(cls, run_type: RunType, dialect: int) -> DagRunType:
        """A stored run's type as code in this dialect expects it."""
        return cls.DATASET_TRIGGERED if run_type is RunType.ASSET_TRIGGERED and dialect == 2 else cls(run_type)

    @classmethod
    def from_run_id(cls, run_id: str) -> DagRunType:
        return next((kind for kind in cls if run_id.startswith(f"{kind}__")), cls.MANUAL)

    def generate_run_id(self, logical_date: datetime | None = None, *, suffix: str = "") -> str:
        return f"{self}__{logical_date.isoformat() if logical_date else suffix}"


class DagRunTriggeredByType(Enum):
    CLI = "cli"
    OPERATOR = "operator"
    REST_API = "rest_api"
    UI = "ui"
    TEST = "test"
    TIMETABLE = "timetable"
    ASSET = "asset"
    BACKFILL = "backfill"


class WeightRule(StrEnum):
    DOWNSTREAM = "downstream"
    UPSTREAM = "upstream"
    ABSOLUTE = "absolute"

    @classmethod
    def all_weight_rules(cls) -> set[str]:
        return set(cls)

    @classmethod
    def is_valid(cls, weight_rule: str) -> bool:
        return weight_rule in cls.all_weight_rules()
