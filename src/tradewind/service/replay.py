"""What a past attempt was given, from this site's store or from another site's API."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, NamedTuple
from urllib.parse import quote

import msgspec
from msgspec.structs import replace

from tradewind.model import requests as ask
from tradewind.model.errors import UserError
from tradewind.model.jobs import Launch
from tradewind.model.records import Payload, Run, TaskInstance
from tradewind.model.states import RunState, TaskState
from tradewind.service import lookup, requests
from tradewind.store import tasks, xcoms
from tradewind.store.database import Db, Store

History = ask.GetXComs | ask.GetItem | ask.FindRuns | ask.FindTasks | ask.FindAssetEvents

_PATIENCE = 60


class Attempt(NamedTuple):
    launch: Launch
    ask: Callable[[ask.Request[Any]], Any]  # answers its questions about `History`


def launch_of(db: Db, run: Run, task_id: str, map_index: int, try_number: int | None) -> Launch:
    """A try, by default the latest, as it stood when it began."""
    task = lookup.instance(db, run, task_id, map_index)
    if not task.try_number:
        raise UserError(f"Task {task_id!r} never ran in {run.run_id!r}. `tradewind tasks test` runs it regardless.")
    number = try_number or task.try_number
    if number > task.try_number:
        raise lookup.no_try(task, number)
    past = next((each for each in tasks.past_tries(db, task) if each.try_number == number), task)
    begun = TaskInstance(run=run.pk, task_id=task_id, map_index=map_index, state=TaskState.RUNNING, pool=past.pool)
    begun.try_number, begun.max_tries = number, past.max_tries
    begun.start_date = datetime.now(UTC)  # timeouts count from it
    lengths = Counter[str]()
    for each in tasks.of_run(db, run.pk):
        if each.state is TaskState.SUCCESS and each.map_length is not None:
            lengths[each.task_id] += each.map_length
    return Launch(replace(run, state=RunState.RUNNING, end_date=None), begun, dict(lengths))


def read(db: Db, request: ask.Request[Any], asker: TaskInstance) -> Any:
    """Values come whole, as a chunk's name does not say whose it is, and so who may read it."""
    found = requests.answer(db, request, asker)
    if isinstance(request, ask.GetXComs):
        return [replace(each, value=Payload(xcoms.text_of(db, each.value))) for each in found]
    if isinstance(request, ask.FindTasks):
        return [replace(each, deferral=None, launch=None) for each in found]
    return found


def from_store(store: Store, run: Run, task_id: str, map_index: int, try_number: int | None) -> Attempt:
    with store.read() as db:
        launch = launch_of(db, run, task_id, map_index, try_number)
    return Attempt(launch, lambda request: requests.answer_alone(store, request, launch.task))


@contextmanager
def from_server(
    url: str, token: str, dag_id: str, run_id: str, task_id: str, map_index: int, try_number: int | None
) -> Iterator[Attempt]:
    import httpx2

    logging.getLogger("httpx2").setLevel(logging.WARNING)  # or each question shows among the task's output
    if not url.startswith(("http://", "https://")):
        raise UserError(f"{url!r} is not a site's address. Write it like https://tradewind.example.com.")
    if not (token.isascii() and token.isprintable()):
        raise UserError("The token has characters that no token has. Copy it again.")
    names = (quote(name, safe="") for name in (dag_id, run_id, task_id))
    address = url.rstrip("/") + "/api/v2/dags/{}/dagRuns/{}/replay/{}".format(*names)

    def get(kind: Any, **query: Any) -> Any:
        try:
            reply = client.get(address, params={"map_index": map_index, **query})
            if reply.is_success:
                return msgspec.json.decode(reply.content, type=kind)
            raise UserError(f"{url} answered {reply.status_code}: {reply.json()['detail']}")
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise UserError(f"{url} cannot be reached: {error}") from None
        except (ValueError, KeyError):
            raise UserError(f"{url} answered {reply.status_code}, and not as Tradewind does. Check it.") from None

    def answer(request: ask.Request[Any]) -> Any:
        return get(ask.reply_type(type(request)), question=msgspec.json.encode(request).decode())

    with httpx2.Client(headers={"Authorization": f"Bearer {token}"}, timeout=_PATIENCE) as client:
        yield Attempt(get(Launch, **({"try_number": try_number} if try_number else {})), answer)
