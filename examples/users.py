"""Every minute: wait for an API, fetch its users, and keep them in SQLite in the home.

Until the connection `users_api` exists, the users come from a sample file instead. To try it with HTTP, run
`python -m http.server --bind 127.0.0.1 8000` in the `data` folder beside this file, and then:

    tradewind connections add users_api --conn-uri http://127.0.0.1:8000
"""

import json
from datetime import timedelta
from pathlib import Path

from airflow.exceptions import AirflowNotFoundException
from airflow.providers.http.operators.http import HttpOperator
from airflow.providers.http.sensors.http import HttpSensor
from airflow.providers.sqlite.hooks.sqlite import SqliteHook
from airflow.providers.sqlite.operators.sqlite import SqliteOperator
from airflow.sdk import Connection, dag, task

API = {"http_conn_id": "users_api", "endpoint": "users.json", "extra_options": {"timeout": 30}}
DATABASE = "example_users.db"


@dag(schedule=timedelta(minutes=1), catchup=False, max_active_runs=1, tags=["example"])
def example_users():
    create_table = SqliteOperator(
        task_id="create_table",
        database=DATABASE,
        sql="CREATE TABLE IF NOT EXISTS users (id INTEGER PRIMARY KEY, name TEXT NOT NULL, email TEXT NOT NULL)",
    )

    @task.branch
    def choose_source():
        try:
            Connection.get(API["http_conn_id"])
        except AirflowNotFoundException:
            return "read_sample"
        return "wait_for_api"

    wait_for_api = HttpSensor(task_id="wait_for_api", poke_interval=5, timeout=50, **API)
    fetch = HttpOperator(task_id="fetch", method="GET", response_filter=lambda response: response.json(), **API)

    @task
    def read_sample():
        return json.loads((Path(__file__).parent / "data" / "users.json").read_text(encoding="utf-8-sig"))

    @task(trigger_rule="none_failed_min_one_success")
    def store(ti):
        users = ti.xcom_pull(task_ids="fetch") or ti.xcom_pull(task_ids="read_sample") or []
        rows = [(user["id"], user["name"].strip(), user["email"].strip().lower()) for user in users]
        SqliteHook(database=DATABASE).insert_rows("users", rows, ["id", "name", "email"], replace=True)

    sample = read_sample()
    create_table >> choose_source() >> [wait_for_api, sample]
    [wait_for_api >> fetch, sample] >> store()


example_users()
