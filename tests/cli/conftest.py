import pytest

ETL = """
from datetime import datetime
from pathlib import Path
from airflow import DAG
from airflow.decorators import task
from airflow.operators.bash import BashOperator

with DAG("etl", schedule="@daily", start_date=datetime(2024, 1, 1), end_date=datetime(2024, 1, 3), params={"n": 1}):
    @task
    def load(ds=None):
        print("loading", ds)
        if Path(__file__).with_name(f"fail-{ds}").exists():
            raise ValueError("[bold]no data[/bold]")

    BashOperator(task_id="extract", bash_command="echo {{ ds }} {{ params.n }}") >> load()
"""


@pytest.fixture
def etl(site):
    """A paused daily DAG of three dates. Its `load` fails on a date while a file `fail-DATE` lies beside it."""
    site.write("etl.py", ETL)
    return site.dags


@pytest.fixture
def refusal(site):
    """Runs a command that must fail cleanly, and gives its message."""

    def run(*args):
        done = site.cli(*args, check=False, input="")
        assert done.returncode in (1, 2)
        assert done.stdout == ""
        assert "Traceback" not in done.stderr
        return done.stderr

    return run


@pytest.fixture
def run_states(site):
    return lambda dag_id="etl": [row["state"] for row in reversed(site.json("dags", "list-runs", dag_id))]
