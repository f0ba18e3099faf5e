"""Code that a site supplies beside its DAG files: policies, plugins and backends."""

import json
import textwrap
import zipfile


def put(site, name, source):
    path = site.home / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(source))
    return path


def test_policies_change_refuse_and_leave_out_dags(site):
    local = """
        from airflow.exceptions import AirflowClusterPolicySkipDag, AirflowClusterPolicyViolation
        def dag_policy(dag):
            if dag.dag_id == "refused":
                raise AirflowClusterPolicyViolation("It has no tags.")
            if dag.dag_id == "left_out":
                raise AirflowClusterPolicySkipDag()
        def task_policy(task):
            task.bash_command += " local"
    """
    packaged = """
        from airflow.policies import hookimpl
        @hookimpl
        def task_policy(task):
            task.bash_command += " packaged"
    """
    put(site, "config/airflow_local_settings.py", local)
    put(site, "packages/house_rules.py", packaged)
    put(site, "packages/rules-1.dist-info/METADATA", "Name: rules\nVersion: 1")
    put(site, "packages/rules-1.dist-info/entry_points.txt", "[airflow.policy]\n_ = house_rules")
    site.env["PYTHONPATH"] = str(site.home / "packages")
    site.write("refused.py", "from airflow import DAG\n\nrefused = DAG('refused')")
    site.dag(
        "both",
        """
        left_out = DAG("left_out")
        with DAG("kept", schedule=None):
            BashOperator(task_id="t", bash_command="echo own")
        """,
    )
    site.start()
    assert site.xcom(site.run("kept"), "t") == "own packaged local"
    error = site.wait(site.errors)["refused.py"]
    assert (error.line, error.message) == (3, "AirflowClusterPolicyViolation: It has no tags.")
    assert [row["dag_id"] for row in site.json("dags", "list")] == ["kept"]


def test_a_mutation_hook_is_honoured_unless_it_tells_tries_or_runs_apart(site):
    local = """
        def task_instance_mutation_hook(ti):
            if ti.task_id == "heavy":
                ti.pool_slots = 3
            if ti.try_number >= 1:
                ti.queue = "again"
            if ti.dag_id == "by_run":
                ti.queue = ti.run_id
    """
    put(site, "config/airflow_local_settings.py", local)
    site.dag("alike", "with DAG('alike', schedule=None):\n    py('heavy', lambda ti: ti.pool_slots)")
    site.dag("by_try", "with DAG('by_try', schedule=None):\n    py('t', retries=1)")
    site.dag("by_run", "with DAG('by_run', schedule=None):\n    py('t')")
    site.start()
    assert site.xcom(site.run("alike"), "heavy") == 3
    site.wait(lambda: len(site.errors()) == 2)
    assert "retries of task 't'" in site.errors()["by_try.py"].message
    assert "reads 'run_id'" in site.errors()["by_run.py"].message


def test_plugins_offer_macros_and_operators_and_a_broken_one_is_named(site):
    plugin = """
        from airflow.models import BaseOperator
        from airflow.plugins_manager import AirflowPlugin
        from airflow.utils.decorators import apply_defaults
        def shout(text):
            return text.upper()
        class EchoOperator(BaseOperator):
            template_fields = ("text",)
            @apply_defaults
            def __init__(self, text, *args, **kwargs):
                super().__init__(*args, **kwargs)
                self.text = text
            def execute(self, context):
                return self.text
        class Tools(AirflowPlugin):
            name, macros, operators = "tools", [shout], [EchoOperator]
    """
    put(site, "plugins/tools.py", plugin)
    put(
        site,
        "plugins/ears.py",
        "from airflow.plugins_manager import AirflowPlugin\nfrom airflow.listeners import hookimpl",
    )
    site.dag(
        "user",
        """
        from airflow.operators.tools import EchoOperator
        with DAG("user", schedule=None):
            EchoOperator(task_id="t", text="{{ macros.tools.shout('hi') }}")
        """,
    )
    site.dag("hopeful", "from airflow.operators.ears import EarOperator")
    site.start()
    assert site.xcom(site.run("user"), "t") == "HI"
    assert "ears.py" in site.wait(lambda: site.errors().get("hopeful.py")).message
    listing = site.cli("dags", "list-import-errors", "--subdir", site.home / "plugins", "-o", "json", check=False)
    (row,) = json.loads(listing.stdout)
    assert (row["filepath"], int(row["line"])) == (str(site.home / "plugins/ears.py"), 2)
    assert "listeners, which Tradewind does not support yet" in row["error"]


def test_a_secrets_backend_is_asked_first_and_its_secrets_are_masked(site):
    backend = """
        from airflow.secrets import BaseSecretsBackend
        class Vault(BaseSecretsBackend):
            def __init__(self, region):
                self.region = region
            def get_variable(self, key):
                return self.region if key == "region" else None
            def get_conn_value(self, conn_id):
                return "postgres://me:hunter22@db/main"
    """
    put(site, "plugins/vault.py", backend)
    site.configure(secrets__backend="vault.Vault", secrets__backend_kwargs='{"region": "north"}')
    site.env |= {"AIRFLOW_VAR_REGION": "south", "AIRFLOW_VAR_SIZE": "big"}
    site.dag(
        "secret",
        """
        with DAG("secret", schedule=None):
            command = "echo {{ conn.db.password }}; echo {{ var.value.region }} {{ var.value.size }}"
            BashOperator(task_id="t", bash_command=command)
        """,
    )
    site.start()
    run = site.run("secret")
    assert site.xcom(run, "t") == "north big"
    assert "hunter22" not in site.log(run, "t")


def test_an_xcom_backend_keeps_values_elsewhere_also_for_mapping(site):
    backend = """
        import json, os, pathlib
        from airflow.models.xcom import BaseXCom
        class OnDisk(BaseXCom):
            @staticmethod
            def serialize_value(value, key=None, task_id=None, map_index=None, **_):
                path = pathlib.Path(os.environ["TRADEWIND_HOME"], "notes", f"{task_id}{map_index}")
                path.write_text(json.dumps(value))
                return BaseXCom.serialize_value(str(path))
            @staticmethod
            def deserialize_value(result):
                return json.loads(pathlib.Path(BaseXCom.deserialize_value(result)).read_text())
    """
    put(site, "plugins/disk.py", backend)
    site.configure(core__xcom_backend="disk.OnDisk")
    site.dag(
        "far",
        """
        with DAG("far", schedule=None):
            doubled = task(lambda x: 2 * x, task_id="double").expand(x=task(lambda: [1, 2], task_id="list")())
            task(lambda xs: sum(xs), task_id="sum")(doubled)
        """,
    )
    site.start()
    assert site.run("far").state == "success"
    assert (site.notes("list-1"), site.notes("sum-1")) == (["[1, 2]"], ["6"])


def test_a_zipped_dag_imports_the_modules_beside_it(site):
    site.configure(core__dags_are_paused_at_creation=False)
    with zipfile.ZipFile(site.dags / "bundle.zip", "w") as archive:
        archive.writestr("inner/__init__.py", "")
        archive.writestr("inner/late.py", "VALUE = 7")
        source = """
            from airflow.decorators import dag, task
            @dag(schedule=None)
            def zipped():
                @task
                def read():
                    from inner.late import VALUE
                    return VALUE
                read()
            zipped()
        """
        archive.writestr("zipped.py", textwrap.dedent(source))
    site.start()
    assert site.xcom(site.run("zipped"), "read") == 7
