"""The rule of who serves a name, shown with small providers of the tests' own."""

import os
import subprocess
import sys
from textwrap import dedent

import pytest


@pytest.fixture
def packages(tmp_path):
    return tmp_path / "packages"


def provide(packages, name, files, **description):
    folder = f"airflow/providers/{name.replace('-', '/')}"
    info = f"apache_airflow_providers_{name.replace('-', '_')}-1.2.dist-info"
    entry = f"{folder.replace('/', '.')}.info:describe"
    files = {
        f"{folder}/__init__.py": "",
        f"{folder}/info.py": f"def describe(): return {description!r}",
        f"{info}/METADATA": f"Name: apache-airflow-providers-{name}\nVersion: 1.2\n",
        f"{info}/entry_points.txt": f"[apache_airflow_provider]\nprovider_info = {entry}\n",
        **{f"{folder}/{path}": text for path, text in files.items()},
    }
    for path, text in files.items():
        (packages / path).parent.mkdir(parents=True, exist_ok=True)
        (packages / path).write_text(dedent(text))


def printed(packages, code):
    program = "import tradewind.compat\ntradewind.compat.install()\n" + dedent(code)
    env = os.environ | {"PYTHONPATH": str(packages), "TRADEWIND_HOME": str(packages.parent / "home")}
    done = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True)
    return (done.stdout + done.stderr).strip()


def test_a_provider_serves_its_names_and_the_built_in_the_rest(packages):
    files = {"operators/pod.py": "class KubernetesPodOperator: ...", "callbacks.py": "class OnKillAction: ..."}
    provide(packages, "cncf-kubernetes", files)
    code = """
        from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator as current
        from airflow.providers.cncf.kubernetes.callbacks import OnKillAction, OnFinishAction
        from airflow.providers.cncf.kubernetes.operators.kubernetes_pod import KubernetesPodOperator as dropped
        from airflow.contrib.operators.kubernetes_pod_operator import KubernetesPodOperator as old
        print(*(each.__module__.split(".")[0] for each in (current, OnKillAction, OnFinishAction, dropped, old)))
    """
    assert printed(packages, code) == "airflow airflow tradewind tradewind tradewind"


def test_beside_a_real_airflow_only_its_providers_are_used_and_never_the_standard_one(packages):
    provide(packages, "standard", {"operators/bash.py": "raise SystemExit('the real one')"})
    provide(packages, "acme", {"hooks.py": "from airflow.sdk import BaseHook"})
    for file in ("__init__.py", "sdk.py", "providers/__init__.py"):
        (packages / "airflow" / file).write_text("raise SystemExit('the real one')")
    code = """
        from airflow.providers.acme.hooks import BaseHook
        from airflow.providers.standard.operators.bash import BashOperator
        from airflow.providers_manager import ProvidersManager
        print(BaseHook.__module__, BashOperator.__module__, *ProvidersManager().providers)
    """
    assert printed(packages, code) == "tradewind.sdk.hook tradewind.operators.bash apache-airflow-providers-acme"


def test_a_provider_takes_over_a_connection_type_and_a_task_flavour(packages):
    module = "airflow.providers.cncf.kubernetes.own"
    description = {
        "connection-types": [{"connection-type": "kubernetes", "hook-class-name": f"{module}.Hook"}],
        "task-decorators": [{"name": "kubernetes", "class-name": f"{module}.Hook"}],
    }
    provide(packages, "cncf-kubernetes", {"own.py": "class Hook: ..."}, **description)
    code = """
        from airflow.sdk import Connection, task
        from tradewind.sdk.hook import hook_class_for
        print(hook_class_for(Connection("c", "kubernetes")).__module__, task.kubernetes.__module__)
    """
    assert printed(packages, code) == f"{module} {module}"


def test_a_module_that_an_installed_provider_lacks_is_not_blamed_on_installing(packages):
    provide(packages, "acme", {})
    message = printed(packages, "import airflow.providers.acme.gone")
    assert "airflow.providers.acme.gone is not in the provider package apache-airflow-providers-acme 1.2" in message


def test_a_module_that_a_provider_has_renamed_still_imports(packages):
    moves = """
        from airflow.utils.deprecation_tools import add_deprecated_classes
        add_deprecated_classes({"old": {"Hook": "airflow.providers.acme.new.NewHook"}}, __name__)
    """
    provide(packages, "acme", {"__init__.py": moves, "new.py": "class NewHook: ..."})
    assert printed(packages, "from airflow.providers.acme.old import Hook; print(Hook.__name__)") == "NewHook"


def test_the_dropped_snowflake_operator_hands_its_arguments_to_the_hook(packages):
    hook = "class SnowflakeHook: default_conn_name = 'snowflake_default'"
    provide(packages, "snowflake", {"hooks/snowflake.py": hook})
    code = """
        from airflow import DAG
        from airflow.contrib.operators.snowflake_operator import SnowflakeOperator
        with DAG("d", default_args={"snowflake_conn_id": "shared", "role": "loader"}):
            a = SnowflakeOperator(task_id="a", sql="SELECT 1", warehouse="small")
            b = SnowflakeOperator(task_id="b", sql="SELECT 1", snowflake_conn_id="own")
        print(a.task_type, a.conn_id, b.conn_id, a.hook_params)
    """
    assert printed(packages, code) == "SnowflakeOperator shared own {'warehouse': 'small', 'role': 'loader'}"


def test_the_old_pod_operator_takes_the_providers_secret(packages):
    secret = """
        class Secret:
            deploy_type, deploy_target, secret, key, items = "env", "TOKEN", "vault", "token", None
    """
    provide(packages, "cncf-kubernetes", {"secret.py": secret})
    code = """
        from airflow.providers.cncf.kubernetes.operators.kubernetes_pod import KubernetesPodOperator
        from airflow.providers.cncf.kubernetes.secret import Secret
        print(KubernetesPodOperator(task_id="a", image="i", secrets=[Secret()]).secrets[0].manifest())
    """
    assert "'secretKeyRef': {'name': 'vault', 'key': 'token'}" in printed(packages, code)


def test_a_file_that_needs_a_provider_says_how_to_install_it(site):
    site.dag("needy", "from airflow.providers.amazon.aws.hooks.s3 import S3Hook")
    done = site.cli("dags", "list-import-errors", "-o", "json", check=False)
    assert "Run: tradewind providers install amazon" in done.stdout


def test_what_is_no_providers_name_is_refused_before_anything_is_installed(site):
    done = site.cli("providers", "install", "amazon", "../elsewhere", check=False)
    assert (done.returncode, "'../elsewhere' is not a provider's name" in done.stderr) == (1, True)
