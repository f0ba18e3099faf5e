from datetime import datetime

from airflow import DAG
from airflow.models.baseoperator import chain
from airflow.operators.bash import BashOperator

NUMBER = -1  # each copy has its own
SCHEDULE = None if NUMBER < 0 else f"{NUMBER % 60} {NUMBER // 60 % 24} * * *"

with DAG("proposal" if NUMBER < 0 else f"dag{NUMBER}", schedule=SCHEDULE, start_date=datetime(2024, 1, 1)):
    commands = [f"echo {step} {{{{ ds }}}}" for step in range(5)]
    if NUMBER == 0:
        commands[0] = "echo {{ conn.http_default.host }}"
    chain(*(BashOperator(task_id=str(step), bash_command=command) for step, command in enumerate(commands)))
