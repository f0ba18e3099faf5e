"""What the store keeps about runs and the things that they use.

A field described as *encoded* holds the text form of a user's value (see `tradewind.model.values`).
"""

from datetime import datetime

from msgspec import Struct

from tradewind.model.schedules import Interval, Slot
from tradewind.model.spec import DEFAULT_POOL, AssetRef, DagSpec
from tradewind.model.states import RunState, RunType, TaskState

UNMAPPED = -1
RETURN_KEY = "return_value"


class DagRecord(Struct, kw_only=True):
    spec: DagSpec
    path: str
    version: int
    paused: bool = False
    pause_reason: str | None = None  # where it was not a person who paused it
    present: bool = True  # its file exists and still defines it
    broken: bool = False  # its file does not load, so `spec` is from the last time that it did
    last: Interval | None = None  # how far its schedule has got
    next: Slot | None = None


class Run(Struct, kw_only=True):
    pk: int = 0  # the store's own id, which is never used twice
    dag_id: str
    run_id: str
    run_type: RunType = RunType.MANUAL
    state: RunState = RunState.QUEUED
    version: int = 0
    logical_date: datetime | None = None
    data_interval_start: datetime | None = None
    data_interval_end: datetime | None = None
    run_after: datetime
    queued_at: datetime
    start_date: datetime | None = None
    end_date: datetime | None = None
    conf: str = "{}"  # encoded
    clear_number: int = 0
    triggered_by: str | None = None
    note: str | None = None
    backfill: int | None = None
    only_tasks: tuple[str, ...] | None = None  # set where a backfill asked for part of the DAG
    ignore_past: bool = False  # the first run of a backfill does not wait for the run before it
    ends_as: RunState | None = None  # a person has marked it, and it only waits for its teardowns
    missed_deadlines: tuple[str, ...] = ()

    @property
    def date(self) -> datetime:
        """Where the run stands among its DAG's other runs."""
        return self.logical_date or self.run_after


class Deferral(Struct, kw_only=True, omit_defaults=True):
    """What a deferred task waits for, and how it carries on."""

    id: str = ""  # of the job that watches the trigger
    method: str
    kwargs: str = "{}"  # encoded
    trigger: str | None = None  # the trigger's class path; None where the task only waits until `wake_at`
    trigger_kwargs: str = "{}"  # encoded, and encrypted except on its way to and from a process
    timeout_at: datetime | None = None
    event: str | None = None  # the encoded payload that the task resumes with
    error: str | None = None  # why the trigger gave no event; the task resumes in order to fail
    timed_out: bool = False
    end_state: TaskState | None = None  # the trigger's event ends the task in this state, without calling `method`


class TaskInstance(Struct, kw_only=True):
    """One task in one run. The times and the error are those of its latest try."""

    run: int
    task_id: str
    map_index: int = UNMAPPED
    state: TaskState = TaskState.NONE
    try_number: int = 0
    max_tries: int = 0  # a try whose number is above this is not retried
    version: int = 0
    pool: str = DEFAULT_POOL
    launch: str | None = None  # set for as long as a process may be alive for it
    worker: str | None = None  # the supervisor that the launch was sent to, as `host/id`
    queued_at: datetime | None = None
    start_date: datetime | None = None
    end_date: datetime | None = None
    wake_at: datetime | None = None
    reschedules: int = 0
    deferral: Deferral | None = None
    map_length: int | None = None
    skips: tuple[str, ...] | None = None
    error: str | None = None
    map_label: str | None = None  # the rendered `map_index_template`
    rendered: str | None = None
    links: dict[str, str] | None = None  # the operator's extra links, by name
    note: str | None = None

    @property
    def can_retry(self) -> bool:
        return self.try_number <= self.max_tries

    @property
    def mid_try(self) -> bool:
        return self.start_date is not None and self.end_date is None


class Payload(Struct, frozen=True, omit_defaults=True):
    """An encoded value: the text itself if it is small, otherwise the blob whose chunks make it up."""

    text: str = ""
    blob: str | None = None
    chunks: int = 0


class XCom(Struct, kw_only=True):
    dag_id: str
    run_id: str
    logical_date: datetime | None
    task_id: str
    map_index: int
    key: str
    value: Payload
    timestamp: datetime


class AssetUpdate(Struct, frozen=True, omit_defaults=True):
    """The news that an asset has changed."""

    asset: AssetRef
    extra: str = "{}"  # encoded
    aliases: tuple[str, ...] = ()


class AssetEvent(Struct, kw_only=True):
    id: int
    name: str
    uri: str
    extra: str  # encoded
    aliases: tuple[str, ...]
    timestamp: datetime
    source_dag_id: str | None
    source_run_id: str | None
    source_task_id: str | None
    source_map_index: int


class ConnectionRecord(Struct, kw_only=True):
    conn_id: str
    conn_type: str | None = None
    description: str | None = None
    host: str | None = None
    login: str | None = None
    password: str | None = None
    schema: str | None = None
    port: int | None = None
    extra: str | None = None


class VariableRecord(Struct):
    key: str
    value: str
    description: str | None = None


class Pool(Struct):
    name: str
    slots: int  # -1 for no limit
    description: str | None = None
    include_deferred: bool = False


class Backfill(Struct, kw_only=True):
    id: int = 0
    dag_id: str
    from_date: datetime
    to_date: datetime
    # With a limit of its own it runs beside the DAG's other runs. Without, it takes the places that they leave free.
    max_active_runs: int | None = None
    backwards: bool = False
    reprocess: str = "none"  # this and `conf` are as it was asked for, and are only shown
    conf: str | None = None  # encoded
    paused: bool = False
    created_at: datetime


class Leader(Struct, kw_only=True):
    """The scheduler that holds the lease."""

    host: str
    pid: int
    lock: str  # a file that it keeps locked while it lives
    folder: str  # where the supervisor of its local tasks is found
    started_at: datetime
    guest: bool = False  # it only runs backfills, and gives way to any scheduler
    keys: tuple[str, ...] = ()  # fingerprints of the encryption keys that it has
