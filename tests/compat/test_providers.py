"""Real provider packages, unmodified, under a real scheduler."""

import json
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from textwrap import dedent

import pytest

from tests.services.providers import OFFLINE, ROOT
from tests.site import Site
from tradewind.store import dags

pytestmark = [pytest.mark.xdist_group("providers"), pytest.mark.timeout(600)]

KEYS = {"aws_access_key_id": "testing", "aws_secret_access_key": "not-a-real-key", "region_name": "us-east-1"}


class Api(BaseHTTPRequestHandler):
    released = threading.Event()

    def do_GET(self):
        self.released.wait()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"path": self.path}).encode())


@pytest.fixture(scope="module")
def api():
    with ThreadingHTTPServer(("127.0.0.1", 0), Api) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        Api.released.set()
        server.shutdown()


def provider_site(home, python):
    site = Site(home, **OFFLINE)
    site.command = [python, "-m", "tradewind"]
    site.configure(core__dags_are_paused_at_creation=False, core__dagbag_import_timeout=120)
    return site


@pytest.fixture(scope="module")
def hosted(tmp_path_factory, provider_python, moto, postgres, api):
    with provider_site(tmp_path_factory.mktemp("providers") / "home", provider_python) as site:
        site.env |= {
            "AIRFLOW_CONN_AWS_DEFAULT": json.dumps({"conn_type": "aws", "extra": KEYS | {"endpoint_url": moto}}),
            "AIRFLOW_CONN_WAREHOUSE": postgres.new_database().replace("postgresql+psycopg2", "postgres"),
            "AIRFLOW_CONN_LOCAL": json.dumps(
                {"conn_type": "sqlite", "host": f"{site.home}/a.db", "extra": {"mode": "rwc"}}
            ),
            "AIRFLOW_CONN_API": api,
        }
        site.start()
        yield site


def succeeded(site, dag_id):
    site.wait(lambda: site.errors().get(f"{dag_id}.py") or site.read(dags.get, dag_id))
    assert site.errors().get(f"{dag_id}.py") is None
    run = site.run(dag_id)
    assert run.state == "success", [
        site.log(run, name) for name, state in site.states(run).items() if state == "failed"
    ]
    return run


def test_installing_brings_the_providers_and_no_airflow(hosted, provider_python):
    listed = {row["package_name"]: row["version"] for row in hosted.json("providers", "list")}
    assert listed["apache-airflow-providers-amazon"] == "9.39.0"
    assert listed["apache-airflow-providers-docker"] == "4.6.1"
    [package] = provider_python.parents[1].glob("lib/*/site-packages/airflow")
    assert {each.name for each in package.iterdir()} - {"__pycache__"} == {"__init__.py", "providers"}


def test_s3_operators_and_their_old_paths_work(hosted):
    source = """
        from airflow.hooks.S3_hook import S3Hook
        from airflow.providers.amazon.aws.operators.s3 import S3CreateBucketOperator, S3CreateObjectOperator
        from airflow.providers.amazon.aws.operators.s3_copy_object import S3CopyObjectOperator
        from airflow.providers.amazon.aws.sensors.s3_key import S3KeySensor
        with DAG("s3", schedule=None):
            (
                S3CreateBucketOperator(task_id="bucket", bucket_name="raw")
                >> S3CreateObjectOperator(task_id="put", s3_bucket="raw", s3_key="a", data="Größe {{ dag.dag_id }}")
                >> S3CopyObjectOperator(task_id="copy", source_bucket_key="s3://raw/a", dest_bucket_key="s3://raw/b")
                >> S3KeySensor(task_id="wait", bucket_key="s3://raw/b")
                >> py("read", lambda: S3Hook().read_key("b", "raw"))
            )
    """
    hosted.dag("s3", source)
    assert hosted.xcom(succeeded(hosted, "s3"), "read") == "Größe s3"


def test_sql_runs_on_the_providers_postgres_hook_beside_the_old_operator(hosted):
    source = """
        from airflow.hooks.base import BaseHook
        from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
        from airflow.providers.postgres.operators.postgres import PostgresOperator
        with DAG("pg", schedule=None):
            @task.sql(conn_id="warehouse")
            def add():
                return "INSERT INTO t VALUES (2)"
            (
                PostgresOperator(task_id="make", postgres_conn_id="warehouse", sql="CREATE TABLE t AS SELECT 1 AS n")
                >> add()
                >> SQLExecuteQueryOperator(task_id="sum", conn_id="warehouse", sql="SELECT sum(n) FROM t")
            )
            py("origin", lambda: [SQLExecuteQueryOperator.__module__, type(BaseHook.get_hook("warehouse")).__module__])
    """
    hosted.dag("pg", source)
    run = succeeded(hosted, "pg")
    assert [list(row) for row in hosted.xcom(run, "sum")] == [[3]]
    assert hosted.xcom(run, "origin") == [
        "airflow.providers.common.sql.operators.sql",
        "airflow.providers.postgres.hooks.postgres",
    ]


def test_the_providers_sql_operator_takes_a_built_in_hook(hosted):
    source = """
        from airflow.providers.common.sql.operators.sql import SQLCheckOperator, SQLExecuteQueryOperator
        from airflow.providers.common.sql.sensors.sql import SqlSensor
        with DAG("mixed", schedule=None, default_args={"conn_id": "local"}):
            SQLExecuteQueryOperator(task_id="ask", sql="SELECT 41 + ?", parameters=[1])
            SQLCheckOperator(task_id="check", sql="SELECT 1")
            SqlSensor(task_id="wait", sql="SELECT 1")
    """
    hosted.dag("mixed", source)
    assert [list(row) for row in hosted.xcom(succeeded(hosted, "mixed"), "ask")] == [[42]]


