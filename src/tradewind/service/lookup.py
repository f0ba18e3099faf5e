"""Finding what a person named, or saying what they may have meant."""

import re
from collections.abc import Iterable
from datetime import datetime
from difflib import get_close_matches

from tradewind.engine.graph import belongs, first_instances
from tradewind.model.errors import NotFoundError, UserError
from tradewind.model.naming import MAX_NAME
from tradewind.model.records import UNMAPPED, DagRecord, Run, TaskInstance
from tradewind.model.requests import FindRuns
from tradewind.model.spec import DagSpec, TaskSpec
from tradewind.model.states import ACTIVE, TaskState
from tradewind.store import dags, runs, tasks, versions
from tradewind.store.database import Db

_RECENT_RUNS = 100


def not_found(message: str, name: str, known: Iterable[str], otherwise: str = "") -> NotFoundError:
    spellings = {each.lower(): each for each in known}
    close = [repr(spellings[each]) for each in get_close_matches(name.lower(), spellings, cutoff=0.7)]
    return NotFoundError(f"{message} Did you mean {' or '.join(close)}?" if close else f"{message} {otherwise}".strip())


def check_name(kind: str, name: str) -> None:
    if not name.strip() or len(name) > MAX_NAME or not name.isprintable():
        raise UserError(f"{name[:60]!r} cannot be {kind}. Use 1 to {MAX_NAME} printable characters.")


def regex(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise UserError(f"{pattern!r} is not a regular expression: {error}. Write .* to match any text.") from None


def dag(db: Db, dag_id: str) -> DagRecord:
    """The DAG as it was last seen, even if its file has gone or no longer loads."""
    if record := dags.get(db, dag_id):
        return record
    hint = f"DAG files go in {db.store.settings.dags_folder}."
    if failed := dags.failed_files(db):
        hint = f"It may be in a file that does not load ({len(failed)}): see `tradewind dags list-import-errors`."
    raise not_found(f"There is no DAG {dag_id!r}.", dag_id, (each.spec.dag_id for each in dags.outlines(db)), hint)


def require_dag(db: Db, dag_id: str) -> int:
    """The number of the DAG's latest version, found without reading its spec."""
    return versions.latest(db, dag_id) or dag(db, dag_id).version


def version(db: Db, dag_id: str, number: int | None) -> versions.Version:
    """By default the latest."""
    if found := versions.get(db, dag_id, require_dag(db, dag_id) if number is None else number):
        return found
    raise NotFoundError(f"DAG {dag_id!r} has no version {number}. Its latest is {require_dag(db, dag_id)}.")


def present_dag(db: Db, dag_id: str) -> DagRecord:
    record = dag(db, dag_id)
    if not record.present:
        raise NotFoundError(f"DAG {dag_id!r} is no longer defined by {record.path}. Put it back in order to run it.")
    return record


def dag_ids(db: Db, pattern: str) -> list[str]:
    """The present DAGs whose ids contain a match."""
    search = regex(pattern).search
    if found := [each.spec.dag_id for each in dags.outlines(db) if each.present and search(each.spec.dag_id)]:
        return found
    raise NotFoundError(f"No DAG id matches {pattern!r}. `tradewind dags list` shows them.")


def task(spec: DagSpec, task_id: str) -> TaskSpec:
    by_id = {each.task_id: each for each in spec.tasks}
    if task_id not in by_id:
        hint = f"`tradewind tasks list {spec.dag_id}` shows its tasks."
        raise not_found(f"DAG {spec.dag_id!r} has no task {task_id!r}.", task_id, by_id, hint)
    return by_id[task_id]


def task_ids(spec: DagSpec, pattern: str) -> list[str]:
    """The tasks whose ids contain a match."""
    search, known = regex(pattern).search, [each.task_id for each in spec.tasks]
    if found := list(filter(search, known)):
        return found
    hint = f"`tradewind tasks list {spec.dag_id}` shows its tasks."
    raise not_found(f"No task of DAG {spec.dag_id!r} matches {pattern!r}.", pattern, known, hint)


def group_task_ids(spec: DagSpec, group_id: str) -> list[str]:
    known = [each.group_id for each in spec.groups]
    if group_id not in known:
        raise not_found(f"DAG {spec.dag_id!r} has no task group {group_id!r}.", group_id, known)
    return spec.tasks_in(group_id)


def run(db: Db, dag_id: str, when: str | datetime) -> Run:
    """The run with this id, or with this logical date."""
    run_id, logical_date = (when, None) if isinstance(when, str) else ("", when)
    if found := runs.clashing(db, dag_id, run_id, logical_date):
        return found
    dag(db, dag_id)
    hint = f"`tradewind dags list-runs {dag_id}` shows its runs."
    if isinstance(when, datetime):
        raise NotFoundError(f"DAG {dag_id!r} has no run with the logical date {when.isoformat()}. {hint}")
    recent = (each.run_id for each in runs.find(db, FindRuns(dag_id, limit=_RECENT_RUNS)))
    raise not_found(f"DAG {dag_id!r} has no run {when!r}.", when, recent, hint)


def instances(db: Db, run: Run) -> list[TaskInstance]:
    """A run's task instances, with those that the scheduler will add when it starts the run."""
    stored = tasks.of_run(db, run.pk)
    return stored + unstored(dag(db, run.dag_id).spec, run, stored)


def unstored(spec: DagSpec, run: Run, stored: Iterable[TaskInstance]) -> list[TaskInstance]:
    if run.state not in ACTIVE:
        return []
    there = {each.task_id for each in stored}
    missing = (each for each in spec.tasks if each.task_id not in there and belongs(each, run))
    return [instance for each in missing for instance in first_instances(each, run)]


def instance(db: Db, run: Run, task_id: str, map_index: int) -> TaskInstance:
    if stored := tasks.get(db, TaskInstance(run=run.pk, task_id=task_id, map_index=map_index)):
        return stored
    by_index = {each.map_index: each for each in instances(db, run) if each.task_id == task_id}
    if map_index in by_index:
        return by_index[map_index]
    if not by_index:
        task(dag(db, run.dag_id).spec, task_id)
        raise NotFoundError(f"Task {task_id!r} is not part of run {run.run_id!r}.")
    if list(by_index) == [UNMAPPED]:
        raise NotFoundError(f"Task {task_id!r} has no mapped instances in run {run.run_id!r}. Give no map index.")
    raise NotFoundError(f"Task {task_id!r} is mapped. Give a map index from 0 to {max(by_index)}.")


def named_instances(db: Db, run: Run, task_id: str, map_index: int | None) -> list[TaskInstance]:
    """A `map_index` of None stands for all of the task's instances."""
    if map_index is not None:
        return [instance(db, run, task_id, map_index)]
    task(dag(db, run.dag_id).spec, task_id)
    return [each for each in instances(db, run) if each.task_id == task_id and each.state is not TaskState.REMOVED]


def no_try(task: TaskInstance, try_number: int) -> NotFoundError:
    return NotFoundError(f"Task {task.task_id!r} has no try {try_number}. Its latest is {task.try_number}.")
