"""What deploying a folder would do to the site, which stays as it is."""

import asyncio
import os
import re
from collections import deque
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from itertools import count
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from tradewind import timetables
from tradewind.engine.explain import listed
from tradewind.loader.recording import check_names
from tradewind.loader.scanning import EXAMPLES, Scanner
from tradewind.model.errors import UserError
from tradewind.model.jobs import (
    Code,
    Died,
    Finding,
    Job,
    Load,
    Loaded,
    LoadError,
    NextSlot,
    NotStarted,
    Result,
    Slots,
    SlotsBetween,
)
from tradewind.model.records import DagRecord
from tradewind.model.schedules import Continuous, Custom, Interval, Schedule, Slot, Window
from tradewind.model.spec import DagSpec
from tradewind.sdk.context import patch_environ
from tradewind.service.errands import Errands, errands
from tradewind.service.requests import KeepingVariables, answer_alone
from tradewind.store import assets, dags, pools
from tradewind.store.database import Store

_AT_ONCE = 1 + (os.cpu_count() or 1)
_BATCH = 30
_PRELOADED = ("croniter", "jinja2.ext", "tradewind.sdk.jinja", "tradewind.runner.survey")
_STEPS = 5_000  # along all schedules together. Beyond its share, a count of runs is estimated.
_FEWEST_STEPS = 5
_LOAD_FAULTS = {"provider": "needs the provider package", "variable": "Variable .* not exist|VARIABLE_NOT_FOUND"}
_LOAD_FAULTS["connection"] = "conn_id .* isn't defined"


class Plan(Struct):
    folder: str
    files: int
    dags: int
    findings: list[Finding]


class _Due(Struct):
    next: Slot | None = None
    runs: int = 0
    exact: bool = True


def plan(store: Store, folder: Path) -> Plan:
    """The folder is taken to replace the DAG folder, and so its files import its modules."""
    planning = _Planning(store, folder)
    with patch_environ({"TRADEWIND__CORE__DAGS_FOLDER": str(folder)}):
        return asyncio.run(planning.make())


