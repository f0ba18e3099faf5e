"""The base class of every task."""

from __future__ import annotations

import copy
import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, NoReturn, Self

from tradewind import settings
from tradewind.model.records import RETURN_KEY
from tradewind.model.spec import DEFAULT_POOL
from tradewind.model.states import TriggerRule
from tradewind.sdk import scope, timezone
from tradewind.sdk.arguments import (
    InvalidValue,
    as_list,
    choice,
    duration,
    moment,
    not_supported,
    refuse_unknown,
    validate_key,
    whole_number,
)
from tradewind.sdk.callables import complete
from tradewind.sdk.default_args import argument_names, with_defaults
from tradewind.sdk.exceptions import TaskDeferralError, TaskDeferralTimeout, TaskDeferred
from tradewind.sdk.node import TaskNode
from tradewind.sdk.params import merge_params
from tradewind.sdk.references import sources_of
from tradewind.sdk.state import WeightRule
from tradewind.sdk.templates import Templater
from tradewind.sdk.xcom_arg import PlainXComArg

if TYPE_CHECKING:
    from tradewind.sdk.dag import DAG
    from tradewind.sdk.mapping import MappedOperator, OperatorPartial
    from tradewind.sdk.task_group import TaskGroup

DEFAULT_OWNER = "airflow"
DEFAULT_QUEUE = "default"
DEFAULT_RETRY_DELAY = timedelta(minutes=5)
# How a deferred task is resumed when its trigger gave no event.
FAILED_TRIGGER = "__fail__"
TRIGGER_TIMEOUT = "Trigger timeout"

log = logging.getLogger(__name__)


