import time

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG
from stamps import released, stamp


def hold():
    stamp("held", "waiting")
    while not released():
        time.sleep(0.01)
    stamp("held")


with DAG("watched", is_paused_upon_creation=False):
    EmptyOperator(task_id="first") >> PythonOperator(task_id="held", python_callable=hold)
