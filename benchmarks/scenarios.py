"""What is measured. To add a scenario, put a file in dags/ whose DAG has the file's name, and list it in SCENARIOS."""

import time
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass
from statistics import median

import psutil

from benchmarks.runs import Run
from benchmarks.systems.base import BenchmarkError, System

Figures = dict[str, float]


@dataclass(frozen=True)
class Scenario(ABC):
    name: str
    dag_id: str
    size: int
    peers: bool = True  # whether other systems run it too
    small_case: str | None = None  # the scenario to compare its time per task with
    modules: tuple[str, ...] = ("stamps",)  # what its DAG file imports from dags/

    @abstractmethod
    def measure(self, system: System, runs: int) -> Figures: ...


@dataclass(frozen=True)
class Throughput(Scenario):
    """Tasks that do nothing, as fast as they will go."""

    root: bool = False  # whether a task named `start` comes before the others

    def measure(self, system: System, runs: int) -> Figures:
        names = [*map(str, range(self.size)), *(["start"] if self.root else [])]
        seconds = []
        for number in range(1 + runs):
            run = Run(system, self.dag_id, f"run{number}", names)
            run.start()
            seconds.append(run.finish() / (len(names) - 1))  # the clock starts inside the first task
        _warm_up, *timed = seconds
        return {
            "ms per task": median(timed) * 1000,
            "fastest": min(timed) * 1000,
            "slowest": max(timed) * 1000,
            "tasks/s": 1 / median(timed),
        }


@dataclass(frozen=True)
class Waiting(Scenario):
    """Tasks that all wait at once, and what that costs. It runs once."""

    state: str = "deferred"

    def measure(self, system: System, runs: int) -> Figures:
        idle = _footprint(system)
        run = Run(system, self.dag_id, "run", [str(n) for n in range(self.size)])
        run.start(until=time.time() + 10 + self.size / 100)  # read by tasks that wait for a time, not for `release`
        run.await_stamps("waiting")
        system.wait(f"every task to be {self.state}", lambda: self._all_wait(run))
        waiting = _footprint(system)
        if not self._all_wait(run):
            raise BenchmarkError(f"Tasks stopped waiting on {system.name} before they could be counted.")
        to_wait = run.span("waiting")
        run.release()
        return {
            "processes idle": idle["processes"],
            "processes waiting": waiting["processes"],
            "MB idle": idle["MB"],
            "MB waiting": waiting["MB"],
            "% of a core waiting": waiting["% of a core"],
            "s to start all": to_wait,
            "s to finish all": run.finish(),
        }

    def _all_wait(self, run: Run) -> bool:
        states = run.system.task_states(*run.ids)
        if states["success"] or states["failed"]:
            raise BenchmarkError(f"Tasks ended on {run.system.name} before all were {self.state}: {dict(states)}.")
        return states[self.state] == self.size


def _footprint(system: System) -> Figures:
    """Of all its processes, over two seconds. A shared page is counted once where the OS says who shares it."""
    time.sleep(1)
    processes = system.processes()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.cpu_percent()
    time.sleep(2)
    cpu = memory = 0.0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            cpu += process.cpu_percent()
            memory += process.memory_full_info().pss if psutil.LINUX else process.memory_info().rss
    return {"processes": len(processes), "MB": memory / 1e6, "% of a core": cpu}


SCENARIOS = {
    scenario.name: scenario
    for scenario in (
        Throughput("chain", "chain", 40),
        Throughput("fan", "fan", 200, root=True),
        Throughput("mapped", "mapped", 200, root=True),
        Throughput("taskflow", "taskflow", 40),
        Throughput("big-mapped", "mapped", 10_000, root=True, peers=False, small_case="mapped"),
        Throughput("big-fan", "fan", 5_000, root=True, peers=False, small_case="fan"),
        Throughput("big-chain", "chain", 5_000, peers=False, small_case="chain"),
        Waiting("timers", "timers", 5_000, peers=False),
        Waiting("triggers", "triggers", 5_000, peers=False, modules=("stamps", "gate")),
        Waiting("sensors", "sensors", 5_000, peers=False, state="up_for_reschedule"),
    )
}
