from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG, chain
from stamps import SIZE, stamp

with DAG("chain"):
    chain(*(PythonOperator(task_id=f"t{n}", python_callable=stamp, op_args=[n]) for n in range(SIZE)))
