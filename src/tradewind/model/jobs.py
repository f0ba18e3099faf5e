"""Work that needs a DAG file's code, and so a process outside the scheduler, and the results that come back."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from tradewind.model.reads import Reads
from tradewind.model.records import AssetUpdate, Deferral, Payload, Run, TaskInstance
from tradewind.model.schedules import Interval, Slot
from tradewind.model.spec import DagSpec
from tradewind.model.states import TaskState


class _Tagged(Struct, tag=True, omit_defaults=True):
    pass


class Load(_Tagged):
    """Describe the DAGs of a file. Gives `Loaded`."""

    inspect: bool = False  # also look for what would fail once they run
    then: tuple[str, ...] = ()  # more files to inspect, as far as the same process is fit for them


class Launch(_Tagged):
    """Start, poke or resume a task instance. Gives `Outcome`."""

    run: Run
    task: TaskInstance
    lengths: dict[str, int] = {}  # for a mapped task, the length of each output that it expands over


class Callback(_Tagged):
    """Call back about something that no living task process can report. Gives `Done`."""

    kind: Literal["run_ended", "task_died", "deadline_missed"]
    run: Run
    task: TaskInstance | None = None  # the task that died, or the one that the run's end or the deadline is about
    reason: str = ""  # why the run or the task ended, or the name of the deadline
    lengths: dict[str, int] = {}


class Watch(_Tagged):
    """Run the trigger of a deferred task until it fires. Gives `Fired`."""

    run: Run
    task: TaskInstance


class NextSlot(_Tagged):
    """Ask a custom timetable for the run after `last`. Gives `Slots`, with one slot or none."""

    dag_id: str
    last: Interval | None


class SlotsBetween(_Tagged):
    """Ask a custom timetable for the runs whose logical dates lie in a range. Gives `Slots`."""

    dag_id: str
    earliest: datetime
    latest: datetime


class ManualSlot(_Tagged):
    """Ask a custom timetable which interval a triggered run covers. Gives `Slots`, with one slot."""

    dag_id: str
    run_after: datetime


def dag_id_of(work: Launch | Callback | Watch | NextSlot | SlotsBetween | ManualSlot) -> str:
    return work.run.dag_id if isinstance(work, (Launch, Callback, Watch)) else work.dag_id


Work = Load | Launch | Callback | Watch | NextSlot | SlotsBetween | ManualSlot


class Code(Struct, omit_defaults=True):
    """The file that a job needs, and how fresh its evaluation has to be. Revisions count the store's commits."""

    path: str
    digest: str | None = None  # of the source that the scheduler's decision was based on
    libraries: tuple[str, ...] = ()  # worth importing once for many evaluations
    revision: int = 0  # at which the job was sent
    not_before: int = 0  # at which its run was created or last cleared
    values_changed: int = 0  # at which a Variable or Connection last changed


class Job(Struct, omit_defaults=True):
    id: str
    code: Code
    work: Work
    log: str | None = None  # relative to the log folder
    timeout: float | None = None
    user: str | None = None
    answers: dict[bytes, bytes] = {}  # packed replies to the packed requests that it is likely to begin with


class LoadError(Struct, omit_defaults=True):
    message: str  # one line: the cause
    line: int | None = None
    trace: str = ""


class Finding(Struct, frozen=True, kw_only=True):
    """Something that deploying a file would do, or that would go wrong with it."""

    level: Literal["error", "warning", "change"]
    kind: str
    text: str
    file: str = ""
    line: int | None = None
    dag_id: str | None = None
    task_id: str | None = None
    facts: dict[str, Any] = {}


class FileRecord(Struct, kw_only=True):
    """What the store keeps of a file's latest evaluation."""

    path: str
    digest: str
    reads: Reads
    setting: str  # a digest of the site's configuration, and of the stored values that the file read
    libraries: tuple[str, ...]
    dag_ids: tuple[str, ...]  # that it defines, whether or not another file got there first
    error: LoadError | None
    loaded_at: datetime


class Loaded(_Tagged):
    dags: tuple[DagSpec, ...] = ()
    error: LoadError | None = None
    source: str = ""
    digest: str = ""
    reads: Reads = Reads()
    libraries: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    then: tuple["Loaded", ...] = ()  # for the first few of `Load.then`


class Outcome(_Tagged):
    """How a launch ended: in success, failed, skipped, up_for_reschedule or deferred."""

    state: TaskState
    error: str | None = None
    final: bool = False  # a failure that must not be retried
    xcoms: dict[str, Payload] = {}  # stored with the state: the return value and its `multiple_outputs`
    # If tasks expand over it, the length of the return value. For a mapped instance, 1 if it returned a value, or 0.
    map_length: int | None = None
    skips: tuple[str, ...] | None = None
    assets: tuple[AssetUpdate, ...] = ()
    wake_at: datetime | None = None
    deferral: Deferral | None = None
    rendered: str | None = None  # the rendered template fields as plain JSON, masked and cut short
    map_label: str | None = None
    links: dict[str, str] | None = None


class Fired(_Tagged):
    """A trigger's event or its error."""

    event: str | None = None
    error: str | None = None
    end_state: TaskState | None = None


class Slots(_Tagged):
    slots: tuple[Slot, ...]


class Done(_Tagged):
    pass


class Died(_Tagged):
    """The job began, and ended without a result of its own."""

    cause: str


class NotStarted(_Tagged):
    """None of the job's own code ran, so it can safely be sent again."""

    cause: str
    file_differs: bool = False  # from what the loader found
    delay: float = 1  # seconds to wait before that


Result = Loaded | Outcome | Fired | Slots | Done | Died | NotStarted

_GIVES = {Load: Loaded, Callback: Done, Watch: Fired, NextSlot: Slots, SlotsBetween: Slots, ManualSlot: Slots}
_ENDINGS = (TaskState.SUCCESS, TaskState.FAILED, TaskState.SKIPPED, TaskState.UP_FOR_RESCHEDULE, TaskState.DEFERRED)


def fits(work: Work, result: Result) -> bool:
    """Whether the work can end so. A result comes from a process that has run users' code."""
    if isinstance(result, Outcome):
        return isinstance(work, Launch) and result.state in _ENDINGS
    return type(result) in (Died, NotStarted, _GIVES.get(type(work)))
