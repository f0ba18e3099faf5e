"""The DAGs that the walks in this folder, and the fuzzer, work on."""

from datetime import datetime

from airflow import DAG, Dataset
from airflow.decorators import task
from airflow.operators.empty import EmptyOperator

ORDERS = Dataset("s3://shop/orders")
START = datetime(2024, 1, 1)

with DAG("shop", schedule=None, start_date=START, tags=["sales"], params={"size": 1}, is_paused_upon_creation=False):

    @task
    def extract():
        print("reading the orders")
        return [1, 2]

    @task
    def double(number):
        return 2 * number

    @task(outlets=[ORDERS])
    def load(numbers):
        return sum(numbers)

    load(double.expand(number=extract()))

with DAG("report", schedule=[ORDERS], start_date=START, is_paused_upon_creation=False):
    EmptyOperator(task_id="send")

with DAG("stock", schedule=[ORDERS, Dataset("returns")], start_date=START, is_paused_upon_creation=False):
    EmptyOperator(task_id="count")

with DAG("daily", schedule="@daily", start_date=START, end_date=datetime(2024, 1, 5), catchup=False):
    EmptyOperator(task_id="tick")
