"""DAGs and their tasks with the fields that each version of the API gives them."""

from datetime import timedelta
from pathlib import Path

from tradewind import timetables
from tradewind.model import values
from tradewind.model.naming import BUNDLE
from tradewind.model.records import DagRecord
from tradewind.model.schedules import Continuous, Cron, Custom, Every, Schedule, Unscheduled
from tradewind.model.spec import AssetCondition, AssetRef, DagSpec, TaskSpec
from tradewind.model.states import RunState
from tradewind.service import lookup
from tradewind.store import browse
from tradewind.store.database import Db
from tradewind.web.api.common import stamp
from tradewind.web.api.history_shapes import Shape, Shapes
from tradewind.web.guard import Caller

_RELATIVE = ("years", "months", "days", "leapdays", "hours", "minutes", "seconds", "microseconds")
_ABSOLUTE = ("year", "month", "day", "hour", "minute", "second", "microsecond")


def dag(caller: Caller, db: Db, record: DagRecord) -> Shape:
    spec, slot = lookup.version(db, record.spec.dag_id, record.version).spec, record.next
    start, end, due = (
        stamp(caller, date)
        for date in ((slot.interval.start, slot.interval.end, slot.run_after) if slot else [None] * 3)
    )
    shape: Shape = {
        "dag_id": spec.dag_id,
        "dag_display_name": spec.display_name,
        "description": spec.description,
        "owners": spec.owners,
        "is_paused": record.paused,
        "fileloc": record.path,
        "file_token": spec.dag_id,
        "last_parsed_time": stamp(caller, browse.loaded_at(db, record.path)),
        "last_expired": None,
        "has_import_errors": record.broken,
        "timetable_description": spec.details.get("timetable_description"),
        "max_active_tasks": spec.max_active_tasks,
        "max_active_runs": spec.max_active_runs,
        "max_consecutive_failed_dag_runs": spec.max_consecutive_failed_dag_runs,
        "has_task_concurrency_limits": any(
            task.max_active_tis_per_dag is not None or task.max_active_tis_per_dagrun is not None for task in spec.tasks
        ),
        "next_dagrun_data_interval_start": start,
        "next_dagrun_data_interval_end": end,
    }
    if caller.version == 1:
        return shape | {
            "tags": [{"name": tag} for tag in spec.tags],
            "is_active": record.present,
            "is_subdag": spec.parent is not None,
            "root_dag_id": spec.parent,
            "schedule_interval": _schedule(spec),
            "next_dagrun": start,
            "next_dagrun_create_after": due,
            "default_view": spec.details.get("default_view", "grid"),
            **dict.fromkeys(("last_pickled", "pickle_id", "scheduler_lock")),
        }
    path, folder = Path(record.path), caller.store.settings.dags_folder
    periodic = isinstance(spec.schedule, Cron | Every | Custom)
    return shape | {
        "tags": [{"name": tag, "dag_id": spec.dag_id, "dag_display_name": spec.display_name} for tag in spec.tags],
        "is_stale": not record.present,
        "scheduling_state": "paused" if record.paused else "active",
        "relative_fileloc": str(path.relative_to(folder)) if path.is_relative_to(folder) else path.name,
        "bundle_name": BUNDLE,
        "timetable_summary": timetables.summary(spec.schedule) or ("Asset" if spec.assets else None),
        "timetable_partitioned": False,
        "timetable_periodic": periodic,
        "is_backfillable": not isinstance(spec.schedule, Unscheduled | Continuous),
        "next_dagrun_logical_date": start,
        "next_dagrun_run_after": due,
        **dict.fromkeys(("bundle_version", "last_parse_duration", "allowed_run_types")),
    }


