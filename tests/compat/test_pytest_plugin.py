"""People's own DAG tests, each suite in a pytest of its own."""

import os
import subprocess
import sys
import textwrap

import pytest

from tradewind.compat import shim

DAG_FILE = """
    from datetime import datetime
    from airflow.decorators import dag, task
    from airflow.models import Variable

    @dag(schedule="@daily", start_date=datetime(2024, 1, 1), catchup=False)
    def prices():
        @task
        def base():
            return [1, int(Variable.get("rate", 2))]
        @task
        def double(price):
            return 2 * price
        @task
        def total(prices):
            print("total", sum(prices))
            return sum(prices)
        total(double.expand(price=base()))

    made = prices()
    if __name__ == "__main__":
        print("ended in", made.test().state)
"""

SUITE = """
    from datetime import datetime
    from unittest import mock

    import pytest
    from airflow import DAG
    from airflow.models import DagBag, TaskInstance, Variable
    from airflow.operators.bash import BashOperator
    from airflow.operators.python import PythonOperator
    from airflow.utils.db import resetdb
    from airflow.utils.state import DagRunState

    def total(run):
        assert run.state == DagRunState.SUCCESS
        return run.get_task_instance("total").xcom_pull(task_ids="total")

    def test_the_default_bag_has_the_projects_dags():
        bag = DagBag(include_examples=False)
        assert (bag.dag_ids, bag.import_errors) == (["prices"], {})

    def test_a_run():
        from prices import made
        assert total(made.test(execution_date=datetime(2024, 2, 1))) == 6

    def test_a_mock_reaches_the_task():
        with mock.patch("airflow.models.Variable.get", return_value="10"):
            assert total(DagBag("dags").get_dag("prices").test()) == 22

    def test_variables_last_until_a_reset():
        Variable.set("rate", 4)
        assert total(DagBag().get_dag("prices").test()) == 10
        resetdb()
        assert Variable.get("rate", None) is None

    def test_a_failed_run():
        with DAG("failing", schedule=None) as dag:
            PythonOperator(task_id="t", python_callable=lambda: 1 / 0)
        assert dag.test().state == "failed"

    def test_an_operator_alone():
        assert BashOperator(task_id="t", bash_command="echo hi").execute(context={}) == "hi"

    def test_an_instance_alone():
        task = BashOperator(task_id="t", bash_command="echo {{ ds }}", dag=DAG("d", start_date=datetime(2024, 1, 1)))
        ti = TaskInstance(task, execution_date=datetime(2024, 2, 1))
        ti.run(ignore_ti_state=True)
        assert ti.xcom_pull(task_ids="t") == "2024-02-01"

    def test_the_instances_of_a_run_one_by_one():
        with DAG("steps", start_date=datetime(2024, 1, 1)) as dag:
            first = PythonOperator(task_id="a", python_callable=lambda ds: {"day": ds}, multiple_outputs=True)
            BashOperator(task_id="b", bash_command=f"echo {first.output['day']}")
        dag.clear()
        run = dag.create_dagrun(state=DagRunState.RUNNING, execution_date=datetime(2024, 2, 1), run_type="manual")
        for task_id in "ab":
            ti = run.get_task_instance(task_id=task_id)
            ti.task = dag.get_task(task_id)
            ti.run(ignore_ti_state=True)
        assert [each.state for each in run.get_task_instances()] == ["success", "success"]
        assert ti.xcom_pull(task_ids="b") == "2024-02-01"
"""


@pytest.fixture
def project(tmp_path):
    class Project:
        root, user = tmp_path / "project", tmp_path / "user"

        def write(self, name, text):
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(textwrap.dedent(text))

        def python(self, *arguments, **variables):
            env = {"PATH": os.environ["PATH"], "HOME": str(self.user), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
            command = [sys.executable, *arguments]
            done = subprocess.run(command, cwd=self.root, env=env | variables, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr
            return done.stdout

        def pytest(self, *arguments, **variables):
            return self.python("-m", "pytest", "-p", "tradewind.compat.pytest_plugin", *arguments, **variables)

    project = Project()
    project.user.mkdir()
    project.write("dags/prices.py", DAG_FILE)
    return project


def test_dag_tests_pass_with_no_set_up_and_leave_nothing_behind(project):
    project.write("test_prices.py", SUITE)
    assert "8 passed" in project.pytest()
    assert list(project.user.iterdir()) == []
    assert not (project.root / ".tradewind").exists()


def test_a_conftest_may_choose_the_home_and_its_database_is_left_alone(project, site):
    site.cli("variables", "set", "rate", "real")
    site.write("other.py", "from airflow import DAG\nother = DAG('other')")
    project.write("conftest.py", f"import os\nos.environ['AIRFLOW_HOME'] = {str(site.home)!r}")
    suite = """
        from airflow.models import DagBag, Variable
        def test_it():
            Variable.set("rate", "changed")
            assert DagBag().dag_ids == ["other"]
    """
    project.write("test_home.py", suite)
    project.pytest()
    assert site.cli("variables", "get", "rate").stdout == "real\n"


def test_beside_a_real_airflow_it_acts_only_when_asked(project):
    project.write("packages/airflow/__init__.py", "class DAG: pass")
    project.write("test_which.py", "import airflow\ndef test_it():\n    print('from', airflow.DAG.__module__)")
    packages = str(project.root / "packages")
    assert "from airflow\n" in project.pytest("-s", PYTHONPATH=packages)
    assert "from tradewind.sdk.dag\n" in project.pytest("-s", "--tradewind", PYTHONPATH=packages)


def test_a_suite_without_dags_loads_no_heavy_library(project):
    suite = "import sys\ndef test_it():\n    assert not {'pendulum', 'sqlalchemy', 'jinja2'} & sys.modules.keys()"
    project.write("test_other.py", suite)
    project.pytest()


def test_with_the_shim_a_dag_file_runs_as_a_script_and_airflow_as_a_module(project):
    output = project.python("dags/prices.py", PYTHONPATH=str(shim.FOLDER))
    assert "total 6" in output
    assert output.endswith("ended in success\n")
    assert (
        project.python("-m", "airflow", "config", "get-value", "core", "parallelism", PYTHONPATH=str(shim.FOLDER))
        == "32\n"
    )
