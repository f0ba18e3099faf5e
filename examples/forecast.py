"""Retries and branching: a flaky task succeeds on its second try, and its result chooses what runs next."""

from datetime import timedelta

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, task

with DAG("example_forecast", schedule=timedelta(minutes=2), catchup=False, tags=["example"]):

    @task(retries=2, retry_delay=timedelta(seconds=2))
    def wind_speed(ti, logical_date=None):
        if ti.try_number == 1:
            raise ConnectionError("The weather station did not answer. This example always needs a second try.")
        return logical_date.minute % 30 if logical_date else 12

    @task.branch
    def decide(knots):
        return "set_sail" if knots < 20 else "stay_in_port"

    knots = wind_speed()
    set_sail = BashOperator(task_id="set_sail", bash_command="echo Casting off.")
    stay_in_port = BashOperator(task_id="stay_in_port", bash_command="echo Too windy today.")
    write_log = BashOperator(
        task_id="write_log",
        bash_command="echo Wind: {{ ti.xcom_pull(task_ids='wind_speed') }} knots.",
        trigger_rule="none_failed_min_one_success",
    )

    decide(knots) >> [set_sail, stay_in_port] >> write_log
