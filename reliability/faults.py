"""Does real harm to a site under load, and then compares its store with its tasks' own record. Linux only.

Only what this command started is touched. The disk that fills is a tmpfs in a mount namespace of its own, and the
clock steps for the site's processes alone.
"""

import argparse
import os
import random
import re
import shutil
import signal
import sqlite3
import struct
import subprocess
import sys
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import timedelta
from functools import cache, partial
from itertools import cycle, islice
from pathlib import Path
from unittest import mock

import psutil

from reliability.rig import WORKLOAD, Found, Rig, lives
from tests.services.postgres import Postgres
from tradewind.model.states import ACTIVE
from tradewind.service import runs as run_service
from tradewind.service.snapshot import LEASE
from tradewind.store import dags, runs, site

_RUNS_AT_ONCE = 3
_DISK = "256m"
_INSIDE = "TRADEWIND_FAULTS_NAMESPACE"
_SOURCE = WORKLOAD.read_text() + WORKLOAD.with_name("nuisances.py").read_text()

# These may cost a try of the tasks that are running. No other fault may.
COSTLY = ["supervisor", "interpreter", "parent", "task", "scheduler_and_supervisor", "all"]
HARMLESS = ["scheduler", "server", "database"]
ON_OWN_DISK = {"full_disk", "full_disk_and_restart"}
FAULTS: dict[str, Callable[["Night"], None]] = {}


def fault(function: Callable[["Night"], None]) -> Callable[["Night"], None]:
    FAULTS[function.__name__] = function
    return function


