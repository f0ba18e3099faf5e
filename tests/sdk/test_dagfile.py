import sys
import textwrap
import zipfile

import pytest

from tradewind import DagBag, compat, settings
from tradewind.sdk import scope
from tradewind.sdk.dagfile import evaluate
from tradewind.sdk.exceptions import AirflowException

MIXED = """
from datetime import datetime
from airflow import DAG
from airflow.providers.standard.operators.empty import EmptyOperator
with DAG("mixed", start_date=datetime(2024, 1, 1), {}):
    EmptyOperator(task_id="t")
"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.setenv("TRADEWIND_HOME", str(tmp_path))
    monkeypatch.setattr(sys, "path", sys.path.copy())
    settings.current.cache_clear()
    compat.install()

    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True, parents=True)
        path.write_text(textwrap.dedent(text))
        return str(path)

    yield write
    settings.current.cache_clear()
    sys.modules.pop("airflow_local_settings", None)


def test_dags_are_found_in_variables_blocks_and_decorated_functions(write):
    source = """
        from tradewind import DAG, dag
        kept = DAG("variable")
        with DAG("block"): pass
        with DAG("hidden", auto_register=False): pass
        @dag
        def decorated(): pass
        decorated(), decorated()
    """
    assert sorted(evaluate(write("dags/many.py", source))) == ["block", "decorated", "variable"]


def test_a_file_that_fails_leaves_no_block_open(write):
    path = write("dags/open.py", "from tradewind import DAG\nDAG('left').__enter__()\n1 / 0")
    with pytest.raises(ZeroDivisionError):
        evaluate(path)
    assert scope.current_dag() is None


def test_a_file_that_could_be_in_either_dialect_names_the_setting(write):
    with pytest.raises(ValueError, match=r"airflow_dialect.*create_cron_data_intervals"):
        evaluate(write("dags/mixed.py", MIXED.format("schedule='@daily', catchup=False")))


def test_such_a_file_loads_if_the_dialect_makes_no_difference(write):
    assert list(evaluate(write("dags/mixed.py", MIXED.format("schedule=None")))) == ["mixed"]


def test_such_a_file_loads_once_the_site_has_chosen(write, monkeypatch):
    monkeypatch.setenv("AIRFLOW__CORE__AIRFLOW_DIALECT", "3")
    settings.current.cache_clear()
    assert evaluate(write("dags/mixed.py", MIXED.format("schedule='@daily'")))["mixed"].catchup is False


def test_policies_change_tasks_and_leave_dags_out(write):
    policies = """
        from airflow.exceptions import AirflowClusterPolicySkipDag
        def dag_policy(dag):
            if "draft" in dag.tags:
                raise AirflowClusterPolicySkipDag
        def task_policy(task):
            task.retries = 7
    """
    source = """
        from tradewind import DAG, BaseOperator
        draft = DAG("draft", tags=["draft"])
        with DAG("kept"):
            BaseOperator(task_id="t")
    """
    write("config/airflow_local_settings.py", policies)
    [dag] = evaluate(write("dags/policed.py", source)).values()
    assert (dag.dag_id, dag.get_task("t").retries) == ("kept", 7)


def test_a_zipped_dag_imports_from_its_archive(write):
    path = write("dags/packed.zip", "")
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("packed_names/__init__.py", "NAME = 'packed'")
        archive.writestr("main.py", "from packed_names import NAME\nfrom tradewind import DAG\ndag = DAG(NAME)")
    assert list(evaluate(path)) == ["packed"]


def test_a_dagbag_reports_broken_files_and_obeys_the_ignore_file(write):
    write("dags/good.py", "from tradewind import DAG, DagBag\nDagBag()\ndag = DAG('good')")
    write("dags/old/ignored.py", "from tradewind import DAG\ndag = DAG('ignored')")
    write("dags/.airflowignore", "old")
    broken = write("dags/broken.py", "from tradewind import DAG\nDAG('two words')")
    bag = DagBag()
    assert (bag.dag_ids, list(bag.import_errors)) == (["good"], [broken])
    assert "'two words' is not valid" in bag.import_errors[broken]


@pytest.mark.parametrize(
    "made",
    [
        "with DAG('d', schedule=None):\n    a = BaseOperator(task_id='a')\n    a >> a",
        "kept = DAG('d', schedule='@daily')",
        "@dag(schedule='@daily', catchup=False, params={'n': Param(type='integer')})\ndef d(): pass\nd()",
    ],
)
def test_a_fault_found_after_the_file_has_run_has_the_line_of_its_dag(write, made):
    with pytest.raises(AirflowException) as raised:
        evaluate(write("dags/late.py", f"from tradewind import DAG, BaseOperator, Param, dag\n\n{made}"))
    assert raised.value.line == 3
