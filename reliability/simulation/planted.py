"""Plant faults in the real code, one at a time, and show the first seed that catches each."""

import inspect
import logging
import sys
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pkgutil import resolve_name
from textwrap import dedent
from types import CodeType
from typing import NamedTuple

from reliability.simulation.generate import SHORT
from reliability.simulation.history import play
from reliability.simulation.processes import Violation
from reliability.simulation.stage import Stage


class Fault(NamedTuple):
    function: str  # under `tradewind`
    right: str
    wrong: str


FAULTS = {
    "a limit admits one too many": Fault("engine.limits:obstacle", "> limit.size", "> limit.size + 1"),
    "a task takes one pool slot, whatever it needs": Fault(
        "engine.attempts:Attempts.claim", "(pool, spec.pool_slots)", "(pool, 1)"
    ),
    "a deferred task keeps its slots": Fault("engine.attempts:Attempts._wake", "self._hold(task, ())", "pass"),
    "a freed slot wakes nobody": Fault("engine.limits:Dispatcher.release", "if limit.parked:", "if False:"),
    "max_active_runs admits one too many": Fault("engine.dags:LiveDag.obstacle", ">= size", "> size"),
    "a pause stops no task": Fault("engine.attempts:Attempts.claim", "*dag.gates(record)", "dag.gates(record)[0]"),
    "all_success does not wait": Fault("engine.rules:_all_success", "_when_done(parents)", "Verdict.RUN"),
    "a scheduled task outlives its parent's clear": Fault(
        "engine.readiness:Readiness._follow", "self.run.move(task, TaskState.NONE)", "pass"
    ),
    "a mapped group mixes its indexes": Fault("engine.progress:Inputs.at", "state_at(index)", "state_at(0)"),
    "a branch skips nothing": Fault("engine.attempts:Attempts._apply", "if task.skips:", "if False:"),
    "depends_on_past ignores a failure": Fault("engine.past:Past.obstacle", " or nodes[task_id].own.failed", ""),
    "a retry does not wait": Fault("engine.attempts:Attempts._sleep", "task.wake_at or ", ""),
    "a retry keeps its try's number": Fault("engine.attempts:Attempts._begin_try", "+= 1", "= 1"),
    "a task is retried once too often": Fault(
        "engine.attempts:Attempts.fail", "task.can_retry", "task.try_number <= task.max_tries + 1"
    ),
    "a sensor's poke is not counted": Fault("engine.attempts:Attempts._apply", "task.reschedules += 1", "pass"),
    "a broken watch is not sent again": Fault(
        "engine.attempts:Attempts._watch_ended", "partial(self._watch, task)", "lambda: None"
    ),
    "a cleared task's process is not stopped": Fault("engine.attempts:Attempts.adopt", "self._revoke(task)", "pass"),
    "a failed leaf does not fail its run": Fault("engine.runs:LiveRun._conclude", "elif any(", "elif all("),
    "a run's new state is not stored": Fault("engine.runs:LiveRun._set_state", "self.save()", "pass"),
    "catching up skips an interval": Fault(
        "engine.planner:Planner.plan",
        "out.new_runs.append((spec.dag_id, slot))",
        "out.new_runs[:] = [(spec.dag_id, slot)]",
    ),
    "an interval runs before it is over": Fault(
        "engine.planner:Planner.plan", "slot.run_after <=", "slot.interval.start <="
    ),
    "a schedule's progress is not stored": Fault("store.dags:save_plans", '"last": last', '"last": None'),
    "deleting a run rewinds the schedule": Fault(
        "service.runs:delete",
        "runs.remove(db, run.pk)",
        "runs.remove(db, run.pk); lookup.dags.set_last(db, run.dag_id, None)",
    ),
    "one dataset of several is enough": Fault("engine.planner:satisfied", "all(parts)", "any(parts)"),
    "dataset events are forgotten on a restart": Fault(
        "service.snapshot:Mirror._dag", "if record.spec.assets", "if False"
    ),
    "a dataset event is published twice": Fault(
        "engine.attempts:Attempts._apply", "in outcome.assets", "in outcome.assets * 2"
    ),
    "a reason blames a parent that has finished": Fault(
        "engine.explain:_dependencies", " if _awaited(run, task, nodes[name])", ""
    ),
    "a reason blames a limit that has room": Fault("engine.explain:reasons", "if obstacle((need,)):", "if True:"),
    "a restart gives up the launches that are running": Fault(
        "scheduler.step:Memory.__init__", " or job_id in at_worker", ""
    ),
    "a restart forgets the launches that were never sent": Fault(
        "scheduler.step:Memory.__init__", "task.launch != job_id", "task.worker == supervisor.worker"
    ),
    "a dead supervisor's tasks start again as the same try": Fault(
        "scheduler.step:Memory.__init__", "Report(job_id, _LOST)", 'Report(job_id, NotStarted(""))'
    ),
    "memory is kept after a commit has failed": Fault(
        "scheduler.scheduler:Scheduler._step", "self._failing, self._memory = True, None", "self._failing = True"
    ),
    "the scheduler sets no alarm": Fault("scheduler.scheduler:Scheduler._set_alarm", "if when:", "if False:"),
    "a ticket can be claimed twice": Fault("service.workers:_judge", " and standing.worker is None", ""),
    "a lost ticket is not sent again": Fault("scheduler.remote:RemoteLaunches._unclaimed", "now >= out.due", "False"),
    "a worker is given up within its lease": Fault(
        "scheduler.remote:RemoteLaunches._if_lost", "<= lease", "<= lease / 4"
    ),
}


@contextmanager
def planted(fault: Fault) -> Iterator[None]:
    function = resolve_name(f"tradewind.{fault.function}")
    source, sound = dedent(inspect.getsource(function)), function.__code__
    if source.count(fault.right) != 1:
        raise LookupError(f"{fault.function} does not have {fault.right!r} exactly once. Plant the fault anew.")
    module = compile(source.replace(fault.right, fault.wrong), sound.co_filename, "exec")
    function.__code__ = next(each for each in module.co_consts if isinstance(each, CodeType))
    try:
        yield
    finally:
        function.__code__ = sound


def catch(stage: Stage, fault: Fault, seeds: range) -> tuple[int, str] | None:
    """The first seed that breaks an invariant with the fault and none without it, and what it breaks."""
    for seed in seeds:
        try:
            with planted(fault):
                play(stage, seed, SHORT, Counter())
        except Violation as violation:
            play(stage, seed, SHORT, Counter())
            return seed, violation.args[0]
    return None


def main() -> int:
    parser = ArgumentParser(prog="python -m reliability.simulation.planted", description=__doc__)
    parser.add_argument("--seeds", type=int, default=5000, help="how many to try on a fault before giving up")
    seeds = range(parser.parse_args().seeds)
    logging.disable(logging.ERROR)
    missed = 0
    with Stage() as stage:
        for name, fault in FAULTS.items():
            caught = catch(stage, fault, seeds)
            missed += not caught
            print(f"{name:55}", "seed {:<5} {}".format(*caught) if caught else "NOT CAUGHT", flush=True)
    print(f"{len(FAULTS) - missed} of {len(FAULTS)} planted faults were caught.")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
