"""Starting a run of another DAG, and waiting for it."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from tradewind import settings
from tradewind.model import values
from tradewind.model.errors import ConflictError, NotFoundError
from tradewind.model.records import Run
from tradewind.model.requests import FindRuns, GetDag, TriggerRun
from tradewind.model.states import RunState
from tradewind.operators.clock import as_moment
from tradewind.sdk import site, timezone
from tradewind.sdk.arguments import NOTSET, ArgNotSet, not_supported, plain_utc
from tradewind.sdk.exceptions import AirflowException, AirflowSkipException, DagNotFound, DagRunAlreadyExists
from tradewind.sdk.operator import BaseOperator, BaseOperatorLink
from tradewind.sdk.sensor import defers
from tradewind.sdk.triggers import PollingTrigger, pauses
from tradewind.sdk.xcom import XCom

if TYPE_CHECKING:
    from tradewind.sdk.context import Context

XCOM_RUN_ID = "trigger_run_id"
XCOM_LOGICAL_DATE_ISO = "trigger_logical_date_iso"


class DagIsPaused(AirflowException):
    def __init__(self, dag_id: str) -> None:
        super().__init__(f"DAG {dag_id!r} is paused, and fail_when_dag_is_paused is set.")
        self.dag_id = dag_id


@dataclass
class DagRunOrder:
    """What an Airflow 1.10 `python_callable` fills in and returns in order to trigger a run."""

    run_id: str | None = None
    payload: Any = None


class DagStateTrigger(PollingTrigger):
    """Fires when each of some runs is in one of `states`.

    The event is this trigger's `serialize()`, with each run's state added to the arguments under `reached`.
    """

    arguments = ("dag_id", "states", "run_ids", "execution_dates", "poll_interval")

    def __init__(
        self,
        dag_id: str,
        states: Iterable[str],
        run_ids: list[str] | None = None,
        execution_dates: list[datetime] | None = None,
        poll_interval: float = 5.0,
    ) -> None:
        super().__init__()
        self.dag_id = dag_id
        self.states = [RunState(state).value for state in states]
        self.run_ids = run_ids
        self.execution_dates = execution_dates
        self.poll_interval = self.poke_interval = poll_interval

    def check(self) -> tuple[str, dict[str, Any]] | None:
        runs = find_runs(self.dag_id, self.run_ids, self.execution_dates)
        if len(runs) < len(set(self.run_ids or ())):
            raise AirflowException(f"A run that is waited for does not exist in DAG {self.dag_id!r}: {self.run_ids}.")
        if len(runs) < len(set(self.execution_dates or ())) or any(run.state not in self.states for run in runs):
            return None
        path, arguments = self.serialize()
        return path, arguments | {"reached": {run.run_id: run.state.value for run in runs}}


class TriggerDagRunLink(BaseOperatorLink):
    name = "Triggered DAG"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return page_of(operator.trigger_dag_id, XCom.get_value(ti_key=ti_key, key=XCOM_RUN_ID))


class TriggerDagRunOperator(BaseOperator):
    """Triggers a run of another DAG, and can wait for it to end."""

    template_fields: Sequence[str] = (
        "trigger_dag_id",
        "trigger_run_id",
        "logical_date",
        "run_after",
        "conf",
        "wait_for_completion",
        "skip_when_already_exists",
    )
    ui_color = "#ffefeb"
    operator_extra_links = (TriggerDagRunLink(),)

    def __init__(
        self,
        *,
        trigger_dag_id: str,
        trigger_run_id: str | None = None,
        conf: Mapping[str, Any] | str | None = None,
        logical_date: datetime | str | ArgNotSet | None = NOTSET,
        run_after: datetime | str | None = None,
        reset_dag_run: bool = False,
        wait_for_completion: bool | str = False,
        poke_interval: float = 60,
        allowed_states: Iterable[str] | None = None,
        failed_states: Iterable[str] | None = None,
        skip_when_already_exists: bool | str = False,
        fail_when_dag_is_paused: bool = False,
        note: str | None = None,
        deferrable: bool | None = None,
        execution_date: datetime | str | None = None,
        python_callable: Callable[[Context, DagRunOrder], DagRunOrder | None] | None = None,
        openlineage_inject_parent_info: bool = True,
        durable: bool | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if durable:
            not_supported(f"durable=True (task {self.task_id!r})", "Use deferrable=True: that wait survives a restart.")
        self._undated = logical_date is None or (logical_date is NOTSET and run_after is not None)
        self.trigger_dag_id = trigger_dag_id
        self.trigger_run_id = trigger_run_id
        self.conf = conf
        self.logical_date = execution_date if logical_date is None or logical_date is NOTSET else logical_date
        self.run_after = run_after
        self.reset_dag_run = reset_dag_run
        self.wait_for_completion = wait_for_completion
        self.poke_interval = poke_interval
        self.allowed_states = [RunState(state) for state in allowed_states or [RunState.SUCCESS]]
        self.failed_states = [
            RunState(state) for state in ([RunState.FAILED] if failed_states is None else failed_states)
        ]
        self.skip_when_already_exists = skip_when_already_exists
        self.fail_when_dag_is_paused = fail_when_dag_is_paused
        self.note = note
        self.deferrable = defers(deferrable)
        self.python_callable = python_callable

    def execute(self, context: Context) -> None:
        order: DagRunOrder | None = DagRunOrder(self.trigger_run_id, self.conf)
        if order and self.python_callable:
            order = self.python_callable(context, order)
        if not order:
            self.log.info("python_callable returned no order, so no run is triggered.")
            return
        waits = _as_flag("wait_for_completion", self.wait_for_completion)
        run = self._trigger(order)
        self.log.info("Triggered run %s of DAG %s.", run.run_id, run.dag_id)
        context["ti"].xcom_push(key=XCOM_RUN_ID, value=run.run_id)
        if run.logical_date and self._dialect == 2:
            context["ti"].xcom_push(key=XCOM_LOGICAL_DATE_ISO, value=run.logical_date.isoformat())
        if waits:
            self._wait(context, run)

    def execute_complete(self, context: Context, event: tuple[str, dict[str, Any]]) -> None:
        for run_id, state in event[1]["reached"].items():
            if state in self.failed_states:
                raise AirflowException(f"Run {run_id!r} of DAG {self.trigger_dag_id!r} reached the state {state!r}.")

    @property
    def _dialect(self) -> int:
        return self.dag.dialect if self.has_dag() else 2

    def _trigger(self, order: DagRunOrder) -> Run:
        if self.fail_when_dag_is_paused and (dag := site.ask(GetDag(self.trigger_dag_id))) and dag.paused:
            raise DagIsPaused(self.trigger_dag_id)
        logical_date = run_after = None
        if self.run_after:
            run_after = as_moment("run_after", self.run_after)
        if self.logical_date:
            logical_date = as_moment("logical_date", self.logical_date)
        elif self._undated and self._dialect == 3:
            run_after = run_after or timezone.utcnow()
        else:
            logical_date = timezone.utcnow()
        request = TriggerRun(
            self.trigger_dag_id,
            run_id=str(order.run_id) if order.run_id else None,
            logical_date=plain_utc(logical_date),
            run_after=plain_utc(run_after),
            conf=encode_conf(order.payload),
            reset=self.reset_dag_run,
            note=self.note,
        )
        try:
            return site.ask(request)
        except NotFoundError as error:
            raise DagNotFound(str(error)) from None
        except ConflictError as error:
            if _as_flag("skip_when_already_exists", self.skip_when_already_exists):
                raise AirflowSkipException(f"Skipped, because skip_when_already_exists is set: {error}") from None
            same_id = find_runs(request.dag_id, [request.run_id], None) if request.run_id else []
            for run in same_id or find_runs(request.dag_id, None, filter(None, [logical_date])):
                exists = DagRunAlreadyExists(run, logical_date)
                exists.add_note("To allow that, set reset_dag_run or skip_when_already_exists.")
                raise exists from None
            raise

    def _wait(self, context: Context, run: Run) -> None:
        states = [*self.allowed_states, *self.failed_states]
        trigger = DagStateTrigger(run.dag_id, states, run_ids=[run.run_id], poll_interval=self.poke_interval)
        if self.deferrable:
            self.defer(trigger=trigger, method_name="execute_complete")
        waits = pauses(self.poke_interval)
        while (event := trigger.check()) is None:
            time.sleep(next(waits))
        self.execute_complete(context, event)


def page_of(dag_id: str, run_id: str | None = None) -> str:
    dag = f"{settings.current().base_url.rstrip('/')}/dags/{quote(dag_id)}"
    return f"{dag}/runs/{quote(run_id, safe='')}" if run_id else dag


def find_runs(dag_id: str, run_ids: Iterable[str] | None, logical_dates: Iterable[datetime] | None) -> list[Run]:
    if run_ids:
        return site.ask(FindRuns(dag_id, run_ids=tuple(run_ids)))
    return site.ask(FindRuns(dag_id, logical_dates=tuple(plain_utc(date) for date in logical_dates or ())))


def encode_conf(conf: Any) -> str:
    if isinstance(conf, str) and conf:
        try:
            conf = json.loads(conf)
        except ValueError as error:
            raise ValueError(
                f"conf is text that is not JSON ({error}). Give a dict, or use the tojson filter."
            ) from None
    if conf and not isinstance(conf, Mapping):
        raise ValueError(f"conf is of type {type(conf).__name__}. Give a dict.")
    return values.encode(dict(conf or {}))


def _as_flag(name: str, value: bool | str) -> bool:
    """A template gives text, and the text "False" must not count as true."""
    if not isinstance(value, str):
        return bool(value)
    word = value.strip().lower()
    if word not in ("true", "1", "false", "0", "none", ""):
        raise ValueError(f"{name} is {value!r}. It has to be True or False.")
    return word in ("true", "1")
