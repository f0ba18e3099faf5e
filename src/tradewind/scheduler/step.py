"""The scheduler's memory, and one step of it: under the site's lock, from what has happened to what to do."""

import secrets
import time
from collections.abc import Callable
from datetime import UTC, datetime
from itertools import count

from msgspec.structs import replace

from tradewind.engine.decisions import Decisions
from tradewind.engine.engine import Engine
from tradewind.engine.shared import Duty
from tradewind.loader.loader import Loader
from tradewind.model.errors import UserError
from tradewind.model.jobs import Died, Fired, Job, NotStarted, Outcome, Result
from tradewind.model.notices import (
    AssetsArrived,
    DagChanged,
    Notice,
    PoolsChanged,
    RescanWanted,
    RunChanged,
    ValueChanged,
)
from tradewind.model.records import TaskInstance
from tradewind.runner.messages import Orders, Report, Welcome
from tradewind.scheduler import commit
from tradewind.scheduler.fleet import Fleet
from tradewind.scheduler.orders import JobMaker, Outbox
from tradewind.scheduler.remote import RemoteLaunches
from tradewind.service.snapshot import Mirror
from tradewind.store.database import Db


class Memory:
    """A disposable copy of the store. If a commit fails, it is thrown away and a new one is built."""

    def __init__(self, db: Db, revision: int, parallelism: int, duty: Duty, supervisor: Welcome, fleet: Fleet) -> None:
        """`supervisor.jobs` has those that it is running now, or has a result for."""
        at_worker = set(supervisor.jobs)
        new_id = map(f"{secrets.token_hex(6)}-{{}}".format, count()).__next__
        self.engine = Engine(datetime.now(UTC), parallelism, new_id, duty)
        self.engine.set_worker(supervisor.worker)
        self.loader = Loader(db, new_id)
        self.outbox = Outbox(db, self.engine, at_worker)
        self.remote = RemoteLaunches(db, self.engine, fleet)
        self.rescan: Callable[[], None] = lambda: None
        self.notices: list[Notice] = []  # of its own writes, for the next step
        self._jobs = JobMaker(self.engine, self.loader, revision, db.store.settings.import_timeout)
        self._paths: dict[str, str] = {}  # of the jobs that are out
        Mirror(self.engine, db, revision).everything()
        db.notices[:] = [notice for notice in db.notices if isinstance(notice, RescanWanted)]

        out = self.engine.jobs_out()
        self._unwanted = at_worker - out.keys() - self.outbox.sent.keys()
        self._lost: list[Report] = []
        self.stranded: list[Report] = []  # launches that may run out of reach, until an earlier leader's permit lapses
        self._permits_lapse = time.monotonic() + db.store.settings.worker_lease
        for job_id, task in out.items():
            if task.launch != job_id or job_id in at_worker or job_id in self.remote.out:
                continue
            if task.worker == supervisor.worker:
                self._lost.append(Report(job_id, NotStarted("It never reached its supervisor.")))
            elif task.worker in supervisor.predecessors or not db.store.on_server:
                self._lost.append(Report(job_id, _LOST))
            else:
                self.stranded.append(Report(job_id, _out_of_reach(task)))

    def step(self, db: Db, revision: int, reports: list[Report]) -> tuple[Decisions, Orders]:
        """The orders may be sent once the transaction has been committed."""
        now, engine = datetime.now(UTC), self.engine
        engine.set_time(now)
        self._jobs.revision = revision
        if self.stranded and time.monotonic() > self._permits_lapse:
            self._lost, self.stranded = self._lost + self.stranded, []
        reports, self._lost = [*self._lost, *reports], []
        results = [each for each in reports if not self.loader.ended(each.job_id, each.result)]
        self.loader.save(db, now)
        if self.notices or db.notices:
            self._catch_up(db, revision, [*self.notices, *db.notices])
        db.notices.clear()
        for report in results + self.remote.collect(db):
            self._ended(db, report)

        decisions = engine.decide()
        self.remote.queue(decisions.starts)
        commit.save(db, engine, decisions, now)
        self.notices = db.notices
        self.outbox.waiting |= decisions.callbacks
        return decisions, self._orders(db, decisions, [report.job_id for report in reports])

    def _catch_up(self, db: Db, revision: int, notices: list[Notice]) -> None:
        mirror = Mirror(self.engine, db, revision)
        # A DAG before its runs, and each thing once: the notice only says what to read again.
        for notice in sorted(dict.fromkeys(notices), key=lambda each: not isinstance(each, DagChanged)):
            match notice:
                case DagChanged(dag_id):
                    before = self.engine.dag(dag_id)
                    mirror.dag(dag_id)
                    if before and not self.engine.dag(dag_id):
                        self.loader.reload([before.path])
                case RunChanged(pk):
                    mirror.run(pk)
                case AssetsArrived(dag_id):
                    mirror.assets(dag_id)
                case PoolsChanged():
                    mirror.pools()
                case ValueChanged(name):
                    self._jobs.values_changed = revision
                    self.loader.value_changed(name)
                case RescanWanted(everything):
                    self.loader.reload(self.loader.files if everything else ())
                    self.rescan()

    def _ended(self, db: Db, report: Report) -> None:
        path, result = self._paths.pop(report.job_id, None), _storable(db, report.result)
        if path and isinstance(result, NotStarted) and result.file_differs and self.loader.disputed(path):
            result = Died(f"It cannot be started, although its file loads and has not changed: {result.cause}")
        if isinstance(result, Outcome) and result.deferral and result.deferral.trigger:  # they may hold a password
            sealed = db.store.cipher.seal(result.deferral.trigger_kwargs.encode())
            result = replace(result, deferral=replace(result.deferral, trigger_kwargs=sealed))
        if not self.outbox.ended(db, report.job_id, result):
            self.engine.job_ended(report.job_id, result)

    def _orders(self, db: Db, decisions: Decisions, committed: list[str]) -> Orders:
        make = self._jobs
        jobs: list[Job] = []
        queued: list[Job] = []
        for job in make.starts(db, decisions.starts):
            (queued if job.id in self.remote.out else jobs).append(job)
        self.remote.save(db, queued)
        jobs += [make.question(*question) for question in decisions.questions.items()]
        jobs += [make.callback(*callback) for callback in self.outbox.take().items()]
        self._paths.update((job.id, job.code.path) for job in jobs)
        stops = decisions.stops + [(job_id, None) for job_id in self._unwanted]
        self._unwanted = set()
        if stops:  # a remote worker learns of a stop from the task's state, but a launch that has none ends here
            self.remote.changed.update(job_id for job_id, _ in stops if job_id in self.remote.out)
        return Orders(jobs + self.loader.jobs(), stops, committed)


def _storable(db: Db, result: Result) -> Result:
    """XComs do not count, as each has a row of its own."""
    try:
        db.check_size("Its result", replace(result, xcoms={}) if isinstance(result, Outcome) else result)
    except UserError as error:
        return Fired(error=str(error)) if isinstance(result, Fired) else Died(str(error))
    return result


def _out_of_reach(task: TaskInstance) -> Died:
    host = (task.worker or "").partition("/")[0]
    return Died(f"It was started on {host} by a scheduler that no longer leads, and this one cannot reach it.")


_LOST = Died("Its supervisor died while it ran, as when a machine is switched off.")
