from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG
from stamps import SIZE

with DAG("wall", max_active_tasks=SIZE):
    for n in range(SIZE // 25):
        EmptyOperator(task_id=f"t{n:03}")
