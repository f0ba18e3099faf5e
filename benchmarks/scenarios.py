"""What is measured. To add a scenario, put a file in dags/ whose DAG has the file's name, and list it in SCENARIOS."""

import json
import random
import shutil
import sys
import time
from abc import ABC, abstractmethod
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from statistics import median
from typing import Any, ClassVar

import psutil

from benchmarks import browser, importing
from benchmarks.client import Client
from benchmarks.runs import Run
from benchmarks.systems.base import PATIENCE, BenchmarkError, System

Figures = dict[str, float]
RATE = "lists/s"
DELAY = "ms to show"


@dataclass(frozen=True)
class Scenario(ABC):
    name: str
    dag_id: str
    size: int
    peers: bool = True  # whether other systems run it too
    small_case: str | None = None  # the scenario to compare its time per task with
    modules: tuple[str, ...] = ("stamps",)  # the other files that it needs from dags/
    unit: ClassVar[str] = "tasks"  # of `size`
    env: ClassVar[dict[str, str]] = {}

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


@dataclass(frozen=True)
class Requests(Scenario):
    """The REST API: how fast it lists a history, and how soon a run that it is asked for begins."""

    unit = "tasks in each run"
    history: int = 100  # runs
    page: int = 50
    seconds: float = 4

    def measure(self, system: System, runs: int) -> Figures:
        client = Client(system)
        _run_all(system, client, self.dag_id, [f"run{number}" for number in range(self.history)])
        figures = {}
        for label, path, field, total in (
            ("run", "dagRuns", "dag_runs", self.history),
            ("task", "dagRuns/run0/taskInstances", "task_instances", self.size),
        ):
            address = f"/api/v2/dags/{self.dag_id}/{path}?limit={self.page}"
            found = client.call("GET", address)
            if (found["total_entries"], len(found[field])) != (total, min(total, self.page)):
                raise BenchmarkError(f"{system.name} did not list the history at {address}.")
            client.rate(address, 1)  # to warm up
            figures[f"{label} {RATE}"] = client.rate(address, self.seconds)
        (system.folder / "stamps").mkdir()
        _warm_up, *delays = (self._delay(system, client, f"run{number}") for number in range(1 + runs))
        return figures | {"ms from trigger to task": median(delays), "fastest": min(delays), "slowest": max(delays)}

    def _delay(self, system: System, client: Client, run_id: str) -> float:
        file = system.folder / "stamps" / "done"
        file.write_text("")
        time.sleep(0.5)  # so that the trigger finds an idle site
        sent = time.monotonic()
        _trigger(client, "prompt", run_id)
        system.wait("the task's stamp", file.read_text)
        _await_success(system, client, "prompt", run_id)
        _, moment, *more = file.read_text().split()
        if more:
            raise BenchmarkError(f"{system.name} did not run the task of {run_id} exactly once.")
        return (float(moment) - sent) * 1000


@dataclass(frozen=True)
class LongLog(Scenario):
    """The API server's memory while a long log is read from it. It runs once."""

    unit = "MB of log"

    def measure(self, system: System, runs: int) -> Figures:
        client = Client(system)
        server = system.services[-1]
        _run_all(system, client, self.dag_id, ["run"])
        path = f"/api/v2/dags/{self.dag_id}/dagRuns/run/taskInstances/talk/logs/1?full_content=true"
        before = most = server.memory_info().rss
        received, start = 0, time.monotonic()
        with client.open("GET", path, Accept="application/x-ndjson") as response:
            while piece := response.read(1_000_000):
                received += len(piece)
                most = max(most, server.memory_info().rss)
        if received < self.size * 1e6:
            raise BenchmarkError(f"{system.name} sent {received:,} bytes of a log of {self.size} MB.")
        return {"MB before": before / 1e6, "MB at most": most / 1e6, "s to read": time.monotonic() - start}


@dataclass(frozen=True)
class Pages(Scenario):
    """The pages in Chromium. The grid has a task for every 25 DAGs, and the graph one for every 5."""

    unit = "DAGs"
    history: int = 50  # runs
    # Airflow needs longer than its limits for a file of so many DAGs, and reading it again would slow its pages.
    env = {
        "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": str(PATIENCE),
        "AIRFLOW__DAG_PROCESSOR__DAG_FILE_PROCESSOR_TIMEOUT": str(PATIENCE),
        "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "3600",
    }

    def measure(self, system: System, runs: int) -> Figures:
        client = Client(system)
        _run_all(system, client, "wall", [f"run{number}" for number in range(self.history)])
        expected = self.size + len(("wall", "layers", "watched"))
        system.wait("every DAG", lambda: client.call("GET", "/api/v2/dags?limit=1")["total_entries"] == expected, 1)
        _run_all(system, client, "layers", ["run"])
        figures = {}
        with browser.logged_in(system, client) as chromium:
            views = browser.views(system, self.history)
            for name in ("list", "grid", "graph"):
                first, *later = (chromium.load(views[name]) for _ in range(1 + runs))
                figures[f"{DELAY} {name}"] = median(later)
                if name == "graph":  # a layout may be kept from one load to the next
                    figures[f"{DELAY} graph at first"] = first
            _warm_up, *delays = (self._change(system, client, chromium, f"run{number}") for number in range(1 + runs))
        return figures | {f"{DELAY} change": median(delays)}

    def _change(self, system: System, client: Client, chromium: browser.Browser, run_id: str) -> float:
        views, run = browser.views(system, self.history, run_id), Run(system, "watched", run_id, ["held"])
        run.prepare()
        _trigger(client, *run.ids)
        run.await_stamps("waiting")
        chromium.load(views["running"])
        chromium.watch(views["ended"])
        time.sleep(random.uniform(1, 4))  # so that the change falls anywhere between two of a page's polls
        run.release()
        seen = chromium.seen()
        _await_success(system, client, *run.ids)
        _, ended = (run.folder / "done").read_text().split()
        shutil.rmtree(run.folder)
        return (seen - float(ended)) * 1000


