"""One run of a benchmark DAG, followed through the stamps that its tasks write."""

import time
from collections import Counter
from collections.abc import Collection
from typing import Any

from benchmarks.systems.base import PATIENCE, BenchmarkError, System

# Asking a system for a run's state takes CPU from the run, so it is asked only after this many seconds without a stamp.
SILENCE = 20


class Run:
    def __init__(self, system: System, dag_id: str, run_id: str, names: Collection[str]) -> None:
        """`names` are the stamps that the run has to write, once each."""
        self.system = system
        self.ids = (dag_id, run_id)
        self.names = names
        self.folder = system.folder / "stamps"

    def prepare(self) -> None:
        self.folder.mkdir()
        (self.folder / "done").touch()
        (self.folder / "waiting").touch()

    def start(self, **conf: Any) -> None:
        self.prepare()
        self.system.trigger(*self.ids, conf)

    def release(self) -> None:
        (self.folder / "released").touch()

    def await_stamps(self, file: str) -> None:
        """Returns when there are as many as expected, or when the run has ended."""
        count, heard = 0, time.monotonic()
        with (self.folder / file).open("rb") as stream:
            while count < len(self.names):
                time.sleep(0.1)
                if lines := stream.read().count(b"\n"):
                    count, heard = count + lines, time.monotonic()
                elif (silence := time.monotonic() - heard) > SILENCE:
                    self.system.check_alive()
                    if self._ended():
                        return
                    if silence > PATIENCE:
                        raise BenchmarkError(f"{self.system.name} ran {count} tasks, then none for {PATIENCE} s.")
                    time.sleep(2)

    def span(self, file: str) -> float:
        """The seconds from a file's first stamp to its last. Each name has to be there exactly once."""
        stamps = [line.split() for line in (self.folder / file).read_text().splitlines()]
        found, wanted = Counter(name for name, _ in stamps), Counter(self.names)
        if found != wanted:
            raise BenchmarkError(
                f"{self.system.name} did not run each task exactly once. "
                f"Missing: {sorted(wanted - found)[:10]}. Repeated or unknown: {sorted(found - wanted)[:10]}."
            )
        times = [float(moment) for _, moment in stamps]
        return max(times) - min(times)

    def finish(self) -> float:
        """Waits for success, and returns the seconds from the first task's stamp to the last's."""
        self.await_stamps("done")
        self.system.wait("the run to end", self._ended)
        seconds = self.span("done")
        self.folder.rename(self.folder.with_name(f"stamps-{self.ids[1]}"))
        return seconds

    def _ended(self) -> bool:
        state = self.system.run_state(*self.ids)
        if state == "failed":
            raise BenchmarkError(f"The run failed on {self.system.name}: {dict(self.system.task_states(*self.ids))}.")
        return state == "success"
