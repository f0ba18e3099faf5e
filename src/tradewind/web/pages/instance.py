"""One task instance: its page, and the panel that shows it, a group or a run beside the grid, graph or Gantt chart."""

from collections import Counter
from collections.abc import Collection
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from fastapi import Depends, Response

from tradewind.engine.reasons import Reason
from tradewind.model import values
from tradewind.model.access import READ
from tradewind.model.records import UNMAPPED, Run, TaskInstance
from tradewind.model.spec import TaskSpec
from tradewind.model.states import TaskState
from tradewind.service import lookup, snapshot, structure, xcoms
from tradewind.store import browse, progress, runs, tasks
from tradewind.store import xcoms as stored_xcoms
from tradewind.store.database import Db
from tradewind.store.listing import Filter, Window
from tradewind.web.api.common import Integer
from tradewind.web.guard import Caller, needs
from tradewind.web.pages import frames, markup, task_log, words
from tradewind.web.pages.grid import Reader
from tradewind.web.pages.kit import DAG, INSTANCE, MAPPED, RUN, Paging, json_reply, page_router, render

router = page_router()

_LISTED = 20  # instances in a panel


class Subject(NamedTuple):
    task: TaskInstance
    spec: TaskSpec | None  # None once it has been removed from its DAG
    reasons: list[Reason]
    subdag_run: Run | None


@router.get(INSTANCE)
@router.get(MAPPED)
def instance(
    caller: Reader,
    dag_id: str,
    run_id: str,
    task_id: str,
    paging: Annotated[Paging, Depends()],
    map_index: Integer = UNMAPPED,
    try_number: Integer = 0,
    tab: Literal["logs", "details", "rendered", "xcom", ""] = "",
    state: TaskState | Literal[""] = "",
) -> Response:
    with caller.store.read() as db:
        frame, run = frames.find(caller, db, dag_id, run_id), lookup.run(db, dag_id, run_id)
        if map_index == UNMAPPED and tasks.is_mapped(db, run.pk, task_id):
            found, total = browse.instances(db, _among(run, [task_id], state), paging.window("map_index"))
            listed = {"instances": [task for _, task in found], "total": total, "paging": paging}
            listed["states"] = [(each, words.label(each)) for each in structure.URGENCY]
            return render(
                caller, "mapped.html", frame=frame, task_id=task_id, tally=_tally(db, run, [task_id]), **listed
            )
        subject = _subject(caller, db, run, task_id, map_index)
        task = subject.task
        tries = {each.try_number: each for each in (task, *tasks.past_tries(db, task)) if each.try_number}
        if task.start_date and task.try_number and task.state is not TaskState.UP_FOR_RETRY:
            tries[task.try_number] = task
        if try_number > max(task.try_number, 1) or try_number < 0:
            raise lookup.no_try(task, try_number)
        shown = tries.get(try_number or task.try_number, task)
        tab = tab or ("logs" if caller.may(READ, "Task Logs", dag_id) else "details")
        if resource := {"logs": "Task Logs", "xcom": "XComs"}.get(tab):
            caller.require(READ, resource, dag_id)
        pushed, total = _xcoms(db, run, task, paging) if tab == "xcom" else ([], 0)
    return render(
        caller,
        "instance.html",
        frame=frame,
        subject=subject,
        view=tab,
        tries=[tries[number] for number in sorted(tries)],
        shown=shown,
        fields=msgspec.json.decode(shown.rendered or "{}"),
        docs=markup.task_docs(subject.spec) if subject.spec and tab == "details" else "",
        xcoms=pushed,
        paging=paging,
        total=total,
    )


@router.get(INSTANCE + "/xcom")
def xcom(
    caller: Annotated[Caller, needs(READ, "DAGs", "DAG Runs", "Task Instances", "XComs")],
    dag_id: str,
    run_id: str,
    task_id: str,
    key: str,
    map_index: Integer = UNMAPPED,
) -> Response:
    with caller.store.read() as db:
        run = lookup.run(db, dag_id, run_id)
        found = xcoms.get(db, run, lookup.instance(db, run, task_id, map_index), key)
        return json_reply(values.to_plain(stored_xcoms.text_of(db, found.value)))


@router.get(DAG + "/panel")
@router.get(RUN + "/panel")
def panel(
    caller: Reader, dag_id: str, run_id: str | None = None, task: str = "", map_index: Integer = UNMAPPED
) -> Response:
    """`task` may name a group. Without it the panel is about the run."""
    with caller.store.read() as db:
        run = None if run_id is None else lookup.run(db, dag_id, run_id)
        version = lookup.version(db, dag_id, (run.version or None) if run else None)
        is_group = any(group.group_id == task for group in version.spec.groups)
        facts: dict[str, Any] = {"is_group": is_group, "spec": version.tasks.get(task), "subject": None, "tally": []}
        if run and (is_group or not task or (map_index == UNMAPPED and tasks.is_mapped(db, run.pk, task))):
            task_ids = lookup.group_task_ids(version.spec, task) if is_group else [task] if task else None
            tally = _tally(db, run, task_ids)
            facts |= {"tally": tally, "instances": _most_urgent(db, run, task_ids, tally)}
        elif run and (map_index != UNMAPPED or tasks.of_run(db, run.pk, [task])):
            subject = _subject(caller, db, run, task, map_index)
            may_read = subject.task.try_number and caller.may(READ, "Task Logs", dag_id)
            facts |= {"subject": subject, "lines": task_log.last_lines(caller.store, subject.task) if may_read else []}
    return render(caller, "panel.html", dag_id=dag_id, run=run, name=task, **facts)


def _subject(caller: Caller, db: Db, run: Run, task_id: str, map_index: int) -> Subject:
    task = lookup.instance(db, run, task_id, map_index)
    spec = lookup.version(db, run.dag_id, run.version or None).tasks.get(task_id)
    subdag = spec and structure.subdag_of(spec)
    child = runs.clashing(db, subdag, run.run_id, None) if subdag and caller.may(READ, "DAGs", subdag) else None
    return Subject(task, spec, snapshot.why_waiting(db, run, task, errors=caller.sees_errors(run.dag_id)), child)


def _among(run: Run, task_ids: Collection[str] | None, state: str) -> list[Filter]:
    filters = [Filter("id", "eq", run.pk), Filter("task_id", "in", task_ids), Filter("state", "eq", state or None)]
    return [each for each in filters if each.value is not None]


def _tally(db: Db, run: Run, task_ids: Collection[str] | None) -> list[tuple[str, int]]:
    by_task, total = progress.tallies(db, [run.pk])[run.pk], Counter[str]()
    for task_id in by_task if task_ids is None else task_ids:
        total.update(by_task.get(task_id))
    return structure.ranked(total)


def _most_urgent(
    db: Db, run: Run, task_ids: Collection[str] | None, tally: list[tuple[str, int]]
) -> list[TaskInstance]:
    found: list[TaskInstance] = []
    for state, _ in tally:
        if room := _LISTED - len(found):
            found += [task for _, task in browse.instances(db, _among(run, task_ids, state), Window(room))[0]]
    return found


def _xcoms(db: Db, run: Run, task: TaskInstance, paging: Paging) -> tuple[list[Any], int]:
    filters = [*_among(run, [task.task_id], ""), Filter("map_index", "eq", task.map_index)]
    rows, total = browse.XCOMS.page(db, filters, paging.window("key"))
    return [xcoms.get(db, run, task, row.key) for row in rows], total
