import json
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.operators.conftest import attempt, dag, launch, result, resumed, site  # noqa: F401
from tests.site import Site
from tradewind.integrations.bigquery import checks
from tradewind.integrations.bigquery.hook import BigQueryHook
from tradewind.integrations.bigquery.operators import BigQueryInsertJobOperator, BigQueryOperator
from tradewind.model.errors import UserError
from tradewind.model.states import TaskState
from tradewind.service import tasks

pytestmark = [pytest.mark.usefixtures("dag"), pytest.mark.xdist_group("bigquery")]

EXAMPLE = Path(__file__).parents[2] / "examples" / "bigquery_to_slack.py"
TABLE = {"table": "shop.orders"}
ORDERS = [("2024-02-27", "tea", 100), ("2024-03-05", "tea", 450), ("2024-03-05", "pot", 2400)]


@pytest.fixture(autouse=True)
def _connected(bigquery, monkeypatch):
    bigquery.reset()
    bigquery.db.execute("CREATE TABLE shop.orders (day, product, cents)")
    bigquery.db.executemany("INSERT INTO shop.orders VALUES (?, ?, ?)", ORDERS)
    for name, value in bigquery.connections().items():
        monkeypatch.setenv(name, value)


@pytest.fixture(scope="module")
def real(bigquery, slack, tmp_path_factory):
    with Site(tmp_path_factory.mktemp("bigquery") / "home", **bigquery.connections(), **slack.connections()) as real:
        real.write("example.py", EXAMPLE.read_text())
        real.dag(
            "held",
            """
            from airflow.providers.google.cloud.operators.bigquery import BigQueryInsertJobOperator

            job = {"task_id": "job", "location": "europe-west2", "configuration": {"query": {"query": "SELECT 'HOLD'"}}}
            for state in ("running", "deferred"):
                with DAG(state, schedule=None):
                    BigQueryInsertJobOperator(deferrable=state == "deferred", **job)
            with DAG("late", schedule=None):
                BigQueryInsertJobOperator(deferrable=True, result_timeout=2, **job)
            with DAG("warm", schedule=None):
                py("warm", lambda: "google.cloud.bigquery" in sys.modules)
            """,
        )
        real.start()
        yield real


def job(sql, **arguments):
    return BigQueryInsertJobOperator(task_id="job", configuration={"query": {"query": sql}}, **arguments)


def reasons(bigquery):
    return [each["status"].get("errorResult", {}).get("reason") for each in bigquery.jobs.values()]


def test_the_old_arguments_become_a_configuration(bigquery, result):
    task = BigQueryOperator(
        task_id="query",
        bql="SELECT '{{ ds }}' AS day",
        destination_dataset_table="example.com:other:shop.d{{ ds_nodash }}",
        write_disposition="WRITE_TRUNCATE",
        use_legacy_sql=False,
        maximum_bytes_billed=1e9,
        cluster_fields=["day"],
        labels={"team": "sales"},
        api_resource_configs={"query": {"useQueryCache": False}},
    )
    assert [result(task)] == list(bigquery.jobs)
    query = {
        "query": "SELECT '2024-03-05' AS day",
        "destinationTable": {"projectId": "example.com:other", "datasetId": "shop", "tableId": "d20240305"},
        "writeDisposition": "WRITE_TRUNCATE",
        "createDisposition": "CREATE_IF_NEEDED",
        "allowLargeResults": False,
        "useLegacySql": False,
        "priority": "INTERACTIVE",
        "maximumBytesBilled": "1000000000",
        "clustering": {"fields": ["day"]},
        "useQueryCache": False,
    }
    assert bigquery.configurations() == [{"query": query, "labels": {"team": "sales"}}]


def test_a_list_of_queries_stops_at_the_first_that_fails(bigquery, attempt):
    outcome = attempt(BigQueryOperator(task_id="query", sql=["SELECT 1", "SELECT * FROM nowhere", "SELECT 3"]))
    assert "(invalidQuery): no such table: nowhere" in outcome.error
    assert reasons(bigquery) == [None, "invalidQuery"]


def test_a_job_whose_answer_is_lost_runs_once(bigquery, result):
    bigquery.lost_answers = 1
    assert [result(job("INSERT INTO shop.orders VALUES (1, 2, 3)"))] == list(bigquery.jobs)
    assert bigquery.db.execute("SELECT COUNT(*) FROM shop.orders").fetchone() == (4,)


def test_a_load_job_is_sent_as_given(bigquery, result):
    table = {"projectId": "shop", "datasetId": "shop", "tableId": "t"}
    load = {"sourceUris": ["gs://bucket/a.csv"], "destinationTable": table, "skipLeadingRows": 1}
    result(BigQueryInsertJobOperator(task_id="load", configuration=json.dumps({"load": load})))
    assert bigquery.configurations() == [{"load": load, "labels": {"airflow-dag": "example", "airflow-task": "load"}}]


def test_another_try_adopts_the_job_only_in_the_states_given(bigquery, attempt, result):
    task = job("SELECT 'HOLD'", force_rerun=False, reattach_states={"RUNNING"}, result_timeout=0, cancel_on_kill=False)
    run = {"run_id": "manual__2024-03-05T00:00:00+00:00"}
    assert ["has not ended" in attempt(task, run=run).error for _ in range(2)] == [True, True]
    bigquery.held = False
    assert "exists already, in the state DONE" in attempt(task, run=run).error
    assert reasons(bigquery) == [None]


