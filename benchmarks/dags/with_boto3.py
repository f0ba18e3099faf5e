from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG, chain
from boto3.dynamodb.types import TypeSerializer
from stamps import SIZE, stamp


def step(n):
    stamp(TypeSerializer().serialize(n)["N"])  # a part of boto3 that needs no account and no network


with DAG("with_boto3"):
    chain(*(PythonOperator(task_id=f"t{n}", python_callable=step, op_args=[n]) for n in range(SIZE)))