@dataclass(frozen=True)
class Why(Scenario):
    """`why` for the end of a long chain, whose root cause is at the other end."""

    def measure(self, system: System, runs: int) -> Figures:
        system.trigger(self.dag_id, "run", {})
        system.wait("the run to fail", lambda: system.run_state(self.dag_id, "run") == "failed", 1)
        figures, (answer,) = _time_command(system, runs, "why", self.dag_id, str(self.size - 1))
        if [(each["task_id"], "ZeroDivisionError" in each["text"]) for each in answer["causes"]] != [("0", True)]:
            raise BenchmarkError(f"{system.name} did not find the root cause: {answer['causes']}")
        return figures


@dataclass(frozen=True)
class Plan(Scenario):
    """`plan` for a folder of files that are all new to the site."""

    unit = "files"

    def measure(self, system: System, runs: int) -> Figures:
        (folder := system.folder / "proposed").mkdir()
        source = (system.folder / "dags" / f"{self.dag_id}.py").read_text()
        for number in range(self.size):
            (folder / f"dag{number}.py").write_text(source.replace("NUMBER = -1", f"NUMBER = {number}"))
        figures, plan = _time_command(system, runs, "plan", str(folder))
        kinds = Counter(each["kind"] for each in plan["findings"])
        if kinds != {"dag_added": self.size, "catchup": self.size, "connection": 1, "dag_removed": 1}:
            raise BenchmarkError(f"{system.name} planned something else: {dict(kinds)}.")
        return figures


@dataclass(frozen=True)
class Import(Scenario):
    """`import-airflow`, first of a tenth of the history and then of all of it, each into a new site. It runs once."""

    unit = "task instances"

    def measure(self, system: System, runs: int) -> Figures:
        source = importing.empty_database(system)
        figures = {}
        for size, label in ((self.size // 10, " for a tenth"), (self.size, "")):
            importing.fill(source, self.dag_id, size)
            seconds, most = importing.timed(system, source, size)
            figures |= {f"s to import{label}": seconds, f"MB at most{label}": most / 1e6}
        return figures


def _time_command(system: System, runs: int, *arguments: str) -> tuple[Figures, Any]:
    seconds = []
    for _ in range(1 + runs):
        start = time.monotonic()
        output = system.call(sys.executable, "-m", "tradewind", *arguments, "--output", "json")
        seconds.append(time.monotonic() - start)
    _warm_up, *timed = seconds
    return {"s to answer": median(timed), "fastest": min(timed), "slowest": max(timed)}, json.loads(output)


def _run_all(system: System, client: Client, dag_id: str, run_ids: list[str]) -> None:
    for run_id in run_ids:
        _trigger(client, dag_id, run_id)
    for run_id in run_ids:
        _await_success(system, client, dag_id, run_id)


def _trigger(client: Client, dag_id: str, run_id: str) -> None:
    client.call("POST", f"/api/v2/dags/{dag_id}/dagRuns", {"dag_run_id": run_id, "logical_date": None})


def _await_success(system: System, client: Client, dag_id: str, run_id: str) -> None:
    def succeeded() -> bool:
        state = client.call("GET", f"/api/v2/dags/{dag_id}/dagRuns/{run_id}")["state"]
        if state == "failed":
            raise BenchmarkError(f"Run {run_id} of {dag_id} failed on {system.name}.")
        return state == "success"

    system.wait(f"{run_id} to end", succeeded)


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
        Throughput("pandas", "with_pandas", 40, peers=False, small_case="chain"),
        Throughput("boto3", "with_boto3", 40, peers=False, small_case="chain"),
        Throughput("big-mapped", "mapped", 10_000, root=True, peers=False, small_case="mapped"),
        Throughput("big-fan", "fan", 5_000, root=True, peers=False, small_case="fan"),
        Throughput("big-chain", "chain", 5_000, peers=False, small_case="chain"),
        Waiting("timers", "timers", 5_000, peers=False),
        Waiting("triggers", "triggers", 5_000, peers=False, modules=("stamps", "gate")),
        Waiting("sensors", "sensors", 5_000, peers=False, state="up_for_reschedule"),
        Requests("api", "history", 50, modules=("stamps", "prompt")),
        Why("why", "doomed", 5_000, peers=False, modules=()),
        Import("import", "archive", 1_000_000, peers=False, modules=()),
        Plan("plan", "proposal", 1_000, peers=False, modules=()),
        LongLog("api-log", "talker", 800, peers=False),
        Pages("pages", "wall", 5_000, modules=("stamps", "crowd", "layers", "watched")),
    )
}
