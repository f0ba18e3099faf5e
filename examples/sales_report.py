"""Scheduled by data, not by the clock: it runs whenever orders.py has loaded the orders."""

import sqlite3
from contextlib import closing
from pathlib import Path

from airflow.configuration import AIRFLOW_HOME
from airflow.sdk import Asset, dag, task


@dag(schedule=[Asset("example_orders")], max_active_runs=1, tags=["example"])
def example_sales_report():
    @task
    def sales_by_product():
        with closing(sqlite3.connect(Path(AIRFLOW_HOME, "example_shop.db"))) as db:
            return dict(db.execute("SELECT product, SUM(cents) FROM orders GROUP BY 1 ORDER BY 2 DESC"))

    @task
    def publish(sales):
        report = "".join(f"{product:<16}{cents / 100:>8.2f}\n" for product, cents in sales.items())
        Path(AIRFLOW_HOME, "example_sales.txt").write_text(report, encoding="utf-8")
        print(report)

    publish(sales_by_product())


example_sales_report()
