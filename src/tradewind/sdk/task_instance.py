"""One task in one run, as DAG code sees it: `ti`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from itertools import chain, takewhile
from typing import Any
from urllib.parse import quote

from tradewind import settings
from tradewind.model import records
from tradewind.model.records import RETURN_KEY, UNMAPPED, Payload
from tradewind.model.requests import FindRuns, GetXComs, MarkTask, PutXCom
from tradewind.model.spec import length_of
from tradewind.model.states import RunState, TaskState
from tradewind.sdk import site, timezone, xcom
from tradewind.sdk.arguments import NOTSET, plain_utc
from tradewind.sdk.callables import complete, in_thread
from tradewind.sdk.context import Context, running_context, set_current_context
from tradewind.sdk.context_values import NAMES
from tradewind.sdk.dag_run import DagRun, date_field
from tradewind.sdk.exceptions import AirflowException, AirflowSkipException, DagRunNotFound, TaskInstanceNotFound
from tradewind.sdk.logs import LoggingMixin
from tradewind.sdk.mapping import MappedOperator
from tradewind.sdk.operator import BaseOperator
from tradewind.sdk.xcom import LazyXComSequence, TaskInstanceKey

_FROM_TASK = (
    "custom_operator_name",
    "executor",
    "executor_config",
    "pool_slots",
    "priority_weight",
    "queue",
    "run_as_user",
    "task_display_name",
)


class TaskInstance(LoggingMixin):
    _log_config_logger_name = "airflow.task"
    _logger_name = ""
    test_mode = False
    is_running_here = False  # this process is the task's own, so the site takes its XComs
    lengths: Mapping[str, int] = {}  # of the outputs that it was expanded over
    skips: tuple[str, ...] | None = None
    dag_run: DagRun
    run_id: str
    reschedules: int
    task: Any  # None where the DAG's code is not at hand

    def __init__(
        self,
        task: BaseOperator,
        execution_date: datetime | None = None,
        run_id: str | None = None,
        state: TaskState | None = None,
        map_index: int = UNMAPPED,
        *,
        logical_date: datetime | None = None,
        dag_version_id: object = None,
    ) -> None:
        """Within a task, a view of another instance. In a unit test, one that keeps its XComs to itself."""
        date = plain_utc(logical_date or execution_date)
        dag_run = DagRun(task.dag_id, run_id, logical_date=date or timezone.utcnow())
        self._wanted = FindRuns(task.dag_id, xcom.as_filter(run_id), None if run_id else xcom.as_filter(date), limit=1)
        if running_context() and (stored := site.ask(self._wanted)):
            dag_run = DagRun.of(stored[0])
        dag_run.dag = task.get_dag()
        record = records.TaskInstance(
            run=dag_run.id, task_id=task.task_id, map_index=map_index, state=state or TaskState.NONE, pool=task.pool
        )
        self._show(record, dag_run)
        self.task, self.max_tries = task, task.retries

    @classmethod
    def of(cls, record: records.TaskInstance, dag_run: DagRun) -> TaskInstance:
        ti = cls.__new__(cls)
        ti._show(record, dag_run)
        ti.task = dag_run.dag.task_dict.get(record.task_id) if dag_run.dag else None
        return ti

    def _show(self, record: records.TaskInstance, dag_run: DagRun) -> None:
        self.record, self.dag_run = record, dag_run
        self.dag_id, self.run_id = dag_run.dag_id, dag_run.run_id
        self.task_id, self.map_index = record.task_id, record.map_index
        self.state: TaskState | None = None if record.state is TaskState.NONE else record.state
        self.try_number, self.max_tries, self.reschedules = record.try_number, record.max_tries, record.reschedules
        self.pool, self.note, self.rendered_map_index = record.pool, record.note, record.map_label
        # XComs that the site does not have yet. Those of a running task go with its outcome.
        self.held: dict[str, Payload] = {}
        self.pushed_return = False

    start_date = date_field("start_date")
    end_date = date_field("end_date")
    queued_dttm = date_field("queued_at")

    def __repr__(self) -> str:
        index = "" if self.map_index == UNMAPPED else f" map_index={self.map_index}"
        return f"<TaskInstance: {self.dag_id}.{self.task_id} {self.run_id}{index} [{self.state}]>"

    def __getattr__(self, name: str) -> Any:
        """Airflow's row repeats these facts about the run and the task."""
        if name in ("logical_date", "execution_date", "run_after"):
            return getattr(self.dag_run, name)
        if name in ("operator", "operator_name"):
            return self.task and getattr(self.task, "task_type" if name == "operator" else name)
        if name in _FROM_TASK:
            return self.task and getattr(self.task, name)
        raise AttributeError(f"A task instance has no attribute {name!r}.")

    @property
    def key(self) -> TaskInstanceKey:
        return TaskInstanceKey(self.dag_id, self.task_id, self.run_id, self.try_number, self.map_index)

    @property
    def id(self) -> str:
        from uuid import NAMESPACE_URL, uuid5

        return str(uuid5(NAMESPACE_URL, repr((self.dag_run.id, *self.key))))

    @property
    def hostname(self) -> str:
        return (self.record.worker or "").partition("/")[0]

    @property
    def duration(self) -> float | None:
        return (self.end_date - self.start_date).total_seconds() if self.start_date and self.end_date else None

    @property
    def pid(self) -> int | None:
        return os.getpid() if self.is_running_here else None

    @property
    def is_mapped(self) -> bool:
        return self.map_index != UNMAPPED

    @property
    def prev_attempted_tries(self) -> int:
        return self.try_number

    @property
    def next_try_number(self) -> int:
        return self.try_number + 1

    @property
    def next_method(self) -> str | None:
        return self.record.deferral.method if self.record.deferral else None

    @property
    def expanded_ti_count(self) -> int | None:
        mapped = self.task._stands_for or self.task.get_closest_mapped_task_group() or self.task
        return None if self.map_index == UNMAPPED else length_of(mapped.expand_input.length(), self.lengths)

    @property
    def log_url(self) -> str:
        run = f"{settings.current().base_url.rstrip('/')}/dags/{quote(self.dag_id)}/runs/{quote(self.run_id, safe='')}"
        index = "" if self.map_index == UNMAPPED else f"/mapped/{self.map_index}"
        return f"{run}/tasks/{quote(self.task_id)}{index}?try_number={self.try_number}"

    mark_success_url = log_url

    def is_eligible_to_retry(self) -> bool:
        return self.try_number <= self.max_tries

    def get_dagrun(self, session: object = None) -> DagRun:
        return self.dag_run

    def get_first_reschedule_date(self, context: object = None) -> datetime | None:
        return self.start_date if self.reschedules else None

    def get_previous_dagrun(self, state: str | None = None, session: object = None) -> DagRun | None:
        return self.dag_run.get_previous_dagrun(state)

    def get_previous_ti(self, state: str | None = None, session: object = None) -> TaskInstance | None:
        run = self.get_previous_dagrun(state)
        return run.get_task_instance(self.task_id, map_index=self.map_index) if run else None

    def get_previous_execution_date(self, state: str | None = None, session: object = None) -> datetime | None:
        return getattr(self.get_previous_ti(state), "logical_date", None)

    def get_previous_start_date(self, state: str | None = None, session: object = None) -> datetime | None:
        return getattr(self.get_previous_ti(state), "start_date", None)

    previous_ti = property(get_previous_ti)
    previous_ti_success = property(lambda self: self.get_previous_ti(RunState.SUCCESS))
    previous_start_date_success = property(lambda self: self.get_previous_start_date(RunState.SUCCESS))

    @staticmethod
    def get_dagrun_state(dag_id: str, run_id: str) -> str:
        for run in DagRun.find(dag_id, run_id):
            return run.state
        raise DagRunNotFound(f"DAG {dag_id!r} has no run {run_id!r}.")

    @staticmethod
    def get_dr_count(dag_id: str, logical_dates: Any = None, run_ids: Any = None, states: Any = None) -> int:
        return sum(not states or run.state in states for run in DagRun.find(dag_id, run_ids, logical_dates))

    @staticmethod
    def get_task_states(
        dag_id: str, map_index: int | None = None, task_ids: Any = None, logical_dates: Any = None, run_ids: Any = None
    ) -> dict[str, dict[str, Any]]:
        """By run id, then by task id, to which a mapped instance adds its index."""
        found: dict[str, dict[str, Any]] = {}
        for run in DagRun.find(dag_id, run_ids, logical_dates):
            for ti in run.get_task_instances():
                if (not task_ids or ti.task_id in task_ids) and map_index in (None, ti.map_index):
                    name = ti.task_id if ti.map_index == UNMAPPED else f"{ti.task_id}_{ti.map_index}"
                    found.setdefault(run.run_id, {})[name] = ti.state
        return found

    @staticmethod
    def get_ti_count(dag_id: str, states: Any = None, **filters: Any) -> int:
        runs = TaskInstance.get_task_states(dag_id, **filters).values()
        return sum(not states or state in states for run in runs for state in run.values())

    def _stored(self) -> TaskInstance | None:
        if not self.dag_run.id and (found := site.ask(self._wanted)):
            self.dag_run = DagRun.of(found[0], self.dag_run.dag)
        return self.dag_run.get_task_instance(self.task_id, map_index=self.map_index)

    def current_state(self, session: object = None) -> TaskState | None:
        return getattr(self._stored(), "state", None)

    def refresh_from_db(self, session: object = None, lock_for_update: bool = False) -> None:
        if not self.is_running_here and (stored := self._stored()):
            self.__dict__ = stored.__dict__ | {"task": self.task}

    def set_state(self, state: str | None, session: object = None) -> None:
        if self._stored() is None:
            raise TaskInstanceNotFound(f"{self} is not stored, so its state cannot be set.")
        self.dag_run.ask(MarkTask(self.dag_run.id, self.task_id, self.map_index, TaskState(state or "none")))
        self.state = TaskState(state) if state else None

    def xcom_push(self, key: str, value: Any, execution_date: datetime | None = None, session: object = None) -> None:
        if not isinstance(key, str) or not key:
            raise AirflowException(f"An XCom's key must be a string that is not empty, and got {key!r}.")
        text = xcom.encode(value, key, self.key, self.dag_run.dialect)
        if self.is_running_here:
            site.ask(PutXCom(key, xcom.upload(text)))
            self.held.pop(key, None)
            self.pushed_return |= key == RETURN_KEY
        elif self.dag_run.id:
            raise AirflowException(f"A task can store XComs only for itself, not for {self}.")
        else:
            self.held[key] = Payload(text)

    def xcom_pull(
        self,
        task_ids: str | Iterable[str] | None = None,
        dag_id: str | None = None,
        key: str | None = RETURN_KEY,
        include_prior_dates: bool = False,
        session: object = None,
        *,
        map_indexes: Any = None,
        default: Any = None,
        run_id: str | None = None,
    ) -> Any:
        """One value for one task id, and a sequence for several ids, for several indexes or for a mapped task."""
        dialect = self.dag_run.dialect
        if task_ids is None and dialect == 3:
            task_ids = self.task_id
        ids = xcom.as_filter(task_ids)
        indexes = None if map_indexes is NOTSET else xcom.as_filter(map_indexes)
        request = GetXComs(dag_id or self.dag_id, run_id or self.run_id, ids, key, indexes, include_prior_dates)
        matches, ask = self._matches(request), self.dag_run.ask

        if task_ids is None:
            return self._latest(matches, default)
        if isinstance(task_ids, str) and (indexes is None or isinstance(map_indexes, int)):
            first = next(matches, None)
            if first is None:
                return default
            if dialect == 3 and indexes is None and (others := list(matches)):
                # Airflow 3 goes by how many values there are, whether of mapped instances or of earlier runs.
                every = sorted([*reversed(others), first], key=lambda match: match.map_index)
                return [xcom.download(match.value, ask) for match in every]
            if dialect == 3 or first.map_index == UNMAPPED or indexes is not None:
                return xcom.download(first.value, ask)
            same_run = takewhile(lambda match: match.run_id == first.run_id, matches)
            return LazyXComSequence((match.value for match in chain([first], same_run)), ask)

        found: dict[tuple[str, int | None], list[Payload]] = {}
        for match in matches:
            found.setdefault((match.task_id, match.map_index if indexes else None), []).append(match.value)
        groups = [found.get((task_id, index), []) for task_id in ids or () for index in indexes or [None]]
        if dialect == 2:
            return LazyXComSequence(chain.from_iterable(groups), ask)
        gap = default if indexes else None
        return [value for group in groups for value in (list(LazyXComSequence(group, ask)) or [gap])]

    def xcom_sequence(self, task_id: str, key: str) -> LazyXComSequence:
        """The values of a mapped task's instances in this run, however few."""
        matches = self._matches(GetXComs(self.dag_id, self.run_id, (task_id,), key))
        return LazyXComSequence((match.value for match in matches), self.dag_run.ask)

    async def axcom_push(self, *args: Any, **kwargs: Any) -> None:
        await in_thread(self.xcom_push, *args, **kwargs)

    async def axcom_pull(self, *args: Any, **kwargs: Any) -> Any:
        return await in_thread(self.xcom_pull, *args, **kwargs)

    def _latest(self, matches: Iterator[records.XCom], default: Any) -> Any:
        latest = max(matches, key=lambda match: (match.logical_date or match.timestamp, match.timestamp), default=None)
        return xcom.download(latest.value, self.dag_run.ask) if latest else default

    def _matches(self, request: GetXComs) -> Iterator[records.XCom]:
        """The site's matches, and this instance's own values that have not reached the site."""
        stored = xcom.find(request, self.dag_run.ask) if self.dag_run.id or self.is_running_here else iter(())
        held = [match for ti in self.dag_run.unstored or [self] for match in ti._held_matches(request)]
        if not held:
            return stored
        rest = [match for match in stored if not (match.key in self.held and self._owns(match))]
        return iter(sorted(held + rest, key=lambda match: (match.run_id != self.run_id, match.map_index)))

    def _held_matches(self, request: GetXComs) -> list[records.XCom]:
        if not (
            self.held
            and (request.dag_id, request.run_id) == (self.dag_id, self.run_id)
            and self.task_id in (request.task_ids or [self.task_id])
            and self.map_index in (request.map_indexes or [self.map_index])
        ):
            return []
        where: dict[str, Any] = {name: getattr(self, name) for name in ("dag_id", "run_id", "task_id", "map_index")}
        return [
            records.XCom(**where, logical_date=self.logical_date, key=key, value=value, timestamp=timezone.utcnow())
            for key, value in self.held.items()
            if request.key in (None, key)
        ]

    def _owns(self, match: records.XCom) -> bool:
        return (match.run_id, match.task_id, match.map_index) == (self.run_id, self.task_id, self.map_index)

    def get_template_context(self, session: object = None, ignore_param_exceptions: bool = True) -> Context:
        run = self.dag_run
        names = NAMES[run.dialect, run.record.logical_date is not None]
        return Context.lazy(
            names, self, {"dag": run.dag, "dag_run": run, "task": self.task, "task_instance": self, "ti": self}
        )

    def render_templates(self, context: Context | None = None, jinja_env: Any = None) -> BaseOperator:
        """Build this instance's operator if the task is mapped, and render its fields in place."""
        context = context or self.get_template_context()
        task = self.task
        if not isinstance(task, MappedOperator):
            task.resolve_template_files()
            task.render_template_fields(context, jinja_env)
            return task  # type: ignore[no-any-return]
        arguments, final = task.expand_input.arguments(context)
        self.task = context["task"] = operator = task.unmap(arguments)
        if "params" in arguments:
            context["params"] = self.get_template_context()["params"]
        operator.prepare_template()
        operator._final_values = list(map(arguments.get, final))
        operator.render_template_fields(context, jinja_env)
        return operator

    def run(self, test_mode: bool = False, mark_success: bool = False, **ignored_dependencies: Any) -> None:
        """Run the task here and now, as a unit test does: no dependency is checked, and a failure is raised."""
        self.task = self.task.prepare_for_execution()
        self.test_mode, self.state = test_mode, TaskState.RUNNING
        self.try_number += 1
        with set_current_context(self.get_template_context()) as context:
            try:
                task = self.render_templates(context)
                task._before_execute(context)
                result = None if mark_success else complete(task.execute(context=context), context)
                if result is not None and task.do_xcom_push:
                    for key, value in {**(result if task.multiple_outputs else {}), RETURN_KEY: result}.items():
                        self.xcom_push(key, value)
                task._after_execute(context, result)
                self.state = TaskState.SUCCESS
            except AirflowSkipException:
                self.state = TaskState.SKIPPED
            except BaseException:
                self.state = TaskState.FAILED
                raise
