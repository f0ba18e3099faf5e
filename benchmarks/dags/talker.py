from airflow.sdk import DAG, task
from stamps import SIZE

with DAG("talker"):

    @task
    def talk():
        megabyte = ("x" * 199 + "\n") * 5000
        for _ in range(SIZE):
            print(megabyte, end="")

    talk()
