"""`DAG` and `@dag`."""

from __future__ import annotations

import copy
import inspect
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timedelta
from functools import partial, wraps
from graphlib import CycleError, TopologicalSorter
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from tradewind import settings
from tradewind.model.spec import MAX_TASKS
from tradewind.model.states import TriggerRule
from tradewind.sdk import scope, timezone
from tradewind.sdk.arguments import (
    NOTSET,
    InvalidValue,
    as_list,
    duration,
    moment,
    not_supported,
    refuse_unknown,
    validate_key,
    whole_number,
)
from tradewind.sdk.callables import parameters_of
from tradewind.sdk.dag_history import Recorded
from tradewind.sdk.dag_schedule import Scheduled
from tradewind.sdk.deadlines import DeadlineAlert
from tradewind.sdk.exceptions import (
    AirflowDagCycleException,
    DuplicateTaskIdFound,
    FailFastDagInvalidTriggerRule,
    NodeNotFound,
    ParamValidationError,
    TaskNotFound,
)
from tradewind.sdk.logs import LoggingMixin
from tradewind.sdk.params import DagParam, merge_params
from tradewind.sdk.task_group import TaskGroup

if TYPE_CHECKING:
    from jinja2 import Environment

    from tradewind.sdk.operator import BaseOperator


class DAG(Scheduled, Recorded, LoggingMixin):
    """Tasks, the dependencies between them, and when they run."""

    fixed_dialect: ClassVar[int | None] = None  # None leaves it to the site
    parent_dag: DAG | None = None

    def __init__(
        self,
        dag_id: str,
        description: str | None = None,
        schedule: Any = NOTSET,
        schedule_interval: Any = NOTSET,
        timetable: Any = None,
        start_date: datetime | None = None,
        end_date: datetime | None = None,
        full_filepath: str | None = None,
        template_searchpath: str | Iterable[str] | None = None,
        template_undefined: type | None = None,
        user_defined_macros: dict[str, Any] | None = None,
        user_defined_filters: dict[str, Any] | None = None,
        default_args: dict[str, Any] | None = None,
        concurrency: int | None = None,
        max_active_tasks: int | None = None,
        max_active_runs: int | None = None,
        max_consecutive_failed_dag_runs: int | None = None,
        dagrun_timeout: timedelta | None = None,
        sla_miss_callback: Any = None,
        default_view: str | None = "grid",
        orientation: str = "LR",
        catchup: bool | None = None,
        on_success_callback: Any = None,
        on_failure_callback: Any = None,
        doc_md: str | None = None,
        params: Mapping[str, Any] | None = None,
        access_control: dict[str, Any] | None = None,
        is_paused_upon_creation: bool | None = None,
        jinja_environment_kwargs: dict[str, Any] | None = None,
        render_template_as_native_obj: bool = False,
        tags: Iterable[str] | None = None,
        owner_links: dict[str, str] | None = None,
        auto_register: bool = True,
        fail_stop: bool = False,
        dag_display_name: str | None = None,
        *,
        fail_fast: bool = False,
        deadline: DeadlineAlert | list[DeadlineAlert] | None = None,
        allowed_run_types: Any = None,
        disable_bundle_versioning: bool = False,
        rerun_with_latest_version: bool | None = None,
        **unknown: Any,
    ) -> None:
        if unknown:
            refuse_unknown(f"DAG {dag_id!r}", unknown, parameters_of(DAG.__init__).names)
        if allowed_run_types:
            not_supported(f"allowed_run_types (DAG {dag_id!r})")
        validate_key(dag_id)
        site = settings.current()
        self.dag_id = dag_id
        self.dialect = self.fixed_dialect or site.dialect or 2
        self.fileloc = full_filepath or sys._getframe(1).f_code.co_filename
        self.line = scope.current_line()
        self.auto_register = auto_register

        self.default_args = dict(default_args or {})
        self.params = merge_params(params, self.default_args.pop("params", None))
        first = moment("start_date", start_date or self.default_args.get("start_date"))
        self.timezone = (first and first.tzinfo) or timezone.default_timezone()
        self.start_date = timezone.convert_to_utc(moment("start_date", start_date))
        self.end_date = timezone.convert_to_utc(moment("end_date", end_date, self.timezone))
        for name in self.default_args.keys() & {"start_date", "end_date"}:
            self.default_args[name] = timezone.convert_to_utc(moment(name, self.default_args[name], self.timezone))
        self._set_schedule(_one_schedule(dag_id, schedule, schedule_interval, timetable), catchup)

        self.max_active_tasks = _limit(concurrency or max_active_tasks, "max_active_tasks")
        if max_active_runs is None:
            max_active_runs = self.timetable.active_runs_limit
        self.max_active_runs = _limit(max_active_runs, "max_active_runs")
        self.max_consecutive_failed_dag_runs = _limit(
            max_consecutive_failed_dag_runs, "max_consecutive_failed_dag_runs"
        )
        self.dagrun_timeout = duration("dagrun_timeout", dagrun_timeout)
        self.fail_fast = self.fail_stop = fail_fast or fail_stop
        self.is_paused_upon_creation = is_paused_upon_creation
        self.deadline: list[DeadlineAlert] = as_list(deadline)
        self.sla_miss_callback = sla_miss_callback
        self.on_success_callback = on_success_callback
        self.on_failure_callback = on_failure_callback

        self.template_searchpath = [str(folder) for folder in as_list(template_searchpath)] or None
        self.template_undefined = template_undefined
        self.user_defined_macros = user_defined_macros
        self.user_defined_filters = user_defined_filters
        self.jinja_environment_kwargs = jinja_environment_kwargs
        self.render_template_as_native_obj = render_template_as_native_obj

        self.description = description
        self.dag_display_name = dag_display_name or dag_id
        self.doc_md = doc_md
        self.tags: Any = set(as_list(tags)) if self.dialect == 3 else as_list(tags)
        self.owner_links = owner_links or {}
        self.access_control = access_control
        self.default_view = default_view
        self.orientation = orientation
        # Files are not versioned in bundles, so as with Airflow's own dags folder these two have nothing to act on.
        self.disable_bundle_versioning = disable_bundle_versioning
        self.rerun_with_latest_version = rerun_with_latest_version

        self.task_dict = {}
        self.task_group_dict: dict[str, TaskGroup] = {}
        self.task_group = TaskGroup.create_root(self)
        self.edge_info: dict[str, dict[str, dict[str, str]]] = {}
        self._highest_suffix: dict[str, int] = {}

    def __repr__(self) -> str:
        return f"<DAG: {self.dag_id}>"

    def __lt__(self, other: DAG) -> bool:
        return self.dag_id < other.dag_id

    def __enter__(self) -> Self:
        scope.dags.append(self)
        return self

    def __exit__(self, *error: object) -> None:
        scope.dags.pop()
        if self.auto_register and scope.registries:
            next(reversed(scope.registries.values())).append(self)

    def __rshift__(self, tasks: Any) -> Any:
        """Airflow 1.10's way to put a task in a DAG."""
        self.add_tasks(as_list(tasks))
        return tasks

    @property
    def tasks(self) -> list[BaseOperator]:
        return list(self.task_dict.values())

    @property
    def task_ids(self) -> list[str]:
        return list(self.task_dict)

    @property
    def task_count(self) -> int:
        return len(self.task_dict)

    @property
    def roots(self) -> list[BaseOperator]:
        return [task for task in self.tasks if not task.upstream_task_ids]

    @property
    def leaves(self) -> list[BaseOperator]:
        return [task for task in self.tasks if not task.downstream_task_ids]

    @property
    def teardowns(self) -> list[BaseOperator]:
        return [task for task in self.tasks if task.is_teardown]

    @property
    def tasks_upstream_of_teardowns(self) -> list[BaseOperator]:
        return [task for teardown in self.teardowns for task in teardown.upstream_list if not task.is_teardown]

    @property
    def subdags(self) -> list[DAG]:
        return [each for task in self.tasks if task.subdag for each in (task.subdag, *task.subdag.subdags)]

    @property
    def is_subdag(self) -> bool:
        return self.parent_dag is not None

    @property
    def owner(self) -> str:
        return ", ".join(sorted({str(task.owner) for task in self.tasks}))

    @property
    def concurrency(self) -> int:
        return self.max_active_tasks

    @concurrency.setter
    def concurrency(self, value: int) -> None:
        self.max_active_tasks = value

    @property
    def safe_dag_id(self) -> str:
        return self.dag_id.replace(".", "__dot__")

    @property
    def folder(self) -> str:
        return str(Path(self.fileloc).parent)

    @property
    def full_filepath(self) -> str:
        return self.fileloc

    @property
    def relative_fileloc(self) -> Path:
        path, folder = Path(self.fileloc), settings.current().dags_folder
        return path.relative_to(folder) if path.is_relative_to(folder) else path

    @property
    def filepath(self) -> str:
        return str(self.relative_fileloc)

    @property
    def task(self) -> Any:
        """`@task`, for this DAG."""
        return partial(import_module("tradewind.operators.decorators").task, dag=self)

    def has_task(self, task_id: str) -> bool:
        return task_id in self.task_dict

    def has_task_group(self, task_group_id: str) -> bool:
        return task_group_id in self.task_group_dict

    def get_task(self, task_id: str, include_subdags: bool = False) -> BaseOperator:
        for each in [self, *(self.subdags if include_subdags else ())]:
            if task_id in each.task_dict:
                return each.task_dict[task_id]
        raise TaskNotFound(f"DAG {self.dag_id!r} has no task {task_id!r}.")

    def __getitem__(self, node_id: str) -> BaseOperator | TaskGroup:
        if (node := self.task_dict.get(node_id, self.task_group_dict.get(node_id))) is None:
            raise NodeNotFound(f"DAG {self.dag_id!r} has no task or group {node_id!r}.")
        return node

    def claim_id(self, node_id: str) -> None:
        """Tasks and groups share one set of ids."""
        if node_id in self.task_dict or node_id in self.task_group_dict:
            raise DuplicateTaskIdFound(f"DAG {self.dag_id!r} already has a task or group {node_id!r}. Use another id.")
        stem, number = _split_suffix(node_id)
        if number > self._highest_suffix.get(stem, 0):
            self._highest_suffix[stem] = number

    def unused_id(self, node_id: str) -> str:
        if node_id not in self.task_dict and node_id not in self.task_group_dict:
            return node_id
        stem, _ = _split_suffix(node_id)
        return f"{stem}__{self._highest_suffix.get(stem, 0) + 1}"

    def add_task(self, task: BaseOperator) -> None:
        if task._dag is self:
            return
        if task._dag is not None:
            raise InvalidValue(f"Task {task.task_id!r} is in DAG {task.dag_id!r}, so it cannot join {self.dag_id!r}.")
        if len(self.task_dict) >= MAX_TASKS:
            raise InvalidValue(
                f"DAG {self.dag_id!r} has more than {MAX_TASKS:,} tasks. Split it, or map one task with expand()."
            )
        self.claim_id(task.task_id)
        task._dag = self
        self.task_dict[task.task_id] = task
        (task.task_group or self.task_group).add(task)
        task.start_date = max(filter(None, (task.start_date, self.start_date)), default=None)
        task.end_date = min(filter(None, (task.end_date, self.end_date)), default=None)

    def add_tasks(self, tasks: Iterable[BaseOperator]) -> None:
        for task in tasks:
            self.add_task(task)

    def add_result(self, output: object) -> None:
        not_supported(f"A DAG's result (DAG {self.dag_id!r})", "Read the task's XCom instead.")

    def set_dependency(self, upstream_task_id: str, downstream_task_id: str) -> None:
        self.get_task(upstream_task_id).set_downstream(self.get_task(downstream_task_id))

    def get_edge_info(self, upstream_task_id: str, downstream_task_id: str) -> dict[str, str]:
        return self.edge_info.get(upstream_task_id, {}).get(downstream_task_id, {})

    def set_edge_info(self, upstream_task_id: str, downstream_task_id: str, info: dict[str, str]) -> None:
        self.edge_info.setdefault(upstream_task_id, {})[downstream_task_id] = info

    def reachable(self, task_ids: Iterable[str], upstream: bool = False) -> set[str]:
        """These tasks, with all that lie downstream of them, or upstream."""
        found = set(task_ids)
        pending = list(found)
        while pending:
            new = self.task_dict[pending.pop()].get_direct_relative_ids(upstream) - found
            found |= new
            pending += new
        return found

    def topological_sort(self, include_subdag_tasks: bool = False) -> tuple[BaseOperator, ...]:
        """Parents before their children, in an order that is the same in every process."""
        graph = {task_id: sorted(task.upstream_task_ids) for task_id, task in self.task_dict.items()}
        try:
            tasks = tuple(self.task_dict[task_id] for task_id in TopologicalSorter(graph).static_order())
        except CycleError as error:
            cycle = " >> ".join(error.args[1])
            raise AirflowDagCycleException(f"DAG {self.dag_id!r} has a cycle: {cycle}. Remove one edge.") from None
        subdags = self.subdags if include_subdag_tasks else ()
        return tasks + tuple(task for subdag in subdags for task in subdag.topological_sort())

    def check_cycle(self) -> None:
        self.topological_sort()

    test_cycle = check_cycle

    def partial_subset(
        self,
        task_ids_or_regex: Any = None,
        include_downstream: bool = False,
        include_upstream: bool = True,
        include_direct_upstream: bool = False,
        *,
        task_ids: Any = None,
    ) -> Self:
        """A copy with only some of the tasks: those with these ids, or whose ids match a pattern."""
        wanted = as_list(task_ids) or task_ids_or_regex
        if isinstance(wanted, str | re.Pattern):
            wanted = [task_id for task_id in self.task_dict if re.search(wanted, task_id)]
        matched = self.task_dict.keys() & set(wanted)
        kept = self.reachable(matched) if include_downstream else set(matched)
        if include_direct_upstream:
            kept = kept.union(*(self.task_dict[task_id].upstream_task_ids for task_id in kept))
        if include_upstream:
            kept |= self.reachable(matched, upstream=True)
        subset = copy.deepcopy(self)
        for task in subset.tasks:
            task.upstream_task_ids &= kept
            task.downstream_task_ids &= kept
            if task.task_id not in kept and task.task_group:
                del subset.task_dict[task.task_id], task.task_group.children[task.task_id]
        return subset

    sub_dag = partial_subset

    def param(self, name: str, default: Any = NOTSET) -> DagParam:
        return DagParam(self, name, default)

    def get_template_env(self, *, force_sandboxed: bool = False) -> Environment:
        from tradewind.sdk.jinja import environment

        return environment(self, False if force_sandboxed else None)

    def resolve_template_files(self) -> None:
        for task in self.tasks:
            task.resolve_template_files()

    def validate(self) -> None:
        """Raise for whatever would keep the DAG from running as it is written."""
        self.check_cycle()
        self._check_schedule()
        if (limit := self.timetable.active_runs_limit) and self.max_active_runs > limit:
            raise InvalidValue(f"The schedule of DAG {self.dag_id!r} needs max_active_runs={limit}.")
        if self.timetable.can_be_scheduled:
            try:
                self.params.validate()
            except ParamValidationError as error:
                advice = f"DAG {self.dag_id!r} has a schedule, so each of its params needs a valid default."
                raise ParamValidationError(f"{error}. {advice}") from None
        self.validate_setup_teardown()

    def validate_setup_teardown(self) -> None:
        for task in self.tasks:
            if task.on_failure_fail_dagrun and not task.is_teardown:
                raise InvalidValue(f"Task {task.task_id!r} sets on_failure_fail_dagrun, which is only for teardowns.")
            if task.is_teardown or task.trigger_rule == TriggerRule.ALL_SUCCESS:
                continue
            rule = f"Task {task.task_id!r} must have the trigger rule all_success, not {task.trigger_rule}"
            if self.fail_fast and task.trigger_rule != TriggerRule.ALL_DONE_SETUP_SUCCESS:
                raise FailFastDagInvalidTriggerRule(f"{rule}, as DAG {self.dag_id!r} stops at its first failure.")
            if any(parent.is_setup for parent in task.upstream_list):
                raise InvalidValue(f"{rule}, as it follows a setup task.")


