"""When a run's tasks waited and ran, and which of them decided how long it took."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from tradewind.model.spec import TaskSpec
from tradewind.model.states import TaskState
from tradewind.store.progress import Try


class Span(NamedTuple):
    try_number: int
    state: TaskState
    ready: datetime  # from when it waited for a slot
    start: datetime
    end: datetime


@dataclass
class Lane:
    """One task instance."""

    task_id: str
    map_index: int
    map_label: str | None
    spans: list[Span] = field(default_factory=list)
    critical: bool = False

    @property
    def waited(self) -> float:
        return sum((span.start - span.ready).total_seconds() for span in self.spans)

    @property
    def ran(self) -> float:
        return sum((span.end - span.start).total_seconds() for span in self.spans)


def lanes(tries: Iterable[Try], tasks: Mapping[str, TaskSpec], now: datetime) -> list[Lane]:
    """Of the instances that have really run, in the order of `tries`."""
    found: dict[tuple[str, int], Lane] = {}
    for each in tries:
        lane = found.setdefault((each.task_id, each.map_index), Lane(each.task_id, each.map_index, each.map_label))
        start = each.start_date or now
        ready = each.queued_at or start
        if lane.spans and ready < lane.spans[-1].end:  # the time is left from an earlier try
            ready = start
        lane.spans.append(Span(each.try_number, each.state, min(ready, start), start, each.end_date or now))
    _mark_critical(found, tasks)
    return [lane for lane in found.values() if _is_real(lane)]


def _is_real(lane: Lane) -> bool:
    """An instance that was skipped or marked before its first try has times, but never ran."""
    return lane.spans[-1].try_number > 0 or lane.spans[-1].state is TaskState.SCHEDULED


def _mark_critical(found: Mapping[tuple[str, int], Lane], tasks: Mapping[str, TaskSpec]) -> None:
    """Back from the instance that ended last, each time to the last parent that had ended when it started."""
    by_task = defaultdict(list)
    for each in found.values():
        by_task[each.task_id].append(each)

    def parents(child: Lane) -> Iterable[Lane]:
        task = tasks.get(child.task_id)
        for name in task.upstream if task else ():
            paired = task and task.mapped_group and task.mapped_group == tasks[name].mapped_group
            for parent in by_task[name]:
                if parent.spans[0].end <= child.spans[-1].start and (not paired or parent.map_index == child.map_index):
                    yield parent

    candidates: Iterable[Lane] = filter(_is_real, found.values())
    while lane := max(candidates, key=lambda each: each.spans[-1].end, default=None):
        lane.critical, candidates = True, parents(lane)
