"""A run, as DAG code sees it, and the calls that find or start runs."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

from tradewind.model import values
from tradewind.model.errors import ConflictError, NotFoundError
from tradewind.model.records import UNMAPPED, Run
from tradewind.model.requests import FindAssetEvents, FindRuns, FindTasks, GetDag, TriggerRun
from tradewind.model.states import RunState, RunType
from tradewind.sdk import site, timezone, xcom
from tradewind.sdk.arguments import InvalidValue, plain_utc
from tradewind.sdk.exceptions import DagNotFound, DagRunAlreadyExists
from tradewind.sdk.state import DagRunType

if TYPE_CHECKING:
    from tradewind.sdk.asset_events import AssetEvent
    from tradewind.sdk.dag import DAG
    from tradewind.sdk.task_instance import TaskInstance


def date_field(name: str) -> Any:
    """A date of `self.record`, as the pendulum object that DAG code expects."""
    return cached_property(lambda self: timezone.coerce_datetime(getattr(self.record, name)))


def _run_type(name: str) -> RunType:
    return RunType.ASSET_TRIGGERED if name == DagRunType.DATASET_TRIGGERED else RunType(name)


class DagRun:
    dag: DAG | None = None
    ask: xcom.Ask = staticmethod(site.ask)
    unstored: Sequence[TaskInstance] = ()  # the instances of a run that a unit test made

    def __init__(
        self,
        dag_id: str = "",
        run_id: str | None = None,
        *,
        logical_date: datetime | None = None,
        execution_date: datetime | None = None,
        run_after: datetime | None = None,
        start_date: datetime | None = None,
        data_interval: tuple[datetime, datetime] | None = None,
        conf: dict[str, Any] | None = None,
        state: str = RunState.RUNNING,
        run_type: str = RunType.MANUAL,
        external_trigger: bool | None = None,
        queued_at: datetime | None = None,
        triggered_by: Any = None,
        note: str | None = None,
    ) -> None:
        """A run that exists only in this process, for unit tests."""
        now = plain_utc(timezone.utcnow())
        date = plain_utc(logical_date or execution_date)
        start, end = map(plain_utc, data_interval or (date, date))
        record = Run(
            dag_id=dag_id,
            run_id=run_id or f"{run_type}__{(date or now).isoformat()}",
            run_type=_run_type(run_type),
            state=RunState(state),
            logical_date=date,
            data_interval_start=start,
            data_interval_end=end,
            run_after=plain_utc(run_after) or date or now,
            queued_at=plain_utc(queued_at) or now,
            triggered_by=triggered_by,
            note=note,
            start_date=plain_utc(start_date) or now,
        )
        self._show(record)
        self.conf = conf or {}
        if external_trigger is not None:
            self.external_trigger = external_trigger

    @classmethod
    def of(cls, record: Run, dag: DAG | None = None, ask: xcom.Ask = site.ask) -> DagRun:
        run = cls.__new__(cls)
        run._show(record)
        run.dag, run.ask = dag, ask
        return run

    def _show(self, record: Run) -> None:
        self.record = record
        self.id, self.dag_id, self.run_id, self.state = record.pk, record.dag_id, record.run_id, record.state
        self.note, self.clear_number = record.note, record.clear_number
        self.triggered_by = self.triggering_user_name = record.triggered_by
        self.external_trigger = record.run_type is RunType.MANUAL

    logical_date = date_field("logical_date")
    execution_date = date_field("logical_date")
    data_interval_start = date_field("data_interval_start")
    data_interval_end = date_field("data_interval_end")
    run_after = date_field("run_after")
    queued_at = date_field("queued_at")
    start_date = date_field("start_date")
    end_date = date_field("end_date")
    partition_key = None

    def __repr__(self) -> str:
        return f"<DagRun {self.dag_id} @ {self.logical_date}: {self.run_id}, state:{self.state}>"

    @cached_property
    def conf(self) -> Any:
        return {} if self.record.conf == "{}" else xcom.decode(self.record.conf)

    @property
    def dialect(self) -> int:
        return self.dag.dialect if self.dag else 2

    @property
    def run_type(self) -> DagRunType:
        return DagRunType.of(self.record.run_type, self.dialect)

    @property
    def is_backfill(self) -> bool:
        return self.record.run_type is RunType.BACKFILL

    def get_dag(self) -> DAG:
        if self.dag is None:
            raise DagNotFound(f"The code of DAG {self.dag_id!r} is not loaded here. Use DagBag().get_dag().")
        return self.dag

    def get_state(self) -> RunState:
        return self.state

    def refresh_from_db(self, session: object = None) -> None:
        for record in self.ask(FindRuns(self.dag_id, run_ids=(self.run_id,))):
            self.__dict__ = DagRun.of(record, self.dag, self.ask).__dict__

    def get_task_instances(self, state: Any = None, session: object = None) -> list[TaskInstance]:
        states = xcom.as_filter(state)
        return [ti for ti in self._instances(None) if not states or ti.state in states]

    task_instances = property(get_task_instances)

    def get_task_instance(
        self, task_id: str, session: object = None, *, map_index: int = UNMAPPED
    ) -> TaskInstance | None:
        return next((ti for ti in self._instances((task_id,)) if ti.map_index == map_index), None)

    def _instances(self, task_ids: tuple[str, ...] | None) -> list[TaskInstance]:
        from tradewind.sdk.task_instance import TaskInstance

        if not self.id:
            return [ti for ti in self.unstored if task_ids is None or ti.task_id in task_ids]
        return [TaskInstance.of(record, self) for record in self.ask(FindTasks(self.id, task_ids))]

    def get_previous_dagrun(self, state: str | None = None, session: object = None) -> DagRun | None:
        return self._previous(states=(RunState(state),) if state else None)

    def get_previous_scheduled_dagrun(self, session: object = None) -> DagRun | None:
        return self._previous(run_types=tuple(kind for kind in RunType if kind is not RunType.MANUAL))

    @cached_property
    def previous_success(self) -> DagRun | None:
        return self.get_previous_dagrun(RunState.SUCCESS)

    def _previous(self, **filters: Any) -> DagRun | None:
        found = self.ask(FindRuns(self.dag_id, before=self.record.date, limit=1, **filters)) if self.id else []
        return DagRun.of(found[0], self.dag, self.ask) if found else None

    @cached_property
    def consumed_asset_events(self) -> list[AssetEvent]:
        from tradewind.sdk.asset_events import AssetEvent

        if self.record.run_type is not RunType.ASSET_TRIGGERED:
            return []
        condition = getattr(self.dag and self.dag.timetable, "asset_condition", None)
        declared = [asset for _, asset in condition.iter_assets()] if condition else []
        return [AssetEvent(record, declared) for record in self.ask(FindAssetEvents(consumed_by=self.id))]

    @property
    def consumed_dataset_events(self) -> list[AssetEvent]:
        return self.consumed_asset_events

    @staticmethod
    def generate_run_id(run_type: str, execution_date: datetime | None = None, **dates: datetime | None) -> str:
        date = execution_date or dates.get("logical_date") or dates.get("run_after")
        return DagRunType(run_type).generate_run_id(date)

    @staticmethod
    def find(
        dag_id: str | Iterable[str] | None = None,
        run_id: str | Iterable[str] | None = None,
        execution_date: datetime | Iterable[datetime] | None = None,
        state: str | None = None,
        external_trigger: bool | None = None,
        no_backfills: bool = False,
        run_type: str | None = None,
        session: object = None,
        execution_start_date: datetime | None = None,
        execution_end_date: datetime | None = None,
        *,
        logical_date: datetime | Iterable[datetime] | None = None,
        logical_start_date: datetime | None = None,
        logical_end_date: datetime | None = None,
    ) -> list[DagRun]:
        """Matching runs, oldest first."""
        dates = xcom.as_filter(logical_date or execution_date)
        kinds = [_run_type(run_type)] if run_type else list(RunType)
        kinds = [kind for kind in kinds if not (no_backfills and kind is RunType.BACKFILL)]
        kinds = [kind for kind in kinds if external_trigger in (None, kind is RunType.MANUAL)]
        filters: dict[str, Any] = {
            "run_ids": xcom.as_filter(run_id),
            "logical_dates": dates and tuple(map(plain_utc, dates)),
            "states": (RunState(state),) if state else None,
            "run_types": tuple(kinds),
            "earliest": plain_utc(logical_start_date or execution_start_date),
            "latest": plain_utc(logical_end_date or execution_end_date),
        }
        found = [run for each in xcom.as_filter(dag_id) or [None] for run in site.ask(FindRuns(each, **filters))]
        return [DagRun.of(record) for record in sorted(found, key=lambda record: record.date)]


def get_last_dagrun(dag_id: str, session: object = None, include_externally_triggered: bool = False) -> DagRun | None:
    kinds = tuple(kind for kind in RunType if include_externally_triggered or kind is not RunType.MANUAL)
    found = site.ask(FindRuns(dag_id, run_types=kinds, limit=1))
    return DagRun.of(found[0]) if found else None


def trigger_dag(
    dag_id: str,
    run_id: str | None = None,
    conf: dict[str, Any] | str | None = None,
    execution_date: datetime | None = None,
    replace_microseconds: bool = True,
    *,
    logical_date: datetime | None = None,
    run_after: datetime | None = None,
    triggered_by: object = None,
    session: object = None,
) -> DagRun:
    date = plain_utc(logical_date or execution_date)
    if date and replace_microseconds:
        date = date.replace(microsecond=0)
    conf = json.loads(conf) if isinstance(conf, str) else conf
    if not isinstance(conf, dict | None):
        raise InvalidValue(f"The conf for DAG {dag_id!r} must be a dict, not {type(conf).__name__}.")
    try:
        return DagRun.of(site.ask(TriggerRun(dag_id, run_id, date, plain_utc(run_after), values.encode(conf or {}))))
    except NotFoundError as error:
        raise DagNotFound(str(error)) from None
    except ConflictError:
        for existing in (run_id and DagRun.find(dag_id, run_id)) or (date and DagRun.find(dag_id, None, date)) or ():
            raise DagRunAlreadyExists(existing, existing.logical_date, existing.run_id) from None
        raise


class DagModel:
    """What the site knows of a DAG, whichever file it is in."""

    def __init__(self, dag_id: str, fileloc: str, is_paused: bool) -> None:
        self.dag_id, self.fileloc, self.is_paused = dag_id, fileloc, is_paused
        self.is_active = True

    @classmethod
    def get_dagmodel(cls, dag_id: str, session: object = None) -> DagModel | None:
        status = site.ask(GetDag(dag_id))
        return cls(dag_id, status.path, status.paused) if status else None

    get_current = get_dagmodel

    def get_is_paused(self, *, session: object = None) -> bool:
        return self.is_paused

    def get_last_dagrun(self, session: object = None, include_externally_triggered: bool = False) -> DagRun | None:
        return get_last_dagrun(self.dag_id, session, include_externally_triggered)
