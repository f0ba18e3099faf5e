from datetime import datetime

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG

with DAG("archive", start_date=datetime(2020, 1, 1), schedule=None):
    for n in range(20):
        EmptyOperator(task_id=f"t{n}")
