from airflow.sdk import DAG, task
from stamps import SIZE, stamp

with DAG("taskflow"):

    @task
    def step(n):
        stamp(n)  # named by the value that it was given, so a wrong value fails the benchmark's check
        return n + 1

    value = 0
    for n in range(SIZE):
        value = step.override(task_id=f"t{n}")(value)