def test_the_http_operator_defers_and_resumes_with_the_response(hosted):
    source = """
        from airflow.providers.http.operators.http import HttpOperator
        assert HttpOperator.__module__.startswith("airflow.")
        with DAG("deferred", schedule=None):
            HttpOperator(
                task_id="get", http_conn_id="api", method="GET", endpoint="users", deferrable=True,
                response_filter=lambda response: response.json()["path"],
            )
    """
    hosted.dag("deferred", source)
    run = hosted.trigger("deferred")
    hosted.wait(lambda: hosted.states(run).get("get") in ("deferred", "failed"))
    assert hosted.states(run) == {"get": "deferred"}, hosted.log(run, "get")
    Api.released.set()
    assert hosted.finished(run).state == "success", hosted.log(run, "get")
    assert hosted.xcom(run, "get") == "/users"


def test_a_providers_link_is_stored(hosted):
    source = """
        from airflow.providers.amazon.aws.links.step_function import StateMachineDetailsLink as Link
        class Linked(BaseOperator):
            operator_extra_links = (Link(),)
            def execute(self, context):
                Link.persist(context, self, region_name="eu-west-1", aws_partition="aws", state_machine_arn="m1")
        with DAG("linked", schedule=None):
            Linked(task_id="start")
    """
    hosted.dag("linked", source)
    [address] = hosted.tasks(succeeded(hosted, "linked"))["start"].links.values()
    assert address.startswith("https://console.aws.amazon.com/states/") and address.endswith("/m1")


def test_dag_factory_builds_a_dag_that_runs(hosted):
    config = """
        factory:
          schedule: null
          default_args: {start_date: 2024-01-01}
          tasks:
            - {task_id: first, operator: airflow.operators.bash.BashOperator, bash_command: echo 1}
            - task_id: second
              operator: airflow.providers.standard.operators.bash.BashOperator
              bash_command: echo {{ ti.xcom_pull('first') }}2
              dependencies: [first]
    """
    path = hosted.write("factory.yml", config)
    hosted.dag("factory", f"import dagfactory\ndagfactory.load_yaml_dags(globals(), config_filepath={str(path)!r})")
    assert hosted.xcom(succeeded(hosted, "factory"), "second") == "12"


def test_a_providers_task_flavour_runs_its_script(hosted):
    """There is no Docker here, so the container's command runs on the host, in a folder of the test's."""
    source = """
        import pickle
        from airflow.providers.docker.operators.docker import DockerOperator
        def on_the_host(self, context):
            command = self.command.replace("/tmp/", f"{NOTES}/").replace("INTERPRETER", sys.executable)
            subprocess.run(command, shell=True, check=True, env=os.environ | {
                name: os.fsdecode(value) for name, value in self.environment.items()
            })
            return pickle.loads((NOTES / "script.out").read_bytes())
        DockerOperator.execute = on_the_host
        with DAG("boxed", schedule=None):
            @task.docker(image="python", python_command="INTERPRETER")
            def double(n):
                return {"twice": 2 * n}
            double(21)
    """
    hosted.dag("boxed", source)
    assert hosted.xcom(succeeded(hosted, "boxed"), "double") == {"twice": 42}


def test_the_providers_pod_operator_runs_pods_and_defers(hosted, kubernetes):
    where = {"config_file": str(kubernetes.kubeconfig()), "namespace": kubernetes.namespace(), "in_cluster": False}
    source = f"""
        from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
        assert KubernetesPodOperator.__module__.startswith("airflow.")
        where = {where}
        with DAG("pods", schedule=None, default_args=dict(where, poll_interval=0.2, startup_check_interval_seconds=1)):
            for name in ("attached", "deferred"):
                KubernetesPodOperator(
                    task_id=name, image="any", cmds=["sh", "-c", "echo $((40 + 2)) pods"], deferrable=name == "deferred"
                )
    """
    hosted.dag("pods", source)
    run = succeeded(hosted, "pods")
    assert ["42 pods" in hosted.log(run, name) for name in ("attached", "deferred")] == [True, True]


def test_a_providers_secrets_backend_serves_tasks_and_commands(tmp_path, provider_python, moto):
    account = KEYS | {"endpoint_url": moto}
    store = f"""
        import boto3
        manager = boto3.client("secretsmanager", **{account})
        manager.create_secret(Name="airflow/variables/bucket", SecretString="raw")
        manager.create_secret(Name="airflow/connections/shop", SecretString="postgres://ada:s3cr3t-pw@db/shop")
    """
    subprocess.run([provider_python, "-c", dedent(store)], env=OFFLINE, check=True)
    with provider_site(tmp_path / "home", provider_python) as site:
        site.configure(
            secrets__backend="airflow.providers.amazon.aws.secrets.secrets_manager.SecretsManagerBackend",
            secrets__backend_kwargs=json.dumps(account),
        )
        source = """
            from airflow.hooks.base import BaseHook
            def look():
                print("The password is", BaseHook.get_connection("shop").password)
                return Variable.get("bucket")
            with DAG("secretive", schedule=None):
                py("look", look)
        """
        site.dag("secretive", source)
        site.start()
        run = succeeded(site, "secretive")
        assert site.xcom(run, "look") == "raw"
        assert "The password is ***" in site.log(run, "look")
        assert site.cli("variables", "get", "bucket").stdout == "raw\n"
        assert site.json("connections", "get", "shop")[0]["login"] == "ada"


def test_nearly_all_modules_of_the_providers_import(provider_python):
    done = subprocess.run([provider_python, ROOT / "compatibility/provider_imports.py"], capture_output=True, text=True)
    imported, total = map(int, re.search(r"In all: (\d+) of (\d+)", done.stdout).groups())
    assert total > 150 and imported / total >= 0.9, done.stderr
