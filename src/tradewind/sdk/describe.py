"""A DAG as plain data, for the scheduler."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from functools import reduce
from operator import or_
from pathlib import Path
from typing import Any

from tradewind import settings
from tradewind.model import values
from tradewind.model.masking import MASK
from tradewind.model.records import RETURN_KEY
from tradewind.model.schedules import Window
from tradewind.model.spec import AssetRef, DagSpec, Deadline, GroupSpec, ParamSpec, TaskSpec
from tradewind.model.states import TriggerRule
from tradewind.sdk import assets, scope
from tradewind.sdk.arguments import NOTSET, as_list, duration, plain_utc, whole_number
from tradewind.sdk.asset_schedules import AssetTriggeredTimetable
from tradewind.sdk.dag import DAG
from tradewind.sdk.deadlines import SLA_PREFIX, alerts_by_name
from tradewind.sdk.mapping import MappedOperator
from tradewind.sdk.operator import DEFAULT_QUEUE, BaseOperator
from tradewind.sdk.params import Param, ParamsDict, merge_params
from tradewind.sdk.references import Reference, leaves_of
from tradewind.sdk.site import masker
from tradewind.sdk.state import WeightRule
from tradewind.sdk.task_group import MappedTaskGroup
from tradewind.sdk.timetables import schedule_of

_FOREVER = 100 * 365 * 86400.0  # people write `timedelta.max` for it, which no date can have added to it
_TASK_DETAILS = """
    owner doc doc_md doc_json doc_yaml doc_rst ui_color ui_fgcolor email email_on_failure email_on_retry weight_rule
    priority_weight executor_config resources template_fields template_ext map_index_template extra_links is_mapped
"""
_DAG_DETAILS = """
    dag_display_name owner_links default_view orientation template_searchpath render_template_as_native_obj dialect
    timetable_summary
