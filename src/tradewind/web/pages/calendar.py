"""A year of a DAG's runs, by the day of their logical dates in the viewer's time zone."""

from calendar import Calendar
from collections import Counter, defaultdict
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import lru_cache
from typing import Annotated

from fastapi import Depends, Query, Response
from msgspec.structs import replace

from tradewind import timetables
from tradewind.model import schedules
from tradewind.model.access import READ
from tradewind.model.schedules import Cron, Events, Every, Schedule, Slot
from tradewind.model.states import RunState
from tradewind.store import browse, trends
from tradewind.store.listing import Filter
from tradewind.web.guard import Caller, needs
from tradewind.web.pages import frames, kit
from tradewind.web.pages.kit import DAG, Paging, page_router, render

router = page_router()

_YEARS = range(2, 9999)  # those whose days exist in every time zone
_MOST_PLANNED = 1500  # days, counted from the next run
_WORST_FIRST = (RunState.FAILED, RunState.RUNNING, RunState.QUEUED, RunState.SUCCESS)


@router.get(DAG + "/calendar")
def calendar(
    caller: Annotated[Caller, needs(READ, "DAGs", "DAG Runs")],
    dag_id: str,
    paging: Annotated[Paging, Depends()],
    year: Annotated[int | None, Query(ge=_YEARS[0], le=_YEARS[-1])] = None,
    day: Annotated[date | None, Query(ge=date(_YEARS[0], 1, 1), le=date(_YEARS[-1], 12, 31))] = None,
) -> Response:
    zone = kit.zone(caller)
    today = datetime.now(zone).date()
    days: dict[date, Counter[RunState]] = defaultdict(Counter)
    with caller.store.read() as db:
        frame = frames.find(caller, db, dag_id)
        usual = kit.local(frame.latest.date, zone).date() if frame.latest else today
        year = year or min(max((day or usual).year, _YEARS[0]), _YEARS[-1])
        start, end = datetime(year, 1, 1, tzinfo=zone), datetime(year + 1, 1, 1, tzinfo=zone)
        for moment, state, count in trends.run_counts(db, dag_id, start, end):
            days[moment.astimezone(zone).date()][state] += count
        day = day or max(days, default=min(max(today, start.date()), date(year, 12, 31)))
        on_the_day = [
            Filter("dag_id", "eq", dag_id),
            Filter("execution_date", "gte", datetime.combine(day, time(), zone)),
            Filter("execution_date", "lt", _next_midnight(day, zone)),
        ]
        runs, total = browse.runs(db, on_the_day, paging.window("execution_date"))
    dag = frame.dag
    return render(
        caller,
        "calendar.html",
        frame=frame,
        year=year,
        months={date(year, month, 1): list(Calendar().itermonthdates(year, month)) for month in range(1, 13)},
        days={each: {state: found[state] for state in _WORST_FIRST if found[state]} for each, found in days.items()},
        totals=sum(days.values(), Counter[RunState]()),
        planned=_planned(dag.spec.schedule, dag.spec.window, None if dag.paused else dag.next, zone, end),
        today=today,
        day=day,
        runs=runs,
        total=total,
        paging=paging,
    )


@lru_cache(maxsize=32)
def _planned(schedule: Schedule, window: schedules.Window, slot: Slot | None, zone: tzinfo, end: datetime) -> set[date]:
    """The days that will have a run. It steps by days, since a schedule may have a run for every minute."""
    days: set[date] = set()
    while slot and slot.interval.start < end and len(days) < _MOST_PLANNED:
        days.add(day := slot.interval.start.astimezone(zone).date())
        if not isinstance(schedule, Cron | Every | Events):
            break
        rest = replace(window, earliest=_next_midnight(day, zone), catchup=True)
        slot = timetables.next_slot(schedule, slot.interval, rest, slot.run_after)
    return days


def _next_midnight(day: date, zone: tzinfo) -> datetime:
    return datetime.combine(day + timedelta(days=1), time(), zone).astimezone(UTC)
