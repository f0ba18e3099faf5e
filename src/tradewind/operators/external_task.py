"""Depending on a task, a group or a run of another DAG."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from tradewind.model.records import UNMAPPED, Run
from tradewind.model.requests import FindRuns, FindTasks, GetDag
from tradewind.model.states import ACTIVE, RunState, TaskState
from tradewind.operators.clock import run_date
from tradewind.operators.empty import EmptyOperator
from tradewind.operators.trigger_run import find_runs, page_of
from tradewind.sdk import site, timezone
from tradewind.sdk.callables import determine_kwargs, parameters_of
from tradewind.sdk.exceptions import AirflowException, AirflowSkipException
from tradewind.sdk.operator import BaseOperatorLink
from tradewind.sdk.sensor import BaseSensorOperator, defers
from tradewind.sdk.triggers import PollingTrigger

if TYPE_CHECKING:
    from tradewind.sdk.context import Context

States = Iterable[str | None]

SAME_DATE = {
    "{{logical_date.isoformat()}}",
    "{{execution_date.isoformat()}}",
    "{{logical_date}}",
    "{{execution_date}}",
    "{{ts}}",
}


class AirflowExternalTaskSensorException(AirflowException):
    pass


class ExternalDagNotFoundError(AirflowExternalTaskSensorException):
    pass


class ExternalDagDeletedError(AirflowExternalTaskSensorException):
    pass


class ExternalTaskNotFoundError(AirflowExternalTaskSensorException):
    pass


class ExternalTaskGroupNotFoundError(AirflowExternalTaskSensorException):
    pass


class ExternalTaskFailedError(AirflowExternalTaskSensorException):
    pass


class ExternalTaskGroupFailedError(AirflowExternalTaskSensorException):
    pass


class ExternalDagFailedError(AirflowExternalTaskSensorException):
    pass


class DuplicateStateError(AirflowExternalTaskSensorException):
    pass


class WorkflowTrigger(PollingTrigger):
    """Fires with `{"status": ...}` when the watched tasks or runs have a verdict: success, failed or skipped.

    One that is in a failed or skipped state decides; success takes all of them.
    """

    arguments = (
        "external_dag_id",
        "run_ids",
        "logical_dates",
        "external_task_ids",
        "external_task_group_id",
        "failed_states",
        "skipped_states",
        "allowed_states",
        "poke_interval",
    )

    def __init__(
        self,
        external_dag_id: str,
        *,
        run_ids: list[str] | None = None,
        execution_dates: list[datetime] | None = None,
        logical_dates: list[datetime] | None = None,
        external_task_ids: Collection[str] | None = None,
        external_task_group_id: str | None = None,
        failed_states: States | None = None,
        skipped_states: States | None = None,
        allowed_states: States | None = None,
        poke_interval: float = 2.0,
        soft_fail: bool = False,
    ) -> None:
        super().__init__()
        self.external_dag_id = external_dag_id
        self.run_ids = run_ids
        self.logical_dates = logical_dates or execution_dates or []
        self.external_task_ids = list(external_task_ids or ())
        self.external_task_group_id = external_task_group_id
        self.failed_states = _state_names(failed_states)
        self.skipped_states = _state_names(skipped_states)
        self.allowed_states = _state_names(allowed_states or ["success"])
        self.poke_interval = poke_interval
        self.soft_fail = soft_fail

    def check(self) -> dict[str, str] | None:
        runs = find_runs(self.external_dag_id, self.run_ids, self.logical_dates)
        states = {state for run in runs for state in self._states_in(run)}
        if states.intersection(self.failed_states):
            return {"status": "failed"}
        if states.intersection(self.skipped_states):
            return {"status": "skipped"}
        if len(runs) >= len(set(self.run_ids or self.logical_dates)) and states.issubset(self.allowed_states):
            return {"status": "success"}
        return None

    def _states_in(self, run: Run) -> set[str | None]:
        """The states of what is watched in one run, with None for what does not exist."""
        task_ids = self.external_task_ids
        if self.external_task_group_id:
            dag = site.ask(GetDag(self.external_dag_id))
            task_ids = dag.spec.tasks_in(self.external_task_group_id) if dag else []
            if not task_ids:
                return {None}
        if not task_ids:
            return {run.state}
        tasks = site.ask(FindTasks(run.pk, tuple(task_ids)))
        # A mapped task that was expanded again, over fewer values, leaves removed instances behind.
        tasks = [task for task in tasks if task.map_index == UNMAPPED or task.state != TaskState.REMOVED]
        states: set[str | None] = {task.state for task in tasks}
        return states | {None} if set(task_ids) - {task.task_id for task in tasks} else states


class TaskStateTrigger(PollingTrigger):
    """Fires with the status `success` when a task, or without one a run, is in one of `states` at each of the dates.

    The status is `timeout` if no run of the DAG is going a minute after `trigger_start_time`.
    """

    arguments = ("dag_id", "execution_dates", "trigger_start_time", "states", "task_id", "poll_interval")

    def __init__(
        self,
        dag_id: str,
        execution_dates: list[datetime],
        trigger_start_time: datetime,
        states: States | None = None,
        task_id: str | None = None,
        poll_interval: float = 2.0,
    ) -> None:
        super().__init__()
        self.dag_id = dag_id
        self.execution_dates = execution_dates
        self.trigger_start_time = trigger_start_time
        self.states = _state_names(states or ["success"])
        self.task_id = task_id
        self.poll_interval = self.poke_interval = poll_interval

    def check(self) -> dict[str, str] | None:
        task_ids = [self.task_id] if self.task_id else None
        watch = WorkflowTrigger(
            self.dag_id, logical_dates=self.execution_dates, external_task_ids=task_ids, allowed_states=self.states
        )
        if event := watch.check():
            return event
        late = timezone.utcnow() - self.trigger_start_time > timedelta(minutes=1)
        if late and not site.ask(FindRuns(self.dag_id, states=tuple(ACTIVE), limit=1)):
            return {"status": "timeout"}
        return None


class ExternalDagLink(BaseOperatorLink):
    name = "External DAG"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return page_of(operator.external_dag_id)


class ExternalTaskSensor(BaseSensorOperator):
    """Waits for tasks, a task group or a whole run of another DAG, at this run's logical date or a related one."""

    template_fields: Sequence[str] = (
        "external_dag_id",
        "external_task_id",
        "external_task_ids",
        "external_task_group_id",
    )
    ui_color = "#4db7db"
    operator_extra_links = (ExternalDagLink(),)

    def __init__(
        self,
        *,
        external_dag_id: str,
        external_task_id: str | None = None,
        external_task_ids: Collection[str] | None = None,
        external_task_group_id: str | None = None,
        allowed_states: States | None = None,
        skipped_states: States | None = None,
        failed_states: States | None = None,
        execution_delta: timedelta | None = None,
        execution_date_fn: Callable[..., Any] | None = None,
        check_existence: bool = False,
        poll_interval: float | None = None,
        deferrable: bool | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if sum(map(bool, (external_task_id, external_task_ids, external_task_group_id))) > 1:
            raise ValueError(
                f"Sensor {self.task_id!r} takes only one of external_task_id, external_task_ids and "
                "external_task_group_id."
            )
        if execution_delta is not None and execution_date_fn is not None:
            raise ValueError(f"Sensor {self.task_id!r} has both execution_delta and execution_date_fn. Choose one.")
        self.external_dag_id = external_dag_id
        self.external_task_id = external_task_id
        self.external_task_ids = [external_task_id] if external_task_id else external_task_ids
        self.external_task_group_id = external_task_group_id
        self.allowed_states = _state_names(allowed_states or ["success"])
        self.skipped_states = _state_names(skipped_states)
        self.failed_states = _state_names(failed_states)
        self._check_states()
        self.execution_delta = execution_delta
        self.execution_date_fn = execution_date_fn
        self.check_existence = check_existence
        self.poll_interval = min(self.poke_interval, 2.0) if poll_interval is None else poll_interval
        self.deferrable = defers(deferrable)

    def poke(self, context: Context) -> bool:
        event = self._trigger(context).check()
        if event:
            self.execute_complete(context, event)
        return bool(event)

    def execute(self, context: Context) -> Any:
        if not self.deferrable:
            return super().execute(context)
        timeout = timedelta(seconds=self.timeout)
        return self.defer(trigger=self._trigger(context), method_name="execute_complete", timeout=timeout)

    def execute_complete(self, context: Context, event: dict[str, str]) -> None:
        if event["status"] == "skipped":
            raise AirflowSkipException(f"Skipped, because {self._watched} reached one of {self.skipped_states}.")
        if event["status"] == "failed":
            kind: type[AirflowException] = ExternalTaskFailedError if self.external_task_ids else ExternalDagFailedError
            if self.external_task_group_id:
                kind = ExternalTaskGroupFailedError
            error = kind(f"The wait is over, because {self._watched} reached one of {self.failed_states}.")
            raise self._skip_for(error) if self.soft_fail else error

    @property
    def _watched(self) -> str:
        if self.external_task_group_id:
            return f"a task in group {self.external_task_group_id!r} of DAG {self.external_dag_id!r}"
        if self.external_task_ids:
            return f"task {' or '.join(map(repr, self.external_task_ids))} of DAG {self.external_dag_id!r}"
        return f"the run of DAG {self.external_dag_id!r}"

    def _trigger(self, context: Context) -> WorkflowTrigger:
        if self.check_existence:
            self._check_existence()
        dates = self._get_dttm_filter(context)
        self.log.info("Waiting for %s at %s.", self._watched, ", ".join(date.isoformat() for date in dates))
        return WorkflowTrigger(
            self.external_dag_id,
            logical_dates=dates,
            external_task_ids=self.external_task_ids,
            external_task_group_id=self.external_task_group_id,
            failed_states=self.failed_states,
            skipped_states=self.skipped_states,
            allowed_states=self.allowed_states,
            poke_interval=self.poll_interval,
        )

    def _get_dttm_filter(self, context: Context) -> list[datetime]:
        date = run_date(context)
        if self.execution_date_fn is None:
            return [date - (self.execution_delta or timedelta())]
        kwargs = determine_kwargs(self.execution_date_fn, (), context | {"context": context})
        for name in parameters_of(self.execution_date_fn).names[:1]:  # it gets the date, whatever its name
            kwargs.pop(name, None)
        answer = self.execution_date_fn(date, **kwargs)
        dates = list(answer) if isinstance(answer, list | tuple) else [answer]
        if not all(isinstance(each, datetime) for each in dates):
            raise TypeError(f"execution_date_fn returned {answer!r}. It has to return a datetime or a list of them.")
        return dates

    def _check_states(self) -> None:
        of_tasks = self.external_task_ids or self.external_task_group_id
        known = [state.value for state in (TaskState if of_tasks else RunState)]
        given = [*self.allowed_states, *self.skipped_states, *self.failed_states]
        for state in given:
            if state not in known:
                raise ValueError(f"Sensor {self.task_id!r} waits for the state {state!r}. Use one of {known}.")
            if given.count(state) > 1:
                raise DuplicateStateError(
                    f"Sensor {self.task_id!r} has {state!r} in more than one of allowed_states, skipped_states and "
                    "failed_states."
                )

    def _check_existence(self) -> None:
        dag = site.ask(GetDag(self.external_dag_id))
        if dag is None:
            raise ExternalDagNotFoundError(f"The external DAG {self.external_dag_id!r} does not exist.")
        if missing := set(self.external_task_ids or ()) - {task.task_id for task in dag.spec.tasks}:
            raise ExternalTaskNotFoundError(f"DAG {self.external_dag_id!r} has no task {min(missing)!r}.")
        group = self.external_task_group_id
        if group and not dag.spec.tasks_in(group):
            raise ExternalTaskGroupNotFoundError(f"DAG {self.external_dag_id!r} has no task group {group!r}.")


class ExternalTaskMarker(EmptyOperator):
    """Clearing this task also clears a task of another DAG, in the run with the same logical date."""

    ui_color = "#4db7db"
    operator_extra_links = (ExternalDagLink(),)

    def __init__(
        self,
        *,
        external_dag_id: str,
        external_task_id: str,
        logical_date: str | datetime | None = None,
        execution_date: str | datetime | None = None,
        recursion_depth: int = 10,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        for name, date in (("logical_date", logical_date), ("execution_date", execution_date)):
            if date is not None and str(date).replace(" ", "") not in SAME_DATE:
                raise ValueError(
                    f"Marker {self.task_id!r} has {name}={date!r}, but Tradewind carries a clear only to the run with "
                    f"the same logical date. Leave {name} out."
                )
        if "{{" in external_dag_id + external_task_id:
            raise ValueError(f"Marker {self.task_id!r} has a template for an external id. Give the id itself.")
        if recursion_depth <= 0:
            raise ValueError(f"Marker {self.task_id!r} has recursion_depth={recursion_depth}. Give 1 or more.")
        self.external_dag_id = external_dag_id
        self.external_task_id = external_task_id
        self.recursion_depth = recursion_depth

    @property
    def clears(self) -> tuple[tuple[str, str | None], ...]:
        return ((self.external_dag_id, self.external_task_id),)


def _state_names(states: States | None) -> list[str]:
    given = [states] if isinstance(states, str) else states or ()
    return list(dict.fromkeys(str(state or TaskState.NONE) for state in given))