class SdkDAG(DAG):
    """`airflow.sdk.DAG`: always in dialect 3."""

    fixed_dialect = 3


def _split_suffix(node_id: str) -> tuple[str, int]:
    stem, mark, number = node_id.rpartition("__")
    return (stem, int(number)) if mark and number.isdecimal() else (node_id, 0)


def _one_schedule(dag_id: str, schedule: Any, schedule_interval: Any, timetable: Any) -> Any:
    given = [each for each in (schedule, schedule_interval, timetable or NOTSET) if each is not NOTSET]
    if len(given) > 1:
        raise InvalidValue(f"DAG {dag_id!r} may have only one of schedule, schedule_interval and timetable.")
    return given[0] if given else NOTSET


def _limit(value: int | None, name: str) -> int:
    if value is None:
        return settings.current().getint("core", f"{name}_per_dag")
    return whole_number(name, value, minimum=0)


def _decorator(dag_class: type[DAG], dag_id: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if callable(dag_id):
        return _decorator(dag_class, "", args, kwargs)(dag_id)
    line = scope.current_line()

    def decorate(function: Callable[..., Any]) -> Callable[..., DAG]:
        @wraps(function)
        def factory(*values: Any, **named: Any) -> DAG:
            bound = inspect.signature(function).bind(*values, **named)
            bound.apply_defaults()
            with dag_class(dag_id or function.__name__, *args, **kwargs) as made:
                made.fileloc = inspect.unwrap(function).__code__.co_filename
                made.line = line or made.line
                made.doc_md = made.doc_md or function.__doc__
                for name in parameters_of(function).names:
                    bound.arguments[name] = made.param(name, bound.arguments[name])
                function(*bound.args, **bound.kwargs)
            return made

        return factory

    return decorate


def dag(dag_id: Any = "", *args: Any, **kwargs: Any) -> Any:
    """Turn a function that makes tasks into one that makes a DAG. The function's arguments become params."""
    return _decorator(DAG, dag_id, args, kwargs)


def sdk_dag(dag_id: Any = "", *args: Any, **kwargs: Any) -> Any:
    """`airflow.sdk.dag`: always in dialect 3."""
    return _decorator(SdkDAG, dag_id, args, kwargs)


def check_cycle(dag: DAG) -> None:
    dag.check_cycle()
