from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG
from stamps import SIZE

for n in range(SIZE):
    with DAG(f"crowd_{n:04}", schedule="@daily", tags=[f"team{n % 20}"]):
        EmptyOperator(task_id="only")
