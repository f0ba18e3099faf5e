from airflow.sdk import DAG, task
from stamps import SIZE, stamp

with DAG("mapped"):

    @task
    def start():
        stamp("start")
        return list(range(SIZE))

    @task
    def each(n):
        stamp(n)

    each.expand(n=start())
