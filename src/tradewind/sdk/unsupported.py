"""Parts of Airflow 3 that Tradewind lacks. Their names can be imported, and using one is a load error."""

from functools import cache
from typing import NoReturn

from tradewind.sdk.arguments import not_supported

_FEATURES = {
    "asset partitions": """
        AllowedKeyMapper ChainMapper CronPartitionTimetable DayWindow FanOutMapper FixedKeyMapper HourWindow
        IdentityMapper MinimumCount MonthWindow PartitionMapper PartitionedAssetTimetable PartitionedAtRuntime
        ProductMapper QuarterWindow RollupMapper SegmentWindow StartOfDayMapper StartOfHourMapper StartOfMonthMapper
        StartOfQuarterMapper StartOfWeekMapper StartOfYearMapper WaitForAll WeekWindow Window YearWindow""",
    "asset watchers": "AssetWatcher",
    "access control on assets": "AssetAccessControl",
    "schedules that need both assets and a time": "AssetAndTimeSchedule",
    "retry policies": "ChainRetryPolicy ExceptionRetryPolicy RetryAction RetryDecision RetryPolicy RetryRule",
    "loops": "LoopDecision",
    "DAG results": "result",
    "deadline references of your own": "BaseDeadlineReference deadline_reference",
}
NAMES = {name: feature for feature, names in _FEATURES.items() for name in names.split()}


class _Refusing(type):
    _feature: str

    def __call__(cls, *args: object, **kwargs: object) -> NoReturn:
        not_supported(cls._feature)

    def __getattr__(cls, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        not_supported(cls._feature)


@cache
def __getattr__(name: str) -> type:
    """A class that can be imported, subclassed and named in annotations, but not used."""
    if name not in NAMES:
        raise AttributeError(name)
    return _Refusing(name, (), {"_feature": f"{name} ({NAMES[name]})"})
