"""Leaving work out of runs that only catch up."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tradewind.operators.branch import BaseBranchOperator
from tradewind.sdk import timezone
from tradewind.sdk.timetables import DataInterval, TimeRestriction

if TYPE_CHECKING:
    from tradewind.sdk.context import Context


class LatestOnlyOperator(BaseBranchOperator):
    """Skips its children once a later scheduled run is due. A manual run always goes on."""

    ui_color = "#e9ffdb"

    def choose_branch(self, context: Context) -> list[str]:
        return sorted(self.downstream_task_ids) if self._is_latest(context) else []

    def _is_latest(self, context: Context) -> bool:
        run = context["dag_run"]
        if run.run_type == "manual" or run.data_interval_end is None:
            return True
        covered = DataInterval(run.data_interval_start, run.data_interval_end)
        following = self.dag.timetable.next_dagrun_info(
            last_automated_data_interval=covered,
            restriction=TimeRestriction(earliest=covered.start, latest=None, catchup=True),
        )
        return following is None or covered.end <= timezone.utcnow() <= following.run_after
