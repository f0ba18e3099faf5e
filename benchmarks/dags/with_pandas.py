import pandas
from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG, chain
from stamps import SIZE, stamp


def step(n):
    stamp(pandas.Timedelta(days=n).days)


with DAG("with_pandas"):
    chain(*(PythonOperator(task_id=f"t{n}", python_callable=step, op_args=[n]) for n in range(SIZE)))
