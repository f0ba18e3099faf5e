import re
import subprocess
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from textwrap import dedent
from unittest import mock

import pytest

from tradewind import compat, settings
from tradewind.compat.table import MODULES, contents


@pytest.fixture(autouse=True)
def hook(tmp_path, monkeypatch):
    monkeypatch.setenv("TRADEWIND_HOME", str(tmp_path))
    settings.current.cache_clear()
    compat.install()
    yield
    settings.current.cache_clear()


def in_new_interpreter(code, folder):
    done = subprocess.run([sys.executable, "-c", dedent(code)], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_every_name_in_the_table_resolves():
    broken = []
    for path in MODULES:
        names, modules = contents(path)
        alias = import_module(path)
        for module in modules:
            import_module(module)
        own = [name for name in names if not names[name].module.startswith(("airflow.", "tradewind.compat.successors"))]
        broken += [f"{path}.{name}" for name in own if not hasattr(alias, name)]
    assert broken == []


def test_no_module_is_listed_twice():
    text = (Path(compat.__file__).parent / "table.txt").read_text()
    paths = [path for line in text.splitlines() if line[:1] not in " #" for path in line.split()]
    assert sorted(paths) == sorted(set(paths))


def test_the_paths_of_all_versions_give_one_class():
    from tradewind.operators.bash import BashOperator

    paths = ("operators", "operators.bash", "operators.bash_operator", "providers.standard.operators.bash")
    assert {import_module(f"airflow.{path}").BashOperator for path in paths} == {BashOperator}


def test_the_import_path_of_dag_chooses_the_dialect():
    import airflow

    assert (airflow.DAG("a").dialect, airflow.models.DAG("b").dialect, airflow.sdk.DAG("c").dialect) == (2, 2, 3)


def test_importing_a_name_loads_only_its_module(tmp_path):
    code = """
        import sys, tradewind.compat
        tradewind.compat.install()
        from airflow.sdk import TriggerRule
        print(*sorted(name for name in sys.modules if name.startswith(("tradewind.sdk", "tradewind.operators"))))
        print(TriggerRule.ALL_DONE)
    """
    assert in_new_interpreter(code, tmp_path) == "all_done"


def test_the_hook_replaces_an_airflow_that_is_installed_and_imported(tmp_path):
    (tmp_path / "airflow").mkdir()
    (tmp_path / "airflow" / "__init__.py").write_text("DAG = 'the real one'")
    code = """
        import airflow, tradewind.compat
        tradewind.compat.install()
        from airflow import DAG
        print(DAG.__module__)
    """
    assert in_new_interpreter(code, tmp_path) == "tradewind.sdk.dag"


@pytest.mark.parametrize(
    ("target", "module", "name"),
    [
        ("airflow.utils.timezone.utcnow", "tradewind.sdk.timezone", "utcnow"),
        ("airflow.models.Variable", "tradewind.sdk.variable", "Variable"),
        ("airflow.operators.bash.SubprocessHook", "tradewind.operators.bash", "SubprocessHook"),
        ("airflow.operators.dummy.DummyOperator", "tradewind.operators.empty", "EmptyOperator"),
        ("airflow.settings.DAGS_FOLDER", "tradewind.compat.configuration", "DAGS_FOLDER"),
    ],
)
def test_patching_an_alias_patches_the_definition_and_is_undone(target, module, name):
    original = getattr(import_module(module), name)
    with mock.patch(target) as replacement:
        assert getattr(import_module(module), name) is replacement
    assert getattr(import_module(module), name) == original


def test_a_submodule_does_not_hide_the_function_of_the_same_name():
    import airflow.decorators.task_group  # noqa: F401
    from airflow.decorators import task_group

    assert task_group is import_module("tradewind.sdk.decorator").task_group


def test_a_star_import_gives_the_names():
    namespace = {}
    exec("from airflow.models import *\nfrom airflow.exceptions import *", namespace)
    assert {"DAG", "Variable", "AirflowSkipException"} <= namespace.keys()


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("from airflow.providers.amazon.aws.hooks.s3 import S3Hook", "apache-airflow-providers-amazon,"),
        ("from airflow.providers.amazon.aws.operators.athena import AWSAthenaOperator", "providers install amazon"),
        ("from airflow.contrib.operators.snowflake_operator import SnowflakeOperator", "providers install snowflake"),
        ("from airflow.providers.cncf.kubernetes.operators.job import X", "providers-cncf-kubernetes,"),
        ("from airflow.providers.common.sql.operators.sql import X", "providers-common-sql,"),
        ("from airflow.hooks.S3_hook import S3Hook", "providers-amazon,"),
        ("from airflow.contrib.operators.gcs_to_gcs import X", "providers-google,"),
        ("from airflow.contrib.operators.spark_jdbc_operator import X", "providers-apache-spark,"),
        ("from airflow.contrib.operators.bigquery_operator import BigQueryCreateEmptyTableOperator", "install google"),
        ("from airflow.providers.standard.operators.hitl import HITLOperator", "human-approval"),
        ("from airflow.sdk import DAG, NEVER_EXPIRE", "state stores"),
        ("from airflow.listeners import hookimpl", "listeners"),
        ("from airflow.operators.bash import BashOperater", "Did you mean airflow.operators.bash.BashOperator?"),
        ("from airflow.operators.pyhton import PythonOperator", "Did you mean airflow.operators.python?"),
        ("from airflow import Variable", "Did you mean airflow.sdk.Variable?"),
    ],
)
def test_a_missing_name_says_what_it_is(statement, message):
    with pytest.raises(ImportError, match=re.escape(message)):
        exec(statement, {})


def test_asking_whether_a_name_exists_gets_a_plain_no():
    assert not hasattr(import_module("airflow.models"), "Nothing")
    assert find_spec("airflow.nothing") is None
    assert find_spec("airflow.sdk") is not None


def test_a_plugin_offers_its_operators_as_in_1_10(tmp_path):
    (tmp_path / "plugins").mkdir()
    plugin = """
        from airflow.models import BaseOperator
        from airflow.plugins_manager import AirflowPlugin

        class StageOperator(BaseOperator): ...

        class Warehouse(AirflowPlugin):
            name = "warehouse"
            operators = [StageOperator]
    """
    (tmp_path / "plugins" / "warehouse_plugin.py").write_text(dedent(plugin))
    code = """
        import tradewind.compat
        tradewind.compat.install()
        from airflow.operators.warehouse import StageOperator
        from airflow.operators import StageOperator as direct
        print(StageOperator.__name__, direct is StageOperator)
    """
    assert in_new_interpreter(code, tmp_path) == "StageOperator True"


def test_a_copied_example_finds_the_modules_beside_it(tmp_path):
    (tmp_path / "dags" / "libs").mkdir(parents=True)
    (tmp_path / "dags" / "libs" / "helper.py").write_text("GREETING = 'hello'")
    code = """
        import tradewind.compat
        tradewind.compat.install()
        from airflow.example_dags.libs.helper import GREETING
        print(GREETING)
    """
    assert in_new_interpreter(code, tmp_path) == "hello"


def test_configuration_shows_the_sites_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW__TEAM__BUCKET", "raw")
    from airflow import configuration
    from airflow.configuration import conf
    from airflow.settings import DAGS_FOLDER

    assert conf.get("team", "bucket") == configuration.get("team", "bucket") == "raw"
    assert Path(DAGS_FOLDER) == tmp_path / "dags"


def test_a_table_of_airflows_database_imports_and_refuses_use():
    from airflow.models import Log

    with pytest.raises(NotImplementedError, match="Log works on Airflow's own database"):
        Log(event="x")
