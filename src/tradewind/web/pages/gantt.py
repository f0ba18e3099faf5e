"""A run on a time axis: each instance's waiting and tries, and the critical path."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Literal

from fastapi import Depends, Response

from tradewind.service import lookup, timeline
from tradewind.store import progress
from tradewind.web.pages import frames
from tradewind.web.pages.grid import Reader
from tradewind.web.pages.kit import DAG, RUN, Paging, page_router, render
from tradewind.web.pages.narrowing import cut

router = page_router()

_MOST_TICKS = 8
_THINNEST = 0.0005  # of the axis; a bar of no width would not be drawn
_STEPS = (0.001, 0.005, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600)


class _Lanes(Paging):
    size = 400


@dataclass(frozen=True)
class Axis:
    start: datetime
    seconds: float

    def at(self, moment: datetime) -> str:
        return f"{(moment - self.start).total_seconds() / self.seconds:.3%}"

    def length(self, start: datetime, end: datetime) -> str:
        return f"{max((end - start).total_seconds() / self.seconds, _THINNEST):.3%}"

    def ticks(self) -> Iterator[tuple[float, str]]:
        """Round numbers of seconds after the start, and their places."""
        least = self.seconds / _MOST_TICKS
        step = next((step for step in _STEPS if step >= least), (least // 86400 + 1) * 86400)
        for number in range(int(self.seconds * 0.95 / step) + 1):
            yield number * step, f"{number * step / self.seconds:.3%}"


@router.get(DAG + "/gantt")
@router.get(RUN + "/gantt")
def gantt(
    caller: Reader,
    dag_id: str,
    paging: Annotated[_Lanes, Depends()],
    run_id: str | None = None,
    q: str = "",
    show: Literal["critical", "latest", ""] = "",
) -> Response:
    lanes, axis = [], None
    with caller.store.read() as db:
        frame = frames.find(caller, db, dag_id, run_id)
        if run := frame.run or frame.latest:
            tries = progress.tries(db, run.pk, past=show != "latest")
            lanes = timeline.lanes(tries, lookup.version(db, dag_id, run.version or None).tasks, datetime.now(UTC))
    if lanes:
        start, end = min(lane.spans[0].ready for lane in lanes), max(lane.spans[-1].end for lane in lanes)
        axis = Axis(start, max((end - start).total_seconds(), _STEPS[0]))
    critical = [lane for lane in lanes if lane.critical]
    lanes = [lane for lane in (critical if show == "critical" else lanes) if q.strip().lower() in lane.task_id.lower()]
    return render(
        caller,
        "gantt.html",
        frame=frame,
        run=run,
        axis=axis,
        critical=critical,
        lanes=cut(lanes, paging),
        paging=paging,
        total=len(lanes),
    )
