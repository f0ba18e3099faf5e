"""A DAG as the scheduler sees it: everything needed to decide what runs when, and no code.

Dialects, `default_args` and site defaults are resolved into these fields when the DAG is described. Durations are
seconds, and dates are plain `datetime`s in UTC.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from tradewind.model.schedules import Schedule, Unscheduled, Window
from tradewind.model.states import TriggerRule

MAX_TASKS = 50_000  # in a DAG; a mapped task counts once
DEFAULT_POOL = "default_pool"


class _Spec(Struct, frozen=True, omit_defaults=True):
    pass


class Combined(_Spec, frozen=True):
    """Several lengths as one: `product` for `expand(a=, b=)`, `min` or `max` for `zip`, `sum` for `concat`."""

    how: Literal["product", "min", "max", "sum"]
    parts: tuple[Length, ...]


# How many instances a mapped task has: a literal count, or the length of the output of the task with this id.
Length = int | str | Combined

_COMBINE: dict[str, Callable[[list[int]], int]] = {"product": math.prod, "min": min, "max": max, "sum": sum}


def length_of(length: Length, outputs: Mapping[str, int]) -> int:
    if isinstance(length, Combined):
        return _COMBINE[length.how]([length_of(part, outputs) for part in length.parts])
    return length if isinstance(length, int) else outputs[length]


class AssetRef(_Spec, frozen=True):
    """An asset (dataset) or an alias of one. A reference by name or by URI alone leaves the other empty."""

    name: str = ""
    uri: str = ""
    alias: bool = False


class AssetCondition(_Spec, frozen=True):
    """Which assets need a new event before a DAG runs."""

    how: Literal["all", "any"]
    assets: tuple[AssetRef, ...] = ()
    conditions: tuple[AssetCondition, ...] = ()


class Deadline(_Spec, frozen=True):
    """A time by which a run (a deadline alert) or one of its tasks (an SLA) should have finished."""

    name: str  # unique within the DAG; handed back to the callback
    seconds: float
    since: Literal["queued_at", "logical_date", "data_interval_end"] | None = None
    at: datetime | None = None  # counted from this fixed time when `since` is None
    task_id: str | None = None


class TaskSpec(_Spec, frozen=True, kw_only=True):
    task_id: str
    operator: str
    upstream: tuple[str, ...] = ()
    pulls: tuple[str, ...] = ()  # the parents whose return values are among its arguments
    trigger_rule: TriggerRule = TriggerRule.ALL_SUCCESS
    group: str | None = None

    is_setup: bool = False
    is_teardown: bool = False
    on_failure_fail_dagrun: bool = False
    # For a teardown, the setups among its parents. For any other task, the setups further up that it relies on.
    setups: tuple[str, ...] = ()
    # For a teardown, the work since its setups that it waits for besides its parents, which may end early.
    scope: tuple[str, ...] = ()

    # Set for a mapped task and for every task in a mapped group. Tasks that share a `mapped_group` depend on each
    # other index by index.
    expand: Length | None = None
    mapped_group: str | None = None

    retries: int = 0
    retry_delay: float = 300
    retry_backoff: float = 0  # the factor by which the delay grows; 0 for a fixed delay
    max_retry_delay: float = 24 * 3600
    execution_timeout: float | None = None

    depends_on_past: bool = False
    wait_for_downstream: bool = False
    ignore_first_depends_on_past: bool = True
    start_date: datetime | None = None
    end_date: datetime | None = None

    pool: str = DEFAULT_POOL
    pool_slots: int = 1
    priority: int = 1  # with the weight rule applied
    max_active_tis_per_dag: int | None = None
    max_active_tis_per_dagrun: int | None = None
    queue: str = "default"
    executor: str | None = None
    run_as_user: str | None = None

    empty: bool = False  # it has no code, callbacks or outlets, so it succeeds without a process
    has_failure_callbacks: bool = False  # something must be called if its process dies
    inlets: tuple[AssetRef, ...] = ()
    outlets: tuple[AssetRef, ...] = ()
    # DAG and task ids that clearing carries on to: a SubDAG's (task id None) and an ExternalTaskMarker's.
    clears: tuple[tuple[str, str | None], ...] = ()
    # Plain JSON that is only shown or passed on, under Airflow's attribute names: owner, doc_md, ui_color, email ...
    details: dict[str, Any] = {}

    @property
    def display_name(self) -> str:
        return self.details.get("task_display_name") or self.task_id


class GroupSpec(_Spec, frozen=True, kw_only=True):
    group_id: str
    parent: str | None = None
    label: str = ""
    tooltip: str = ""
    mapped: bool = False


class ParamSpec(_Spec, frozen=True, kw_only=True):
    default: str | None = None  # an encoded value; None where the param has no default
    description: str | None = None
    schema: dict[str, Any] = {}


class DagSpec(_Spec, frozen=True, kw_only=True):
    dag_id: str
    tasks: tuple[TaskSpec, ...] = ()  # parents before their children
    groups: tuple[GroupSpec, ...] = ()
    edge_labels: tuple[tuple[str, str, str], ...] = ()  # parent, child, label
    parent: str | None = None  # for a SubDAG, the DAG whose task runs it

    schedule: Schedule = Unscheduled()
    window: Window = Window()
    timezone: str = "UTC"
    assets: AssetCondition | None = None
    # Every run has a logical date and is named after it. Otherwise runs are named after the time from which they
    # may start, and a triggered run has a logical date only if it is given one.
    always_dated: bool = True

    max_active_runs: int = 16
    max_active_tasks: int = 16
    max_active_tasks_per_run: bool = False  # the limit counts each run apart, instead of the whole DAG
    deferred_tis_are_active: bool = False  # they count against their task's `max_active_tis_per_*` limits
    max_consecutive_failed_dag_runs: int = 0
    dagrun_timeout: float | None = None
    timeout_skips_all: bool = True  # otherwise a task that still waits for its parents is left without a state
    max_map_length: int = 100_000
    fail_fast: bool = False
    deadlines: tuple[Deadline, ...] = ()
    has_success_callback: bool = False
    has_failure_callback: bool = False

    paused_at_creation: bool = True
    params: dict[str, ParamSpec] = {}
    description: str | None = None
    owners: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    access_control: dict[str, dict[str, tuple[str, ...]]] | None = None  # role, resource, actions
    details: dict[str, Any] = {}

    @property
    def display_name(self) -> str:
        return self.details.get("dag_display_name") or self.dag_id

    def tasks_in(self, group_id: str) -> list[str]:
        """The ids of the tasks in a group and in the groups inside it."""
        parents = {group.group_id: group.parent for group in self.groups}

        def inside(group: str | None) -> bool:
            return group is not None and (group == group_id or inside(parents.get(group)))

        return [task.task_id for task in self.tasks if inside(task.group)]
