"""compose.yaml and the manifests. With no container engine, their commands run as processes in separate homes."""

import json
import re
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
import yaml
from cryptography.fernet import Fernet

from tests.services.database import accepts, free_port, require
from tests.services.kubernetes import TOOLS
from tests.site import PATIENCE, Site

ROOT = Path(__file__).parents[1]
DAG = """
from airflow import DAG
from airflow.operators.bash import BashOperator
with DAG("hello", schedule=None, is_paused_upon_creation=False):
    BashOperator(task_id="t", bash_command="echo hello from $TRADEWIND_HOME")
"""
# As Airflow's own compose file has it, and the articles that follow that.
AIRFLOW_COMPOSE = {
    "AIRFLOW__CORE__EXECUTOR": "CeleryExecutor",
    "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": "postgresql+psycopg2://airflow:airflow@postgres/airflow",
    "AIRFLOW__CELERY__RESULT_BACKEND": "db+postgresql://airflow:airflow@postgres/airflow",
    "AIRFLOW__CELERY__BROKER_URL": "redis://:@redis:6379/0",
    "AIRFLOW__CORE__FERNET_KEY": "",
    "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "true",
    "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
    "AIRFLOW__API__ACCESS_CONTROL_ALLOW_HEADERS": "true",
    "AIRFLOW__API__AUTH_BACKENDS": "airflow.api.auth.backend.basic_auth,airflow.api.auth.backend.session",
}


@pytest.fixture
def container(tmp_path):
    """Gives a home that shares nothing with the others but a copy of the DAG."""
    with ExitStack() as stack:

        def make(name, environment):
            site = stack.enter_context(Site(tmp_path / name))
            site.env = {key: value for key, value in site.env.items() if not key.startswith("TRADEWIND__")}
            site.env |= {"PATH": f"{Path(sys.executable).parent}:{site.env['PATH']}", **environment}
            site.write("hello.py", DAG)
            return site

        yield make


def run_through_the_api(site, port, password, dag_id="hello"):
    """The log of the DAG's task, once it has succeeded."""
    site.wait(lambda: accepts(port))
    url = f"http://127.0.0.1:{port}/api/v1/dags"
    with httpx.Client(base_url=url, auth=("admin", password), timeout=PATIENCE, trust_env=False) as api:
        site.wait(lambda: api.get(dag_id).is_success)
        api.post(f"{dag_id}/dagRuns", json={"dag_run_id": "first"}).raise_for_status()
        run = f"{dag_id}/dagRuns/first"
        site.wait(lambda: api.get(run).json()["end_date"])
        log = api.get(f"{run}/taskInstances/t/logs/1").text
        assert api.get(run).json()["state"] == "success", log
        return log


def password_in(output):
    return re.search(r"Password: (\S+)", output)[1]


def replaced(text, replacements):
    for old, new in replacements.items():
        text = text.replace(old, str(new))
    return text


