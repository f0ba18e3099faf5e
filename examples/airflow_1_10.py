"""A file as it was written for Airflow 1.10. It runs unchanged, beside the newer ones."""

from airflow import DAG
from airflow.operators.bash_operator import BashOperator
from airflow.operators.dummy_operator import DummyOperator
from airflow.operators.python_operator import PythonOperator
from airflow.utils.dates import days_ago

default_args = {"owner": "airflow", "start_date": days_ago(1), "retries": 1}

dag = DAG("example_airflow_1_10", default_args=default_args, schedule_interval="*/5 * * * *", catchup=False)


def greet(**context):
    day = context["task_instance"].xcom_pull(task_ids="print_date")
    return "Hello from {}, at {:%H:%M}".format(day, context["execution_date"])


start = DummyOperator(task_id="start", dag=dag)
print_date = BashOperator(task_id="print_date", bash_command="echo {{ ds }}", dag=dag)
greeting = PythonOperator(task_id="greet", python_callable=greet, provide_context=True, dag=dag)

start.set_downstream(print_date)
print_date.set_downstream(greeting)