def details(caller: Caller, db: Db, record: DagRecord) -> Shape:
    spec, shape = record.spec, dag(caller, db, record)
    search_path = spec.details.get("template_searchpath")
    shape |= {
        "catchup": spec.window.catchup,
        "concurrency": spec.max_active_tasks,
        "start_date": stamp(caller, spec.window.earliest),
        "end_date": stamp(caller, spec.window.latest),
        "timezone": spec.timezone,
        "doc_md": spec.details.get("doc_md"),
        "is_paused_upon_creation": spec.paused_at_creation,
        "last_parsed": shape["last_parsed_time"],
        "render_template_as_native_obj": spec.details.get("render_template_as_native_obj", False),
        "template_search_path": [search_path] if isinstance(search_path, str) else search_path,
        "params": {
            name: {
                "value": values.to_plain(each.default or "null"),
                "description": each.description,
                "schema": each.schema,
            }
            for name, each in spec.params.items()
        },
    }
    if caller.version == 1:
        return shape | {
            "dag_run_timeout": _delta(spec.dagrun_timeout),
            "dataset_expression": spec.assets and _condition(caller, spec.assets),
            "orientation": spec.details.get("orientation", "LR"),
        }
    return shape | {
        "dag_run_timeout": None if spec.dagrun_timeout is None else timedelta(seconds=spec.dagrun_timeout),
        "asset_expression": spec.assets and _condition(caller, spec.assets),
        "default_args": None,
        "owner_links": spec.details.get("owner_links", {}),
        "active_runs_count": sum(browse.run_counts(db, [spec.dag_id], [RunState.RUNNING]).values()),
        "latest_dag_version": Shapes(caller, db).version(spec.dag_id, record.version),
    }


def task(caller: Caller, dag_spec: DagSpec, spec: TaskSpec, children: list[str]) -> Shape:
    detail = spec.details.get
    shape: Shape = {
        "task_id": spec.task_id,
        "task_display_name": spec.display_name,
        "operator_name": spec.operator,
        "start_date": stamp(caller, spec.start_date or dag_spec.window.earliest),
        "end_date": stamp(caller, spec.end_date or dag_spec.window.latest),
        "trigger_rule": spec.trigger_rule,
        "depends_on_past": spec.depends_on_past,
        "wait_for_downstream": spec.wait_for_downstream,
        "retries": spec.retries,
        "retry_delay": _delta(spec.retry_delay),
        "retry_exponential_backoff": bool(spec.retry_backoff) if caller.version == 1 else spec.retry_backoff,
        "execution_timeout": _delta(spec.execution_timeout),
        "queue": spec.queue,
        "executor": spec.executor,
        "pool": spec.pool,
        "pool_slots": spec.pool_slots,
        "is_mapped": detail("is_mapped", False),
        "template_fields": detail("template_fields", []),
        "downstream_task_ids": sorted(children),
        "params": {name: {"value": value} for name, value in detail("params", {}).items()},
        "extra_links": [] if caller.version == 1 else detail("extra_links", []),
    }
    shown = ("class_ref", "owner", "doc_md", "priority_weight", "weight_rule", "ui_color", "ui_fgcolor")
    return shape | {name: detail(name) for name in shown}


def _delta(seconds: float | None) -> Shape | None:
    if seconds is None:
        return None
    delta = timedelta(seconds=seconds)
    return {"__type": "TimeDelta", "days": delta.days, "seconds": delta.seconds, "microseconds": delta.microseconds}


def _schedule(spec: DagSpec) -> Shape | None:
    schedule: Schedule = spec.schedule
    if isinstance(schedule, Every) and (schedule.step.calendar or schedule.step.weekday):
        blank = {"__type": "RelativeDelta", **dict.fromkeys(_RELATIVE, 0), **dict.fromkeys(_ABSOLUTE)}
        return blank | dict(schedule.step.calendar)
    if isinstance(schedule, Every):
        return _delta(schedule.step.seconds)
    summary = timetables.summary(schedule) or (spec.assets and "Dataset")
    return {"__type": "CronExpression", "value": summary} if summary else None


def _condition(caller: Caller, condition: AssetCondition) -> Shape:
    assets = [_asset(caller, each) for each in condition.assets]
    return {condition.how: assets + [_condition(caller, each) for each in condition.conditions]}


def _asset(caller: Caller, asset: AssetRef) -> Shape | str:
    if caller.version == 1:
        return {"alias": asset.name} if asset.alias else asset.uri or asset.name
    if asset.alias:
        return {"alias": {"name": asset.name, "group": "asset"}}
    if asset.name and asset.uri:
        return {"asset": {"name": asset.name, "uri": asset.uri, "group": "asset"}}
    return {"asset_ref": {"name": asset.name} if asset.name else {"uri": asset.uri}}
