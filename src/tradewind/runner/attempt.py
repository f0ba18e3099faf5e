"""What happens inside a task's process, from rendering its fields to calling its callbacks."""

import logging
import os
import traceback
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from pkgutil import resolve_name
from typing import Any

from tradewind import settings
from tradewind.model import values
from tradewind.model.jobs import Launch, Outcome
from tradewind.model.naming import check_length
from tradewind.model.records import RETURN_KEY, UNMAPPED, Deferral
from tradewind.model.requests import WhyStopped
from tradewind.model.states import TaskState
from tradewind.runner import callbacks, links, rendered
from tradewind.sdk import scope, site, xcom
from tradewind.sdk.arguments import duration, plain_utc
from tradewind.sdk.callables import call_each, complete
from tradewind.sdk.context import Context, context_to_airflow_vars, patch_environ, set_current_context
from tradewind.sdk.dag import DAG
from tradewind.sdk.exceptions import (
    AirflowException,
    AirflowFailException,
    AirflowRescheduleException,
    AirflowSensorTimeout,
    AirflowSkipException,
    AirflowTaskTerminated,
    AirflowTaskTimeout,
    DownstreamTasksSkipped,
    TaskDeferred,
    UnmappableXComLengthPushed,
    UnmappableXComTypePushed,
    XComForMappingNotPushed,
)
from tradewind.sdk.operator import FAILED_TRIGGER, TRIGGER_TIMEOUT, BaseOperator

_ERROR_LENGTH = 1000

log = logging.getLogger("tradewind.task")


def run_attempt(dag: DAG, launch: Launch, hold: Callable[[Outcome], None]) -> Outcome:
    """Run one launch. `hold` is given the outcome before any callback runs, so that none can change it."""
    if launch.task.task_id not in dag.task_dict:
        return Outcome(TaskState.FAILED, f"DAG {dag.dag_id!r} no longer has a task {launch.task.task_id!r}.")
    in_own_process = scope.single_use
    attempt = _Attempt(dag, launch)
    variables = context_to_airflow_vars(attempt.context, in_env_var_format=True)
    if in_own_process:  # so nothing has to be put back
        for name, value in variables.items():
            os.environ[name] = value
        return _run_with_callbacks(attempt, hold)
    with patch_environ(variables):
        return _run_with_callbacks(attempt, hold)


def _run_with_callbacks(attempt: "_Attempt", hold: Callable[[Outcome], None]) -> Outcome:
    with set_current_context(attempt.context) as context:
        outcome = attempt.run()
        if due := callbacks.due(attempt.ti, attempt.ending):
            hold(outcome)
            try:
                callbacks.call(due, attempt.ti, context, attempt.ending)
            except (AirflowTaskTimeout, AirflowTaskTerminated):
                log.warning("The callbacks were stopped before they had finished.")
    return outcome


def render(dag: DAG, launch: Launch) -> dict[str, Any]:
    """The task's template fields as it would see them, as plain data without secrets."""
    dag.get_task(launch.task.task_id)
    attempt = _Attempt(dag, launch)
    with set_current_context(attempt.context):
        return rendered.fields(attempt.ti.render_templates(attempt.context))