def test_the_image_installs_extras_that_exist_from_files_that_it_is_given():
    dockerfile, project = (ROOT / "Dockerfile").read_text(), tomllib.loads((ROOT / "pyproject.toml").read_text())
    assert set(re.search("EXTRAS=(.+)", dockerfile)[1].split(",")) <= project["project"]["optional-dependencies"].keys()
    given = re.findall("^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    assert all((ROOT / path).exists() for path in given)
    assert {*re.findall(r"(?:/source/|COPY )(\S+)", dockerfile), project["project"]["readme"]} <= set(given)


def test_the_services_of_the_compose_file_run_a_dag(container, postgres, tmp_path, request):
    command = [require("docker-compose", TOOLS), "config", "--format", "json"]
    config = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout
    port, redis_port, secrets = free_port(), free_port(), tmp_path / "secrets"
    here = {
        '"/secrets': f'"{secrets}',
        " /secrets": f" {secrets}",
        "/usr/local/bin": ROOT / "deploy",
        "webserver:8080": f"127.0.0.1:{port}",
        "0.0.0.0": "127.0.0.1",
        "docker-entrypoint.sh redis-server": f"{require('redis-server')} --bind 127.0.0.1 --port {redis_port}",
        "$$": "$",
    }
    services = json.loads(replaced(config, here))["services"]
    homes = {name: container(name, service.get("environment", {})) for name, service in services.items()}

    def start(name):
        home = homes[name]
        with (home.home / "output").open("a") as output:
            process = subprocess.Popen(services[name]["command"], env=home.env, stdout=output, stderr=output)
        home.schedulers.append(process)
        request.addfinalizer(process.kill)  # Redis overwrites the environment by which a site knows its processes
        return process

    for folder in ("site", "broker"):
        (secrets / folder).mkdir(parents=True)
    assert start("secrets").wait() == 0
    first = {path: path.read_text() for path in secrets.glob("*/*")}
    assert start("secrets").wait() == 0
    assert first == {path: path.read_text() for path in secrets.glob("*/*")}
    (secrets / "site/database-url").write_text(postgres.new_database())
    (secrets / "broker/url").write_text(first[secrets / "broker/url"].replace("redis:6379", f"127.0.0.1:{redis_port}"))

    assert start("init").wait() == 0
    homes["webserver"].configure(api__port=port)
    for name in ("scheduler", "webserver"):
        homes[name].configure(logging__base_log_folder=tmp_path / "logs")  # the volume that they share
    for name in ("redis", "scheduler", "webserver", "worker"):
        start(name)
    log = run_through_the_api(homes["webserver"], port, password_in(homes["init"].output()))
    assert f"hello from {homes['worker'].home}" in log
    assert "site-secrets" not in json.dumps(services["worker"])
    for name in ("scheduler", "webserver"):
        check = [word.replace("8080", str(port)) for word in services[name]["healthcheck"]["test"][1:]]
        subprocess.run(check, env=homes[name].env, check=True)


def test_airflows_compose_settings_work_once_the_services_share_a_key(container, postgres, redis):
    port = free_port()
    here = {
        "airflow:airflow@postgres/airflow": postgres.new_database().partition("://")[2],
        "redis:6379": f"127.0.0.1:{redis.port}",
    }
    settings = {name: replaced(value, here) for name, value in AIRFLOW_COMPOSE.items()}
    settings |= {"AIRFLOW__WEBSERVER__WEB_SERVER_PORT": str(port), "AIRFLOW__OPERATORS__DEFAULT_QUEUE": f"q{port}"}
    init, scheduler, server, worker = (container(name, settings) for name in ("init", "scheduler", "server", "worker"))
    init.cli("db", "migrate")
    init.cli("users", "create", "-u", "admin", "-r", "Admin", "-p", "correct horse")

    for home, command in ((scheduler, "scheduler"), (server, "webserver")):
        refusal = home.cli(command, check=False, timeout=PATIENCE)
        assert refusal.returncode == 1
        assert "[core] fernet_key" in refusal.stderr
        key_file = re.search(r"generated in (\S+)", refusal.stderr)[1]
        home.env["AIRFLOW__CORE__FERNET_KEY"] = Path(key_file).read_text()
        home.spawn(command)
    worker.spawn("celery", "worker")
    assert f"hello from {worker.home}" in run_through_the_api(server, port, "correct horse")


@pytest.mark.xdist_group("kubernetes")
def test_the_manifests_are_valid_and_their_pod_runs_a_dag_with_the_rights_it_is_given(container, kubernetes, postgres):
    files = sorted((ROOT / "deploy/kubernetes").glob("*.yaml"))
    manifests = [manifest for file in files for manifest in yaml.safe_load_all(file.read_text())]
    for manifest in manifests:
        response = kubernetes.create(manifest, manifest["metadata"].get("namespace"))
        assert "warning" not in response.headers

    def kubeconfig(namespace, account):
        request = kubernetes.api.post(
            f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token", json={"spec": {}}
        )
        return str(kubernetes.kubeconfig(request.raise_for_status().json()["status"]["token"]))

    def variables(**values):
        return [{"name": name, "value": str(value)} for name, value in values.items()]

    site, worker, port = container("site", {}), container("worker", {}), free_port()
    as_worker = kubeconfig("tradewind-tasks", "worker")
    for home in (site, worker):
        home.write(
            "pod.py",
            f"""
            from airflow import DAG
            from airflow.contrib.operators.kubernetes_pod_operator import KubernetesPodOperator
            with DAG("pod", schedule=None, is_paused_upon_creation=False):
                KubernetesPodOperator(
                    task_id="t", image="any", cmds=["echo", "from a pod"], namespace="tradewind-tasks",
                    do_xcom_push=True, config_file={as_worker!r},
                )
            """,
        )
    by_name = {(manifest["kind"], manifest["metadata"]["name"]): manifest for manifest in manifests}
    template = yaml.safe_load(by_name["ConfigMap", "worker-template"]["data"]["worker.yaml"])
    template["spec"]["containers"][0]["env"] = variables(TRADEWIND_HOME=worker.home)
    kubernetes.api.patch(
        "/api/v1/namespaces/tradewind/configmaps/worker-template",
        content=json.dumps({"data": {"worker.yaml": yaml.safe_dump(template)}}),
        headers={"Content-Type": "application/merge-patch+json"},
    ).raise_for_status()
    secrets = {
        "TRADEWIND__DATABASE__SQL_ALCHEMY_CONN": postgres.new_database(),
        "TRADEWIND__CORE__FERNET_KEY": Fernet.generate_key().decode(),
    }
    kubernetes.create({"kind": "Secret", "metadata": {"name": "tradewind"}, "stringData": secrets}, "tradewind")
    spec = by_name["Deployment", "tradewind"]["spec"]["template"]["spec"]
    for each in spec["initContainers"] + spec["containers"]:
        each["env"] = variables(
            TRADEWIND_HOME=site.home,
            TRADEWIND__API__HOST="127.0.0.1",
            TRADEWIND__API__PORT=port,
            TRADEWIND__CORE__EXECUTION_API_SERVER_URL=f"http://127.0.0.1:{port}/execution/",
            TRADEWIND__KUBERNETES_EXECUTOR__CONFIG_FILE=kubeconfig("tradewind", "scheduler"),
        )
    kubernetes.create({"kind": "Pod", "metadata": {"name": "site"}, "spec": spec}, "tradewind")

    site.wait(lambda: accepts(port))
    output = kubernetes.api.get("/api/v1/namespaces/tradewind/pods/site/log?container=init").text
    log = run_through_the_api(site, port, password_in(output), "pod")
    assert "[base] from a pod" in log
    assert "forbidden" not in log
    site.wait(lambda: not kubernetes.pods("tradewind-tasks"))
