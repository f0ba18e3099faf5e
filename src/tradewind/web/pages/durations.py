"""How long a DAG's latest runs and their tasks took."""

import math
from dataclasses import dataclass
from functools import cached_property
from statistics import median
from typing import Annotated

from fastapi import Depends, Query, Response

from tradewind.model.access import READ
from tradewind.model.records import Run
from tradewind.model.states import ACTIVE, RunState
from tradewind.service import lookup
from tradewind.store import browse, trends
from tradewind.store.listing import Filter, Window
from tradewind.web.guard import Caller, needs
from tradewind.web.pages import frames
from tradewind.web.pages.kit import DAG, Paging, page_router, render
from tradewind.web.pages.narrowing import cut

router = page_router()

_CHOICES = (25, 50, 100, 250)  # runs
_GRIDLINES = 4
# In seconds: the distances between gridlines that read as round times.
_STEPS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2, 5, 10, 15, 30)
_STEPS_UP_TO_A_DAY = (*_STEPS, *(60 * n for n in (1, 2, 5, 10, 15, 30)), *(3600 * n for n in (1, 2, 3, 6, 12)))


@dataclass
class Series:
    seconds: list[float | None]  # for each run, oldest first

    @cached_property
    def known(self) -> list[float]:
        return [each for each in self.seconds if each is not None]

    @cached_property
    def median(self) -> float:
        return median(self.known or [0])

    @cached_property
    def gridlines(self) -> list[float]:
        least = max(self.known) / _GRIDLINES
        step = next((each for each in _STEPS_UP_TO_A_DAY if each >= least), math.ceil(least / 86400) * 86400)
        return [step * n for n in range(max(math.ceil(max(self.known) / step), 1) + 1)]

    def share(self, seconds: float) -> float:
        """As a percentage of the chart's height."""
        return round(100 * seconds / self.gridlines[-1], 2)


@router.get(DAG + "/durations")
def durations(
    caller: Annotated[Caller, needs(READ, "DAGs", "DAG Runs", "Task Instances")],
    dag_id: str,
    paging: Annotated[Paging, Depends()],
    task: str = "",
    runs: Annotated[int, Query(ge=1, le=_CHOICES[-1])] = 50,
) -> Response:
    with caller.store.read() as db:
        frame = frames.find(caller, db, dag_id)
        spec = lookup.version(db, dag_id, None).spec
        chosen = [lookup.task(spec, task).task_id] if task else []
        newest, _ = browse.runs(db, [Filter("dag_id", "eq", dag_id)], Window(runs, order=("-execution_date",)))
        ended = [run for run in reversed(newest) if run.state not in ACTIVE]
        # One run ranks the tasks, so that only those on the page need their history read.
        typical = [run.pk for run in ended if run.state is RunState.SUCCESS] or [run.pk for run in ended]
        rank = {name: seconds for (_, name), seconds in trends.task_seconds(db, typical[-1:], None).items()}
        ranked = sorted((each.task_id for each in spec.tasks), key=lambda name: -rank.get(name, 0))
        listed = cut(ranked, paging)
        seconds = trends.task_seconds(db, [run.pk for run in ended], listed + chosen)
    tasks = {name: Series([seconds.get((run.pk, name)) for run in ended]) for name in listed + chosen}
    return render(
        caller,
        "durations.html",
        frame=frame,
        runs=ended,
        limit=runs,
        choices=_CHOICES,
        task=task,
        chart=tasks[task] if task else Series([_seconds(run) for run in ended]),
        tasks={name: tasks[name] for name in sorted(listed, key=lambda name: -tasks[name].median)},
        total=len(ranked),
        paging=paging,
    )


def _seconds(run: Run) -> float | None:
    return max((run.end_date - run.start_date).total_seconds(), 0) if run.start_date and run.end_date else None
