"""When one DAG gets a new run: from its schedule, or from asset events."""

from __future__ import annotations

from datetime import timedelta
from typing import TYPE_CHECKING

from tradewind.engine.attempts import RESEND_DELAY
from tradewind.model.jobs import Died, NextSlot, NotStarted, Result, Slots
from tradewind.model.schedules import Continuous, Custom, Slot
from tradewind.model.spec import AssetCondition, AssetRef
from tradewind.timetables import next_slot

if TYPE_CHECKING:
    from tradewind.engine.dags import LiveDag

_ASK_AGAIN = timedelta(seconds=30)


def satisfied(condition: AssetCondition, arrived: set[AssetRef]) -> bool:
    parts = [asset in arrived for asset in condition.assets]
    parts += [satisfied(part, arrived) for part in condition.conditions]
    return bool(parts) and (all(parts) if condition.how == "all" else any(parts))


def lacking(condition: AssetCondition, arrived: set[AssetRef]) -> list[AssetRef]:
    """The assets whose events would help to satisfy it."""
    if satisfied(condition, arrived):
        return []
    nested = (asset for part in condition.conditions for asset in lacking(part, arrived))
    return [asset for asset in (*condition.assets, *nested) if asset not in arrived]


class Planner:
    def __init__(self, dag: LiveDag) -> None:
        self.dag = dag
        self.shared = dag.shared
        self.arrived: set[AssetRef] = set()
        self._asking = False
        self._planned = False
        self._held_up = False

    def plan(self, room: int) -> bool:
        """Ask for the runs that are due, up to `room` of them. Returns whether it asked for any."""
        spec, out = self.dag.spec, self.shared.out
        asked = len(out.new_runs)
        if room and self._held_up:
            # Time has passed, so a DAG that does not catch up may have a later run to make instead.
            self._planned = self._held_up = False
        while (slot := self._next()) and slot.run_after <= self.shared.now:
            if not room:
                self._held_up = True
                break
            out.new_runs.append((spec.dag_id, slot))
            room = 0 if isinstance(spec.schedule, Continuous) else room - 1
            self.dag.record.last, self._planned = slot.interval, False
            out.plans[spec.dag_id] = (slot.interval, self.dag.record.next)
        if room and spec.assets and satisfied(spec.assets, self.arrived):
            self.arrived = set()
            out.new_runs.append((spec.dag_id, None))
        return len(out.new_runs) > asked

    def upcoming(self) -> Slot | None:
        """The next run of its schedule. A custom timetable is not asked again."""
        return self.dag.record.next if isinstance(self.dag.spec.schedule, Custom) else self._next()

    def _answered(self, result: Result) -> None:
        """A custom timetable has named its next run, or has none, or has failed."""
        if self.dag.closed:
            return
        self._asking = False
        if isinstance(result, Died):
            warning = f"DAG {self.dag.spec.dag_id!r} gets no runs while its timetable fails: {result.cause}"
            self.shared.out.warnings.append(warning)
        slot = result.slots[0] if isinstance(result, Slots) and result.slots else None
        self._note(slot)
        if slot is None:
            delay = RESEND_DELAY if isinstance(result, NotStarted) else _ASK_AGAIN
            self.shared.timers.set(self, "next", self.shared.now + delay, self._think_again)
        self.dag.stir()

    def _next(self) -> Slot | None:
        record = self.dag.record
        if self._planned:
            return record.next
        if record.broken or not record.present:
            return None
        if not isinstance(record.spec.schedule, Custom):
            self._note(next_slot(record.spec.schedule, record.last, record.spec.window, self.shared.now))
            return record.next
        if not self._asking:
            self._asking = True
            self.shared.ask(NextSlot(record.spec.dag_id, record.last), self._answered)
        return None

    def _note(self, slot: Slot | None) -> None:
        record = self.dag.record
        self._planned = True
        if slot != record.next:
            record.next = slot
            self.shared.out.plans[record.spec.dag_id] = (record.last, slot)
        if slot and slot.run_after > self.shared.now:
            self.shared.timers.set(self, "next", slot.run_after, self.dag.stir)

    def _think_again(self) -> None:
        self._planned = False
        self.dag.stir()
