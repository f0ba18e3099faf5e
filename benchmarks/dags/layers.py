from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG
from stamps import SIZE

WIDTH = 25

with DAG("layers", is_paused_upon_creation=False, max_active_tasks=SIZE):
    tasks = [EmptyOperator(task_id=f"t{n}") for n in range(SIZE // 5)]
    for n in range(WIDTH, len(tasks)):
        tasks[n - WIDTH] >> tasks[n]
        if n % WIDTH:
            tasks[n - WIDTH - 1] >> tasks[n]