class _Planning:
    def __init__(self, store: Store, folder: Path) -> None:
        self._store = store
        self._folder = folder
        self._deployed = store.settings.dags_folder
        self._ids = map(str, count())
        self._now = datetime.now(UTC)
        self._counted: dict[tuple[Schedule, Interval | None, Window], _Due] = {}
        with store.read() as db:
            self._before = {each.spec.dag_id: each for each in dags.every(db)}
            self._pools = {pool.name: pool.slots for pool in pools.every(db)}
            self._libraries = {self._moved(file.path): file.libraries for file in dags.files(db)}

    async def make(self) -> Plan:
        settings, found = self._store.settings, list[Finding]()
        paths = sorted(Scanner(settings, [self._folder]).scan({}).changed)
        async with errands(self._store, KeepingVariables(partial(answer_alone, self._store))) as runner:
            files = await self._load(runner, paths)
            homes = self._homes(files)
            kinds = {(spec.schedule, spec.window) for loaded in files.values() for spec in loaded.dags}
            steps = max(_FEWEST_STEPS, _STEPS // (len(kinds) or 1))
            for path, loaded in files.items():
                own = [*_load_errors(loaded), *loaded.findings]
                for spec in loaded.dags:
                    if homes[spec.dag_id] == path:
                        changes = [*self._changes(spec), *self._pool_faults(spec)]
                        changes += await self._schedule(runner, Code(path, loaded.digest), spec, steps)
                    else:
                        text = f"It is also defined by {self._short(homes[spec.dag_id])}. Change one of the ids."
                        changes = [Finding(level="error", kind="load", text=text)]
                    own += [replace(each, dag_id=spec.dag_id) for each in changes]
                found += [replace(each, file=self._short(path)) for each in own]
        found += self._removed(homes, {path for path, loaded in files.items() if loaded.error})
        return Plan(str(self._folder), len(files), len(homes), found)

    async def _load(self, runner: Errands, paths: list[str]) -> dict[str, Loaded]:
        """A process costs more than most files do, so each is offered several, and what it leaves is sent again."""
        files, sent, unsent = dict[str, Loaded](), dict[str, list[str]](), deque(paths)
        alone, timeout = set[str](), self._store.settings.import_timeout
        while unsent or sent:
            while unsent and len(sent) < _AT_ONCE:
                path, most = unsent.popleft(), min(_BATCH, len(unsent) // _AT_ONCE)
                then = tuple(unsent.popleft() for _ in range(0 if path in alone else most))
                code = Code(path, libraries=_PRELOADED + self._libraries.get(path, ()))
                job = Job(next(self._ids), code, Load(inspect=True, then=then), timeout=timeout)
                sent[job.id] = [path, *then]
                runner.send([job])
            for report in await runner.reports(60):
                batch, result = sent.pop(report.job_id), report.result
                results = [result, *result.then] if isinstance(result, Loaded) else [result] * (len(batch) == 1)
                if not results:  # any of them may have killed the process
                    alone.update(batch)
                files |= {path: _loaded(path, each) for path, each in zip(batch, results, strict=False)}
                unsent.extendleft(reversed(batch[len(results) :]))
        return dict(sorted(files.items()))

    def _homes(self, files: dict[str, Loaded]) -> dict[str, str]:
        """The file that each DAG would come from. Of two, the one that has it now keeps it."""
        homes: dict[str, str] = {}
        for path, loaded in files.items():
            for spec in loaded.dags:
                old = self._before.get(spec.dag_id)
                if spec.dag_id not in homes or (old and self._moved(old.path) == path):
                    homes[spec.dag_id] = path
        return homes

    def _removed(self, homes: dict[str, str], broken: set[str]) -> Iterator[Finding]:
        for dag_id, old in self._before.items():
            path = self._moved(old.path)
            if old.present and dag_id not in homes and path not in broken and not path.startswith(str(EXAMPLES)):
                text = "The DAG is removed. Its history stays."
                yield Finding(level="warning", kind="dag_removed", text=text, file=self._short(path), dag_id=dag_id)

    def _changes(self, spec: DagSpec) -> Iterator[Finding]:
        old, after = self._before.get(spec.dag_id), {task.task_id for task in spec.tasks}
        if not (old and old.present):
            text = f"The DAG is added, {'paused' if _paused(spec, old) else 'active'}. Tasks: {len(after):,}."
            yield Finding(level="change", kind="dag_added", text=text, facts={"tasks": sorted(after)})
            return
        before = {task.task_id for task in old.spec.tasks}
        for verb, names in (("added", sorted(after - before)), ("removed", sorted(before - after))):
            if names:
                text = f"Tasks {verb}: {listed(names)}."
                yield Finding(level="change", kind=f"tasks_{verb}", text=text, facts={"tasks": names})

    def _pool_faults(self, spec: DagSpec) -> Iterator[Finding]:
        for task in spec.tasks:
            slots = self._pools.get(task.pool)
            if slots is None or 0 <= slots < task.pool_slots:
                lack = f"Pool {task.pool!r} has {slots} slots, and the task needs {task.pool_slots}."
                text = f"{f'There is no pool {task.pool!r}.' if slots is None else lack} Use `tradewind pools set`."
                yield Finding(level="error", kind="pool", text=text, task_id=task.task_id, facts={"name": task.pool})

    async def _schedule(self, runner: Errands, code: Code, spec: DagSpec, steps: int) -> list[Finding]:
        old = self._before.get(spec.dag_id)
        last, was = old.last if old else None, old.spec if old and old.present else None
        if spec.parent or (was and (was.schedule, was.window, was.assets) == (spec.schedule, spec.window, spec.assets)):
            return []
        try:
            custom = isinstance(spec.schedule, Custom)
            due = await self._ask(runner, code, spec, last) if custom else self._count(spec, last, steps)
        except UserError as error:
            return [Finding(level="error", kind="schedule", text=str(error))]
        found = []
        if old and was:
            custom = isinstance(was.schedule, Custom)
            planned = old.next if custom else timetables.next_slot(was.schedule, last, was.window, self._now)
            if (was.schedule, was.assets, planned) == (spec.schedule, spec.assets, due.next):
                return []  # a start date that moves with the clock, to no effect
            found.append(_rescheduled(was, spec, last, planned, due.next))
        if due.runs and due.next:
            paused, first = _paused(spec, old), _ds(due.next)
            text = f"{'' if due.exact else 'About '}{due.runs:,} run{'s' * (due.runs > 1)} would start "
            text += f"{'once it is unpaused' if paused else 'at once'}, from ds {first}."
            text += " To leave them out, set catchup=False." * (due.runs > 1)
            facts = {"runs": due.runs, "exact": due.exact, "first_ds": first, "paused": paused}
            found.append(Finding(level="warning" if due.runs > 1 else "change", kind="catchup", text=text, facts=facts))
        return found

    def _count(self, spec: DagSpec, last: Interval | None, steps: int) -> _Due:
        if (key := (spec.schedule, last, spec.window)) in self._counted:
            return self._counted[key]
        first = slot = timetables.next_slot(spec.schedule, last, spec.window, self._now)
        due = self._counted[key] = _Due(first)
        while first and slot and slot.run_after <= self._now:
            if due.runs == steps:
                span = min(self._now - first.run_after, (spec.window.latest or self._now) - first.interval.start)
                due.runs, due.exact = 1 + steps * span // (slot.run_after - first.run_after), False
                break
            due.runs += 1
            endless = isinstance(spec.schedule, Continuous)
            slot = None if endless else timetables.next_slot(spec.schedule, slot.interval, spec.window, self._now)
        return due

    async def _ask(self, runner: Errands, code: Code, spec: DagSpec, last: Interval | None) -> _Due:
        """Count with a custom timetable, which only its file can answer for."""

        async def slots(question: NextSlot | SlotsBetween) -> tuple[Slot, ...]:
            job = Job(next(self._ids), code, question, timeout=timeout)
            if isinstance(result := await runner.result(job), Died | NotStarted):
                raise UserError(f"Its timetable fails: {result.cause}")
            assert isinstance(result, Slots)
            return result.slots

        timeout = self._store.settings.import_timeout
        if not (found := await slots(NextSlot(spec.dag_id, last))):
            return _Due()
        first, latest = found[0], min(self._now, spec.window.latest or self._now)
        if spec.window.catchup and first.run_after <= self._now:
            found = await slots(SlotsBetween(spec.dag_id, first.interval.start, latest))
        return _Due(first, sum(slot.run_after <= self._now for slot in found))

    def _moved(self, path: str) -> str:
        """Where a file of the site's would be in the new folder."""
        home = self._deployed
        return str(self._folder / Path(path).relative_to(home)) if Path(path).is_relative_to(home) else path

    def _short(self, path: str) -> str:
        return path.removeprefix(f"{self._folder}/")


def _loaded(path: str, result: Result) -> Loaded:
    if isinstance(result, Died | NotStarted):
        return Loaded(error=LoadError(result.cause.partition("\n")[0]))
    assert isinstance(result, Loaded)
    try:
        check_names(path, result)
    except UserError as error:
        return Loaded(error=LoadError(f"It cannot be stored: {error}"))
    return result


def _load_errors(loaded: Loaded) -> Iterator[Finding]:
    if error := loaded.error:
        kind = next((kind for kind, sign in _LOAD_FAULTS.items() if re.search(sign, error.message)), "load")
        yield Finding(level="error", kind=kind, text=f"The file does not load: {error.message}", line=error.line)


def _rescheduled(
    was: DagSpec, spec: DagSpec, last: Interval | None, before: Slot | None, after: Slot | None
) -> Finding:
    old, new = _words(was), _words(spec)
    text = f"The schedule changes from {old} to {new}." if old != new else "The schedule's dates change."
    text += f" The next run was {_run(before)}, and becomes {_run(after)}." if before != after else ""
    again = bool(after and last and before and _ds(after) == f"{last.start:%Y-%m-%d}" != _ds(before))
    text += " That ds has had a run already." * again
    facts = {"before": old, "after": new, "next_ds_before": before and _ds(before), "next_ds": after and _ds(after)}
    return Finding(level="warning" if again else "change", kind="schedule", text=text, facts=facts)


def _words(spec: DagSpec) -> str:
    schedule = spec.schedule
    parts = [timetables.summary(schedule)]
    if (zone := getattr(schedule, "timezone", "UTC")) != "UTC":
        parts.append(f"in {zone}")
    if not getattr(schedule, "intervals", True):
        parts.append("(ds is the tick, not the start of an interval)")
    if spec.assets:
        parts.append(f"updates of {listed(each.uri or each.name for each in assets.referred_to(spec.assets))}")
    return " ".join(filter(None, parts)) or "none"


def _paused(spec: DagSpec, old: DagRecord | None) -> bool:
    return old.paused if old else spec.paused_at_creation and not spec.parent


def _run(slot: Slot | None) -> str:
    return f"ds {_ds(slot)} at {slot.run_after.isoformat(timespec='minutes')}" if slot else "none"


def _ds(slot: Slot) -> str:
    return f"{slot.interval.start:%Y-%m-%d}"
