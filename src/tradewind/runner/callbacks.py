"""Calling users' callbacks: a task's own, and those for things that no living task can report."""

import logging
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from typing import Any

import msgspec

from tradewind.model import records, values
from tradewind.model.jobs import Callback
from tradewind.model.records import Run
from tradewind.model.spec import Deadline
from tradewind.model.states import FINISHED, RunState, TaskState
from tradewind.sdk import timezone
from tradewind.sdk.arguments import as_list
from tradewind.sdk.callables import call_each
from tradewind.sdk.context import Context, set_current_context
from tradewind.sdk.dag import DAG
from tradewind.sdk.dag_run import DagRun
from tradewind.sdk.deadlines import SLA_PREFIX, alerts_by_name
from tradewind.sdk.exceptions import AirflowException
from tradewind.sdk.task_instance import TaskInstance

_CALLBACK_FOR = {
    TaskState.SUCCESS: "on_success_callback",
    TaskState.FAILED: "on_failure_callback",
    TaskState.UP_FOR_RETRY: "on_retry_callback",
    TaskState.SKIPPED: "on_skipped_callback",
}
_EMAIL_FOR = {TaskState.FAILED: "email_on_failure", TaskState.UP_FOR_RETRY: "email_on_retry"}

log = logging.getLogger("tradewind.task")


def instance(dag: DAG, run: Run, record: records.TaskInstance, lengths: Mapping[str, int]) -> TaskInstance:
    """The `ti` of this process, with a copy of the task that it is free to change."""
    ti = TaskInstance.of(record, DagRun.of(run, dag))
    ti.task = ti.task.prepare_for_execution()
    ti.is_running_here, ti.lengths = True, lengths
    return ti


def due(ti: TaskInstance, state: TaskState) -> list[Any]:
    """The callbacks of a task that ends in this state."""
    found = as_list(getattr(ti.task, _CALLBACK_FOR[state]) or None) if state in _CALLBACK_FOR else []
    if state is TaskState.SKIPPED and ti.task.dag.dialect == 2:
        found += due(ti, TaskState.SUCCESS)
    if ti.task.email and state in _EMAIL_FOR and getattr(ti.task, _EMAIL_FOR[state]):
        from tradewind.integrations.email.alerts import email_alert

        found.append(email_alert)
    return found


def call(callbacks: list[Any], ti: TaskInstance, context: Context, state: TaskState) -> None:
    ti.state, ti.end_date = state, ti.end_date or timezone.coerce_datetime(datetime.now(UTC))
    call_each(callbacks, context)


def run_callback(dag: DAG, callback: Callback) -> None:
    if callback.kind == "task_died":
        _task_died(dag, callback)
    elif callback.kind == "run_ended":
        _run_ended(dag, callback)
    elif alert := alerts_by_name(dag).get(callback.reason):
        call_each(alert.callback, _deadline_context(callback, alert.describe(callback.reason)))
    elif callback.reason.startswith(SLA_PREFIX):
        _sla_missed(dag, callback.run, callback.reason.removeprefix(SLA_PREFIX))


def _task_died(dag: DAG, callback: Callback) -> None:
    record = callback.task
    if record is None or record.task_id not in dag.task_dict:
        return
    ti = instance(dag, callback.run, record, callback.lengths)
    with set_current_context(ti.get_template_context()) as context:
        try:
            ti.render_templates(context)
        except Exception:
            log.exception("The task's fields could not be rendered, so its callbacks see them as they were written.")
        context["exception"] = AirflowException(callback.reason)
        state = record.state
        if state not in _CALLBACK_FOR:
            state = TaskState.UP_FOR_RETRY if record.can_retry else TaskState.FAILED
        call(due(ti, state), ti, context, state)


def _run_ended(dag: DAG, callback: Callback) -> None:
    """As in Airflow, the context is that of one of the run's tasks."""
    run = DagRun.of(callback.run, dag)
    record = callback.task
    if record is None or record.task_id not in dag.task_dict:
        record = records.TaskInstance(run=run.id, task_id=dag.task_ids[-1]) if dag.task_dict else None
    context = TaskInstance.of(record, run).get_template_context() if record else Context(dag=dag, dag_run=run)
    context.update(run_id=run.run_id, reason=callback.reason)
    with set_current_context(context):
        call_each(dag.on_success_callback if run.state is RunState.SUCCESS else dag.on_failure_callback, context)


def _deadline_context(callback: Callback, deadline: Deadline) -> dict[str, Any]:
    run = callback.run
    start = getattr(run, deadline.since) if deadline.since else deadline.at
    shown = msgspec.to_builtins(run) | {"dag_run_id": run.run_id, "conf": values.to_plain(run.conf)}
    due_at = (start or run.run_after) + timedelta(seconds=deadline.seconds)
    return {"dag_run": shown, "deadline": {"id": deadline.name, "name": deadline.name, "deadline_time": due_at}}


def _sla_missed(dag: DAG, record: Run, task_id: str) -> None:
    if not dag.sla_miss_callback or task_id not in dag.task_dict:
        return
    run = DagRun.of(record, dag)
    in_the_way = dag.reachable([task_id], upstream=True)
    blocking = [ti for ti in run.get_task_instances() if ti.task_id in in_the_way and ti.state not in FINISHED]
    miss = SimpleNamespace(
        dag_id=dag.dag_id, task_id=task_id, execution_date=run.logical_date, timestamp=timezone.utcnow()
    )

    def listed(task_ids: list[str]) -> str:
        return "\n".join(f"{each} on {record.date.isoformat()}" for each in task_ids)

    call_each(dag.sla_miss_callback, dag, listed([task_id]), listed([ti.task_id for ti in blocking]), [miss], blocking)
