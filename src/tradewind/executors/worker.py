"""A remote worker: it claims tickets, and stands in for the scheduler towards a supervisor of its own."""

import asyncio
import logging
import math
import secrets
import shutil
import socket
import tempfile
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import uvloop
from msgspec import msgpack
from msgspec.structs import replace

from tradewind.executors.line import Line, NoAnswerError, RefusedError
from tradewind.executors.local import LocalExecutor
from tradewind.executors.remote import own_path
from tradewind.model.jobs import Died, Job, NotStarted, Result
from tradewind.model.tickets import Inquiry, Ticket, Update, Updates, Verdict
from tradewind.runner.messages import Orders, Printed, Question, Reply, Report, ToScheduler, Welcome
from tradewind.runner.output import LogFile
from tradewind.settings import Settings

log = logging.getLogger(__name__)

_VERDICTS, _REPLY = msgpack.Decoder(list[Verdict]), msgpack.Decoder(Reply)
_LOG_BYTES = 512 * 1024  # in one call
_RESULTS = 8  # in one call
_UPDATE_TIMEOUT, _INQUIRY_TIMEOUT = 5, 90
_PAUSE = 0.5  # between calls that get no answer
_CLAIM_PATIENCE = 120
_MARGIN = 1.0  # by which a task is dead before its lease ends


@dataclass(eq=False, slots=True)
class _Launch:
    ticket: Ticket
    done: Future[bool]
    since: float = field(default_factory=time.monotonic)
    due: float = 0  # when to send its next update
    log: Path | None = None  # set once it is claimed
    logged: int = 0
    result: Result | None = None


