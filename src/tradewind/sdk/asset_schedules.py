"""Timetables that start runs when assets are updated."""

from typing import Any

from tradewind.sdk.arguments import InvalidArguments
from tradewind.sdk.assets import condition_of
from tradewind.sdk.timetables import NullTimetable, Timetable


class AssetTriggeredTimetable(NullTimetable):
    description = "Triggered by assets"

    def __init__(self, assets: Any = None, *, datasets: Any = None) -> None:
        if not (assets or datasets):
            raise InvalidArguments(f"{type(self).__name__} needs at least one asset.")
        self.asset_condition = self.dataset_condition = condition_of(assets or datasets)
        self.timetable: Timetable = NullTimetable()  # the part that follows the clock

    @property
    def summary(self) -> str:
        return "Asset"


class AssetOrTimeSchedule(AssetTriggeredTimetable):
    """Runs on a timetable, and also whenever the assets are updated."""

    def __init__(self, *, timetable: Timetable, assets: Any = None, datasets: Any = None) -> None:
        if isinstance(timetable, AssetTriggeredTimetable | str):
            raise InvalidArguments("timetable= takes one that follows the clock, such as CronTriggerTimetable(...).")
        super().__init__(assets, datasets=datasets)
        self.timetable = timetable
        self.description = f"Triggered by assets or {timetable.description}"
        self.can_be_scheduled = timetable.can_be_scheduled

    @property
    def summary(self) -> str:
        return f"Asset or {self.timetable.summary}"

    def validate(self) -> None:
        self.timetable.validate()

    def next_dagrun_info(self, **kwargs: Any) -> Any:
        return self.timetable.next_dagrun_info(**kwargs)

    def infer_manual_data_interval(self, run_after: Any) -> Any:
        return self.timetable.infer_manual_data_interval(run_after=run_after)