"""

_Related = dict[str, tuple[str, ...]]  # for each task that has any, the ids of some others


def describe(dag: DAG) -> DagSpec:
    with scope.blaming(dag):
        return _dag(dag)


def _dag(dag: DAG) -> DagSpec:
    site = settings.current()
    tasks = dag.topological_sort()
    restriction = dag.time_restriction
    window = Window(plain_utc(restriction.earliest), plain_utc(restriction.latest), bool(dag.catchup))
    timetable, condition = dag.timetable, None
    if isinstance(timetable, AssetTriggeredTimetable):
        condition = timetable.asset_condition.describe()
        timetable = timetable.timetable
    paused = dag.is_paused_upon_creation
    if paused is None:
        paused = site.getboolean("core", "dags_are_paused_at_creation")
    longest_delay = site.getfloat("core", "max_task_retry_delay")
    priorities, setups = _priorities(tasks), _setups(tasks)
    scopes = _scopes(tasks, setups) if dag.dialect == 3 and setups else {}

    return DagSpec(
        dag_id=dag.dag_id,
        tasks=tuple(_task(task, window, priorities[task.task_id], setups, scopes, longest_delay) for task in tasks),
        groups=tuple(
            GroupSpec(
                group_id=group_id,
                parent=group.parent_group.group_id if group.parent_group else None,
                label=_text(group.label),
                tooltip=_text(group.tooltip or ""),
                mapped=isinstance(group, MappedTaskGroup),
            )
            for group_id, group in dag.task_group_dict.items()
        ),
        edge_labels=tuple(
            (parent, child, _text(info["label"]))
            for parent, children in dag.edge_info.items()
            for child, info in children.items()
        ),
        parent=dag.parent_dag.dag_id if dag.parent_dag else None,
        schedule=schedule_of(timetable),
        window=window,
        timezone=str(dag.timezone.name),
        assets=condition,
        always_dated=dag.dialect == 2,
        max_active_runs=whole_number("max_active_runs", dag.max_active_runs),
        max_active_tasks=whole_number("max_active_tasks", dag.max_active_tasks),
        max_active_tasks_per_run=dag.dialect == 3,
        timeout_skips_all=dag.dialect == 3,
        deferred_tis_are_active=dag.dialect == 3,
        max_consecutive_failed_dag_runs=dag.max_consecutive_failed_dag_runs,
        dagrun_timeout=_seconds(dag.dagrun_timeout) or None,
        fail_fast=bool(dag.fail_fast),
        deadlines=_deadlines(dag),
        has_success_callback=bool(dag.on_success_callback),
        has_failure_callback=bool(dag.on_failure_callback),
        paused_at_creation=bool(paused),
        params=_params(dag),
        description=None if dag.description is None else _text(dag.description),
        owners=tuple(sorted({_text(task.owner) for task in tasks})),
        tags=tuple(sorted(set(map(_text, dag.tags)))),
        access_control=_access_control(dag.access_control),
        details=_details(dag, _DAG_DETAILS, doc_md=_doc(dag), timetable_description=dag.timetable.description),
    )


def _task(
    task: BaseOperator, window: Window, priority: int, setups: _Related, scopes: _Related, longest_delay: float
) -> TaskSpec:
    group = task.get_closest_mapped_task_group()
    mapped = task if isinstance(task, MappedOperator) else group
    backoff = task.retry_exponential_backoff
    start, end = plain_utc(task.start_date), plain_utc(task.end_date)
    ignore_first = task.ignore_first_depends_on_past
    if ignore_first is None:
        ignore_first = settings.current().getboolean("scheduler", "ignore_first_depends_on_past_by_default")
        ignore_first &= task.dag.dialect == 2
    kind = task.operator_class
    own_params = {name: param.dump()["value"] for name, param in _own_params(task).items()}
    return TaskSpec(
        task_id=task.task_id,
        operator=task.operator_name,
        upstream=tuple(sorted(task.upstream_task_ids)),
        pulls=_pulls(task),
        trigger_rule=TriggerRule(task.trigger_rule),
        group=task.task_group.group_id if task.task_group else None,
        is_setup=task.is_setup,
        is_teardown=task.is_teardown,
        on_failure_fail_dagrun=task.on_failure_fail_dagrun,
        setups=setups.get(task.task_id, ()),
        scope=scopes.get(task.task_id, ()),
        expand=mapped.expand_input.length() if mapped else None,
        mapped_group=group.group_id if group else None,
        retries=whole_number("retries", task.retries or 0),
        retry_delay=_seconds(task.retry_delay) or 0.0,
        retry_backoff=2.0 if backoff is True else float(backoff or 0),
        max_retry_delay=float(min(_seconds(task.max_retry_delay) or math.inf, longest_delay)),
        execution_timeout=_seconds(task.execution_timeout) or None,
        depends_on_past=bool(task.depends_on_past),
        wait_for_downstream=bool(task.wait_for_downstream),
        ignore_first_depends_on_past=bool(ignore_first),
        start_date=None if start == window.earliest else start,
        end_date=None if end == window.latest else end,
        pool=str(task.pool),
        pool_slots=whole_number("pool_slots", task.pool_slots),
        priority=priority,
        max_active_tis_per_dag=_optional_number(task, "max_active_tis_per_dag"),
        max_active_tis_per_dagrun=_optional_number(task, "max_active_tis_per_dagrun"),
        queue=str(task.queue or DEFAULT_QUEUE),
        executor=task.executor and str(task.executor),
        run_as_user=task.run_as_user or None,
        empty=_is_empty(task),
        has_failure_callbacks=bool(task.on_failure_callback or task.on_retry_callback or task.email),
        inlets=_references(task.inlets),
        outlets=_references(task.outlets),
        clears=tuple(getattr(task, "clears", ())),
        details=_details(
            task,
            _TASK_DETAILS,
            task_display_name=task._task_display_name,
            class_ref={"module_path": kind.__module__, "class_name": kind.__name__},
            params=own_params,
        ),
    )


def _pulls(task: BaseOperator) -> tuple[str, ...]:
    given = task.partial_kwargs if isinstance(task, MappedOperator) else vars(task)
    leaves = leaves_of([given.get(name) for name in task.template_fields])
    references = (each for leaf in leaves if isinstance(leaf, Reference) for each in leaf.iter_references())
    return tuple(sorted({source.task_id for source, key in references if key == RETURN_KEY}))


def _is_empty(task: BaseOperator) -> bool:
    """A subclass of the empty operator that has code of its own must still run."""
    kind = task.operator_class
    if kind.inherits_from_empty_operator is not True:
        return False
    empty: Any = next(base for base in kind.__mro__ if "inherits_from_empty_operator" in vars(base))
    if any(getattr(kind, name) is not getattr(empty, name) for name in ("execute", "pre_execute", "post_execute")):
        return False
    needs = ("_pre_execute_hook", "_post_execute_hook", "on_execute_callback", "on_success_callback", "outlets")
    return not (task._feeds_mapping or any(getattr(task, name) for name in needs))


def _relatives(tasks: Sequence[BaseOperator], upstream: bool) -> dict[str, int]:
    """Each task with its ancestors, or with its descendants, as a set of bits numbered by position in `tasks`."""
    found: dict[str, int] = {}
    numbered = list(enumerate(tasks))
    for position, task in numbered if upstream else reversed(numbered):
        bits = 1 << position
        for task_id in task.get_direct_relative_ids(upstream):
            bits |= found[task_id]
        found[task.task_id] = bits
    return found


def _members(tasks: Sequence[BaseOperator], bits: int) -> Iterator[BaseOperator]:
    while bits:
        yield tasks[(position := bits.bit_length() - 1)]
        bits ^= 1 << position


def _priorities(tasks: Sequence[BaseOperator]) -> dict[str, int]:
    """A sum over a set of tasks is a count of bits for each binary digit of the weights, not a walk of the graph."""
    weights = {task.task_id: whole_number("priority_weight", task.priority_weight) for task in tasks}
    lowest = min(weights.values(), default=0)
    digits = (max(weights.values(), default=0) - lowest).bit_length()
    planes = [
        sum(((weight - lowest) >> n & 1) << at for at, weight in enumerate(weights.values())) for n in range(digits)
    ]
    rules = {task.weight_rule for task in tasks} - {WeightRule.ABSOLUTE}
    relatives = {rule: _relatives(tasks, upstream=rule == WeightRule.UPSTREAM) for rule in rules}
    totals = dict(weights)
    for task in tasks:
        if task.weight_rule in relatives:
            bits = relatives[task.weight_rule][task.task_id]
            above_lowest = sum((bits & plane).bit_count() << n for n, plane in enumerate(planes))
            totals[task.task_id] = lowest * bits.bit_count() + above_lowest
    return totals


def _setups(tasks: Sequence[BaseOperator]) -> _Related:
    setups = [task for task in tasks if task.is_setup]
    if not setups:
        return {}
    above, below = _relatives(tasks, upstream=True), _relatives(tasks, upstream=False)
    found: dict[str, list[str]] = {}
    for setup in setups:
        teardowns = setup._teardown_ids
        for task_id in teardowns:
            found.setdefault(task_id, []).append(setup.task_id)
        # A setup is in force below itself, as far as its teardowns if it has any.
        span = below[setup.task_id] & (reduce(or_, (above[task_id] for task_id in teardowns)) if teardowns else -1)
        for task in _members(tasks, span):
            if not (task is setup or task.is_teardown or setup.task_id in task.upstream_task_ids):
                found.setdefault(task.task_id, []).append(setup.task_id)
    return {task_id: tuple(sorted(ids)) for task_id, ids in found.items()}


def _scopes(tasks: Sequence[BaseOperator], setups: _Related) -> _Related:
    """A scope counts among its teardown's parents, so it is only for the rules that ignore how they ended."""
    above, below = _relatives(tasks, upstream=True), _relatives(tasks, upstream=False)
    found = {}
    for task in tasks:
        if task.is_teardown and task.trigger_rule in (TriggerRule.ALL_DONE_SETUP_SUCCESS, TriggerRule.ALL_DONE):
            span = above[task.task_id] & reduce(or_, (below[setup] for setup in setups.get(task.task_id, ())), 0)
            between = {each.task_id for each in _members(tasks, span) if each is not task}
            found[task.task_id] = tuple(sorted(between - task.upstream_task_ids))
    return found


