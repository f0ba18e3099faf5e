from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG
from stamps import stamp

with DAG("prompt", is_paused_upon_creation=False):
    PythonOperator(task_id="first", python_callable=stamp, op_args=["first"])
