"""include_prior_dates finds the latest value at or before the run's date."""

from kit import daily, day, py


def push(ti, logical_date):
    if logical_date != day(2):
        ti.xcom_push("mark", logical_date.day)


def pull(ti):
    return {
        "own": ti.xcom_pull("push", key="mark"),
        "prior": ti.xcom_pull("push", key="mark", include_prior_dates=True),
        "missing": ti.xcom_pull("push", key="none", include_prior_dates=True),
    }


with daily("runs_prior_xcoms.main", 3, max_active_runs=1):
    py("push", push) >> py("pull", pull)

ROUNDS = [["unpause main"], ["clear main 2 pull"]]
