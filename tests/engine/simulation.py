"""The scheduler's real step over a scratch store, on a virtual clock, with the test in place of the supervisor."""

from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta

from msgspec import msgpack

from tradewind.engine.attempts import RESEND_DELAY
from tradewind.engine.shared import Duty
from tradewind.model.jobs import Callback, Died, Job, Launch, NotStarted, Outcome, Watch
from tradewind.model.records import Deferral, Pool
from tradewind.model.requests import FindRuns
from tradewind.model.spec import DagSpec, TaskSpec
from tradewind.model.states import FINISHED, RunState, TaskState
from tradewind.runner.messages import Report, Welcome
from tradewind.scheduler.fleet import Fleet
from tradewind.scheduler.step import Memory
from tradewind.service import runs as run_service
from tradewind.service import tasks as task_service
from tradewind.store import dags, pools, runs, site, tasks

MOST_STEPS = 5000
NOW = datetime(2024, 6, 1, tzinfo=UTC)


def task(task_id, *upstream, **fields):
    return TaskSpec(task_id=task_id, operator="Simulated", upstream=upstream, **fields)


def day(number):
    return datetime(2024, 1, 1, tzinfo=UTC) + timedelta(days=number - 1)


def name(instance):
    return instance.task_id if instance.map_index < 0 else f"{instance.task_id}[{instance.map_index}]"


def deferred(**fields):
    return Outcome(TaskState.DEFERRED, deferral=Deferral(method="resume", trigger="Trigger", **fields))


def _turn(instance):
    """Tells apart an instance's launches: its tries, and the pokes and resumptions within each."""
    return instance.try_number, instance.reschedules, instance.deferral and instance.deferral.id


