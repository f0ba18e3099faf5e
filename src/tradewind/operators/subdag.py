"""A task that runs a whole DAG."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import timedelta
from enum import Enum
from typing import TYPE_CHECKING, Any

from tradewind.model.requests import FindTasks, TriggerRun
from tradewind.model.states import RunState, TaskState
from tradewind.operators.trigger_run import DagStateTrigger, encode_conf, find_runs
from tradewind.sdk import site
from tradewind.sdk.arguments import plain_utc
from tradewind.sdk.exceptions import AirflowException
from tradewind.sdk.sensor import BaseSensorOperator

if TYPE_CHECKING:
    from tradewind.sdk.context import Context
    from tradewind.sdk.dag import DAG

LONGEST_PAUSE = 2.0


class SkippedStatePropagationOptions(Enum):
    ALL_LEAVES = "all_leaves"
    ANY_LEAF = "any_leaf"


class SubDagOperator(BaseSensorOperator):
    """Runs `subdag` for this run's logical date, and is deferred until it ends.

    It holds no slot while it waits, so it cannot keep its own children from starting.
    """

    subdag: DAG
    ui_color = "#555"
    ui_fgcolor = "#fff"

    def __init__(
        self,
        *,
        subdag: DAG,
        conf: Mapping[str, Any] | None = None,
        propagate_skipped_state: SkippedStatePropagationOptions | str | None = None,
        session: object = None,
        executor: object = None,
        **kwargs: Any,
    ) -> None:
        # In Airflow 1.10 `executor` was an object that ran the children. Here the site's executor runs them.
        super().__init__(executor=executor if isinstance(executor, str) else None, **kwargs)
        if not self.has_dag():
            raise AirflowException(f"SubDagOperator {self.task_id!r} needs a DAG. Pass dag=, or make it inside one.")
        accepted = [f"{self.dag_id}.{task_id}" for task_id in (kwargs["task_id"], self.task_id)]
        if subdag.dag_id not in accepted:
            raise AirflowException(f"The subdag of {self.task_id!r} has the id {subdag.dag_id!r}. Use {accepted[0]!r}.")
        self.subdag = subdag
        self.conf = conf
        self.propagate_skipped_state = propagate_skipped_state and SkippedStatePropagationOptions(
            propagate_skipped_state
        )

    @property
    def clears(self) -> tuple[tuple[str, str | None], ...]:
        return ((self.subdag.dag_id, None),)

    def execute(self, context: Context) -> None:
        parent = context["dag_run"]
        start, end = parent.data_interval_start, parent.data_interval_end
        request = TriggerRun(
            self.subdag.dag_id,
            run_id=parent.run_id,
            logical_date=plain_utc(parent.logical_date),
            data_interval=start and (plain_utc(start), plain_utc(end)),
            conf=encode_conf(self.conf),
            reset=True,
            only_failed=True,
        )
        run = site.ask(request)
        ended = [RunState.SUCCESS, RunState.FAILED]
        trigger = DagStateTrigger(run.dag_id, ended, [run.run_id], poll_interval=min(self.poke_interval, LONGEST_PAUSE))
        self.defer(trigger=trigger, method_name="execute_complete", timeout=timedelta(seconds=self.timeout))

    def execute_complete(self, context: Context, event: tuple[str, dict[str, Any]]) -> None:
        [(run_id, state)] = event[1]["reached"].items()
        if state != RunState.SUCCESS:
            raise AirflowException(f"Run {run_id!r} of the subdag {self.subdag.dag_id!r} failed. See its tasks' logs.")
        if self.propagate_skipped_state and self._was_skipped(run_id):
            self.skip_all_except(context["ti"], None)

    def _was_skipped(self, run_id: str) -> bool:
        [run] = find_runs(self.subdag.dag_id, [run_id], None)
        leaves = site.ask(FindTasks(run.pk, tuple(task.task_id for task in self.subdag.leaves)))
        enough = any if self.propagate_skipped_state is SkippedStatePropagationOptions.ANY_LEAF else all
        return enough(leaf.state == TaskState.SKIPPED for leaf in leaves)
