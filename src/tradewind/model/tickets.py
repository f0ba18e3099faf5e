"""What passes between the site and a remote worker. Any of it may arrive twice."""

from datetime import datetime

from msgspec import Struct

from tradewind.model.jobs import Job, Result
from tradewind.model.requests import SiteRequest
from tradewind.model.states import TaskState

TICKET_VARIABLE = "TRADEWIND_TICKET"  # gives `tradewind run-ticket` its ticket, as JSON


class Ticket(Struct, frozen=True):
    """All that an executor carries. Whoever claims it first runs the launch."""

    launch: str
    token: str  # good for this launch alone, until it ends
    api: str


class Standing(Struct, kw_only=True):
    """Where a remote launch has got to."""

    id: str
    executor: str
    lease: float  # for how many seconds its worker may be silent
    worker: str | None = None  # who has claimed it
    claimed_at: datetime | None = None
    beats: int = 0
    log: str
    log_start: int = 0  # what the earlier launches of the same try wrote
    result: str | None = None  # encrypted, as a deferral may hold a password


class Update(Struct, omit_defaults=True):
    """A worker's word on one launch. It is always a heartbeat too."""

    token: str
    claim: bool = False
    offset: int = 0  # of `log`, in all that the launch has written
    log: bytes = b""
    result: Result | None = None  # comes with the last of the log


class Updates(Struct):
    worker: str
    updates: list[Update]


class Verdict(Struct, omit_defaults=True):
    """The answer to an update."""

    lease: float = 0  # for how many seconds after the update was sent the task may run; 0 once it is over
    job: Job | None = None  # for a claim
    logged: int = 0  # the offset from which to go on
    stop: TaskState | None = None  # what the task has been made meanwhile
    refusal: str | None = None


class Inquiry(Struct):
    token: str
    request: SiteRequest
    own: bool  # the task asks, and not a DAG file that is being evaluated for it
