"""Task instances, and their earlier tries."""

from collections.abc import Collection, Iterable
from typing import Any

from msgspec.structs import asdict
from sqlalchemy import ColumnElement, Table, and_, bindparam, delete, insert, select, update

from tradewind.model.notices import RunChanged
from tradewind.model.records import TaskInstance
from tradewind.model.states import TaskState
from tradewind.store.database import Db
from tradewind.store.prepared import Prepared
from tradewind.store.tables import past_try, task


class StaleError(Exception):
    """A row was not in the state that its writer expected."""


def same_instance(table: Table) -> ColumnElement[bool]:
    """Matches the rows of the task instance whose `key` is among the parameters."""
    return and_(
        table.c.run == bindparam("of_run"),
        table.c.task_id == bindparam("of_task"),
        table.c.map_index == bindparam("of_index"),
    )


def key(instance: TaskInstance) -> dict[str, Any]:
    return {"of_run": instance.run, "of_task": instance.task_id, "of_index": instance.map_index}


_OF_RUN = select(task).where(task.c.run == bindparam("run")).order_by(task.c.task_id, task.c.map_index)
_BY_LAUNCH = select(task).where(task.c.launch == bindparam("launch"))
ANY_MAPPED = (
    select(task.c.map_index)
    .where(task.c.run == bindparam("run"), task.c.task_id == bindparam("task_id"), task.c.map_index >= 0)
    .where(task.c.state != TaskState.REMOVED)
    .limit(1)
)
_INSERT = Prepared(insert(task))
_UPDATE = Prepared(update(task).where(same_instance(task), task.c.state == bindparam("expected")))
_FORGET_TRY = delete(past_try).where(same_instance(past_try), past_try.c.try_number == bindparam("of_try"))


def of_run(db: Db, run: int, task_ids: Collection[str] | None = None) -> list[TaskInstance]:
    query = _OF_RUN if task_ids is None else _OF_RUN.where(task.c.task_id.in_(task_ids))
    return db.all(TaskInstance, query, {"run": run})


def get(db: Db, instance: TaskInstance) -> TaskInstance | None:
    """The same instance as it is now."""
    return db.first(TaskInstance, select(task).where(same_instance(task)), key(instance))


def is_mapped(db: Db, run: int, task_id: str) -> bool:
    return db.execute(ANY_MAPPED, {"run": run, "task_id": task_id}).first() is not None


def by_launch(db: Db, launch: str) -> TaskInstance | None:
    return db.first(TaskInstance, _BY_LAUNCH, {"launch": launch})


def past_tries(db: Db, instance: TaskInstance) -> list[TaskInstance]:
    query = select(past_try).where(same_instance(past_try)).order_by(past_try.c.try_number)
    return db.all(TaskInstance, query, key(instance))


def archived(db: Db, run: int) -> set[tuple[str, int, int]]:
    """The task id, map index and number of each of a run's earlier tries."""
    query = select(past_try.c.task_id, past_try.c.map_index, past_try.c.try_number).where(past_try.c.run == run)
    return {(row.task_id, row.map_index, row.try_number) for row in db.execute(query)}


def add(db: Db, instances: Collection[TaskInstance]) -> None:
    if instances:
        _INSERT.run(db, [asdict(instance) for instance in instances])


def change(db: Db, changes: Collection[tuple[TaskInstance, TaskState]]) -> None:
    """Write changes that the scheduler did not make."""
    for instance, _ in changes:
        db.check_size("The task's note", instance.note)
    save(db, changes)
    for run in {instance.run for instance, _ in changes}:
        db.post(RunChanged(run))


def save(db: Db, changes: Collection[tuple[TaskInstance, TaskState]]) -> None:
    """Write each instance, provided that its row is still in the state given beside it."""
    rows = [_update_row(instance, expected) for instance, expected in changes]
    if rows and _UPDATE.run(db, rows) != len(rows):
        raise StaleError("A task instance was changed without the site's lock.")


def remove(db: Db, instances: Iterable[TaskInstance]) -> None:
    db.execute(delete(task).where(same_instance(task)), [key(instance) for instance in instances])


def archive(db: Db, tries: Collection[TaskInstance]) -> None:
    if tries:
        db.execute(_FORGET_TRY, [{**key(each), "of_try": each.try_number} for each in tries])
        db.execute(insert(past_try), [asdict(each) for each in tries])


def _update_row(instance: TaskInstance, expected: TaskState) -> dict[str, Any]:
    row = asdict(instance)
    row.update(of_run=row.pop("run"), of_task=row.pop("task_id"), of_index=row.pop("map_index"), expected=expected)
    return row
