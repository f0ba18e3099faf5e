"""The DAGs that Airflow and Tradewind both run. Each task that does work writes a line to a shared ledger."""

import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

from airflow import DAG
from airflow.decorators import task

try:
    from airflow.datasets import Dataset
except ImportError:
    from airflow.sdk import Asset as Dataset

START = datetime(2024, 1, 1, tzinfo=UTC)
FIRST_MINUTE = datetime.fromisoformat(os.environ["FIRST_MINUTE"])
ORDERS, STOCK = Dataset("file://shop/orders"), Dataset("file://shop/stock")
SIDE = "tradewind" if "TRADEWIND_HOME" in os.environ else "airflow"


def record(name, when=""):
    with Path(os.environ["LEDGER"]).open("a") as ledger:
        print(name, when, SIDE, file=ledger)


with DAG(
    "daily", start_date=START, end_date=START + timedelta(days=3), schedule="@daily", catchup=True, max_active_runs=1
):

    @task(depends_on_past=True, outlets=[ORDERS], retries=1, retry_delay=timedelta(0))
    def extract(ds=None, ti=None):
        if SIDE == "airflow" and (ds, ti.try_number) == ("2024-01-01", 1):
            raise RuntimeError("The first try fails.")
        record("extract", ds)
        ti.xcom_push("odd", {"when": START, "large": "x" * 40_000, "tags": {"a"}})
        return [1, 2]

    @task(depends_on_past=True)
    def load(numbers, ds=None):
        if SIDE == "airflow" and ds == "2024-01-02":
            raise RuntimeError("This holds up the runs that follow.")
        record(f"load{sum(numbers)}", ds)

    load(extract())

with DAG("by_hand", start_date=START, schedule=None):

    @task
    def numbers():
        return [3, 4]

    @task
    def double(number):
        record("double", number)
        return number * 2

    double.expand(number=numbers())

with DAG("report", start_date=START, schedule=[ORDERS, STOCK]):

    @task
    def write():
        record("report", "-")

    write()

with DAG("count_stock", start_date=START, schedule=None):

    @task(outlets=[STOCK])
    def count():
        pass

    count()

for dag_id, catchup in {"minutely": True, "latest": False}.items():
    with DAG(dag_id, start_date=FIRST_MINUTE, schedule="* * * * *", catchup=catchup):

        @task(depends_on_past=True)
        def first(dag=None, ts=None):
            record(f"{dag.dag_id}.first", ts)

        @task
        def second(dag=None, ts=None):
            record(f"{dag.dag_id}.second", ts)

        first() >> second()