def _deadlines(dag: DAG) -> tuple[Deadline, ...]:
    alerts = [alert.describe(name) for name, alert in alerts_by_name(dag).items()]
    slas = [
        Deadline(SLA_PREFIX + task.task_id, seconds, "data_interval_end", task_id=task.task_id)
        for task in dag.tasks
        if (seconds := _seconds(task.sla))
    ]
    return (*alerts, *(slas if settings.current().getboolean("core", "check_slas") else ()))


def _params(dag: DAG) -> dict[str, ParamSpec]:
    described = {}
    for name, param in merge_params(dag.params).items():
        try:
            default = None if param.value is NOTSET else values.encode(param.value)
        except (TypeError, ValueError):
            continue  # an object that only the file's own code can use, as Airflow 1.10 allowed
        schema = _plain(param.schema)
        if default and _plain(plain := values.to_plain(default)) != plain:
            default, schema = values.encode(MASK), {}  # it holds a secret; the task has the real value and checks it
        described[str(name)] = ParamSpec(default=default, description=param.description, schema=schema)
    return described


def _own_params(task: BaseOperator) -> dict[str, Param]:
    """Those that are declared with `Param`. Plain values are arguments to templates, and may be secrets."""
    declared = task.params.items() if isinstance(task.params, ParamsDict) else ()
    return {name: param for name, param in declared if name not in task.dag.params and param.schema}