class _Attempt:
    def __init__(self, dag: DAG, launch: Launch) -> None:
        self.dialect = dag.dialect
        self.ti = callbacks.instance(dag, launch.run, launch.task, launch.lengths)
        self.ti.state = TaskState.RUNNING
        self.context: Context = self.ti.get_template_context()
        self.outcome = Outcome(TaskState.SUCCESS)
        self.ending = TaskState.SUCCESS  # the state that the task will be in, which chooses its callbacks

    def run(self) -> Outcome:
        try:
            try:
                self._execute()
            except TaskDeferred as deferred:
                self._defer(deferred)
            except DownstreamTasksSkipped as skipped:
                self.ti.skips = (*(self.ti.skips or ()), *skipped.tasks)
                self._note_success()
            except AirflowRescheduleException as again:
                self.outcome.wake_at = plain_utc(again.reschedule_date)
                self._end(TaskState.UP_FOR_RESCHEDULE)
        except AirflowSkipException as skip:
            log.info("Skipping. %s", skip)
            self._end(TaskState.SKIPPED)
        except AirflowTaskTerminated as stop:
            self._kill()
            self._stopped(stop)
        except AirflowTaskTimeout as timeout:
            self._kill()
            self._fail(timeout)
        except SystemExit as exit:
            if exit.code or self.dialect == 3:
                self._fail(exit)
            else:
                self._note_success()
        except KeyboardInterrupt:
            self._kill()
            raise
        except BaseException as error:
            self._fail(error)
        self._label()
        if self.ti.task.operator_extra_links:
            self.outcome.links = links.of(self.ti)
        self.outcome.xcoms, self.outcome.skips = dict(self.ti.held), self._skips()
        return self.outcome

    def _execute(self) -> None:
        context = self.context
        task = self.ti.render_templates(context)
        if task.params or self.ti.dag_run.conf:
            context["params"]  # checked before any work is done, whether or not the task reads them
        self.outcome.rendered = rendered.summary(task)
        task._before_execute(context)
        call_each(task.on_execute_callback, context)
        result = complete(self._work(task), context)
        self._keep(task, result)
        task._after_execute(context, result)
        self._note_success()

    def _work(self, task: BaseOperator) -> Any:
        deferral = self.ti.record.deferral
        if deferral is None:
            if task.start_from_trigger and (start := task.start_trigger_args):
                trigger = resolve_name(start.trigger_cls)(**start.trigger_kwargs or {})
                task.defer(
                    trigger=trigger, method_name=start.next_method, kwargs=start.next_kwargs, timeout=start.timeout
                )
            return task.execute(context=self.context)
        if deferral.timed_out or deferral.error:
            error = TRIGGER_TIMEOUT if deferral.timed_out else deferral.error
            return task.resume_execution(FAILED_TRIGGER, {"error": error}, self.context)
        event = xcom.decode(deferral.event) if deferral.event else None
        if deferral.end_state is None:
            return task.resume_execution(deferral.method, xcom.decode(deferral.kwargs) | {"event": event}, self.context)
        for key, value in (event or {}).items():
            self.ti.xcom_push(key, value)
        if deferral.end_state is TaskState.SKIPPED:
            raise AirflowSkipException("The trigger said to skip the task.")
        if deferral.end_state is TaskState.FAILED:
            raise AirflowException("The trigger said that the task has failed.")
        return None

    def _keep(self, task: BaseOperator, result: Any) -> None:
        """Put the return value with the outcome, so that it is stored in the same commit as the state."""
        # In Airflow 3, skipping other tasks ends an unmapped task before it can return.
        if not task.do_xcom_push or (self.dialect == 3 and self.ti.skips and not self.ti.is_mapped):
            result = None
        if task._feeds_mapping and self.ti.map_index == UNMAPPED:
            self.outcome.map_length = _map_length(result)
        if result is None:
            return
        outputs: dict[str, Any] = {}
        if task.multiple_outputs:
            if not isinstance(result, Mapping) or not all(isinstance(key, str) for key in result):
                raise AirflowException("With multiple_outputs, a task must return a dict whose keys are strings.")
            for key in result:
                check_length("an XCom key", key)
            outputs.update(result)
        outputs[RETURN_KEY] = result
        texts = {key: xcom.encode(value, key, self.ti.key, self.dialect) for key, value in outputs.items()}
        self.ti.held |= {key: xcom.upload(text) for key, text in texts.items()}

    def _skips(self) -> tuple[str, ...] | None:
        """A mapped instance speaks for its own index alone, so not for a task that joins them all, or what follows."""
        ti, skips = self.ti, self.ti.skips
        if not (skips and ti.is_mapped):
            return skips
        group = ti.task.get_closest_mapped_task_group() or ()
        beside = (child for child in ti.task.downstream_list if child.get_needs_expansion())
        return tuple(sorted({task.task_id for task in (*group, *beside)}.intersection(skips)))

    def _note_success(self) -> None:
        ti = self.ti
        if ti.map_index != UNMAPPED:
            self.outcome.map_length = int(RETURN_KEY in ti.held or ti.pushed_return)
        if ti.task.outlets:
            self.outcome.assets = self.context["outlet_events"].updates(ti.task.outlets)

    def _defer(self, deferred: TaskDeferred) -> None:
        trigger, task, now = deferred.trigger, self.ti.task, datetime.now(UTC)
        if not hasattr(task, deferred.method_name):
            raise AirflowException(f"{task.task_type} has no method {deferred.method_name!r} to resume in.")
        limits: list[tuple[datetime, timedelta | None]] = [
            (now, deferred.timeout),
            (self.ti.record.start_date or now, duration("execution_timeout", task.execution_timeout)),
        ]
        deferral = Deferral(
            method=deferred.method_name,
            kwargs=values.encode(deferred.kwargs or {}),
            timeout_at=plain_utc(min((start + span for start, span in limits if span is not None), default=None)),
        )
        if (fires_at := getattr(trigger, "fires_at", None)) is not None:
            deferral.event, deferral.end_state = values.encode(trigger.fires_with.payload), trigger.fires_with.end_state
        else:
            deferral.trigger, arguments = trigger.serialize()
            deferral.trigger_kwargs = values.encode(arguments)
        self.outcome.deferral, self.outcome.wake_at = deferral, plain_utc(fires_at)
        self._end(TaskState.DEFERRED)

    def _end(self, state: TaskState) -> None:
        self.outcome.state = self.ending = state

    def _fail(self, error: BaseException) -> None:
        log.error("The task failed.", exc_info=error)
        self._note_failure(error, final=isinstance(error, AirflowFailException | AirflowSensorTimeout))

    def _note_failure(self, error: BaseException, final: bool) -> None:
        self.context["exception"] = error
        # Masked before it is shortened, which could otherwise cut a secret in two.
        message = rendered.safe_text("".join(traceback.format_exception_only(error)))
        self.outcome.error = " ".join(message.split())[:_ERROR_LENGTH]
        self.outcome.final = final
        self._end(TaskState.FAILED)
        if not final and self.ti.record.can_retry:
            self.ending = TaskState.UP_FOR_RETRY

    def _stopped(self, stop: AirflowTaskTerminated) -> None:
        chosen = site.ask(WhyStopped())
        if chosen is None:
            self._fail(stop)
            return
        self._note_failure(stop, final=True)
        self.ending = chosen if chosen in (TaskState.SUCCESS, TaskState.FAILED) else TaskState.NONE

    def _kill(self) -> None:
        call_each(self.ti.task.on_kill)

    def _label(self) -> None:
        """Rendered last, as the task may have added to the context for it."""
        if self.ti.map_index != UNMAPPED and (template := self.context["map_index_template"]):
            try:
                label = self.ti.task.render_template(template, self.context)
                self.outcome.map_label = rendered.safe_text(str(label))[:250]
            except Exception as error:
                if self.ending is TaskState.SUCCESS:
                    self.outcome.assets = ()
                    self._fail(error)


def _map_length(result: Any) -> int:
    if result is None:
        raise XComForMappingNotPushed
    if not isinstance(result, list | tuple | dict | xcom.LazyXComSequence):
        raise UnmappableXComTypePushed(result)
    if len(result) > (limit := settings.current().max_map_length):
        raise UnmappableXComLengthPushed(result, limit)
    return len(result)
