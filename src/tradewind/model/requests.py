"""The task protocol: all that users' code can ask of the site. Each request names the type of its reply.

A request may be delivered twice, when it was in flight during an outage, so repeating one must be harmless.
"""

from datetime import datetime
from typing import Any, Generic, TypeVar, get_args

from msgspec import Struct

from tradewind.model.records import AssetEvent, ConnectionRecord, Payload, Run, TaskInstance, XCom
from tradewind.model.spec import AssetRef, DagSpec
from tradewind.model.states import RunState, RunType, TaskState

Reply = TypeVar("Reply")

INLINE_SIZE = 32 * 1024  # a longer encoded value travels and is stored in chunks, so that no message or commit is big
CHUNK_SIZE = 1024 * 1024
PAGE_SIZE = 500


class Request(Struct, Generic[Reply], tag=True, omit_defaults=True):
    pass


class GetVariable(Request[str | None]):
    key: str


class SetVariable(Request[None]):
    key: str
    value: str
    description: str | None = None


class DeleteVariable(Request[bool]):
    key: str


class ListVariables(Request[list[str]]):
    """The keys of those that are stored."""


class GetConnection(Request[ConnectionRecord | None]):
    conn_id: str


class PutChunk(Request[None]):
    blob: str
    number: int
    text: str


class GetChunk(Request[str]):
    blob: str
    number: int


class PutXCom(Request[None]):
    """Store a value for the task instance that asks."""

    key: str
    value: Payload


class GetXComs(Request[list[XCom]]):
    """One page of matches, by run (latest first), task id, map index and key. None matches everything."""

    dag_id: str
    run_id: str | None = None
    task_ids: tuple[str, ...] | None = None
    key: str | None = None
    map_indexes: tuple[int, ...] | None = None
    include_prior_dates: bool = False
    offset: int = 0


class GetItem(Request[Payload]):
    """One item of what a task in the asker's run returned: of its list or dict, or among its mapped instances."""

    task_id: str
    position: int


class FindRuns(Request[list[Run]]):
    """Matching runs, latest first. None matches everything."""

    dag_id: str | None = None
    run_ids: tuple[str, ...] | None = None
    logical_dates: tuple[datetime, ...] | None = None
    states: tuple[RunState, ...] | None = None
    run_types: tuple[RunType, ...] | None = None
    earliest: datetime | None = None
    latest: datetime | None = None
    before: datetime | None = None
    limit: int | None = None


class FindTasks(Request[list[TaskInstance]]):
    run: int
    task_ids: tuple[str, ...] | None = None


class DagStatus(Struct):
    spec: DagSpec
    path: str
    paused: bool


class GetDag(Request[DagStatus | None]):
    dag_id: str


class TriggerRun(Request[Run]):
    """Raises ConflictError if someone else has made the run, unless `reset` asks for it to be cleared."""

    dag_id: str
    run_id: str | None = None
    logical_date: datetime | None = None
    run_after: datetime | None = None
    conf: str = "{}"
    reset: bool = False
    only_failed: bool = False  # a reset keeps the tasks that succeeded
    note: str | None = None
    data_interval: tuple[datetime, datetime] | None = None


class MarkTask(Request[None]):
    run: int
    task_id: str
    map_index: int
    state: TaskState


class FindAssetEvents(Request[list[AssetEvent]]):
    """The events of an asset or alias, or those that triggered a run; oldest first."""

    asset: AssetRef | None = None
    consumed_by: int | None = None


class Mask(Request[None]):
    """Keep these out of the log from now on. The supervisor answers this one itself."""

    secrets: tuple[str, ...]


class WhyStopped(Request[TaskState | None]):
    """The state that the task was put in while it ran, if any. The supervisor answers this one itself."""


SiteRequest = (
    GetVariable
    | SetVariable
    | DeleteVariable
    | ListVariables
    | GetConnection
    | PutChunk
    | GetChunk
    | PutXCom
    | GetXComs
    | GetItem
    | FindRuns
    | FindTasks
    | GetDag
    | TriggerRun
    | MarkTask
    | FindAssetEvents
)


def reply_type(kind: type[Request[Any]]) -> Any:
    return get_args(kind.__orig_bases__[0])[0]  # type: ignore[attr-defined]
