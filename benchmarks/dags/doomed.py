import os

from airflow import DAG
from airflow.models.baseoperator import chain
from airflow.operators.python import PythonOperator

with DAG("doomed", schedule=None):
    size = int(os.environ["BENCHMARK_SIZE"])
    chain(*(PythonOperator(task_id=str(number), python_callable=lambda: 1 / 0) for number in range(size)))
