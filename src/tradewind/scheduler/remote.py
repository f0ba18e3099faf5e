"""Following the launches that are queued for remote workers, or run on them."""

import time
from collections import deque
from dataclasses import dataclass, field

from msgspec.structs import replace

from tradewind.engine.decisions import Start
from tradewind.engine.engine import Engine
from tradewind.executors.remote import Delivery, portable_path
from tradewind.model.errors import UserError
from tradewind.model.jobs import Died, Job, NotStarted, Result
from tradewind.model.naming import log_name
from tradewind.model.states import TaskState
from tradewind.model.tickets import Standing, Ticket
from tradewind.runner.messages import Report
from tradewind.runner.output import LogFile
from tradewind.scheduler.fleet import Fleet, Tiding
from tradewind.service import workers
from tradewind.service.log_archive import archive_of
from tradewind.store import launches
from tradewind.store.database import Db

_LONGEST_GAP = 300  # between two deliveries of one ticket, in seconds
_AFTER_A_FAULT = 2
_PATIENCE = 12  # leases for which a task waits for the web server, or for a worker to be given its DAG file


@dataclass(slots=True)
class _Out:
    standing: Standing
    heard: float = field(default_factory=time.monotonic)  # by our own clock, which need not agree with anyone's
    due: float = 0  # when to deliver its ticket
    reason: str = ""  # why it waits