class BaseOperator(TaskNode, Templater):
    """A task. Subclasses take their own arguments by keyword, pass the rest on, and override `execute`."""

    ui_color = "#fff"
    ui_fgcolor = "#000"
    custom_operator_name: str | None = None
    operator_extra_links: Collection[Any] = ()
    shallow_copy_attrs: Sequence[str] = ()
    inherits_from_empty_operator = False
    supports_lineage = False
    start_from_trigger = False
    start_trigger_args: Any = None
    subdag: DAG | None = None
    is_mapped = False
    _log_config_logger_name = "airflow.task.operators"
    _stands_for: MappedOperator | None = None  # set on the operator that runs one instance of a mapped task

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # The constructor may be the class's own, or come from a mixin. A mapped task's takes no operator arguments.
        if not cls.is_mapped and ("__init__" in vars(cls) or not hasattr(cls.__init__, "takes_defaults")):
            cls.__init__ = with_defaults(cls.__init__)  # type: ignore[method-assign]
        if isinstance(cls.template_fields, str):  # ("sql") is a common slip for ("sql",)
            cls.template_fields = (cls.template_fields,)

    def __init__(
        self,
        task_id: str,
        owner: str = DEFAULT_OWNER,
        email: str | Sequence[str] | None = None,
        email_on_retry: bool = True,
        email_on_failure: bool = True,
        retries: int | None = 0,
        retry_delay: timedelta | float = DEFAULT_RETRY_DELAY,
        retry_exponential_backoff: bool | float = False,
        max_retry_delay: timedelta | float | None = None,
        retry_policy: object = None,
        start_date: datetime | None = None,
        end_date: datetime | None = None,
        depends_on_past: bool = False,
        ignore_first_depends_on_past: bool | None = None,
        wait_for_past_depends_before_skipping: bool = False,
        wait_for_downstream: bool = False,
        dag: DAG | None = None,
        params: Mapping[str, Any] | None = None,
        default_args: dict[str, Any] | None = None,
        priority_weight: int = 1,
        weight_rule: str = WeightRule.DOWNSTREAM,
        queue: str | None = DEFAULT_QUEUE,
        pool: str | None = None,
        pool_slots: int = 1,
        sla: timedelta | None = None,
        execution_timeout: timedelta | None = None,
        on_execute_callback: Any = None,
        on_failure_callback: Any = None,
        on_success_callback: Any = None,
        on_retry_callback: Any = None,
        on_skipped_callback: Any = None,
        pre_execute: Callable[..., Any] | None = None,
        post_execute: Callable[..., Any] | None = None,
        trigger_rule: str = TriggerRule.ALL_SUCCESS,
        resources: dict[str, Any] | None = None,
        run_as_user: str | None = None,
        task_concurrency: int | None = None,
        map_index_template: str | None = None,
        max_active_tis_per_dag: int | None = None,
        max_active_tis_per_dagrun: int | None = None,
        executor: str | None = None,
        executor_config: dict[str, Any] | None = None,
        do_xcom_push: bool = True,
        multiple_outputs: bool = False,
        inlets: Any = None,
        outlets: Any = None,
        task_group: TaskGroup | None = None,
        doc: str | None = None,
        doc_md: str | None = None,
        doc_json: str | None = None,
        doc_yaml: str | None = None,
        doc_rst: str | None = None,
        task_display_name: str | None = None,
        logger_name: str | None = None,
        allow_nested_operators: bool = True,
        render_template_as_native_obj: bool | None = None,
        **kwargs: Any,
    ) -> None:
        # From Airflow 1.10: the context is now always provided, and `xcom_push` has a new name.
        kwargs.pop("provide_context", None)
        do_xcom_push = kwargs.pop("xcom_push", do_xcom_push)
        if kwargs:
            self._reject(task_id, kwargs)
        if retry_policy is not None:
            not_supported(f"retry_policy (task {task_id!r})", "Raise AirflowFailException to fail without a retry.")
        if wait_for_past_depends_before_skipping and (depends_on_past or wait_for_downstream):
            not_supported(f"wait_for_past_depends_before_skipping (task {task_id!r})")
        validate_key(task_id)
        dag, task_group = scope.placement(dag, task_group)
        zone = dag.timezone if dag else None

        self.task_id = task_group.child_id(task_id) if task_group else task_id
        self.upstream_task_ids = set()
        self.downstream_task_ids = set()
        self.trigger_rule = choice(TriggerRule, "trigger_rule", trigger_rule)
        self.start_date: datetime | None = timezone.convert_to_utc(moment("start_date", start_date, zone))
        self.end_date: datetime | None = timezone.convert_to_utc(moment("end_date", end_date, zone))
        self.depends_on_past = bool(depends_on_past or wait_for_downstream)
        self.ignore_first_depends_on_past = ignore_first_depends_on_past
        self.wait_for_past_depends_before_skipping = wait_for_past_depends_before_skipping
        self.wait_for_downstream = wait_for_downstream

        self.retries = whole_number("retries", retries or 0)
        self.retry_delay = duration("retry_delay", retry_delay)
        self.retry_exponential_backoff = retry_exponential_backoff
        self.max_retry_delay = duration("max_retry_delay", max_retry_delay)
        self.execution_timeout = duration("execution_timeout", execution_timeout)
        self.sla = duration("sla", sla)

        self.pool = pool or DEFAULT_POOL
        self.pool_slots = whole_number("pool_slots", pool_slots, minimum=1)
        self.priority_weight = whole_number("priority_weight", priority_weight)
        self.weight_rule = _weight_rule(weight_rule)
        self.max_active_tis_per_dag = task_concurrency if max_active_tis_per_dag is None else max_active_tis_per_dag
        self.max_active_tis_per_dagrun = max_active_tis_per_dagrun
        self.queue = queue
        self.executor = executor
        self.executor_config = executor_config or {}
        self.resources = resources
        self.run_as_user = run_as_user

        self.on_execute_callback = on_execute_callback
        self.on_failure_callback = on_failure_callback
        self.on_success_callback = on_success_callback
        self.on_retry_callback = on_retry_callback
        self.on_skipped_callback = on_skipped_callback
        self._pre_execute_hook = pre_execute
        self._post_execute_hook = post_execute
        self.email = email
        self.email_on_retry = email_on_retry
        self.email_on_failure = email_on_failure

        self.default_args = default_args or {}
        self.params: Any = merge_params(dag.params if dag else None, self.default_args.get("params"), params)
        self.do_xcom_push = do_xcom_push
        self.multiple_outputs = multiple_outputs
        self.inlets = as_list(inlets)
        self.outlets = as_list(outlets)
        self.map_index_template = map_index_template
        self.render_template_as_native_obj = render_template_as_native_obj
        self.allow_nested_operators = allow_nested_operators

        self.owner = owner
        self.doc, self.doc_md, self.doc_json, self.doc_yaml, self.doc_rst = doc, doc_md, doc_json, doc_yaml, doc_rst
        self._task_display_name = task_display_name
        self._logger_name = logger_name

        if self._stands_for is not None:
            self._stands_for.lend_place(self)
        elif dag is not None:
            self.task_group = task_group
            dag.add_task(self)
            for block in scope.setups:
                block.members.append(self)

    def _reject(self, task_id: str, unknown: Collection[str]) -> None:
        owner = f"{type(self).__name__} (task {task_id!r})"
        if not settings.current().getboolean("operators", "allow_illegal_arguments"):
            refuse_unknown(owner, unknown, argument_names(type(self)))
        log.warning("%s ignores %s, as [operators] allow_illegal_arguments is set.", owner, ", ".join(unknown))

    def _constructed(self) -> None:
        if "upstream_task_ids" not in self.__dict__:
            raise InvalidValue(f"{type(self).__name__}.__init__ must call super().__init__(**kwargs).")
        if self._stands_for is None:
            self.set_xcomargs_dependencies()

    def __repr__(self) -> str:
        return f"<Task({self.task_type}): {getattr(self, 'task_id', '')}>"

    def __lt__(self, other: BaseOperator) -> bool:
        return self.task_id < other.task_id

    def __eq__(self, other: object) -> bool:
        """A running task is a copy, and equals the task in its DAG."""
        if not isinstance(other, BaseOperator) or self._dag is None:
            return self is other
        return self._dag is other._dag and self.task_id == other.task_id

    def __hash__(self) -> int:
        return hash(self.__dict__.get("task_id"))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = object.__new__(type(self))
        for name, value in self.__dict__.items():
            twin.__dict__[name] = value if name in self.shallow_copy_attrs else copy.deepcopy(value, memo)
        return twin

    @property
    def operator_class(self) -> type[BaseOperator]:
        return type(self)

    @property
    def task_type(self) -> str:
        return self.operator_class.__name__

    @property
    def operator_name(self) -> str:
        return self.custom_operator_name or self.task_type

    @property
    def task_display_name(self) -> str:
        return self._task_display_name or self.task_id

    @property
    def output(self) -> PlainXComArg:
        return PlainXComArg(self)

    @property
    def priority_weight_total(self) -> int:
        if self.weight_rule == WeightRule.ABSOLUTE:
            return self.priority_weight
        relatives = self.get_flat_relatives(upstream=self.weight_rule == WeightRule.UPSTREAM)
        return self.priority_weight + sum(task.priority_weight for task in relatives)

    @property
    def operator_extra_link_dict(self) -> dict[str, Any]:
        return {link.name: link for link in self.operator_extra_links}

    @property
    def extra_links(self) -> list[str]:
        return sorted(self.operator_extra_link_dict)

    def get_extra_links(self, ti: Any, link_name: str) -> str | None:
        link = self.operator_extra_link_dict.get(link_name)
        return link.get_link(self, ti_key=ti.key) if link else None

    @classmethod
    def partial(cls, **kwargs: Any) -> OperatorPartial:
        """The arguments that every instance of a mapped task shares. Call `expand` on the result."""
        from tradewind.sdk.mapping import OperatorPartial

        return OperatorPartial(cls, kwargs)

    def get_needs_expansion(self) -> bool:
        return self.is_mapped or self.get_closest_mapped_task_group() is not None

    def set_xcomargs_dependencies(self) -> None:
        """Depend on the tasks whose outputs are in this one's template fields."""
        if self.template_fields:
            self.set_upstream(sources_of([getattr(self, name, None) for name in self.template_fields]))

    def add_inlets(self, inlets: Any) -> None:
        self.inlets.extend(inlets)

    def add_outlets(self, outlets: Any) -> None:
        self.outlets.extend(outlets)

    def get_inlet_defs(self) -> list[Any]:
        return self.inlets

    def get_outlet_defs(self) -> list[Any]:
        return self.outlets

    def prepare_for_execution(self) -> Self:
        """A copy for one attempt to render and to change."""
        twin = self
        if scope.single_use:  # a task that runs others itself, as `dag.test()` does, needs copies again
            scope.single_use = False
        else:
            twin = object.__new__(type(self))
            twin.__dict__.update(self.__dict__)
        twin.__dict__.update(inlets=as_list(self.inlets), outlets=as_list(self.outlets))
        return twin

    def pre_execute(self, context: Any) -> None:
        """Called just before `execute`."""

    def execute(self, context: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define execute(self, context).")

    def post_execute(self, context: Any, result: Any = None) -> None:
        """Called after `execute` has returned."""

    def _before_execute(self, context: Any) -> None:
        for hook in filter(None, (self._pre_execute_hook, self.pre_execute)):
            complete(hook(context), context)

    def _after_execute(self, context: Any, result: Any) -> None:
        for hook in filter(None, (self._post_execute_hook, self.post_execute)):
            complete(hook(context, result), context)

    def on_kill(self) -> None:
        """Called when the task is stopped or times out. End here whatever it has started elsewhere."""

    def defer(
        self,
        *,
        trigger: Any,
        method_name: str,
        kwargs: dict[str, Any] | None = None,
        timeout: timedelta | float | None = None,
    ) -> NoReturn:
        """Give up the process until `trigger` fires. A new copy of the task then carries on in `method_name`."""
        raise TaskDeferred(trigger=trigger, method_name=method_name, kwargs=kwargs, timeout=timeout)

    def resume_execution(self, next_method: str, next_kwargs: dict[str, Any] | None, context: Any) -> Any:
        next_kwargs = next_kwargs or {}
        if next_method == FAILED_TRIGGER:
            error = next_kwargs.get("error", "The trigger failed.")
            raise (TaskDeferralTimeout if error == TRIGGER_TIMEOUT else TaskDeferralError)(error)
        return getattr(self, next_method)(context, **next_kwargs)

    def dry_run(self) -> None:
        for name in self.template_fields:
            self.log.info("%s: %s", name, getattr(self, name))

    def run(self, start_date: datetime | None = None, end_date: datetime | None = None, **options: Any) -> None:
        """Run the task here and now, as a unit test does, for each logical date in the range. Nothing is stored."""
        from tradewind.sdk.task_instance import TaskInstance

        first = start_date or self.start_date or timezone.utcnow()
        scheduled = self._dag.get_run_dates(first, end_date or first) if self._dag else []
        for date in scheduled or [first]:
            TaskInstance(self, date).run(**options)

    @staticmethod
    def xcom_push(context: Any, key: str, value: Any, execution_date: datetime | None = None) -> None:
        context["ti"].xcom_push(key=key, value=value)

    @staticmethod
    def xcom_pull(
        context: Any,
        task_ids: Any = None,
        dag_id: str | None = None,
        key: str = RETURN_KEY,
        include_prior_dates: bool | None = None,
        session: object = None,
    ) -> Any:
        return context["ti"].xcom_pull(
            task_ids=task_ids, dag_id=dag_id, key=key, include_prior_dates=bool(include_prior_dates)
        )


BaseOperator.__init__ = with_defaults(BaseOperator.__init__, from_site=True)  # type: ignore[method-assign]


class BaseAsyncOperator(BaseOperator):
    """An operator whose work is the coroutine `aexecute`."""

    @property
    def is_async(self) -> bool:
        return True

    async def aexecute(self, context: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define aexecute(self, context).")

    def execute(self, context: Any) -> Any:
        import asyncio

        return asyncio.run(self.aexecute(context))


class BaseOperatorLink:
    """A link from a task instance to a page elsewhere. Subclasses give `name` and `get_link`."""

    name: str
    operators: Sequence[type[BaseOperator]] = ()

    @property
    def xcom_key(self) -> str:
        return f"_link_{type(self).__name__}"

    def get_link(self, operator: BaseOperator, *, ti_key: Any) -> str:
        raise NotImplementedError


def _weight_rule(value: object) -> WeightRule:
    if not isinstance(value, str) or "." in value:
        not_supported("A weight_rule of your own", "Use 'absolute', and work out priority_weight in the DAG file.")
    rule: WeightRule = choice(WeightRule, "weight_rule", value)
    return rule