def _access_control(roles: Mapping[str, Any] | None) -> dict[str, dict[str, tuple[str, ...]]] | None:
    if roles is None:
        return None
    by_resource = {role: rights if isinstance(rights, Mapping) else {"DAGs": rights} for role, rights in roles.items()}
    return {
        role: {resource: tuple(sorted(as_list(actions))) for resource, actions in rights.items()}
        for role, rights in by_resource.items()
    }


def _doc(dag: DAG) -> str | None:
    doc = dag.doc_md
    if isinstance(doc, str) and doc.endswith(".md") and "\n" not in doc and (file := Path(dag.folder, doc)).is_file():
        return file.read_text(encoding="utf-8-sig")
    return doc


def _references(lets: Iterable[Any]) -> tuple[AssetRef, ...]:
    return tuple(dict.fromkeys(each.reference for each in as_list(lets) if isinstance(each, assets.AssetRef)))


def _seconds(value: timedelta | float | None) -> float | None:
    span = duration("A delay or a timeout", value)
    return None if span is None else max(-_FOREVER, min(span.total_seconds(), _FOREVER))


def _optional_number(task: BaseOperator, name: str) -> int | None:
    value = getattr(task, name)
    return None if value is None else whole_number(name, value, minimum=0)


def _details(source: object, names: str, **more: Any) -> dict[str, Any]:
    found = {name: getattr(source, name, None) for name in names.split()} | more
    return {name: _plain(value) for name, value in found.items() if value not in (None, (), [], {})}


def _text(value: object) -> str:
    return masker.mask(str(value)).encode(errors="replace").decode()


def _plain(value: Any) -> Any:
    """JSON data that is the same in every process, so never a `repr`, which may hold an address."""
    if isinstance(value, str | Path):
        return _text(value)
    if value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, Mapping):
        return {_text(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(_plain, value), key=str)
    if hasattr(value, "openapi_types"):  # a Kubernetes object, under the names that its API uses
        fields = {wire: getattr(value, name) for name, wire in value.attribute_map.items()}
        return _plain({wire: field for wire, field in fields.items() if field is not None})
    return f"<{type(value).__name__}>"
