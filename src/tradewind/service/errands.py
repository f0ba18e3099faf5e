"""Running jobs for one command, under a supervisor of its own."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from msgspec import Raw, msgpack
from sqlalchemy.exc import OperationalError

from tradewind.executors.local import LocalExecutor
from tradewind.model.errors import UserError
from tradewind.model.jobs import Job, Result
from tradewind.runner.messages import Orders, Question, Reply, Report, ToScheduler
from tradewind.sdk.site import Backend
from tradewind.service.requests import answer_alone
from tradewind.store.database import Store


def reply_to(question: Question, answer: Callable[[], Any]) -> Reply:
    try:
        return Reply(question.number, Raw(msgpack.encode(answer())))
    except UserError as error:
        return Reply(question.number, refusal=(type(error).__name__, str(error)))
    except OperationalError:
        raise  # the database's trouble, which the asker waits out
    except Exception as error:  # one task's odd request must not stop the answers to all others
        cause = getattr(error, "orig", error)  # without the statement, whose parameters may be secrets
        return Reply(question.number, refusal=("", f"{type(question.request).__name__} failed: {cause!a}"))


class Errands:
    def __init__(self, answer: Backend, executor: LocalExecutor) -> None:
        self._answer = answer
        self._executor = executor
        self._reports: asyncio.Queue[Report | None] = asyncio.Queue()
        executor.connect(0, self._received)

    def send(self, jobs: list[Job]) -> None:
        self._executor.send(Orders(jobs))

    async def reports(self, patience: float) -> list[Report]:
        """Those that have come, after waiting up to `patience` seconds for the first."""
        try:
            arrived = [await asyncio.wait_for(self._reports.get(), patience)]
        except TimeoutError:
            return []
        while not self._reports.empty():
            arrived.append(self._reports.get_nowait())
        if None in arrived:
            raise UserError("The process that evaluates DAG files has died.")
        return [report for report in arrived if report]

    async def result(self, job: Job) -> Result:
        """Run one job, while no other is under way."""
        self.send([job])
        while not (reports := await self.reports(60)):
            pass
        return reports[0].result

    def _received(self, message: ToScheduler | None) -> None:
        if isinstance(message, Question):
            self._executor.send(reply_to(message, lambda: self._answer(message.request)))
        elif message is None or isinstance(message, Report):
            self._reports.put_nowait(message)


@asynccontextmanager
async def errands(store: Store, answer: Backend | None = None) -> AsyncIterator[Errands]:
    """What the jobs ask of the site is answered from `store`, unless there is another `answer`."""
    with TemporaryDirectory(prefix="tradewind-") as scratch:
        executor = LocalExecutor(store.settings, Path(scratch), private=True)
        try:
            yield Errands(answer or partial(answer_alone, store), executor)
        finally:
            executor.close()
