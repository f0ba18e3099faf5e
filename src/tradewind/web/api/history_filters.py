"""The filters that lists of DAGs, runs, task instances and XComs have in common."""

from collections.abc import Collection
from typing import Literal

from tradewind.store.listing import Filter
from tradewind.web.api.common import Bound, Filters, Input, Name, Seconds, Words


class Fields(Input):
    fields: Words = []


class Tagged(Filters):
    tags: Words = []
    tags_match_mode: Literal["any", "all"] = "any"

    def filters(self, *, but: Collection[str] = ()) -> list[Filter]:
        every_tag = [Filter("tags", "in", [tag]) for tag in self.tags if self.tags_match_mode == "all"]
        return super().filters(but=(*but, "tags_match_mode")) + every_tag


class Dated(Filters):
    execution_date_gte: Bound | None = None
    execution_date_lte: Bound | None = None
    logical_date_gte: Bound | None = None
    logical_date_gt: Bound | None = None
    logical_date_lte: Bound | None = None
    logical_date_lt: Bound | None = None
    run_after_gte: Bound | None = None
    run_after_gt: Bound | None = None
    run_after_lte: Bound | None = None
    run_after_lt: Bound | None = None


class Timed(Dated):
    start_date_gte: Bound | None = None
    start_date_gt: Bound | None = None
    start_date_lte: Bound | None = None
    start_date_lt: Bound | None = None
    end_date_gte: Bound | None = None
    end_date_gt: Bound | None = None
    end_date_lte: Bound | None = None
    end_date_lt: Bound | None = None
    duration_gte: Seconds | None = None
    duration_gt: Seconds | None = None
    duration_lte: Seconds | None = None
    duration_lt: Seconds | None = None


class Named(Filters):
    dag_id_pattern: Name | None = None
    dag_id_prefix_pattern: Name | None = None
    run_id_pattern: Name | None = None
    run_id_prefix_pattern: Name | None = None