def test_a_job_that_takes_too_long_is_cancelled(bigquery, attempt):
    assert "has not ended within 0 s" in attempt(job("SELECT 'HOLD'", result_timeout=0)).error
    assert reasons(bigquery) == ["stopped"]


@pytest.mark.parametrize(("sql", "state"), [("SELECT 'HOLD'", "success"), ("SELECT HOLD", "failed")])
def test_a_deferred_task_ends_as_its_job_does(bigquery, attempt, resumed, sql, state):
    task = job(sql, deferrable=True, location="asia-east1")
    deferred = attempt(task)
    bigquery.held = False
    assert (resumed(task, deferred).state, len(bigquery.jobs)) == (state, 1)


@pytest.mark.parametrize(
    ("kind", "arguments", "fault"),
    [
        ("", {"sql": "SELECT cents, product FROM shop.orders"}, None),
        ("", {"sql": "SELECT COUNT(*) FROM shop.orders WHERE cents < 0"}, "not every value of [0]"),
        ("", {"sql": "SELECT 1 WHERE FALSE"}, "no rows"),
        ("Value", {"sql": "SELECT SUM(cents) FROM shop.orders", "pass_value": 3000, "tolerance": 0.1}, None),
        ("Value", {"sql": "SELECT SUM(cents) FROM shop.orders", "pass_value": 3000}, "2950 is not 3000"),
        ("Interval", {**TABLE, "metrics_thresholds": {"COUNT(*)": 2}, "date_filter_column": "day"}, "1 to 2"),
        ("Column", {**TABLE, "column_mapping": {"cents": {"min": {"geq_to": 200}}}}, "cents is 100"),
        ("Table", {**TABLE, "checks": {"paid": {"check_statement": "cents > 0"}}}, None),
    ],
)
def test_checks_judge_the_first_row(attempt, kind, arguments, fault):
    error = attempt(getattr(checks, f"BigQuery{kind}CheckOperator")(task_id="check", **arguments)).error
    assert fault in error if fault else error is None


def test_a_check_refuses_the_connection_of_another_database():
    with pytest.raises(TypeError, match="Did you mean 'gcp_conn_id'"):
        checks.BigQueryCheckOperator(task_id="check", sql="SELECT 1", conn_id="other")


@pytest.fixture(scope="module")
def key(bigquery):
    private = rsa.generate_private_key(65537, 2048)
    pem = private.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"type": "service_account", "project_id": "of-the-key", "client_email": "robot@example.com"}
    return account | {"private_key": pem.decode(), "token_uri": f"{bigquery.url}/token"}


def client_for(monkeypatch, extra):
    monkeypatch.setenv("AIRFLOW_CONN_KEYED", json.dumps({"conn_type": "google_cloud_platform", "extra": extra}))
    return BigQueryHook("keyed").client


def test_a_key_is_read_in_each_of_its_forms(key, monkeypatch, tmp_path):
    (path := tmp_path / "key.json").write_text(json.dumps(key), encoding="utf-8-sig")
    for extra in (
        {"key_path": str(path), "keyfile_dict": ""},
        {"keyfile_dict": key | {"private_key": key["private_key"].replace("\n", "\\n")}},
        {"extra__google_cloud_platform__keyfile_dict": json.dumps(key)},
    ):
        client = client_for(monkeypatch, extra)
        assert (client.project, client._credentials.service_account_email) == ("of-the-key", "robot@example.com")
    client = client_for(monkeypatch, {"keyfile_dict": key, "impersonation_chain": "a@example.com, b@example.com"})
    assert client._credentials.service_account_email == "b@example.com"


@pytest.mark.parametrize(
    ("extra", "fault"),
    [
        ({"key_secret_name": "key"}, "key_secret_name needs the provider"),
        ({"key_path": "key.json", "keyfile_dict": "{}"}, "both key_path and keyfile_dict"),
        ({"keyfile_dict": "{oops"}, "keyfile_dict is not a service account's key"),
        ({"is_anonymous": True}, "names no project"),
    ],
)
def test_a_connection_that_cannot_work_says_why(monkeypatch, extra, fault):
    with pytest.raises(UserError, match=fault):
        client_for(monkeypatch, extra)


@pytest.mark.parametrize("state", ["running", "deferred"])
def test_stopping_the_task_cancels_its_job(bigquery, real, state):
    run = real.trigger(state)
    real.wait(lambda: bigquery.polls > 2 and real.states(run) == {"job": state})
    real.do(tasks.mark, run, "job", None, TaskState.FAILED)
    real.wait(lambda: reasons(bigquery) == ["stopped"])


def test_a_deferred_job_that_takes_too_long_is_cancelled(bigquery, real):
    assert real.run("late").state == "failed"
    real.wait(lambda: reasons(bigquery) == ["stopped"])


def test_tasks_find_the_library_imported(real):
    assert real.xcom(real.run("warm"), "warm")


def test_the_example_builds_its_tables_and_tells_slack(bigquery, slack, real):
    slack.reset()
    for run_id in ("first", "again"):
        assert real.run("example_bigquery_to_slack", run_id=run_id).state == "success"
        assert sorted(bigquery.db.execute("SELECT * FROM shop.totals")) == [("pot", 2400), ("tea", 550)]
    bigquery.db.execute("DELETE FROM shop.orders")
    assert real.run("example_bigquery_to_slack").state == "failed"
    real.wait(lambda: len(slack.messages) == 3)
    assert [message["text"].partition(" ")[2] for message in slack.messages] == [
        "Sales are ready (first)",
        "Sales are ready (again)",
        "has_orders failed",
    ]
