"""`why` and `replay`, on one site with a history of trouble."""

import json
import shlex

import pytest

from tests.server import Server
from tests.site import Site
from tradewind.model.records import Pool
from tradewind.service import pools, roles
from tradewind.service import runs as run_service
from tradewind.service.why import explain
from tradewind.store import secrets

pytestmark = pytest.mark.xdist_group("diagnosing")

SOURCE = """
from airflow.datasets import Dataset
from airflow.exceptions import AirflowSkipException
from airflow.operators.python import BranchPythonOperator
with DAG("etl", schedule=None, params={"rate": 1}):
    @task
    def extract():
        return {"when": START, "pair": {1, 2}, "big": "x" * 50_000}
    @task(retries=1, retry_delay=timedelta(0), on_failure_callback=lambda context: note("paged"))
    def load(data, params=None, ds=None, ti=None):
        print("GOT", data["when"].year, data["pair"], len(data["big"]), params["rate"], ds, ti.try_number)
        Variable.set("watermark", str(os.getpid()))
        ti.xcom_push("pid", os.getpid())
        culprit = params["rate"] - 7
        return 1 / culprit
    @task
    def items():
        return [3, 0]
    @task(on_failure_callback=lambda context: note("paged"))
    def invert(number):
        print("ITEM", number, Variable.get("api_password", ""))
        return 1 / number
    @task
    def shy():
        raise AirflowSkipException("not today")
    load(extract()) >> py("report") >> py("mail")
    invert.expand(number=items()) >> py("total")
    BranchPythonOperator(task_id="pick", python_callable=lambda: "left") >> [py("left"), right := py("right")]
    right >> py("after_right")
    shy() >> py("after_shy")
with DAG("hog", schedule=None, max_active_runs=1):
    py("hold", lambda: wait_for("go"), pool="narrow")
with DAG("starved", schedule=None, access_control={"team": ["can_read"]}):
    py("want", pool="narrow") >> py("then")
with DAG("series", schedule="@daily", start_date=START, end_date=START + timedelta(1)):
    py("step", lambda: 1 / 0, depends_on_past=True)
with DAG("crowded", schedule="@daily", start_date=START, max_active_runs=1):
    py("nowhere", pool="absent")
asleep = DAG("asleep", schedule="@daily", start_date=START, is_paused_upon_creation=True)
future = DAG("future", schedule="@daily", start_date=datetime(2999, 1, 1))
yearly = DAG("yearly", schedule="@yearly", start_date=datetime(2020, 1, 1), catchup=False)
consumer = DAG("consumer", schedule=[Dataset("s3://orders")], start_date=START)
with DAG("slow", schedule=None, dagrun_timeout=timedelta(seconds=0.2)):
    py("nowhere", pool="absent")
with DAG("flaky", schedule=None, max_active_tasks=1):
    py("again", lambda: 1 / 0, retries=1, retry_delay=timedelta(1), priority_weight=9)
    py("busy", lambda: wait_for("go"), priority_weight=5)
    py("behind")
with DAG("odd", schedule=None):
    py("-a.b", lambda: (NOTES / "mended").read_text())
with DAG("producer", schedule=None):
    py("make", outlets=[Dataset("s3://orders")])
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("diagnosing") / "home", AIRFLOW_VAR_API_PASSWORD="hunter2hunter2") as site:
        site.dag("all", SOURCE)
        site.do(pools.put, Pool("narrow", 1, "The warehouse"))
        site.start()
        site.loaded("etl")
        site.cli("dags", "trigger", "etl", "-r", "bad", "-e", "2024-03-05", "-c", '{"rate": 7}')
        site.finished(site.runs("etl")[0])
        hog = site.trigger("hog", run_id="first")
        site.wait(lambda: site.states(hog) == {"hold": "running"})
        starved = site.trigger("starved", run_id="hungry")
        site.wait(lambda: site.states(starved).get("want") == "scheduled")
        yield site


@pytest.fixture(scope="module")
def server(site):
    with Server(site) as server:
        yield server


def causes(site, *subject):
    return site.read(explain, *subject)[-1].causes


def test_an_upstream_failure_leads_to_the_error_line(site):
    text = site.cli("why", "etl", "mail").stdout
    assert "Task mail in run bad: upstream_failed" in text
    assert "load, by way of report: Try 2 failed: ZeroDivisionError: division by zero" in text
    assert "$ tradewind replay etl load bad" in text


def test_a_failed_run_names_each_failure_and_the_mapped_instance(site):
    run, following = site.json("why", "etl")
    assert {(each["task_id"], each["map_index"]) for each in run["causes"]} == {("load", -1), ("invert", 1)}
    assert [each["kind"] for each in following["causes"]] == ["unscheduled"]
    clear = shlex.split(causes(site, "etl", "total")[0].commands[-1])[1:]
    preview = site.cli(*clear, "--dry-run")
    assert "total" in preview.stdout + preview.stderr
    assert "load" not in preview.stdout + preview.stderr


def test_the_commands_for_a_failure_work_with_ids_that_look_like_options(site):
    run = site.run("odd", run_id="-r")
    logs, replay, clear = (shlex.split(each)[1:] for each in causes(site, "odd", None, "-r")[0].commands)
    assert "FileNotFoundError" in site.cli(*logs).stdout
    site.signal("mended")
    site.cli(*replay)
    site.cli(*clear, "--yes")
    assert site.finished(run).state == "success"


def test_a_skip_leads_to_the_branch_or_the_task_that_chose_it(site):
    (cause,) = causes(site, "etl", "after_right")
    assert (cause.kind, cause.text) == ("branch", "It was skipped by pick. That chose left.")
    (cause,) = causes(site, "etl", "after_shy")
    assert (cause.kind, cause.task_id) == ("skipped", "shy")


def test_depends_on_past_leads_into_the_earlier_run(site):
    site.wait(lambda: len(site.runs("series")) == 2)
    first = site.finished(site.runs("series")[0])
    (cause,) = causes(site, "series", "step")
    assert (cause.kind, cause.run_id) == ("failed", first.run_id)


def test_a_retry_a_limit_and_a_timeout_are_explained(site):
    flaky, slow = site.trigger("flaky", run_id="r"), site.run("slow")
    site.wait(lambda: site.states(flaky).get("busy") == "running")
    retry = causes(site, "flaky", "again")[0]
    assert (retry.kind, "ZeroDivisionError" in retry.text) == ("time", True)
    for subject in (("flaky", "again"), ("etl", "load")):
        assert "ZeroDivisionError" not in repr(site.read(explain, *subject, errors=False))
    (limit,) = causes(site, "flaky", "behind")
    assert (limit.kind, "Held by flaky.busy in r." in limit.text) == ("max_active_tasks", True)
    assert "dagrun_timeout of 0.2 s" in causes(site, "slow", None, slow.run_id)[0].text


def test_a_file_that_stopped_loading_is_quoted(site):
    site.dag("fragile", "dag = DAG('fragile', schedule=None)")
    site.loaded("fragile")
    site.dag("fragile", "raise ValueError('a typo')")
    site.wait(site.errors)
    (cause,) = causes(site, "fragile")
    assert (cause.kind, "ValueError: a typo" in cause.text) == ("file", True)


def test_a_queued_run_leads_to_the_run_in_its_way(site):
    site.do(run_service.trigger, "hog", run_id="second")
    found = [(each.kind, each.run_id) for each in causes(site, "hog", None, "second")]
    assert found == [("max_active_runs", "second"), ("running", "first")]


@pytest.mark.parametrize(
    ("dag_id", "date", "kind", "words"),
    [
        ("asleep", None, "paused", "tradewind dags unpause asleep"),
        ("asleep", "2024-01-05", "paused", "tradewind dags unpause asleep"),
        ("future", None, "start_date", "2999-01-01"),
        ("yearly", None, "interval", "is not over"),
        ("yearly", "2021-01-01", "catchup", "catchup is off"),
        ("yearly", "2021-02-03", "unscheduled", "The next is 2022-01-01"),
        ("yearly", "2019-01-01", "start_date", "dags backfill yearly"),
        ("series", None, "end_date", "2024-01-02"),
        ("crowded", None, "max_active_runs", "tradewind pools set absent 1"),
        ("consumer", None, "datasets", "tradewind why producer"),
    ],
)
def test_a_run_that_was_never_created_is_explained(site, dag_id, date, kind, words):
    answer = site.json("why", dag_id, *(["--run", date] if date else []))[-1]
    assert (answer["state"], answer["causes"][0]["kind"]) == ("not created", kind)
    assert words in json.dumps(answer)


def test_the_api_and_the_page_name_only_holders_that_the_caller_may_read(site, server):
    site.do(roles.create, "Team", [("can_read", part) for part in ("DAG Runs", "Task Instances", "XComs")])
    member = server.as_user("member", "Team")
    for address in ("/api/v2/dags/starved/why?task_id=then", "/dags/starved/runs/hungry/why?task=then"):
        assert "Held by hog.hold in first." in server.get(address).text
        assert "Held by a task of another DAG." in member.get(address).text
    assert "/dags/etl/runs/bad/tasks/load" in server.get("/dags/etl/why").text
    assert "/why?task=mail" in server.get("/dags/etl/runs/bad/tasks/mail").text
    question = json.dumps({"type": "GetXComs", "dag_id": "etl"})
    asking = "/api/v2/dags/starved/dagRuns/hungry/replay/want"
    assert member.get(asking, params={"question": question}).status_code == 403
    assert server.get(asking, params={"question": '{"type": "GetConnection", "conn_id": "a"}'}).status_code == 400


def test_the_command_for_a_full_pool_frees_the_task(site):
    (cause,) = causes(site, "starved", "then")
    assert (cause.kind, cause.task_id) == ("pool", "want")
    site.cli(*shlex.split(cause.commands[0])[1:])
    assert site.finished(site.runs("starved")[0]).state == "success"
    assert site.read(pools.get, "narrow") == Pool("narrow", 2, "The warehouse")


def test_a_queue_without_a_worker_is_named_with_the_command_for_one(server, tmp_path):
    with Site(tmp_path / "home") as remote:
        remote.configure(core__executor="CeleryExecutor", celery__broker_url="memory://")
        remote.configure(core__execution_api_server_url=f"{server.url}/execution")
        remote.dag("far", "with DAG('far', schedule=None): py('train', queue='gpu')")
        remote.start()
        run = remote.trigger("far")
        remote.wait(lambda: remote.states(run) == {"train": "queued"})
        (cause,) = causes(remote, "far", "train")
    assert (cause.kind, cause.commands) == ("worker", ["tradewind celery worker --queues gpu"])


def history(site):
    (run,) = site.runs("etl")
    watermark = site.read(secrets.get_variable, "watermark")
    return run, site.tasks(run), site.xcom(run, "load", "pid"), site.log(run, "load", 2), watermark, site.notes("paged")


def test_a_replay_gets_the_inputs_stops_at_the_exception_and_changes_nothing(site):
    before = history(site)
    done = site.cli(
        "replay", "etl", "load", "bad", "--try-number", 1, "--pdb", input="p culprit + 42\nc\n", check=False
    )
    assert done.returncode == 1
    assert "GOT 2024 {1, 2} 50000 7 2024-03-05 1" in done.stdout
    assert "GOT 2024 {1, 2} 50000 7 2024-03-05 1" in site.log(before[0], "load", 1)
    assert "(Pdb) 42" in done.stdout
    assert history(site) == before


def test_a_mapped_instance_is_replayed_by_date_with_secrets_masked_and_no_callback(site):
    before = history(site)
    arguments = ("etl", "invert", "2024-03-05", "--map-index", 1, "--pdb")
    done = site.cli("replay", *arguments, input="p number + 42\nc\n", check=False)
    assert "ITEM 0 ***" in done.stdout
    assert "(Pdb) 42" in done.stdout
    assert history(site) == before


def test_a_replay_of_what_never_ran_is_refused(site):
    assert "never ran" in site.cli("replay", "etl", "mail", "bad", check=False).stderr
    assert "map index from 0 to 1" in site.cli("replay", "etl", "invert", "bad", check=False).stderr


def test_another_site_replays_with_its_own_code_and_the_servers_inputs(site, server, tmp_path):
    before, token = history(site), site.cli("tokens", "create", "-u", "admin").stdout.strip()
    with Site(tmp_path / "laptop", TRADEWIND_TOKEN=token, NO_PROXY="127.0.0.1") as laptop:
        laptop.dag("all", SOURCE.replace("1 / culprit", "culprit").replace("1 / number", "number"))
        remotely = ("bad", "--server", server.url)
        assert "GOT 2024 {1, 2} 50000 7 2024-03-05 2" in laptop.cli("replay", "etl", "load", *remotely).stdout
        assert "ITEM 0" in laptop.cli("replay", "etl", "invert", *remotely, "--map-index", 1).stdout
        assert "answered 401" in laptop.cli("replay", "etl", "load", *remotely, "--token", "x", check=False).stderr
        assert laptop.runs("etl") == []
        assert [each.text for each in causes(laptop, "hog")][-1] == "No scheduler is running."
    assert history(site) == before
