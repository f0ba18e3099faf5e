"""What an executor that runs tasks elsewhere has to do: carry a ticket to a worker, at least once."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Protocol

from tradewind.model.errors import UserError, missing_extra
from tradewind.model.jobs import Result
from tradewind.model.records import Run, TaskInstance
from tradewind.model.spec import TaskSpec
from tradewind.model.tickets import Ticket
from tradewind.settings import Settings

LOCAL = ("LocalExecutor", "SequentialExecutor")
# Each is in the module that is named after its extra.
EXTRAS = {"CeleryExecutor": "celery", "DaskExecutor": "dask", "KubernetesExecutor": "kubernetes"}

_PACKAGE = Path(__file__).parents[1]  # which has the example DAGs


@dataclass(frozen=True, slots=True)
class Delivery:
    ticket: Ticket
    run: Run
    task: TaskInstance
    spec: TaskSpec


class News(Protocol):
    """What an executor may tell the scheduler, from any thread. A worker's own result comes before any of it."""

    def waiting(self, launch: str, reason: str) -> None:
        """Why nobody has claimed it yet. It is shown, and written to the task's log."""

    def failed(self, launch: str, cause: str) -> None:
        """It cannot be started, which fails the try. This is ignored if it has been claimed."""

    def died(self, launch: str, cause: str) -> None:
        """Whatever was started for it is certain to be dead, which fails the try."""

    def postscript(self, launch: str, cause: str) -> None:
        """Why a launch that is over ended as it did, which its worker could not know. It is added to the log."""


class RemoteExecutor:
    """The methods are called in order on a thread of the executor's own, and may block for a few seconds."""

    # Whether tickets may leave while their launches are being committed. A claim waits for that commit, and is refused
    # if it failed, so this suits an executor for which a void ticket leaves nothing behind.
    eager = False

    def __init__(self, settings: Settings) -> None:
        """Check the settings and raise UserError, but connect to nothing."""
        self.settings = settings

    def start(self, news: News, launches: Collection[str]) -> None:
        """This scheduler now leads, and these are all the launches that are out. After an error it is called again."""
        self.news = news

    def deliver(self, delivery: Delivery) -> None:
        """Called again, ever less often, until the ticket is claimed. An error is shown as the reason for waiting."""
        raise NotImplementedError

    def forget(self, launch: str, result: Result) -> None:
        """The launch's end has been committed, so its ticket is void."""

    def close(self) -> None:
        """Leave running tasks alone: the next scheduler adopts them."""


def create_all(settings: Settings) -> dict[str, RemoteExecutor]:
    return {name: _create(name, settings) for name in set(settings.executors.values()).difference(LOCAL)}


def _create(name: str, settings: Settings) -> RemoteExecutor:
    if name not in EXTRAS:
        raise UserError(
            f"[core] executor names {name!r}. Give one of {', '.join([*LOCAL, *EXTRAS])}, or several with commas "
            "between, of which a task chooses one with executor=."
        )
    try:
        executor: RemoteExecutor = resolve_name(f"tradewind.executors.{EXTRAS[name]}:{name}")(settings)
    except ImportError as error:
        raise missing_extra(name, EXTRAS[name], error) from None
    return executor


def portable_path(settings: Settings, path: str) -> str:
    """A worker's DAG files may be in another place than the scheduler's."""
    for name, folder in _places(settings).items():
        if path.startswith(f"{folder}/"):
            return name + path.removeprefix(str(folder))
    return path


def own_path(settings: Settings, portable: str) -> str:
    name, _, rest = portable.partition("/")
    return f"{_places(settings)[name]}/{rest}" if name else portable


def _places(settings: Settings) -> dict[str, Path]:
    return {"dags": settings.dags_folder, "plugins": settings.plugins_folder, "tradewind": _PACKAGE}
