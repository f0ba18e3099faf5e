"""Stand-ins for the supervisor and for remote workers, and their own record of what they ran."""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from random import Random

from msgspec import msgpack

from reliability.simulation.clock import Clock
from tradewind.executors.remote import Delivery
from tradewind.model.jobs import Died, Job, Launch, NotStarted, Result, Watch
from tradewind.model.tickets import Ticket, Update, Updates, Verdict
from tradewind.runner.messages import Orders, Report, ToScheduler, Welcome
from tradewind.service import workers
from tradewind.store.database import Store

REMOTE = "CeleryExecutor"
_ORDERS = msgpack.Decoder(Orders)


class Violation(BaseException):
    """Not an `Exception`, which the scheduler would outlive."""


def require(condition: object, invariant: str, what: str, *evidence: object) -> None:
    if not condition:
        raise Violation(f"{invariant}: {what}", *evidence)


class Ledger:
    def __init__(self, seen: Counter[str]) -> None:
        self.alive: dict[str, Launch] = {}
        self.results: dict[str, Result] = {}
        self.safe: set[str] = set()  # results that no crash has had the chance to destroy
        self.turns: dict[tuple[int, str, int], set[object]] = defaultdict(set)
        self._begun: set[str] = set()
        self._seen = seen

    def begin(self, job: Job) -> None:
        task = job.work.task
        key = (task.run, task.task_id, task.map_index)
        require(job.id not in self._begun, "once", "a launch starts twice", task)
        require(_turn(job.work) not in self.turns[key], "once", "an attempt starts twice", task)
        others = ((each.task.run, each.task.task_id, each.task.map_index) for each in self.alive.values())
        require(key not in others, "once", "an instance has two processes", task)
        self._begun.add(job.id)
        self.turns[key].add(_turn(job.work))
        self.alive[job.id] = job.work
        self._seen["launches"] += 1

    def end(self, job_id: str, result: Result | None) -> None:
        """Without a result, it has vanished with its host."""
        if (launch := self.alive.pop(job_id, None)) and result:
            self.results[job_id] = result
            if isinstance(result, NotStarted):
                self.turns[launch.task.run, launch.task.task_id, launch.task.map_index].discard(_turn(launch))


def _turn(launch: Launch) -> object:
    """Tells apart an instance's launches: its tries, and the pokes and resumptions within each."""
    return launch.task.try_number, launch.task.reschedules, launch.task.deferral and launch.task.deferral.id


class Supervisor:
    """Keeps to the real one's protocol, at the far end of a stream that may stall or break."""

    def __init__(self, ledger: Ledger) -> None:
        self.jobs: dict[str, Job] = {}
        self.stopped: set[str] = set()
        self.down: deque[Orders] = deque()
        self.up: deque[ToScheduler] = deque()
        self.receive: Callable[[ToScheduler | None], None] | None = None
        self._ledger = ledger
        self._results: dict[str, Result] = {}
        self._life = 0

    def connect(self, _generation: int, receive: Callable[[ToScheduler | None], None]) -> None:
        self.receive = receive
        self.up.append(Welcome(f"host/{self._life}", [*self.jobs, *self._results], f"host/{self._life - 1}"))
        self.up.extend(Report(*each) for each in self._results.items())

    def send(self, orders: Orders) -> None:
        if self.receive:
            self.down.append(_ORDERS.decode(msgpack.encode(orders)))

    def obey(self, orders: Orders) -> None:
        for job_id in orders.committed:
            self._results.pop(job_id, None)
        for job in orders.jobs:
            if job.id not in self.jobs and job.id not in self._results:
                self.jobs[job.id] = job
                if isinstance(job.work, Launch):
                    self._ledger.begin(job)
        for job_id in sorted({job_id for job_id, _ in orders.stops} & self.jobs.keys()):
            self.stopped.add(job_id)
            if isinstance(self.jobs[job_id].work, Watch):
                self.end(job_id, Died("cancelled"))

    def end(self, job_id: str, result: Result) -> None:
        del self.jobs[job_id]
        self._results[job_id] = result
        self._ledger.end(job_id, result)
        self._ledger.safe.add(job_id)
        if self.receive:
            self.up.append(Report(job_id, result))

    def disconnect(self) -> None:
        """What is on its way is lost. Triggers are stopped, for the next scheduler to start again."""
        self.down.clear()
        self.up.clear()
        self.jobs = {job_id: job for job_id, job in self.jobs.items() if not isinstance(job.work, Watch)}
        receive, self.receive = self.receive, None
        if receive:
            receive(None)

    def crash(self) -> None:
        self.disconnect()
        for job_id in self.jobs:
            self._ledger.end(job_id, None)
        self._ledger.safe -= self._results.keys()
        self.jobs, self._results = {}, {}
        self._life += 1


@dataclass
class _Claim:
    ticket: Ticket
    worker: str
    job: Job | None = None  # once the claim has been answered
    until: float = 0
    result: Result | None = None


class Workers:
    """A broker and its workers, who call the real worker API. To the scheduler it is the fleet and its one courier."""

    api_fault, api_missed, eager = None, -math.inf, True

    def __init__(self, store: Store, clock: Clock, ledger: Ledger, seen: Counter[str]) -> None:
        self.couriers = {REMOTE: self}
        self.tidings: list[object] = []
        self.tickets: list[Ticket] = []
        self.claims: list[_Claim] = []
        self._store, self._clock, self._ledger, self._seen = store, clock, ledger, seen
        self._numbers = count()

    def is_remote(self, executor: str | None) -> bool:
        return executor == REMOTE

    def deliver(self, delivery: Delivery) -> None:
        self.tickets.append(delivery.ticket)

    def _nothing(self, *_: object) -> None:
        """It has no connections to keep or to test."""

    start = forget = probe = _nothing

    def enforce_leases(self) -> None:
        for claim in self.claims:
            if claim.job and not claim.result and self._clock.time() >= claim.until:
                self._end(claim, Died("Its lease ran out."))

    def work(self, random: Random, trouble: float, result_of: Callable[[Job], Result | None]) -> None:
        def befalls(fault: str) -> bool:
            happens = random.random() < trouble
            self._seen[f"fault {fault}"] += happens
            return happens

        tickets, self.tickets = self.tickets, []
        for ticket in tickets:
            if (late := befalls("late ticket")) or befalls("doubled ticket"):
                self.tickets.append(ticket)
            if not late and not befalls("lost ticket"):
                self.claims.append(_Claim(ticket, f"worker/{next(self._numbers)}"))
        for claim in list(self.claims):
            if claim.job and not claim.result and (result := result_of(claim.job)):
                self._end(claim, result)
            if claim.job and befalls("dead worker"):
                self._ledger.end(claim.job.id, None)
                self.claims.remove(claim)
            elif not befalls("lost call"):
                update = Update(claim.ticket.token, claim=not claim.job, result=claim.result)
                (verdict,) = workers.exchange(self._store, Updates(claim.worker, [update]))
                if claim.result and not verdict.refusal:
                    self._ledger.safe.add(claim.job.id)
                if not befalls("lost answer"):
                    self._heed(claim, verdict)

    def _heed(self, claim: _Claim, verdict: Verdict) -> None:
        claim.until = self._clock.time() + verdict.lease
        if not verdict.lease:
            require(claim.result or not claim.job, "limits", "a launch is given up within its lease", claim.job)
            self.claims.remove(claim)
        elif verdict.job:
            claim.job = verdict.job
            self._ledger.begin(claim.job)

    def _end(self, claim: _Claim, result: Result) -> None:
        claim.result = result
        self._ledger.end(claim.job.id, result)