class RemoteLaunches:
    """Part of the scheduler's memory. A new one gives every worker a whole lease in which to call."""

    def __init__(self, db: Db, engine: Engine, fleet: Fleet) -> None:
        self.out = {standing.id: _Out(standing) for standing in launches.find(db)}
        self.changed: set[str] = set()  # to be looked at in the next step
        self._store = db.store
        self._engine = engine
        self._fleet = fleet
        self._lease = db.store.settings.worker_lease
        self._reviewing = bool(self.out)
        self._expecting = False
        self._to_deliver: list[str] = []
        self._ended: list[tuple[Standing, Result]] = []
        self._recent: deque[Standing] = deque(maxlen=1000)  # ended, with no cause from their executor
        self._lacking: dict[str, tuple[float, float]] = {}  # by log: when its file was first and last found wanting
        engine.set_remote(fleet.is_remote)
        for name, courier in fleet.couriers.items():
            courier.start([launch for launch, out in self.out.items() if out.standing.executor == name])

    def review(self) -> None:
        """Have the next step look for lost workers and lost tickets."""
        self._reviewing = bool(self.out)

    def expect_results(self) -> None:
        self._expecting = bool(self.out)

    def queue(self, starts: list[Start]) -> None:
        """Take on those that are for remote workers, as soon as the engine has decided on them."""
        for start in starts:
            if (task := start.work.task).state is not TaskState.QUEUED:
                continue
            executor, log = self._store.settings.executors.get(start.spec.executor, ""), log_name(task, task.try_number)
            self.out[start.job_id] = _Out(Standing(id=start.job_id, executor=executor, lease=self._lease, log=log))
            if not (courier := self._fleet.couriers.get(executor)):
                self.changed.add(start.job_id)
            elif courier.eager and not task.mid_try:  # or its log is fetched from the archive before the claim
                self._deliver(start.job_id)
            else:
                self._to_deliver.append(start.job_id)

    def save(self, db: Db, queued: list[Job]) -> None:
        """Store the launches that this step has queued, and remove those that it has seen end."""
        if self._ended:
            launches.remove(db, [standing.id for standing, _ in self._ended])
        for job in queued:
            job.code.path = portable_path(self._store.settings, job.code.path)
        if queued:
            launches.add(db, [(self.out[job.id].standing, job) for job in queued])

    def collect(self, db: Db) -> list[Report]:
        """Tell the engine of claims, and return how launches have ended. It takes the site's lock, as claims do."""
        tidings = self._fleet.tidings
        if not (self.changed or self._expecting or self._reviewing or tidings):
            return []
        now, wanted = time.monotonic(), self.changed.union(tiding.launch for tiding in tidings)
        standings = launches.find(db) if self._reviewing else launches.ended(db) + launches.find(db, wanted)
        distinct = {standing.id: standing for standing in standings}
        results = {launch: result for launch, each in distinct.items() if (result := self._look_at(each, now))}
        self._recent.extend(self.out[launch].standing for launch in results)
        for tiding in tidings:
            if tiding.kind == "postscript":
                self._add_postscript(tiding)
            elif tiding.launch in self.out and tiding.launch not in results and (result := self._heed(tiding, now)):
                results[tiding.launch] = result
        self.changed, self._expecting, self._reviewing = set(), False, False
        self._ended += [(self.out.pop(launch).standing, result) for launch, result in results.items()]
        return [Report(launch, result) for launch, result in results.items()]

    def committed(self) -> None:
        self._fleet.tidings.clear()
        for launch in self._to_deliver:
            self._deliver(launch)
        for standing, result in self._ended:
            if courier := self._fleet.couriers.get(standing.executor):
                courier.forget(standing.id, result)
            if isinstance(result, Died) and (archive := archive_of(self._store)):
                archive.keep(standing.log)
        self._to_deliver, self._ended = [], []

    def _deliver(self, launch: str) -> None:
        if (out := self.out.get(launch)) and (queued := self._engine.queued(launch)):
            run, task, spec = queued
            now = time.monotonic()
            out.due = now + min(max(self._lease / 3, now - out.heard), _LONGEST_GAP)
            ticket = Ticket(launch, workers.token_for(self._store, launch), self._store.settings.worker_api)
            self._fleet.couriers[out.standing.executor].deliver(Delivery(ticket, replace(run), replace(task), spec))

    def _look_at(self, standing: Standing, now: float) -> Result | None:
        out = self.out.setdefault(standing.id, _Out(standing))
        if standing.beats != out.standing.beats:
            out.heard = now
        out.standing = standing
        if standing.worker and standing.claimed_at:
            self._engine.job_claimed(standing.id, standing.worker, standing.claimed_at)
        if standing.result:
            return self._stored(standing, standing.result, now)
        if now - out.heard > min(_AFTER_A_FAULT, standing.lease / 4):
            self._fleet.probe()
        return self._if_lost(out, now) if standing.worker else self._unclaimed(out, now)

    def _if_lost(self, out: _Out, now: float) -> Died | None:
        """By then a worker that was only cut off has killed its task."""
        lease, silence = out.standing.lease, now - out.heard
        if min(silence, now - self._fleet.api_missed) <= lease and silence <= _PATIENCE * lease:
            return None
        host = (out.standing.worker or "").partition("/")[0]
        return self._died(out.standing, f"Its worker on {host} has not been heard from for {silence:.0f} s.")

    def _unclaimed(self, out: _Out, now: float) -> Result | None:
        standing, fault = out.standing, self._fleet.api_fault
        if not (queued := self._engine.queued(standing.id)):
            return NotStarted("It was stopped before it began.")
        if not standing.executor:
            listed = self._store.settings.get("core", "executor")
            return self._died(
                standing, f"It asks for the executor {queued[2].executor!r}. Add that to [core] executor: {listed}."
            )
        if standing.executor not in self._fleet.couriers:
            return NotStarted(f"It was queued for {standing.executor}, which is no longer in use.")
        if now >= out.due:
            self._to_deliver.append(standing.id)
        if (reason := " ".join(filter(None, (out.reason, fault)))) != (queued[1].error or ""):
            self._engine.job_waits(standing.id, reason)
        return None

    def _heed(self, tiding: Tiding, now: float) -> Died | None:
        out = self.out[tiding.launch]
        if tiding.kind == "died" or (tiding.kind == "failed" and not out.standing.worker):
            return self._died(out.standing, tiding.text)
        if tiding.kind == "unsent":
            out.due = now + _AFTER_A_FAULT
        if not out.standing.worker and tiding.text != out.reason:
            out.reason = tiding.text
            self._engine.job_waits(tiding.launch, tiding.text)
            self._note(out.standing, tiding.text, "WARNING")
        return None

    def _add_postscript(self, tiding: Tiding) -> None:
        if standing := next((each for each in self._recent if each.id == tiding.launch), None):
            self._recent.remove(standing)
            self._note(standing, tiding.text, "WARNING")
            if archive := archive_of(self._store):
                archive.keep(standing.log)

    def _stored(self, standing: Standing, sealed: str, now: float) -> Result:
        try:
            result = workers.result_of(self._store, sealed)
        except UserError as error:
            return self._died(standing, str(error))
        if not (isinstance(result, NotStarted) and result.file_differs):
            return result
        # The file may be on its way, as from git-sync, or be on another worker.
        patience = _PATIENCE * standing.lease
        self._lacking = {log: times for log, times in self._lacking.items() if now - times[1] < patience}
        since = self._lacking.pop(standing.log, (now, now))[0]
        if now - since > patience:
            return self._died(standing, f"It could not be started in {now - since:.0f} s. {result.cause}")
        self._lacking[standing.log] = (since, now)
        return replace(result, delay=min(1 + (now - since) / 2, standing.lease))

    def _died(self, standing: Standing, cause: str) -> Died:
        self._note(standing, cause, "ERROR")
        return Died(cause)

    def _note(self, standing: Standing, text: str, level: str) -> None:
        LogFile.add_note(str(self._store.settings.log_folder / standing.log), text, level)
