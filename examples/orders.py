"""Every minute: read orders from a CSV file, clean them, and load them into SQLite in the home.

Rows are keyed by order id, so running it again changes nothing.
"""

import csv
import sqlite3
from contextlib import closing
from datetime import timedelta
from decimal import Decimal
from pathlib import Path

from airflow.configuration import AIRFLOW_HOME
from airflow.sdk import Asset, dag, task

SOURCE = Path(__file__).parent / "data" / "orders.csv"
DATABASE = Path(AIRFLOW_HOME, "example_shop.db")


@dag(schedule=timedelta(minutes=1), catchup=False, max_active_runs=1, tags=["example"])
def example_orders():
    @task
    def extract():
        with SOURCE.open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    @task
    def transform(rows):
        orders = {}
        for row in rows:
            if not row["quantity"].strip():
                print(f"Leaving out order {row['order_id']}, which has no quantity.")
                continue
            orders[row["order_id"]] = {
                "id": int(row["order_id"]),
                "day": row["day"],
                "product": row["product"].strip().capitalize(),
                "cents": int(Decimal(row["unit_price"]) * 100) * int(row["quantity"]),
            }
        return list(orders.values())

    @task(outlets=[Asset("example_orders")])
    def load(orders):
        with closing(sqlite3.connect(DATABASE)) as db, db:
            db.execute("CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, day TEXT, product TEXT, cents INT)")
            db.executemany("REPLACE INTO orders VALUES (:id, :day, :product, :cents)", orders)
        print(f"Loaded {len(orders)} orders into {DATABASE}.")

    load(transform(extract()))


example_orders()