class Night(Rig):
    """A site that things happen to. Like a service manager, it starts again only what it has killed itself."""

    def __init__(self, folder: Path, disk: Path, server: Postgres | None, chance: random.Random) -> None:
        super().__init__(folder, disk / "home", server and server.new_database(), width=20, pause=0.1)
        self.server, self.chance = server, chance
        self.offset = folder / "offset"
        self.offset.write_bytes(bytes(8))
        library = folder / "clock.so"
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library, WORKLOAD.with_name("clock.c")], check=True)
        self.env |= {"LD_PRELOAD": str(library), "CLOCK_OFFSET": str(self.offset)}
        shutil.rmtree(self.dags)
        self.revision = 0
        self.publish()

    def begin(self) -> None:
        self.store  # noqa: B018 - creates the tables, which the server does not
        self.scheduler, self.web = self.start(), self.spawn("webserver")

    def publish(self) -> None:
        """As git-sync does: check out beside the old revision, swap a link, and delete the old one."""
        old, self.revision = self.home / f"revision-{self.revision}", self.revision + 1
        (new := self.home / f"revision-{self.revision}").mkdir()
        (new / WORKLOAD.name).write_text(f"{_SOURCE}# Revision {self.revision}\n")
        (link := self.home / "link").symlink_to(new)
        link.replace(self.dags)
        shutil.rmtree(old, ignore_errors=True)

    def under_load(self, what: str, condition: Callable[[], Found]) -> Found:
        return self.until(what, condition, _RUNS_AT_ONCE)

    def work_for(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        self.under_load("the time to pass", lambda: time.monotonic() > end)

    def recover(self) -> None:
        """Returns at a random moment after tasks have been seen to start again."""
        self.under_load("a scheduler to lead", lambda: self.leader() == self.scheduler.pid)
        before = self.progress()
        self.under_load("tasks to run", lambda: self.progress() > before + 500)
        time.sleep(self.chance.uniform(0, 0.4))

    def leader(self) -> int | None:
        return (leader := self.read(site.get).leader) and leader.pid

    def victims(self, target: str) -> list[psutil.Process]:
        if target == "all":
            return self.processes()
        if target == "database":
            assert self.server
            return [first := psutil.Process(self.server.process.pid), *first.children()]
        if target not in ("parent", "task"):
            roles = self.roles()
            return [process for role in target.split("_and_") for process in roles[role]]
        with suppress(psutil.Error, IndexError):
            task = psutil.Process(self.chance.choice(self._working()))
            chosen = task if target == "task" else task.parent()
            if chosen and chosen.environ().get("TRADEWIND_HOME") == str(self.home):  # an orphan's parent is not ours
                return [chosen]
        return []

    def _working(self) -> list[int]:
        """The pids that hold a lock on the ledger. Looking through all processes would take longer than a task does."""
        file = rf"\w+:\w+:{self.ledger.stat().st_ino}"  # an overlay's device differs from the one listed there
        return [int(pid) for pid in re.findall(rf"(\d+) {file} ", Path("/proc/locks").read_text())]

    def kill_9(self, target: str) -> None:
        def strike() -> set[psutil.Process]:
            find = partial(self.victims, target)
            return self.kill(find if target in ("all", "database") else cache(find))  # not their replacements

        killed = self.under_load(f"a {target} to kill", strike)
        self.until("them to die", lambda: not any(map(lives, killed)))
        if target == "database" and self.server:
            self.server.process.wait()
            self.server.start()
        if self.scheduler.pid in (pids := {each.pid for each in killed}):
            self.scheduler.wait()
            self.scheduler = self.start()
        if self.web.pid in pids:
            self.web.wait()
            self.web = self.spawn("webserver")

    def step_clock(self, seconds: int) -> None:
        self.skew += timedelta(seconds=seconds)
        with self.offset.open("r+b") as file:
            file.write(struct.pack("q", int(self.skew.total_seconds())))

        def followed() -> bool:
            return abs(self.read(site.get).heartbeat - self.now()) < timedelta(seconds=5)

        self.until("the scheduler to beat by the new time", followed)

    def complete(self, dag_id: str) -> dict[object, str]:
        """Run it under load. Returns the error of each task, or its state if it has none."""
        self.under_load(f"{dag_id} to load", lambda: (dag := self.read(dags.get, dag_id)) and dag.present)
        run = self.begin_run(dag_id)
        self.under_load(f"a run of {dag_id} to end", lambda: self.read(runs.get, run.pk).state not in ACTIVE)
        return {key: task.error or task.state for key, task in self.tasks(run).items()}

    def freeze(self, *, in_a_step: bool) -> None:
        """Stop the scheduler at a moment when it has the write lock, or at one when it does not."""

        def caught() -> bool:
            self.scheduler.send_signal(signal.SIGSTOP)
            time.sleep(0.05)  # for a commit that it has already sent
            if self._locked() == in_a_step:
                return True
            self.scheduler.send_signal(signal.SIGCONT)
            return False

        self.under_load("the moment to freeze it", caught)

    def _locked(self) -> bool:
        if self.server:
            with self.server.connect() as connection:
                held = "SELECT 1 FROM pg_stat_activity JOIN pg_locks USING (pid) WHERE locktype = 'advisory'"
                return bool(connection.execute(f"{held} AND state = 'idle in transaction'").fetchone())
        with closing(sqlite3.connect(self.store.engine.url.database, timeout=0)) as connection:
            try:
                connection.execute("BEGIN IMMEDIATE")
            except sqlite3.OperationalError:
                return True
        return False

    @contextmanager
    def disk_full(self) -> Iterator[None]:
        assert self.home.parent.is_mount()
        filler = self.home / "filler"
        with filler.open("wb", buffering=0) as file:
            for size in (2**24, 2**20, 2**12):
                with suppress(OSError):
                    while True:
                        os.posix_fallocate(file.fileno(), os.fstat(file.fileno()).st_size, size)
        yield
        filler.unlink()
        if self.server:  # which may have given up
            self.server.restart()


@fault
def frozen_scheduler(night: Night, *, in_a_step: bool = False) -> None:
    said = len(night.output())
    frozen, standby = night.scheduler, night.start()
    night.under_load("a standby", lambda: f"pid {frozen.pid} on" in night.output()[said:])
    night.freeze(in_a_step=in_a_step)
    night.until("the standby to take over", lambda: night.leader() == standby.pid)
    night.scheduler = standby
    night.recover()
    frozen.send_signal(signal.SIGCONT)
    night.under_load("the old leader to give way", lambda: f"pid {standby.pid} on" in night.output())
    night.stop(frozen)


@fault
def frozen_in_a_step(night: Night) -> None:
    """Nothing can take SQLite's write lock from a frozen process, so there all waits for it to wake."""
    if night.server:
        frozen_scheduler(night, in_a_step=True)
    else:
        night.freeze(in_a_step=True)
        time.sleep(LEASE.seconds + 1)
        night.scheduler.send_signal(signal.SIGCONT)


@fault
def database_restart(night: Night) -> None:
    """SQLite has no server. The nearest thing is another program that keeps its lock for a while."""
    if night.server:
        night.server.stop()
        time.sleep(2)
        night.server.start()
    else:
        with night.store.locked():
            time.sleep(2)


@fault
def full_disk(night: Night) -> None:
    with night.disk_full():
        night.work_for(2)


@fault
def full_disk_and_restart(night: Night) -> None:
    """The supervisor is left with outcomes that it cannot save, and the next scheduler starts with no room."""
    with night.disk_full():
        night.scheduler.kill()
        night.scheduler.wait()
        time.sleep(1)
        night.scheduler = night.start()
        night.work_for(3)
    if night.scheduler.poll() is not None:  # it may refuse to start
        night.scheduler = night.start()


@fault
def clock_forward(night: Night) -> None:
    night.step_clock(40)


@fault
def clock_back(night: Night) -> None:
    """What was due at a time of day waits for it to come round again. New work does not."""
    night.step_clock(-3600)
    night.complete("load")
    night.step_clock(3600)


@fault
def folder_vanishes(night: Night) -> None:
    night.dags.unlink()
    night.until("the DAGs to be missed", lambda: not night.read(dags.get, "load").present)
    night.work_for(1)
    night.publish()


@fault
def folder_swapped(night: Night) -> None:
    for _ in range(3):
        version = night.read(dags.get, "load").version
        night.publish()
        night.under_load("the new revision", lambda: night.read(dags.get, "load").version != version)  # noqa: B023


@fault
def memory_eaten(night: Night) -> None:
    ends = night.complete("memory")
    assert "MemoryError" in ends["eat"] or "Its process" in ends["eat"], ends


@fault
def task_crashes(night: Night) -> None:
    ends = night.complete("crash")
    assert "SIGSEGV" in ends["segfault"] and "SIGKILL" in ends["kill_own_group"], ends
    assert "without reporting" in ends["close_everything"], ends


@fault
def task_floods(night: Night) -> None:
    assert set((ends := night.complete("flood")).values()) == {"success"}, ends
    run = night.runs("flood")[-1]
    assert night.log(run, "one_line").count("x" * 2**20) == 32 and "\n99999\n" in night.log(run, "many_lines")
    run_service.remove_logs(night.store.settings, [run])


@fault
def task_sends_garbage(night: Night) -> None:
    ends = night.complete("garbage")
    assert ends.pop("on_socket") == "success" and all("Its process" in end for end in ends.values()), ends


def endure(
    folder: Path, disk: Path, server: Postgres | None, plan: list[str], seed: int
) -> tuple[Counter[str], list[str]]:
    """Carry out the plan on a new site. Returns counts, and what went wrong."""
    done = Counter[str]()
    with Night(folder, disk, server, random.Random(seed)) as night:
        try:
            night.begin()
            night.recover()
            for name in plan:
                began = time.monotonic()
                FAULTS[name](night) if name in FAULTS else night.kill_9(name)
                night.recover()
                done["faults" if name in FAULTS else "kills"] += 1
                print(f"{done.total()}/{len(plan)} {name}: {time.monotonic() - began:.1f} s", flush=True)
            night.until("the server to report good health", night.healthy)
            night.settle()
            night.leave()
            counts, problems = night.audit()
        except Exception:
            counts, problems = Counter(), [traceback.format_exc(), *night.unfinished()]
        for cause, count in night.causes.most_common():
            print(f"{count} tries were cut off: {cause}")
        if counts["cut_off"] and not {*plan} & {*COSTLY}:
            problems.append(f"{counts['cut_off']} tries were cut off by faults that should cost none")
        if problems:
            shutil.copytree(night.home / "logs", folder / "logs")
    return done + counts, problems


def plans(options: argparse.Namespace) -> list[list[str]]:
    """What should cost no try gets a site to itself, so that this can be checked."""
    targets = [each for each in HARMLESS + COSTLY if each != "database" or options.database == "postgres"]
    names = [*islice(cycle(targets), options.kills or len(targets)), *[*FAULTS] * options.rounds]
    names = (options.only or []) * options.rounds or names
    names = [name for name in names if not (options.no_full_disk and name in ON_OWN_DISK)]
    random.Random(options.seed).shuffle(names)
    both = [[name for name in names if (name in COSTLY) == costly] for costly in (False, True)]
    return [plan for plan in both if plan]


def _enter_own_namespace() -> None:
    if not os.environ.get(_INSIDE):
        rights = ["--map-current-user", "--keep-caps"] if os.geteuid() else []
        unshare = ["unshare", "--mount", *rights]
        if not shutil.which("unshare") or subprocess.run([*unshare, "true"]).returncode:
            sys.exit("Filling a disk takes a mount namespace, and `unshare` cannot make one here. Add --no-full-disk.")
        os.execvpe("unshare", [*unshare, *sys.orig_argv], {**os.environ, _INSIDE: "1"})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database", choices=["sqlite", "postgres"], default="sqlite")
    parser.add_argument("--kills", type=int, help="how many, going round the processes; by default one of each")
    parser.add_argument("--rounds", type=int, default=1, help="how often to make each of the other faults")
    parser.add_argument("--only", nargs="+", choices=[*HARMLESS, *COSTLY, *FAULTS], help="make just these")
    parser.add_argument("--no-full-disk", action="store_true", help="leave out what needs a mount namespace")
    parser.add_argument("--seed", type=int, default=0, help="for the order and the pauses")
    options = parser.parse_args()
    if options.database == "sqlite" and "database" in (options.only or ()):
        parser.error("SQLite has no process to kill. Add --database postgres.")
    if not (wanted := plans(options)):
        parser.error("These options leave no fault to make.")
    if any(ON_OWN_DISK.intersection(plan) for plan in wanted):
        _enter_own_namespace()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the site is taken down

    top, failed = Path(tempfile.mkdtemp(prefix="tradewind-faults-")), False
    top.chmod(0o711)  # the database server may run as another user
    for number, plan in enumerate(wanted):
        (disk := top / f"disk-{number}").mkdir()
        disk.chmod(0o711)
        with ExitStack() as stack:
            if ON_OWN_DISK.intersection(plan):
                subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={_DISK}", "tmpfs", disk], check=True)
                stack.callback(subprocess.run, ["umount", "--lazy", disk])
            with mock.patch.object(tempfile, "tempdir", str(disk)):
                server = stack.enter_context(Postgres()) if options.database == "postgres" else None
            (folder := top / str(number)).mkdir()
            counts, problems = endure(folder, disk, server, plan, options.seed)
        print(", ".join(f"{name}: {counts[name]:,}" for name in ("kills", "faults", "runs", "tasks", "cut_off")))
        print("\n".join(problems) or "Nothing was lost, repeated or stuck.", flush=True)
        failed |= bool(problems)
    if failed:
        sys.exit(f"The ledgers and logs are in {top}.")
    shutil.rmtree(top)


if __name__ == "__main__":
    main()