class Worker:
    """Its methods can be called from any thread. The work is done on an event loop of its own."""

    def __init__(self, settings: Settings, api: str, *, echo: bool = False) -> None:
        self._settings = settings
        self._name = f"{socket.gethostname()}/{secrets.token_hex(8)}"
        self._updates = Line(settings, api, _UPDATE_TIMEOUT)
        self._inquiries = Line(settings, api, _INQUIRY_TIMEOUT, connections=8)
        self._folder = Path(tempfile.mkdtemp(prefix="tradewind-worker-"))
        self._executor = LocalExecutor(settings, self._folder, private=True, echo=echo)
        self._connected = False
        self._launches: dict[str, _Launch] = {}
        self._orphans: list[_Launch] = []  # of a supervisor that has died
        self._taken: list[str] = []  # results that the supervisor may forget
        self._asking: set[asyncio.Task[None]] = set()
        self._stopping = self._cut_off = False
        self._news = asyncio.Event()
        self._loop = uvloop.new_event_loop()
        self._talking = self._loop.create_task(self._talk())
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def run(self, ticket: Ticket) -> bool:
        """Returns once its result is stored or its claim is refused, or with False if the site could not be told."""
        done = Future[bool]()
        self._loop.call_soon_threadsafe(self._take, _Launch(ticket, done))
        return done.result()

    def stop_tasks(self) -> None:
        """Stop those that run, and tell the site if it can be reached."""
        self._loop.call_soon_threadsafe(self._stop)

    def close(self) -> None:
        async def finish() -> None:
            self._talking.cancel()
            self._executor.close()
            self._updates.close()
            self._inquiries.close()

        asyncio.run_coroutine_threadsafe(finish(), self._loop).result()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _take(self, launch: _Launch) -> None:
        if self._stopping or self._launches.setdefault(launch.ticket.launch, launch) is not launch:
            launch.done.set_result(True)
        self._news.set()

    def _stop(self) -> None:
        self._stopping = True
        self._send(Orders(stops=[(job_id, None) for job_id in self._launches]))

    def _let_go(self, launch: _Launch, *, told: bool) -> None:
        del self._launches[launch.ticket.launch]
        if launch.log:
            launch.log.unlink(missing_ok=True)
        launch.done.set_result(told)

    # Towards the site.

    async def _talk(self) -> None:
        """One call at a time, so all that happens during one shares the next, and its commit."""
        self._send(Orders())  # the supervisor starts while the first claim is made
        while True:
            self._news.clear()
            if batch := self._due():
                try:
                    await self._exchange(batch)
                except Exception as error:
                    self._unanswered(error)
                    await asyncio.sleep(_PAUSE)
            else:
                beat = self._loop.call_later(0.1, self._news.set) if self._launches else None
                await self._news.wait()
                if beat:
                    beat.cancel()

    def _due(self) -> dict[_Launch, Update]:
        now, room, results, batch = time.monotonic(), _LOG_BYTES, _RESULTS, {}
        # Those that have sent least go first, so that one flood of output holds up no other log.
        for launch in sorted((each for each in self._launches.values() if each.due <= now), key=lambda it: it.logged):
            update = batch[launch] = Update(launch.ticket.token, launch.log is None, launch.logged)
            if launch.log:
                with suppress(FileNotFoundError), launch.log.open("rb") as file:
                    file.seek(launch.logged)
                    update.log = file.read(room)
                room -= len(update.log)
            if room and results and launch.result:
                update.result, results = launch.result, results - 1
        return batch

    async def _exchange(self, batch: dict[_Launch, Update]) -> None:
        body, sent_at = msgpack.encode(Updates(self._name, list(batch.values()))), time.monotonic()
        try:
            answer = await self._updates.call("updates", body)
        except RefusedError as error:
            if len(batch) == 1:
                self._refused(next(iter(batch)), error)
            else:  # to find the one that it is about
                for launch, update in batch.items():
                    await self._exchange({launch: update})
            return
        if self._cut_off:
            self._cut_off = False
            log.info("The worker API answers again.")
        orders, self._taken = Orders(committed=self._taken), []
        for (launch, update), verdict in zip(batch.items(), _VERDICTS.decode(answer), strict=True):
            behind = verdict.logged != update.offset or bool(launch.result)
            launch.logged = verdict.logged
            launch.due = 0 if behind and (launch.result or _unsent(launch) > _LOG_BYTES) else math.floor(sent_at) + 1
            self._obey(launch, verdict, sent_at, orders)
        if orders.jobs or orders.stops or orders.leases or orders.committed:
            self._send(orders)

    def _obey(self, launch: _Launch, verdict: Verdict, sent_at: float, orders: Orders) -> None:
        job_id = launch.ticket.launch
        if not verdict.lease and (launch.result or not launch.log):
            log.debug("Done with launch %s. %s", job_id, verdict.refusal or "")
            self._let_go(launch, told=True)
        elif not verdict.lease:
            orders.stops.append((job_id, None))
        else:
            if verdict.job and (job := self._begin(launch, verdict.job)):
                orders.jobs.append(job)
            if verdict.stop or self._stopping:
                orders.stops.append((job_id, verdict.stop))
            if not launch.result:
                end = sent_at + verdict.lease - _MARGIN
                orders.leases.append((job_id, end - min(self._settings.kill_grace, verdict.lease / 5), end))

    def _refused(self, launch: _Launch, error: RefusedError) -> None:
        if error.status == 413 and launch.result and not isinstance(launch.result, Died):
            self._ended(launch, Died(f"Its result is too large to send. {error}"), note=True)
        elif error.status != 401:
            raise error
        elif launch.log and not launch.result:
            launch.due = time.monotonic() + 1
            self._send(Orders(stops=[(launch.ticket.launch, None)]))
        else:
            log.error("The token of launch %s is refused. %s", launch.ticket.launch, error)
            self._let_go(launch, told=False)

    def _unanswered(self, error: Exception) -> None:
        """A result is kept for as long as it takes. A ticket is not: the scheduler sends it again."""
        if not self._cut_off:
            self._cut_off = True
            expected = isinstance(error, NoAnswerError | RefusedError)
            log.warning("%s. Trying again until it works.", error, exc_info=not expected)
        for launch in list(self._launches.values()):
            unclaimed = launch.log is None
            if (unclaimed and time.monotonic() - launch.since > _CLAIM_PATIENCE) or (
                self._stopping and (unclaimed or launch.result)
            ):
                self._let_go(launch, told=False)

    async def _ask(self, question: Question) -> None:
        """A file that is being evaluated serves several launches, and asks with the token of any."""
        reply = Reply(0, refusal=("ConflictError", "The task's launch is over, so the site no longer answers it."))
        passed: set[_Launch] = set()
        while launch := next((each for each in self._askers(question) if each not in passed), None):
            body = msgpack.encode(Inquiry(launch.ticket.token, question.request, question.job_id is not None))
            try:
                answer = await self._inquiries.call("inquiries", body)
            except NoAnswerError:
                await asyncio.sleep(_PAUSE)
            except RefusedError as error:
                reply.refusal = ("", str(error))
                passed.add(launch)
            else:
                reply = _REPLY.decode(answer)
                break
        self._send(replace(reply, number=question.number))

    def _askers(self, question: Question) -> list[_Launch]:
        running = {job_id: each for job_id, each in self._launches.items() if each.log and not each.result}
        return [each for job_id, each in running.items() if question.job_id in (None, job_id)]

    # Towards the supervisor.

    def _begin(self, launch: _Launch, job: Job) -> Job | None:
        job.log, job.code.path = f"{job.id}.log", own_path(self._settings, job.code.path)
        launch.log = self._folder / "logs" / job.log
        if Path(job.code.path).exists():
            return job
        cause = f"there is no {job.code.path}. Copy the DAG files there, or correct its [core] dags_folder."
        self._ended(launch, NotStarted(cause, file_differs=True), note=True)
        return None

    def _ended(self, launch: _Launch, result: Result, *, note: bool = False) -> None:
        if isinstance(result, NotStarted) and result.file_differs:
            result.cause = f"On the worker {socket.gethostname()}, {result.cause}"
        if note and isinstance(result, Died | NotStarted):
            LogFile.add_note(str(launch.log), result.cause, "ERROR")
        launch.result, launch.due = result, 0
        self._news.set()

    def _send(self, message: Orders | Reply) -> None:
        if not self._connected:
            self._executor.connect(0, self._received)
            self._connected = True
        self._executor.send(message)

    def _received(self, message: ToScheduler | None) -> None:
        match message:
            case Report(job_id, result):
                self._ended(self._launches[job_id], result)
                self._taken.append(job_id)
            case Question():
                self._asking.add(asking := asyncio.create_task(self._ask(message)))
                asking.add_done_callback(self._asking.discard)
            case Printed(_, text):
                print(text, end="", flush=True)
            case Welcome():  # a new supervisor has killed what the last one left
                while self._orphans:
                    self._ended(self._orphans.pop(), Died("Its supervisor died while it ran."), note=True)
            case None:
                for asking in self._asking:
                    asking.cancel()
                self._connected = False
                self._orphans = [each for each in self._launches.values() if each.log and not each.result]
                if self._orphans:
                    self._send(Orders())


def _unsent(launch: _Launch) -> int:
    return launch.log.stat().st_size - launch.logged if launch.log and launch.logged else 0


class Workers:
    """This process's workers, one for each site that sends it tickets."""

    def __init__(self, settings: Settings, *, echo: bool = False) -> None:
        settings.check()
        self._settings = settings
        self._echo = echo
        self._lock = threading.Lock()
        self._workers: dict[str, Worker] = {}

    def run(self, ticket: Ticket) -> bool:
        settings = self._settings
        api = settings.worker_api if settings.get("core", "execution_api_server_url") else ticket.api
        with self._lock:
            if api not in self._workers:
                self._workers[api] = Worker(settings, api, echo=self._echo)
        return self._workers[api].run(ticket)

    def stop_tasks(self) -> None:
        for worker in list(self._workers.values()):
            worker.stop_tasks()

    def close(self) -> None:
        while self._workers:
            self._workers.popitem()[1].close()
