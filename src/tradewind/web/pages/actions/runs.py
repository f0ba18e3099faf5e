"""Clearing, marking, annotating and deleting runs."""

from tradewind.model.access import DELETE, EDIT
from tradewind.model.states import RunState
from tradewind.service import runs, tasks
from tradewind.web.pages.actions.dialog import Effect, Work, action, instance_line, names, run_line
from tradewind.web.pages.actions.tasks import cleared_lines
from tradewind.web.pages.kit import url
from tradewind.web.pages.words import count
from tradewind.web.permitted import require_all


@action("runs/clear", EDIT, "DAG Runs", lambda work: {"runs": work.runs()})
def clear(work: Work) -> Effect:
    only_failed = work.flag("only_failed")
    previews = [(run, tasks.preview_clear_run(work.db, run, only_failed=only_failed)) for run in work.runs()]
    chosen = [run for run, touched in previews if touched or not only_failed]
    touched = [each for _, found in previews for each in found]
    require_all(work.caller, "DAG Runs", touched)
    if not chosen:
        return Effect("No task has failed, so there is nothing to clear.")

    def apply() -> None:
        for run in chosen:
            tasks.clear_run(work.db, run, only_failed=only_failed)
            work.record("clear_run", run, only_failed=only_failed)

    lines, amount = cleared_lines(touched), count(len(chosen), "run")
    summary = f"{count(len(lines), 'task instance')} in {amount} will run again."
    return Effect(summary, f"Cleared {amount}.", apply, lines, pinned=names(lines))


@action("runs/mark", EDIT, "DAG Runs")
def mark(work: Work) -> Effect:
    state = work.choice("state", (RunState.SUCCESS, RunState.FAILED))
    previews = [(run, runs.preview_mark(work.db, run, state)) for run in work.runs()]
    chosen = [run for run, endings in previews if endings or run.state is not state]
    if not chosen:
        return Effect(f"Everything chosen is already in the state {state}.")

    def apply() -> None:
        for run in chosen:
            runs.mark(work.db, run, state)
            work.record("edit_run", run, state=state)

    changed = [instance_line(run, each, f"becomes {end}") for run, endings in previews for each, end in endings]
    amount = count(len(chosen), "run")
    summary = f"{amount} will be marked {state}, which changes {count(len(changed), 'task instance')}."
    lines = [run_line(run, f"becomes {state}") for run in chosen] + changed
    return Effect(summary, f"Marked {amount} {state}.", apply, lines)


@action("runs/note", EDIT, "DAG Runs", lambda work: {"notes": {run.note or "" for run in work.runs()}})
def note(work: Work) -> Effect:
    text = work.text("note") or None

    def apply() -> None:
        for run in work.runs():
            runs.set_note(work.db, run, text)
            work.record("edit_run", run, note=text)

    return Effect("", "Saved the note." if text else "Removed the note.", apply)


@action("runs/delete", DELETE, "DAG Runs")
def delete(work: Work) -> Effect:
    chosen = work.runs()

    def apply() -> str | None:
        for run in chosen:
            runs.delete(work.db, run)
            work.record("delete_run", run)
        return url(work.caller, "dags", chosen[0].dag_id, "runs") if work.flag("leave") else None

    amount = count(len(chosen), "run")
    summary = f"{amount} will be deleted, with all logs and XComs. This cannot be undone."
    return Effect(summary, f"Deleted {amount}.", apply, [run_line(run) for run in chosen], deleted=chosen)
