"""Runs many tasks through one site, and fails if its memory or its descriptors grow, or its store is wrong."""

import argparse
import signal
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from statistics import median

import psutil

from reliability.rig import Rig
from tests.services.postgres import Postgres

_RUNS_AT_ONCE = 2
_OTHER_TASKS = 6  # in a run, beside the mapped ones
_SAMPLES = 100
_ALLOWANCE = {"MB": 5, "descriptors": 20, "threads": 2}  # what the jobs that are under way can account for

Samples = dict[tuple[str, str], list[float]]


def soak(rig: Rig, count: int) -> list[str]:
    """Returns what went wrong."""
    rig.spawn("standalone")
    rig.until("the first run", lambda: rig.triggered, _RUNS_AT_ONCE)
    rig.until("the server", rig.healthy)
    wanted, began = -(-count // (rig.width + _OTHER_TASKS)), time.monotonic()
    samples: Samples = defaultdict(list)
    first = {role: found for role, found in rig.roles().items() if role != "fork"}
    for step in range(1, _SAMPLES + 1):
        while (done := len(rig.triggered)) < wanted * step / _SAMPLES:
            rig.until("a run to end", lambda: len(rig.triggered) > done, _RUNS_AT_ONCE)
        if not rig.healthy():
            return ["the server did not report a healthy scheduler"]
        for key, value in _measure(rig, first):
            samples[key].append(value)
        if step % 10 == 0:
            memory = ", ".join(f"{role} {each[-1]:.1f}" for (role, unit), each in samples.items() if unit == "MB")
            print(f"{step}% after {time.monotonic() - began:.0f} s. MB: {memory}", flush=True)
    rig.settle()
    rig.leave()
    counts, problems = rig.audit()
    print(f"{counts['tasks']:,} tasks in {counts['runs']:,} runs, and {counts['cut_off']} tries cut off.")
    return [*problems, *["tries were cut off"] * bool(counts["cut_off"]), *growth(samples)]


def _measure(rig: Rig, first: dict[str, list[psutil.Process]]) -> Iterator[tuple[tuple[str, str], float]]:
    """Of the processes that it began with, so one that has died since is an error."""
    for role, (process, *_) in first.items():
        yield (role, "MB"), process.memory_info().rss / 1e6
        yield (role, "descriptors"), process.num_fds()
        yield (role, "threads"), process.num_threads()
    with suppress(psutil.Error):
        yield ("site", "processes"), len(first["scheduler"][0].children(recursive=True))


def growth(samples: Samples) -> Iterator[str]:
    """Compares the second fifth, by when caches have filled, with the last."""
    for (role, unit), series in samples.items():
        fifth = len(series) // 5
        early, late = median(series[fifth : 2 * fifth]), median(series[-fifth:])
        print(f"{role:12} {unit:12} {early:7.1f} early {late:7.1f} late {max(series):7.1f} at most")
        if min(series[-fifth:]) > early + _ALLOWANCE.get(unit, 20):
            yield f"the {role} grew from {early:.1f} to {late:.1f} {unit}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=200_000)
    parser.add_argument("--database", choices=["sqlite", "postgres"], default="sqlite")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the site is taken down
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tradewind-soak-")))
        url = stack.enter_context(Postgres()).new_database() if options.database == "postgres" else None
        problems = soak(stack.enter_context(Rig(folder, folder / "home", url, width=994, pause=0)), options.tasks)
    print("\n".join(problems) or "Nothing was lost or repeated, and nothing grew.")
    sys.exit(bool(problems))


if __name__ == "__main__":
    main()
