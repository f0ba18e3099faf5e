"""Catchup makes one run a day up to end_date, one at a time, and each sees the last success before it."""

from kit import daily, day, fail, py


def look_back(ti, logical_date, **context):
    names = (
        "prev_data_interval_start_success",
        "prev_data_interval_end_success",
        "prev_start_date_success",
        "prev_end_date_success",
    )
    ti.xcom_push("seen", {name: context[name].isoformat() if context[name] else None for name in names})
    if logical_date == day(2):
        fail()


with daily("runs_catchup.main", 3, max_active_runs=1):
    py("look_back", look_back)

ROUNDS = [["unpause main"], ["clear main 1"], ["trigger main 9"]]
