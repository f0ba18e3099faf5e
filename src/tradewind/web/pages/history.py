"""Lists of runs, task instances and backfills, for the site or for one DAG, and the overview of one run."""

from collections import Counter
from typing import Annotated, Any, Literal

from fastapi import Depends, Response

from tradewind.model.access import READ
from tradewind.model.states import RunState, RunType, TaskState
from tradewind.store import backfills, browse, progress
from tradewind.store.database import Db
from tradewind.store.listing import Filter, Window
from tradewind.web.guard import Caller, needs
from tradewind.web.pages import frames
from tradewind.web.pages.kit import DAG, RUN, Paging, page_router, render, searching
from tradewind.web.permitted import visible

router = page_router()

RunReader = Annotated[Caller, needs(READ, "DAGs", "DAG Runs")]
TaskReader = Annotated[Caller, needs(READ, "DAGs", "DAG Runs", "Task Instances")]
Page = Annotated[Paging, Depends()]

_FAILURES_SHOWN = 3


@router.get("/runs")
@router.get(DAG + "/runs")
def run_list(
    caller: RunReader,
    paging: Page,
    q: str = "",
    state: RunState | Literal[""] = "",
    run_type: RunType | Literal[""] = "",
    backfill: str = "",
) -> Response:
    with caller.store.read() as db:
        frame, scope = _scope(caller, db)
        filters = [*scope, *searching(q), *_chosen(state=state, run_type=run_type, backfill=backfill)]
        runs, total = browse.runs(db, filters, _uncounted(paging, "-execution_date"))
    facts = {"frame": frame, "paging": paging, "total": total, "states": RunState, "types": RunType}
    return render(caller, "runs.html", runs=runs[: paging.size], **facts)


@router.get("/tasks")
@router.get(DAG + "/tasks")
def task_list(
    caller: TaskReader, paging: Page, q: str = "", state: TaskState | Literal[""] = "", task: str = "", pool: str = ""
) -> Response:
    with caller.store.read() as db:
        frame, scope = _scope(caller, db)
        filters = [*scope, *searching(q), *_chosen(state=state, task_id=task, pool=pool)]
        found, total = browse.instances(db, filters, _uncounted(paging, "-id"))
    facts = {"frame": frame, "paging": paging, "total": total, "states": TaskState}
    return render(caller, "tasks.html", instances=found[: paging.size], **facts)


@router.get(RUN)
def run_overview(
    caller: TaskReader, paging: Page, dag_id: str, run_id: str, q: str = "", state: TaskState | Literal[""] = ""
) -> Response:
    with caller.store.read() as db:
        frame = frames.find(caller, db, dag_id, run_id)
        assert frame.run
        its = Filter("id", "eq", frame.run.pk)
        filters = [its, *searching(q, "task_id"), *_chosen(state=state)]
        found, total = browse.instances(db, filters, paging.window("unstarted", "start_date"))
        failed, _ = browse.instances(db, [its, *_chosen(state=TaskState.FAILED)], Window(_FAILURES_SHOWN))
        counts: Counter[str] = Counter()
        for tally in progress.tallies(db, [frame.run.pk])[frame.run.pk].values():
            counts.update(tally)
    facts = {"frame": frame, "paging": paging, "total": total, "states": TaskState, "counts": counts}
    return render(caller, "run.html", instances=found, failed=[each for _, each in failed], **facts)


@router.get("/backfills")
@router.get(DAG + "/backfills")
def backfill_list(caller: RunReader, paging: Page) -> Response:
    with caller.store.read() as db:
        frame, scope = _scope(caller, db)
        found, total = browse.backfills(db, scope, paging.window("-id"))
        rows = [(each, backfills.progress(db, each.id)) for each in found]
    return render(caller, "backfills.html", frame=frame, paging=paging, total=total, backfills=rows)


def _scope(caller: Caller, db: Db) -> tuple[frames.Frame | None, list[Filter]]:
    """From the path alone: the guard does not check a `dag_id` in the query."""
    if dag_id := caller.request.path_params.get("dag_id"):
        return frames.find(caller, db, dag_id), [Filter("dag_id", "eq", dag_id)]
    return None, visible(caller)


def _chosen(**values: Any) -> list[Filter]:
    return [Filter(name, "in", [value]) for name, value in values.items() if value]


def _uncounted(paging: Paging, sort: str) -> Window:
    """With one row more than is shown, which tells whether there is a next page."""
    return paging.window(sort)._replace(limit=paging.size + 1, counted=False)
