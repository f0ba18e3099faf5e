"""One history: rounds of users' actions and faults, then calm until every run has ended."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from random import Random

from msgspec.structs import replace
from sqlalchemy.exc import OperationalError

from reliability.simulation import people
from reliability.simulation.checks import Checker
from reliability.simulation.clock import START
from reliability.simulation.generate import CONSUMER, MINUTE, PRODUCER, Size, random_dag, random_result
from reliability.simulation.picture import Picture
from reliability.simulation.processes import Ledger, Supervisor, Violation, Workers, require
from reliability.simulation.stage import POOLS, Stage
from tradewind.model.errors import UserError
from tradewind.model.jobs import Job, Launch, Result, dag_id_of
from tradewind.model.schedules import Unscheduled
from tradewind.model.states import ACTIVE, TaskState
from tradewind.runner.messages import Report
from tradewind.scheduler.scheduler import Role, Scheduler
from tradewind.service import backfills, runs
from tradewind.store import dags, pools

_AT_A_COMMIT = ("crash before a commit", "crash after a commit", "refused commit", "unconfirmed commit")
_FAULTS = (*_AT_A_COMMIT, "crash", "broken stream", "dead supervisor", "late orders", "late reports")
_FAULTS += ("doubled orders", "doubled report", "lost ring")
_MOST_TURNS, _MOST_CALM_ROUNDS = 2000, 2000


class _Crash(BaseException):
    pass


class History:
    def __init__(
        self, stage: Stage, seed: int, size: Size, seen: Counter[str], tell: Callable[..., None] | None
    ) -> None:
        stage.reset()
        self.random = random = Random(seed)
        self.size = size
        self.remote = random.random() < 0.12
        self._stage, self._clock, self._seen, self._tell = stage, stage.clock, seen, tell
        self._parallelism = random.choice([1, 2, 3, 4, 8, 8])
        self._ledger = Ledger(seen)
        self._checker = Checker(self._ledger, seen)
        self._supervisor = Supervisor(self._ledger)
        self._workers = stage.fleet = Workers(stage.store, stage.clock, self._ledger, seen)
        self._picture: Picture | None = None
        self._fault: str | None = None  # of this round
        self._fuse = 0  # how many more commits go well before it
        stage.lease.around, stage.lease.before_commit = self._transaction, self._before_commit
        self._restart()

    @property
    def picture(self) -> Picture:
        self._picture = self._picture or Picture(self._stage.camera, self._parallelism)
        return self._picture

    def play(self) -> None:
        random = self.random
        for dag_id in (PRODUCER, CONSUMER)[: 1 + (random.random() < self.size.second_dag)]:
            spec = random_dag(random, self.size, dag_id, remote=self.remote)
            self._write(people.put, spec, self._clock.moment)
            if isinstance(spec.schedule, Unscheduled) and not spec.assets:
                for minutes in (3, 1)[: random.choice([1, 1, 2])]:
                    self._write(runs.trigger, dag_id, logical_date=START - MINUTE * minutes)
        self._round(mishaps=0.4, trouble=0.1)
        for _ in range(self.size.rounds):
            if random.random() < 0.5:
                self._fault, self._fuse = random.choice(_FAULTS), random.choice([0, 0, 1])
            while random.random() < 0.35:
                self._act()
            self._wait(random.choice([0.03, 0.03, 12, 25]))
            self._round(mishaps=0.4, trouble=0.1)
        self._calm()

    def _act(self) -> None:
        action = self.random.choice(people.ACTIONS)
        with suppress(UserError):  # such as an index or a date that is not to be had
            self._write(action, people.Whim(self.random, self.size, self.remote, self.picture, self._clock.moment))
            self._checker.events += action is people.publish
            self._seen[f"action {action.__name__}"] += 1

    def _calm(self) -> None:
        """Undo what rightly holds a run for ever, and then nothing may."""
        picture = self.picture
        if picture.pools.get("small") != POOLS[0]:
            self._write(pools.put, POOLS[0])
        for dag_id, dag in picture.dags.items():
            if dag.paused:
                self._write(dags.set_paused, dag_id, False)
            if dag.broken:
                self._write(people.put, dag.spec, self._clock.moment)
        for backfill in picture.backfills.values():
            if backfill.paused:
                self._write(backfills.set_paused, backfill.id, False)
        for _ in range(_MOST_CALM_ROUNDS):
            self._round(mishaps=0, trouble=0)
            if self._supervisor.jobs or self._workers.claims or self._workers.tickets:
                self._wait(0.03)
            elif timer := self._clock.next_timer():
                self._wait((timer.when - self._clock.moment).total_seconds())
            elif self.picture.launches:
                self._wait(self._stage.store.settings.worker_lease + 1)
            elif self._stage.camera.callbacks():
                self._scheduler._tick()
            elif not (active := [run for run in self.picture.runs.values() if run.state in ACTIVE]):
                return
            else:
                require(self._forgive_the_past(), "ends", "a run is stuck", active)
        require(False, "ends", "the work never ends", self.picture.launches)

    def _forgive_the_past(self) -> bool:
        """A task that failed rightly holds up the later runs that depend on it, until someone steps in."""
        picture = self.picture
        for task in picture.tasks.values():
            if task.state is TaskState.NONE and picture.spec(task) and picture.held_for_good(task):
                dag = picture.dag_of(task).spec
                tasks = tuple(replace(each, depends_on_past=False) for each in dag.tasks)
                self._write(people.put, replace(dag, tasks=tasks), self._clock.moment)
                return True
        return False

    def _write(self, operation: Callable[..., object], *arguments: object, **keywords: object) -> None:
        with self._stage.store.write() as db:
            said = operation(db, *arguments, **keywords)
        self._picture = None
        if self._tell:
            self._tell(operation.__name__, said or arguments)

    def _wait(self, seconds: float) -> None:
        self._clock.moment += timedelta(seconds=seconds)
        self._workers.enforce_leases()

    def _round(self, mishaps: float, trouble: float) -> None:
        def result_of(job: Job) -> Result | None:
            if mishaps and self.random.random() < 0.35:
                return None
            dag = specs[dag_id_of(job.work)].spec
            result = random_result(self.random, self.size, job, dag, self._clock.moment, mishaps)
            if self._tell:
                self._tell(job.id, "ends", result)
            return result

        specs = self.picture.dags if self._supervisor.jobs or self._workers.claims else {}
        for job in list(self._supervisor.jobs.values()):
            if result := result_of(job):
                self._supervisor.end(job.id, result)
        if self.remote:
            self._workers.work(self.random, trouble, result_of)
        if self._fault and self._fault not in _AT_A_COMMIT:
            self._strike()
        try:
            self._run()
        except _Crash:
            self._restart()
        self._fault = None

    def _strike(self) -> None:
        supervisor = self._supervisor
        self._note_fault()
        match self._fault:
            case "crash":
                self._restart()
            case "broken stream":
                supervisor.disconnect()
            case "dead supervisor":
                supervisor.crash()
            case "doubled report" if supervisor.receive:
                earlier = [Report(*each) for each in list(self._ledger.results.items())[-3:]]
                supervisor.up.extend(each for each in earlier if each.job_id in self._ledger.safe)
            case "lost ring":
                self._scheduler._tick()

    def _run(self) -> None:
        """Until nothing more happens without time passing."""
        scheduler, supervisor = self._scheduler, self._supervisor
        if self.remote or scheduler._failing or not supervisor.receive:
            scheduler._tick()
        for _ in range(_MOST_TURNS):
            if supervisor.up and self._fault != "late reports":
                supervisor.receive(supervisor.up.popleft())
            elif supervisor.down and self._fault != "late orders":
                for orders in [supervisor.down.popleft()] * (1 + (self._fault == "doubled orders")):
                    supervisor.obey(orders)
            elif not self._clock.run_one():
                break
        else:
            require(False, "ends", "the scheduler does not come to rest")
        if not self._fault and not scheduler._failing and not scheduler._reports:
            for job_id, job in supervisor.jobs.items():
                unwanted = isinstance(job.work, Launch) and self.picture.launches[job_id].state is not TaskState.RUNNING
                require(not unwanted or job_id in supervisor.stopped, "outcomes", "a process is not stopped", job)

    def _restart(self) -> None:
        self._supervisor.disconnect()
        self._clock.drop_callbacks()
        self._stage.lease.lose_track()
        role = Role(self._parallelism, watches_files=False)
        self._scheduler = Scheduler(self._stage.store, self._stage.lease, self._supervisor, role)
        self._stage.store.bell.ring = lambda: None if self._fault == "lost ring" else self._scheduler._rung()

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        before = self.picture
        self._wait(0.001)
        try:
            yield
        except Exception as error:
            if isinstance(error, OperationalError) and isinstance(error.orig, ConnectionError):
                raise
            raise Violation(f"step: it raises {type(error).__name__}", error) from error
        if self._scheduler._worker:
            self._picture = None
            self._seen["steps"] += 1
            if self._tell:
                self._tell_step(before)
            self._checker.step(before, self.picture, self._scheduler._memory, self._clock.moment)
            self._break_at("crash after a commit", "unconfirmed commit")
            self._fuse -= 1

    def _before_commit(self) -> None:
        self._break_at("crash before a commit", "refused commit")

    def _break_at(self, crash: str, error: str) -> None:
        if self._fault in (crash, error) and not self._fuse and self._scheduler._worker:
            self._note_fault()
            self._fuse -= 1
            raise _Crash if self._fault == crash else OperationalError(None, None, ConnectionError(error))

    def _note_fault(self) -> None:
        self._seen[f"fault {self._fault}"] += 1
        if self._tell:
            self._tell("fault:", self._fault)

    def _tell_step(self, before: Picture) -> None:
        after = self.picture
        changes = [
            f"run {pk} ({run.date:%H:%M}) {run.state}" for pk, run in after.runs.items() if run != before.runs.get(pk)
        ]
        changes += [
            f"{pk}.{task_id}[{index}] {task.state} try {task.try_number} {task.launch or ''}".strip()
            for (pk, task_id, index), task in after.tasks.items()
            if task != before.tasks.get((pk, task_id, index))
        ]
        self._tell(f"step at {self._clock.moment.time()}:", "; ".join(changes))


def play(stage: Stage, seed: int, size: Size, seen: Counter[str], tell: Callable[..., None] | None = None) -> None:
    """Raises `Violation` at the first invariant that does not hold. `seen` counts what has happened."""
    History(stage, seed, size, seen, tell).play()