class Simulation:
    """Each method that changes something lets the scheduler go on until it has nothing more to do."""

    def __init__(self, store):
        self.store = store
        self.time = NOW
        self.parallelism = 32
        self.jobs = {}  # that are out
        self.stopped = set()  # the jobs among them that were told to stop
        self.callbacks = []
        self.steps = 0
        self._memory = None
        self._reports = []
        self._launched = defaultdict(set)
        self._reported_at = {}

    def now(self, _zone):
        """Stands in for `datetime.now`."""
        return self.time

    # What people do.

    def write(self, operation, *arguments, **keywords):
        """Change the store, and leave the scheduler to find out at its next step."""
        with self.store.write() as db:
            return operation(db, *arguments, **keywords)

    def do(self, operation, *arguments, **keywords):
        result = self.write(operation, *arguments, **keywords)
        self.settle()
        return result

    def dag(self, *task_specs, dag_id="d", **fields):
        self.put(DagSpec(dag_id=dag_id, tasks=task_specs, paused_at_creation=False, **fields))
        self.settle()

    def put(self, spec):
        self.write(dags.put, f"{spec.dag_id}.py", spec, repr(spec), "", self.time)

    def pool(self, *arguments, **keywords):
        self.do(pools.put, Pool(*arguments, **keywords))

    def trigger(self, number=1, dag_id="d"):
        return self.do(run_service.trigger, dag_id, logical_date=day(number), run_after=day(number))

    def clear(self, run, *task_ids, **selection):
        self.do(task_service.clear, [self.run(run)], task_service.Selection(task_ids=task_ids or None, **selection))

    def mark(self, run, task_id, state, index=None):
        self.do(task_service.mark, self.run(run), task_id, index, TaskState(state))

    def forget(self):
        """Lose the scheduler's memory, as a restart does."""
        self._memory = None

    def restart(self):
        self.forget()
        self.settle()

    def wait(self, seconds):
        self.time += timedelta(seconds=seconds)
        self.settle()

    # What jobs do.

    def report(self, job_id, result):
        work = self.jobs.pop(job_id).work
        if isinstance(work, Launch) and isinstance(result, NotStarted):
            self._launched[work.run.pk, name(work.task)].remove(_turn(work.task))
        self.stopped.discard(job_id)
        self._reports.append(Report(job_id, result))

    def job(self, label, run=None, kind=Launch):
        (found,) = (job for job in self.out(kind, run) if name(job.work.task) == label)
        return found

    def answer(self, label, result, run=None, kind=Launch):
        self.report(self.job(label, run, kind).id, result)
        self.settle()

    def end(self, label, state="success", run=None, **outcome):
        self.answer(label, Outcome(TaskState(state), **outcome), run)

    def finish(self):
        """Have every launch succeed, one at a time and oldest first. Returns their names in that order."""
        order = []
        while launches := self.out(Launch):
            order.append(name(launches[0].work.task))
            self.report(launches[0].id, Outcome(TaskState.SUCCESS, map_length=1))
            self.settle()
        return order

    # What there is to see.

    @property
    def engine(self):
        return self._memory.engine

    def read(self, query, *arguments):
        with self.store.read() as db:
            return query(db, *arguments)

    def out(self, kind, run=None):
        found = [job for job in self.jobs.values() if isinstance(job.work, kind)]
        return [job for job in found if run is None or job.work.run.pk == run.pk]

    def running(self, run=None):
        return sorted(name(job.work.task) for job in self.out(Launch, run))

    def run(self, run):
        return self.read(runs.get, run.pk)

    def runs(self, dag_id="d"):
        return self.read(runs.find, FindRuns(dag_id))[::-1]

    def tasks(self, run):
        return {name(each): each for each in self.read(tasks.of_run, run.pk)}

    def states(self, run):
        return {label: each.state for label, each in self.tasks(run).items()}

    def why(self, run, task_id, index=-1):
        return {reason.kind: reason.text for reason in self.engine.why_waiting(run.pk, task_id, index)}

    # The scheduler.

    def settle(self):
        self.step()
        while self._reports or self._memory.notices or ((wake := self.engine.next_wake()) and wake <= self.time):
            self.step()
        self._check_nothing_is_overlooked()

    def step(self):
        self.steps += 1
        assert self.steps < MOST_STEPS, "The scheduler does not come to rest."
        with self.store.locked() as db:
            db.notices += site.take_notices(db)
            if self._memory is None:
                known = {*self.jobs, *(report.job_id for report in self._reports)}
                fleet = Fleet(self.store, lambda: None)
                self._memory = Memory(db, self.steps, self.parallelism, Duty.ALL, Welcome("worker", [*known]), fleet)
            decisions, orders = self._memory.step(db, self.steps, self._reports)
        self._reported_at |= {report.job_id: self.time for report in self._reports}
        self._reports = []
        for instance in decisions.dropped:
            self._launched.pop((instance.run, name(instance)), None)
        # A copy, as a supervisor gets.
        new = [job for job in msgpack.decode(msgpack.encode(orders.jobs), type=list[Job]) if job.id not in self.jobs]
        self.jobs |= {job.id: job for job in new}
        self.callbacks += [job.work for job in new if isinstance(job.work, Callback)]
        for job_id in {job_id for job_id, _ in orders.stops} & self.jobs.keys():
            self.stopped.add(job_id)
            if isinstance(self.jobs[job_id].work, Watch):
                self.report(job_id, Died("cancelled"))
        self._check_launches([job.work for job in new if isinstance(job.work, Launch)])
        self._check_store()

    def _check_launches(self, new):
        """Only limits that a new launch draws on are checked, as an edit can lower one below what is running."""
        if not new:
            return
        used, stored_pools = Counter(), {pool.name: pool for pool in self.read(pools.every)}
        for job in self.out(Launch):
            used.update({limit: slots for limit, slots, _ in self._needs(job.work, stored_pools)})
        for launch in new:
            instance, dag = launch.task, self.engine.dag(launch.run.dag_id)
            for limit, _, size in self._needs(launch, stored_pools):
                assert size is None or used[limit] <= size, f"{limit} is exceeded"
            assert not dag.paused or launch.run.backfill or self._memory.notices
            assert any(each.task_id == instance.task_id for each in dag.spec.tasks)
            turns = self._launched[instance.run, name(instance)]
            assert _turn(instance) not in turns, f"{instance} is launched twice"
            turns.add(_turn(instance))
        alive = Counter((job.work.run.pk, name(job.work.task)) for job in self.out(Launch))
        assert set(alive.values()) <= {1}, "An instance has two processes."

    def _needs(self, launch, stored_pools):
        """Each limit, with the slots that the launch takes of it and its size."""
        run, instance, dag = launch.run, launch.task, self.engine.dag(launch.run.dag_id).spec
        spec = next((each for each in dag.tasks if each.task_id == instance.task_id), task(instance.task_id))
        pool = stored_pools.get(instance.pool) or Pool(instance.pool, 0)
        return [
            ("parallelism", 1, self.parallelism),
            (("max_active_tasks", run.pk if dag.max_active_tasks_per_run else run.dag_id), 1, dag.max_active_tasks),
            (("max_active_tis_per_dag", run.dag_id, spec.task_id), 1, spec.max_active_tis_per_dag),
            (("max_active_tis_per_dagrun", run.pk, spec.task_id), 1, spec.max_active_tis_per_dagrun),
            (("pool", pool.name), spec.pool_slots, None if pool.slots < 0 else pool.slots),
        ]

    def _check_store(self):
        waited_for, busy = set(), Counter()
        for run in self.read(runs.in_play):
            stored = self.read(tasks.of_run, run.pk)
            waited_for |= {each.launch for each in stored if each.launch}
            waited_for |= {each.deferral.id for each in stored if each.state == "deferred" and each.deferral.trigger}
            assert all(each.launch in self.stopped for each in stored if each.launch and each.state != "running")
            assert all(each.launch for each in stored if each.state == "running")
            if run.backfill is None:
                busy[run.dag_id] += run.state is RunState.RUNNING or any(each.launch for each in stored)
        out = {job.id for job in self.out(Launch | Watch)}
        assert out <= waited_for, "Nobody waits for a job."
        for job_id in waited_for - out:  # a watch that broke off is sent again after a pause
            assert self.time < self._reported_at.get(job_id, day(1)) + RESEND_DELAY, "A job is lost."
        for dag_id, count in busy.items():
            assert count <= self.engine.dag(dag_id).spec.max_active_runs, "max_active_runs is exceeded"

    def _check_nothing_is_overlooked(self):
        for run in self.read(runs.in_play):
            if run.state is RunState.QUEUED and run.data_interval_start:
                assert self.engine.why_queued(run.pk), f"Nothing holds back {run.run_id}"
            elif run.state is RunState.RUNNING:
                unfinished = [each for each in self.read(tasks.of_run, run.pk) if each.state not in FINISHED]
                assert unfinished, f"{run.run_id} should have ended"
                for each in unfinished:
                    assert "scheduler" not in self.why(run, each.task_id, each.map_index), f"Nothing holds back {each}"
