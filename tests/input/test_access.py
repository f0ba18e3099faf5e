"""What one permission must not show of another's, and the secrets in settings."""

import json
import pickle

import pytest

from tests.server import Server
from tests.site import Site
from tradewind import settings
from tradewind.model.access import READ
from tradewind.model.records import VariableRecord
from tradewind.sdk.sensitive import mask_settings
from tradewind.service import roles, secrets

pytestmark = pytest.mark.xdist_group("input access")

ERROR = "row 17 of salaries"
CONFIG = """\
[smtp]
smtp_password = hunter-1
[webserver]
secret_key = "hunter-2"  # typed in quotes
[celery]
broker_url = redis://:hunter%%403@queue
[shop]
api_key_cmd = {command}
client_kwargs = {{"token": "hunter-5", "region": "north"}}
sort_key = price
secrets_kwargs = {{"token": "hunter-6"}}
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("access") / "home") as site:
        (site.home / "key").write_text("hunter-4\n")
        (site.home / "airflow.cfg").write_text(CONFIG.format(command=f"cat {site.home / 'key'}"))
        site.dag(
            "d",
            f"""
            from airflow.configuration import conf
            def fail(*_):
                raise ValueError({ERROR!r})
            def tell():
                print(conf.get("smtp", "smtp_password"), conf.getsection("shop"), conf.get("shop", "api_key"))
                print((NOTES.parent / "airflow.cfg").read_text(), "hunter" + "-2")
                print(conf.getjson("shop", "secrets_kwargs"))
                raise ValueError(conf.get("celery", "broker_url"))
            with DAG("failing", schedule=None):
                py("plain", fail)
                PythonOperator.partial(task_id="mapped", python_callable=fail).expand(op_args=[[1]])
            with DAG("retrying", schedule=None):
                py("plain", fail, retries=1, retry_delay=timedelta(hours=1))
            with DAG("telling", schedule=None):
                py("plain", tell)
            calm = DAG("calm", schedule=None)
            """,
        )
        site.start()
        site.run("failing", run_id="r")
        retrying = site.trigger("retrying", run_id="r")
        site.wait(lambda: site.states(retrying) == {"plain": "up_for_retry"})
        with Server(site) as server:
            yield server


def reader(server, *resources):
    name = f"reads{len(resources)}"
    server.site.do(roles.create, name, [(READ, each) for each in resources])
    return server.as_user(name, name)


def test_a_tasks_error_is_shown_only_to_those_who_may_read_logs(server):
    user = reader(server, "DAGs", "DAG Runs", "Task Instances", "XComs")
    question = json.dumps({"type": "FindTasks", "run": server.site.runs("failing")[0].pk})
    addresses = [
        "/dags/failing/runs/r",
        "/dags/failing/runs/r/tasks/mapped",
        "/api/v2/dags/~/dagRuns/~/taskInstances",
        "/api/v2/dags/retrying/dagRuns/r/taskInstances/plain/dependencies",
        "/api/v1/dags/retrying/dagRuns/r/taskInstances/plain/dependencies",
        f"/api/v2/dags/failing/dagRuns/r/replay/plain?question={question}",
    ]
    for dag_id in ("failing", "retrying"):
        page, api = f"/dags/{dag_id}/runs/r", f"/api/v2/dags/{dag_id}/dagRuns/r/taskInstances/plain"
        addresses += [f"{page}/tasks/plain?tab=details", f"{page}/panel?task=plain", f"{page}/why?task=plain"]
        addresses += [api, f"{api}/tries", f"/api/v2/dags/{dag_id}/why?dag_run_id=r"]
    for address in addresses:
        assert ERROR in server.get(address).text, address
        reply = user.get(address)
        assert (reply.status_code, ERROR in reply.text) == (200, False), address


def test_a_list_of_dags_tells_of_runs_only_to_those_who_may_read_them(server):
    user = reader(server, "DAGs")
    full, bare = server.get("/").text, user.get("/").text
    for telling in ("The latest run of", "state=failed", "state=running", "last_run_start_date", "No runs"):
        assert (telling in full, telling in bare) == (True, False), telling
    assert [text.index('data-key="failing"') < text.index('data-key="calm"') for text in (full, bare)] == [True, False]
    for address in (
        "/?state=failed",
        "/?sort=-in_trouble",
        "/api/v2/dags?last_dag_run_state=failed",
        "/api/v2/dags?order_by=-last_run_state",
    ):
        assert (server.get(address).status_code, user.get(address).status_code) == (200, 403), address


def test_secrets_in_the_configuration_file_are_masked_however_a_task_gets_them(server):
    site = server.site
    run = site.run("telling")
    log = site.log(run, "plain")
    assert "hunter" not in log + site.tasks(run)["plain"].error
    for line in ("smtp_password = ***", '{"token": "***", "region": "north"}', "sort_key = price"):
        assert line in log


def test_settings_that_are_watched_for_secrets_can_be_pickled(home):
    (home / "airflow.cfg").write_text("[shop]\nregion = north\n")
    mask_settings()
    assert pickle.loads(pickle.dumps(settings.current())).get("shop", "region") == "north"


def test_an_empty_fernet_key_gets_a_generated_one_for_each_site(tmp_path):
    keys = set()
    for name in "ab":
        with Site(tmp_path / name) as site:
            (site.home / "airflow.cfg").write_text("[core]\nfernet_key =\n")
            site.do(secrets.put_variables, [VariableRecord("v", "plain-as-day")])
            assert site.read(secrets.variable, "v").value == "plain-as-day"
            assert not any(b"plain-as-day" in file.read_bytes() for file in site.store.folder.glob("*.db*"))
            keys.add(site.store.cipher.fingerprints)
    assert len(keys) == 2
