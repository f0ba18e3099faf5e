"""Runs and task instances with the fields that each version of the API gives them."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any
from uuid import UUID, uuid5

from msgspec import Raw

from tradewind.model import values
from tradewind.model.naming import BUNDLE
from tradewind.model.records import UNMAPPED, Run, TaskInstance
from tradewind.model.spec import TaskSpec
from tradewind.model.states import RunType, TaskState
from tradewind.service import lookup
from tradewind.service.tasks import Touched
from tradewind.store import tasks
from tradewind.store.database import Db
from tradewind.store.versions import Version
from tradewind.web.api.common import stamp
from tradewind.web.guard import Caller

Shape = dict[str, Any]

_IDS = UUID("6f1c1a52-0d1b-4f0e-9a57-3b1f6f0c7d42")
_CAUSES = {RunType.SCHEDULED: "timetable", RunType.BACKFILL: "backfill", RunType.ASSET_TRIGGERED: "asset"}


class Shapes:
    """For one request. It reads each version of a DAG once."""

    def __init__(self, caller: Caller, db: Db) -> None:
        self._caller = caller
        self._db = db
        self._v1 = caller.version == 1
        self._versions: dict[tuple[str, int], tuple[Version, Shape]] = {}

    def version(self, dag_id: str, number: int) -> Shape:
        return self._version(dag_id, number)[1]

    def task_name(self, dag_id: str, number: int, task_id: str) -> str:
        return self._task(dag_id, number, task_id).display_name

    def run(self, run: Run) -> Shape:
        date = self._date
        shape: Shape = {
            "dag_id": run.dag_id,
            "dag_run_id": run.run_id,
            "logical_date": date(run.date if self._v1 else run.logical_date),
            "data_interval_start": date(run.data_interval_start),
            "data_interval_end": date(run.data_interval_end),
            "start_date": date(run.start_date),
            "end_date": date(run.end_date),
            "last_scheduling_decision": None,
            "state": run.state,
            "run_type": run.run_type,
            "conf": values.to_plain(run.conf),
            "note": run.note,
        }
        if self._v1:
            return shape | {
                "execution_date": shape["logical_date"],
                "run_type": "dataset_triggered" if run.run_type is RunType.ASSET_TRIGGERED else run.run_type,
                "external_trigger": run.run_type is RunType.MANUAL,
            }
        version = self.version(run.dag_id, run.version)
        by_task = (run.triggered_by or "").startswith("launch ")
        return shape | {
            "queued_at": run.queued_at,
            "run_after": run.run_after,
            "duration": _duration(run),
            "triggered_by": "operator" if by_task else _CAUSES.get(run.run_type),
            "triggering_user_name": None if by_task else run.triggered_by,
            "dag_versions": [version],
            "dag_display_name": version["dag_display_name"],
            "bundle_version": None,
            "partition_key": None,
            "partition_date": None,
        }

    def attempt(self, run: Run, task: TaskInstance) -> Shape:
        """One try."""
        number, date = task.version or run.version, self._date
        spec = self._task(run.dag_id, number, task.task_id)
        shape: Shape = {
            "dag_id": run.dag_id,
            "dag_run_id": run.run_id,
            "task_id": task.task_id,
            "task_display_name": spec.display_name,
            "map_index": task.map_index,
            "state": None if task.state is TaskState.NONE else task.state,
            "try_number": task.try_number,
            "max_tries": task.max_tries,
            "queued_when": date(task.queued_at),
            "start_date": date(task.start_date),
            "end_date": date(task.end_date),
            "duration": _duration(task),
            "hostname": (task.worker or "").partition("/")[0],
            "unixname": spec.run_as_user or "",
            "pid": None,
            "pool": task.pool,
            "pool_slots": spec.pool_slots,
            "queue": spec.queue,
            "priority_weight": spec.priority,
            "operator": spec.operator,
            "executor": spec.executor,
            "executor_config": str(spec.details.get("executor_config", {})),
        }
        if self._v1:
            return shape
        version = self.version(run.dag_id, number)
        return shape | {
            "id": uuid5(_IDS, f"{run.pk} {task.task_id} {task.map_index} {task.try_number}"),
            "dag_display_name": version["dag_display_name"],
            "dag_version": version,
            "operator_name": spec.operator,
            "scheduled_when": None,
            "note": task.note,
            "state_reason": task.error if task.error and self._caller.sees_errors(run.dag_id) else None,
        }

    def instance(self, run: Run, task: TaskInstance) -> Shape:
        shape = self.attempt(run, task)
        shape["note"] = task.note
        shape["rendered_fields"] = Raw(task.rendered or "{}")
        shape["rendered_map_index"] = task.map_label
        shape["trigger"] = shape["triggerer_job"] = None
        if self._v1:
            shape.update(execution_date=run.date.isoformat(), sla_miss=None)
        else:
            shape.update(logical_date=run.logical_date, run_after=run.run_after, in_loop=False)
            if task.map_label is None and task.map_index != UNMAPPED:
                shape["rendered_map_index"] = str(task.map_index)
        return shape

    def reference(self, run: Run, task: TaskInstance) -> Shape:
        """How version 1 names an instance that it has changed."""
        names = {"dag_id": run.dag_id, "dag_run_id": run.run_id, "task_id": task.task_id}
        return names | {"execution_date": run.date.isoformat()}

    def touched(self, touched: Iterable[Touched]) -> list[Shape]:
        """The instances as they are now."""
        return [
            self.instance(each.run, tasks.get(self._db, task) or task) for each in touched for task in each.instances
        ]

    def _date(self, date: datetime | None) -> datetime | str | None:
        return stamp(self._caller, date)

    def _task(self, dag_id: str, number: int, task_id: str) -> TaskSpec:
        return self._version(dag_id, number)[0].tasks.get(task_id) or TaskSpec(task_id=task_id, operator="")

    def _version(self, dag_id: str, number: int) -> tuple[Version, Shape]:
        if (dag_id, number) not in self._versions:
            version = lookup.version(self._db, dag_id, number)
            shape = {
                "id": uuid5(_IDS, f"{dag_id} {number}"),
                "dag_id": dag_id,
                "dag_display_name": version.spec.display_name,
                "version_number": number,
                "created_at": version.created_at,
                "bundle_name": BUNDLE,
                "bundle_version": None,
                "bundle_url": None,
            }
            self._versions[dag_id, number] = version, shape
        return self._versions[dag_id, number]


def _duration(timed: Run | TaskInstance) -> float | None:
    return (timed.end_date - timed.start_date).total_seconds() if timed.start_date and timed.end_date else None
