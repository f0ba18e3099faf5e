"""The part of a DAG that asks the site about its runs, or tries one out."""

from __future__ import annotations

import os
from datetime import datetime
from importlib import import_module
from typing import TYPE_CHECKING, Any, NoReturn, cast

from tradewind.model.states import RunState
from tradewind.sdk.arguments import InvalidValue, not_supported, plain_utc
from tradewind.sdk.context import running_context
from tradewind.sdk.dag_run import DagModel, DagRun, get_last_dagrun
from tradewind.sdk.secrets import load_connections_dict, load_variables

if TYPE_CHECKING:
    from tradewind.sdk.dag import DAG
    from tradewind.sdk.task_instance import TaskInstance


def _in_a_test() -> bool:
    return "PYTEST_CURRENT_TEST" in os.environ and running_context() is None


class Recorded:
    dag_id: str

    def _runs(self, **filters: Any) -> list[DagRun]:
        return [DagRun.of(run.record, cast("DAG", self)) for run in DagRun.find(self.dag_id, **filters)]

    def get_dagrun(
        self, execution_date: datetime | None = None, run_id: str | None = None, session: object = None
    ) -> DagRun | None:
        if not (execution_date or run_id):
            raise InvalidValue("get_dagrun() needs execution_date or run_id.")
        return next(iter(self._runs(run_id=run_id, logical_date=execution_date)), None)

    def get_dagruns_between(self, start_date: datetime, end_date: datetime, session: object = None) -> list[DagRun]:
        return self._runs(logical_start_date=start_date, logical_end_date=end_date)

    def get_last_dagrun(self, session: object = None, include_externally_triggered: bool = False) -> DagRun | None:
        run = get_last_dagrun(self.dag_id, session, include_externally_triggered)
        return run and DagRun.of(run.record, cast("DAG", self))

    def has_dag_runs(self, session: object = None, include_externally_triggered: bool = True) -> bool:
        return self.get_last_dagrun(session, include_externally_triggered) is not None

    def get_latest_execution_date(self, session: object = None) -> datetime | None:
        return getattr(self.get_last_dagrun(include_externally_triggered=True), "logical_date", None)

    latest_execution_date = property(get_latest_execution_date)

    def get_active_runs(self) -> list[datetime]:
        return [run.logical_date for run in self._runs(state=RunState.RUNNING)]

    def get_num_active_runs(
        self, external_trigger: bool | None = None, only_running: bool = True, session: object = None
    ) -> int:
        states = [RunState.RUNNING] if only_running else [RunState.RUNNING, RunState.QUEUED]
        return sum(len(self._runs(state=state, external_trigger=external_trigger)) for state in states)

    def get_task_instances(
        self,
        start_date: datetime | None = None,
        end_date: datetime | None = None,
        state: Any = None,
        session: object = None,
    ) -> list[TaskInstance]:
        runs = self._runs(logical_start_date=start_date, logical_end_date=end_date)
        return [ti for run in runs for ti in run.get_task_instances(state)]

    def get_is_paused(self, session: object = None) -> bool | None:
        return getattr(DagModel.get_dagmodel(self.dag_id), "is_paused", None)

    is_paused = property(get_is_paused)

    def get_is_active(self, session: object = None) -> bool:
        return DagModel.get_dagmodel(self.dag_id) is not None

    def create_dagrun(self, state: str = RunState.RUNNING, session: object = None, **fields: Any) -> DagRun:
        """For a unit test that runs the instances one by one. They share their XComs, and nothing is stored."""
        from tradewind.sdk.task_instance import TaskInstance

        if not _in_a_test():
            not_supported("dag.create_dagrun() outside a pytest test", "Use trigger_dag().")
        run = DagRun(self.dag_id, state=state, **fields)
        run.dag = dag = cast("DAG", self)
        run.unstored = [TaskInstance(task, run.logical_date, run.run_id) for task in dag.tasks]
        for ti in run.unstored:
            ti.dag_run = run
        return run

    def clear(self, *args: object, **kwargs: object) -> None:
        """Unit tests call this before `task.run`, which here leaves nothing to clear."""
        if not _in_a_test():
            not_supported("dag.clear()", "Use `tradewind tasks clear`, or TriggerDagRunOperator(reset_dag_run=True).")

    def run(self, *args: object, **kwargs: object) -> NoReturn:
        not_supported("dag.run()", "Use dag.test(), or `tradewind backfill`.")

    def cli(self) -> NoReturn:
        not_supported("dag.cli()", "Use dag.test(), or the tradewind command.")

    def test(
        self,
        execution_date: datetime | None = None,
        run_conf: dict[str, Any] | None = None,
        conn_file_path: str | None = None,
        variable_file_path: str | None = None,
        use_executor: bool = False,
        mark_success_pattern: Any = None,
        session: object = None,
        *,
        logical_date: datetime | None = None,
        run_after: datetime | None = None,
    ) -> DagRun:
        """Run the DAG once in this process, leaving the site's history alone."""
        if use_executor:
            not_supported("dag.test(use_executor=True)", "Trigger a run instead.")
        dag = cast("DAG", self)
        dag.validate()
        run, _, backend = import_module("tradewind.scheduler.trial").test_dag(
            dag,
            logical_date=plain_utc(logical_date or execution_date or run_after),
            conf=run_conf,
            variables=load_variables(variable_file_path) if variable_file_path else None,
            connections=load_connections_dict(conn_file_path) if conn_file_path else None,
            mark_success_pattern=mark_success_pattern,
        )
        return DagRun.of(run, dag, backend)
