"""Clearing, marking and annotating task instances."""

from collections.abc import Iterable
from typing import Any

from tradewind.model.access import EDIT
from tradewind.model.errors import NotFoundError, UserError
from tradewind.model.records import Run, TaskInstance
from tradewind.model.requests import FindRuns
from tradewind.model.states import TaskState
from tradewind.service import lookup, relatives, tasks
from tradewind.store import runs
from tradewind.web.pages.actions.dialog import Effect, Line, Work, action, instance_line, names
from tradewind.web.pages.words import count
from tradewind.web.permitted import require_all

_MOST_RUNS = 1000  # they are changed in one transaction, which holds up the scheduler


@action("tasks/clear", EDIT, "Task Instances")
def clear(work: Work) -> Effect:
    options: dict[str, Any] = {name: work.flag(name) for name in ("upstream", "downstream", "only_failed")}
    selections = [
        (
            run,
            tasks.Selection(
                task_ids=[task_id for task_id, index in named if index is None],
                mapped=[(task_id, index) for task_id, index in named if index is not None],
                **options,
            ),
        )
        for run, named in _with_other_runs(work)
    ]
    touched = [each for run, chosen in selections for each in tasks.preview_clear(work.db, [run], chosen)]
    require_all(work.caller, "Task Instances", touched)

    def apply() -> None:
        for run, chosen in selections:
            if tasks.clear(work.db, [run], chosen):
                _record(work, "clear", run, [*(chosen.task_ids or ()), *dict(chosen.mapped)], **options)

    lines = cleared_lines(touched)
    if not lines:
        return Effect("No task instance matches, so there is nothing to clear.")
    amount, where = count(len(lines), "task instance"), count(len({each.run.pk for each in touched}), "run")
    return Effect(f"{amount} in {where} will run again.", f"Cleared {amount}.", apply, lines, pinned=names(lines))


@action("tasks/mark", EDIT, "Task Instances")
def mark(work: Work) -> Effect:
    state = work.choice("state", tasks.MARKS)
    options = {name: work.flag(name) for name in ("upstream", "downstream")}
    markings = [
        (run, tasks.preview_marks(work.db, run, named, state, **options)) for run, named in _with_other_runs(work)
    ]

    def apply() -> None:
        for run, marking in markings:
            if marking.marked:
                tasks.apply_marking(work.db, run, marking, state)
                _record(work, "mark_task", run, [each.task_id for each in marking.marked], new_state=state)

    lines = []
    for run, marking in markings:
        lines += [instance_line(run, each, f"becomes {state}") for each in marking.marked]
        lines += [instance_line(run, each, "runs again") for each in marking.cleared]
    if not lines:
        return Effect(f"Everything chosen is already in the state {state}.")
    amount = count(sum(len(each.marked) for _, each in markings), "task instance")
    reached = [run.pk for run, _ in markings]  # not the instances: those that are running drop out as they end
    return Effect(f"{amount} will be marked {state}.", f"Marked {amount} {state}.", apply, lines, pinned=reached)


def _noted(work: Work) -> list[tuple[Run, list[TaskInstance]]]:
    found = [(run, relatives.covers(named, lookup.instances(work.db, run))) for run, named in _named(work)]
    for run, instances in found:
        if not instances:
            raise NotFoundError(f"Run {run.run_id!r} no longer has that task instance. Reload the page.")
    return found


def _present_note(work: Work) -> dict[str, Any]:
    return {"notes": {each.note or "" for _, instances in _noted(work) for each in instances}}


@action("tasks/note", EDIT, "Task Instances", _present_note)
def note(work: Work) -> Effect:
    text = work.text("note") or None

    def apply() -> None:
        for run, instances in _noted(work):
            tasks.set_note(work.db, run, instances, text)
            _record(work, "edit_task", run, [each.task_id for each in instances], note=text)

    return Effect("", "Saved the note." if text else "Removed the note.", apply)


def cleared_lines(touched: Iterable[tasks.Touched]) -> list[Line]:
    lines = (
        instance_line(each.run, instance, "is stopped first" if instance.state is TaskState.RUNNING else "")
        for each in touched
        for instance in each.instances
    )
    return list(dict.fromkeys(lines))


def _named(work: Work) -> list[tuple[Run, set[relatives.Target]]]:
    chosen: dict[tuple[str, str], set[relatives.Target]] = {}
    for dag_id, run_id, task_id, map_index, group_id in work.targets:
        named = chosen.setdefault((dag_id, run_id), set())
        if task_id:
            named.add((task_id, map_index))
        else:
            spec = lookup.version(work.db, dag_id, None).spec
            named.update((each, None) for each in lookup.group_task_ids(spec, group_id or ""))
    return [(lookup.run(work.db, *key), named) for key, named in chosen.items()]


def _with_other_runs(work: Work) -> list[tuple[Run, set[relatives.Target]]]:
    """The same tasks in earlier and later runs too, if they are asked for."""
    past, future = work.flag("past"), work.flag("future")
    found: dict[int, tuple[Run, set[relatives.Target]]] = {}
    for run, named in _named(work):
        earliest, latest = None if past else run.date, None if future else run.date
        wanted = FindRuns(run.dag_id, earliest=earliest, latest=latest, limit=_MOST_RUNS + 1)
        for each in runs.find(work.db, wanted) if past or future else [run]:
            found.setdefault(each.pk, (each, set()))[1].update(named)
    if len(found) > _MOST_RUNS:
        raise UserError(f"That is more than {_MOST_RUNS:,} runs. Use `tradewind tasks clear` with a range of dates.")
    return sorted(found.values(), key=lambda pair: (pair[0].dag_id, pair[0].date))


def _record(work: Work, event: str, run: Run, task_ids: Iterable[str], **facts: Any) -> None:
    ids = sorted(set(task_ids))
    work.record(event, run, **({"task_id": ids[0]} if len(ids) == 1 else {"task_ids": ids}), **facts)
