"""A site under load, and the comparison of its store with what its tasks wrote down themselves."""

import json
import re
import shutil
import signal
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path
from typing import TypeVar
from urllib.request import ProxyHandler, build_opener

import psutil
from sqlalchemy.exc import DBAPIError

from tests.site import PATIENCE, Site
from tradewind.model.errors import NotFoundError
from tradewind.model.records import Run, TaskInstance
from tradewind.model.requests import FindRuns
from tradewind.model.states import ACTIVE
from tradewind.service import dags as dag_service
from tradewind.service import runs as run_service
from tradewind.store import assets, runs, tasks

WORKLOAD = Path(__file__).with_name("workload.py")
TICK = timedelta(seconds=5)
_PLANNED = "As planned"

Found = TypeVar("Found")
# By DAG, run, task and index, and then by event: the position in the ledger and the try of each such line.
Ledger = dict[tuple[str, str, str, int], dict[str, list[tuple[int, int]]]]


class StuckError(Exception):
    pass


class Rig(Site):
    """The ledger and the output are kept in `folder`, so that the home can be on a disk that fills."""

    def __init__(self, folder: Path, home: Path, database: str | None, *, width: int, pause: float) -> None:
        self.skew = timedelta()  # of the site's clock
        self.ledger = folder / "ledger"
        self.ledger.touch()
        self.first_tick = int(time.time())
        self.triggered: list[Run] = []
        self.width = width
        self.causes = Counter[str | None]()  # of the tries that were cut off
        self._conf = f'{{"width": {width}, "pause": {pause}}}'
        super().__init__(home, LEDGER=str(self.ledger), FIRST_TICK=str(self.first_tick))
        (self.home / "output").symlink_to(folder / "output")
        self.configure(core__dags_are_paused_at_creation=False, api__host="127.0.0.1")
        if database:
            self.configure(database__sql_alchemy_conn=database)
        shutil.copy(WORKLOAD, self.dags)

    def __exit__(self, *_: object) -> None:
        self.kill(self.processes)
        for scheduler in self.schedulers:
            scheduler.wait()
        self.store.close()

    def roles(self) -> dict[str, list[psutil.Process]]:
        """The site's processes. A `fork` is a parent of tasks, a task, a trigger's host or a spare."""
        found, everyone = defaultdict(list), self.processes()
        for process in everyone:
            with suppress(psutil.Error):
                words = process.cmdline()
                if "tradewind.runner.warm" in words:
                    first = (parent := process.parent()) and "tradewind.runner.supervisor" in parent.cmdline()
                    found["interpreter" if first else "fork"].append(process)
                elif "tradewind.runner.supervisor" in words:
                    found["supervisor"].append(process)
                elif "webserver" in words:
                    found["server"].append(process)
                elif {"standalone", "scheduler"} & {*words}:
                    found["scheduler"].append(process)
        return found

    @staticmethod
    def kill(find: Callable[[], list[psutil.Process]]) -> set[psutil.Process]:
        """All in one instant, as none gets to see another die. Returns those that had not already ended."""
        stopped: set[psutil.Process] = set()
        while found := set(find()) - stopped:
            stopped |= found
            for process in found:
                with suppress(psutil.Error):
                    process.send_signal(signal.SIGSTOP)
        stopped = set(filter(lives, stopped))
        for process in stopped:
            with suppress(psutil.Error):
                process.kill()
        return stopped

    def feed(self, runs_at_once: int) -> None:
        """Trigger runs until that many are active, unless the database or the DAG is away."""
        with suppress(DBAPIError, NotFoundError):
            for _ in range(runs_at_once - len(self.active("load"))):
                self.begin_run("load")

    def begin_run(self, dag_id: str) -> Run:
        run = self.do(run_service.trigger, dag_id, conf=self._conf, run_after=self.now())
        if dag_id == "load":
            self.triggered.append(run)
        return run

    def now(self) -> datetime:
        return datetime.now(UTC) + self.skew

    def unfinished(self) -> list[str]:
        with suppress(DBAPIError):
            instances = (each for run in self.active() for each in self.read(tasks.of_run, run.pk))
            waiting = [each for each in instances if each.state not in ("success", "none")][:20]
            return [f"{_key(each)} of run {each.run} is {each.state}: {each.error}" for each in waiting]
        return []

    def healthy(self) -> bool:
        """Whether the server that was started last answers, and sees a scheduler."""
        with suppress(IndexError, OSError):
            url = re.findall(r"Listening on (\S+)", self.output())[-1]
            with build_opener(ProxyHandler({})).open(f"{url}/api/v2/monitor/health", timeout=PATIENCE) as answer:
                return json.load(answer)["scheduler"]["status"] == "healthy"
        return False

    def active(self, dag_id: str | None = None) -> list[Run]:
        return self.read(runs.find, FindRuns(dag_id, states=tuple(ACTIVE)))

    def until(self, what: str, condition: Callable[[], Found], runs_at_once: int = 0) -> Found:
        deadline = time.monotonic() + PATIENCE
        while True:
            with suppress(DBAPIError):
                if found := condition():
                    return found
            if time.monotonic() > deadline:
                raise StuckError(f"Waited {PATIENCE:g} s in vain for {what}.")
            if runs_at_once:
                self.feed(runs_at_once)
            time.sleep(0.05)

    def settle(self) -> None:
        """Wait until all that is due has been done, and stop the schedule."""
        due = self.now() - 2 * TICK
        if due.timestamp() > self.first_tick:
            self.until("the schedule", lambda: (ticks := self.runs("ticks")) and ticks[-1].logical_date >= due)
        self.until("the schedule's runs", lambda: not self.active("ticks"))
        self.do(dag_service.pause, "ticks")
        self.until("the runs to end", lambda: not self.active("load"))
        self.until("the events to be consumed", lambda: not self.read(assets.pending, "consumer"))
        self.until("the consumers to end", lambda: not self.active("consumer"))
        wanted = {run.run_id for run in self.runs("load") if run.state == "success"}
        self.until(
            "the callbacks", lambda: wanted <= {key[1] for key, seen in self._read().items() if seen["callback"]}
        )

    def leave(self) -> None:
        """Stop in good order, which must leave no process."""
        for scheduler in self.schedulers:
            scheduler.send_signal(signal.SIGTERM)
        self.until("every process to exit", lambda: not self.processes())

    def audit(self) -> tuple[Counter[str], list[str]]:
        """Counts, and each way in which the store and the ledger disagree or a promise was broken."""
        ledger, counts, problems = self._read(), Counter[str](), list(self._audit_runs())
        for run in (run for dag_id in ("load", "consumer", "ticks") for run in self.runs(dag_id)):
            if run.dag_id == "ticks" and run.state in ACTIVE:  # made in the moment of the pause
                ledger.pop((run.dag_id, run.run_id, "note", -1), None)
                continue
            instances = self.read(tasks.of_run, run.pk)
            seen = [ledger.pop((run.dag_id, run.run_id, each.task_id, each.map_index), None) for each in instances]
            found = [f"it ended in {run.state}"] * (run.state != "success")
            for instance, events in zip(instances, seen, strict=True):
                earlier = self.read(tasks.past_tries, instance) if instance.try_number > 1 else []
                cut_off = [each.error for each in earlier if _PLANNED not in (each.error or "")]
                counts.update(tasks=1, cut_off=len(cut_off))
                self.causes.update(cut_off)
                name = f"{instance.task_id}[{instance.map_index}]"
                found += [f"{name} {problem}" for problem in _audit_task(instance, earlier, events)]
            if run.dag_id == "load" and not found:
                found += self._audit_load(run, dict(zip(map(_key, instances), seen, strict=True)))
            counts.update(runs=1)
            problems += [f"{run.dag_id} {run.run_id}: {problem}" for problem in found]
        problems += [f"{key} ran, and is not in the store" for key in ledger if key[2] != "-"]
        return counts, problems

    def _audit_runs(self) -> Iterator[str]:
        loads = Counter(run.run_id for run in self.runs("load"))
        yield from (f"the triggered run {run.run_id} is lost" for run in self.triggered if run.run_id not in loads)
        consumed = [self.read(assets.consumed_by, run.pk) for run in self.runs("consumer")]
        if not all(consumed) or Counter(event.source_run_id for events in consumed for event in events) != loads:
            yield "the dataset events were not consumed once each"
        dates = [datetime.fromtimestamp(self.first_tick, UTC) - TICK, *(run.logical_date for run in self.runs("ticks"))]
        yield from (f"the schedule went from {one} to {other}" for one, other in pairwise(dates) if other - one != TICK)

    def _audit_load(self, run: Run, seen: dict[tuple[str, int], dict[str, list[tuple[int, int]]]]) -> Iterator[str]:
        def after(child: tuple[str, int], parent: tuple[str, int]) -> bool:
            return seen[child]["begin"][0] > seen[parent]["end"][-1]

        for key in seen.keys() - {("total", -1)}:
            if not after(("total", -1), key) or (key[0] == "double" and not after(key, ("items", -1))):
                yield f"{key} ran out of order"
        expected = [self.width * (self.width - 1), seen["fails_once", -1]["end"][-1][1]]
        if (total := self.xcom(run, "total")) != expected:
            yield f"its total is {total}, not {expected}"

    def _read(self) -> Ledger:
        ledger: Ledger = defaultdict(lambda: defaultdict(list))
        for position, line in enumerate(self.ledger.read_text().splitlines()):
            event, dag_id, run_id, task_id, index, number = line.split()
            ledger[dag_id, run_id, task_id, int(index)][event].append((position, int(number)))
        return ledger

    def progress(self) -> int:
        return self.ledger.stat().st_size


def lives(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and (process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1)
    return False


def _key(instance: TaskInstance) -> tuple[str, int]:
    return instance.task_id, instance.map_index


def _audit_task(
    instance: TaskInstance, earlier: list[TaskInstance], events: dict[str, list[tuple[int, int]]] | None
) -> Iterator[str]:
    if instance.state != "success" or not events:
        yield f"is {instance.state}, {'and ran' if events else 'and never ran'}: {instance.error}"
        return
    begun, ended = ([number for _, number in events[event]] for event in ("begin", "end"))
    if events["overlap"]:
        yield "ran in two processes at once"
    if begun != sorted(set(begun)) or ended != sorted(set(ended)):
        yield f"repeated a try: it began {begun} and ended {ended}"
    if not begun[-1:] == ended[-1:] == [instance.try_number]:
        yield f"succeeded in try {instance.try_number}, but began {begun} and ended {ended}"
    if [each.try_number for each in earlier if each.error] != list(range(1, instance.try_number)):
        yield f"is at try {instance.try_number}, and the store does not say why each earlier one failed"
