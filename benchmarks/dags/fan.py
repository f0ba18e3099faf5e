from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG
from stamps import SIZE, stamp

with DAG("fan"):
    start = PythonOperator(task_id="start", python_callable=stamp, op_args=["start"])
    start >> [PythonOperator(task_id=f"t{n}", python_callable=stamp, op_args=[n]) for n in range(SIZE)]
