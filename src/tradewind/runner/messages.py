"""What the supervisor says to its scheduler above, and to its processes below."""

import sys

from msgspec import Raw, Struct

from tradewind.model.errors import ConflictError, NotFoundError
from tradewind.model.jobs import Job, LoadError, Outcome, Result
from tradewind.model.reads import Reads
from tradewind.model.requests import Mask, SiteRequest, WhyStopped
from tradewind.model.states import TaskState

BIND_NOW = "LD_BIND_NOW"  # for that command alone. Otherwise each fork would look up the C functions that it calls
WARM_COMMAND = [sys.executable, "-P", "-m", "tradewind.runner.warm"]

REFUSALS = {kind.__name__: kind for kind in (NotFoundError, ConflictError)}  # any other is a plain UserError


class _Message(Struct, tag=True, array_like=True):
    pass


# From the scheduler.


class Attach(_Message):
    """Become this scheduler's supervisor, and run jobs in its environment from now on."""

    key: str
    generation: int
    environment: dict[bytes, bytes]
    folder: str
    log_folder: str
    import_timeout: float
    kill_grace: float
    overtime: float
    fresh_interpreter: bool
    echo: bool = False


class Orders(_Message):
    jobs: list[Job] = []
    stops: list[tuple[str, TaskState | None]] = []
    committed: list[str] = []  # jobs whose results it can forget
    leases: list[tuple[str, float, float]] = []  # when to stop a job and when to kill it, by `time.monotonic`
    permit: float | None = None  # when to pause all tasks, unless another has come: a standby elsewhere may lead


class Abandon(_Message):
    """From a standby: the leader is on another host, so it will give these jobs up."""

    key: str


class Reply(_Message):
    number: int
    value: Raw = Raw(b"\xc0")  # nil
    refusal: tuple[str, str] | None = None  # a key of REFUSALS, and the message


FromScheduler = Attach | Orders | Abandon | Reply


# To the scheduler.


class Welcome(_Message):
    """A job that was sent to this same worker and is not among `jobs` never reached it."""

    worker: str
    jobs: list[str]
    predecessors: tuple[str, ...] = ()  # the workers that crashed in its folder, whose tasks are certain to be dead


class Report(_Message):
    job_id: str
    result: Result
    interrupted: bool = False  # by a signal, so its process may have left others behind


class Question(_Message):
    number: int
    job_id: str | None
    request: SiteRequest


class Printed(_Message):
    job_id: str
    text: str


ToScheduler = Welcome | Report | Question | Printed


# To a process.


class Fork(_Message):
    """Comes with two descriptors for each child: its channel, and where its output goes."""

    tokens: list[str]
    fresh: bool = False
    sudo: str | None = None


class Preload(_Message):
    libraries: tuple[str, ...]


class Evaluate(_Message):
    path: str


class Perform(_Message):
    job: Job


class Cancel(_Message):
    job_id: str
    for_good: bool  # and not just until the next scheduler starts it again


class Reap(_Message):
    """A child seems to have died: say how, soon."""


class Retire(_Message):
    """Exit when the last child has."""


ToProcess = Fork | Preload | Evaluate | Perform | Cancel | Reap | Retire


# From a process.


class Children(_Message):
    born: dict[str, int]  # token: pid
    exited: dict[str, int]  # token: status, which is negative for a signal


class Preloaded(_Message):
    unsafe: str | None  # the library that made the process unfit to be forked


class Evaluated(_Message):
    digest: str
    reads: Reads
    seconds: float
    shareable: bool
    error: LoadError | None


class Hold(_Message):
    """The task's result, to stand if its process dies or hangs in a callback or a thread."""

    outcome: Outcome


FromProcess = Children | Preloaded | Evaluated | Hold | Report


class Ask(_Message):
    """Sent over a connection of its own, so that any thread or child of a job can ask."""

    token: str
    request: SiteRequest | Mask | WhyStopped
