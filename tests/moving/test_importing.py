"""Importing from a small database that is laid out like Airflow 2.1's, on SQLite and MariaDB."""

import json
import pickle
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from hashlib import pbkdf2_hmac

import pytest
from sqlalchemy import create_engine, text

from tests.services.stand_in import Reply, StandIn
from tradewind.model import values
from tradewind.model.errors import UserError
from tradewind.service import runs as run_service
from tradewind.service import users
from tradewind.service.moving.airflow_api import AirflowApi
from tradewind.store import dags, secrets
from tradewind.store.airflow import values as airflow_values
from tradewind.store.airflow.source import Source as AirflowSource

TABLES = [
    "dag (dag_id TEXT, is_paused BOOLEAN)",
    "dag_run (id INT, dag_id TEXT, run_id TEXT, run_type TEXT, state TEXT, execution_date TIMESTAMP, conf BLOB)",
    "task_instance (dag_id TEXT, task_id TEXT, execution_date TIMESTAMP, state TEXT, try_number INT, next_method TEXT)",
    "xcom (dag_id TEXT, task_id TEXT, execution_date TIMESTAMP, `key` TEXT, value BLOB)",
    "connection (conn_id TEXT, conn_type TEXT, host TEXT)",
    "variable (`key` TEXT, val TEXT, is_encrypted BOOLEAN)",
    "slot_pool (pool TEXT, slots INT)",
]
DAG = """
with DAG("etl", start_date=START, end_date=datetime(2024, 1, 3), schedule="@daily", catchup=True):
    py("a", lambda ds: note("ran", f"a {ds}")) >> py("b", lambda ds: note("ran", f"b {ds}"))
"""
ONE, TWO = "2024-01-01 00:00:00", "2024-01-02 00:00:00"


class Source:
    def __init__(self, url):
        self.url = url
        self.engine = create_engine(url.replace("mysqldb", "pymysql"))
        for table in TABLES:
            self.run(f"CREATE TABLE {table}")
        self.add("dag", "etl", False)
        self.add("dag_run", 1, "etl", "first", "scheduled", "success", ONE, pickle.dumps({"size": 2}))
        self.add("dag_run", 2, "etl", "second", "scheduled", "running", TWO, None)
        for task_id, when, state in [("a", ONE, "success"), ("b", ONE, "success"), ("a", TWO, "running")]:
            self.add("task_instance", "etl", task_id, when, state, 1, None)
        self.add("xcom", "etl", "a", ONE, "return_value", b'{"rows": 5}')
        self.add("xcom", "etl", "a", ONE, "model", pickle.dumps(Decimal(1)))
        self.add("connection", "aws_default", "aws", "minio")
        self.add("variable", "mark", "1", False)

    def run(self, sql, **parameters):
        with self.engine.begin() as connection:
            connection.execute(text(sql), parameters)

    def add(self, table, *row):
        named = {f"v{at}": value for at, value in enumerate(row)}
        self.run(f"INSERT INTO {table} VALUES ({', '.join(f':{name}' for name in named)})", **named)


@pytest.fixture
def source(request, site):
    """Unless a server is asked for, it is where Airflow puts its database by default."""
    server = getattr(request, "param", None)
    made = Source(request.getfixturevalue(server).new_database() if server else f"sqlite:///{site.home}/airflow.db")
    site.dag("etl", DAG)
    site.env["TZ"] = "Asia/Tokyo"
    yield made
    made.engine.dispose()


@pytest.mark.parametrize("source", [None, "mariadb"], indirect=True)
def test_only_what_airflow_has_not_run_runs_here(site, source):
    report = site.cli("import-airflow", "--source", source.url).stdout
    assert "XCom 'model' of etl.a: It is a pickled object." in report
    assert "failed here until an import finds that they have ended: etl.a." in report
    first, second = site.runs("etl")
    assert (first.logical_date, values.decode(first.conf)) == (datetime(2024, 1, 1, tzinfo=UTC), {"size": 2})
    assert site.xcom(first, "a") == {"rows": 5}
    assert site.states(second) == {"a": "failed"}
    assert site.read(secrets.get_connection, "aws_default").host == "minio"

    source.run("UPDATE task_instance SET state = 'success'")
    site.cli("import-airflow", "--source", source.url)
    site.cli("dags", "unpause", "etl")
    site.start()
    site.wait(lambda: [run.state for run in site.runs("etl")] == ["success"] * 3)
    assert sorted(site.notes("ran")) == ["a 2024-01-03", "b 2024-01-02", "b 2024-01-03"]

    assert "unpaused both here and in Airflow" in site.cli("import-airflow", "--source", source.url).stdout
    assert not site.loaded("etl").paused and site.runs("etl")[1].state == "success"

    site.cli("dags", "pause", "etl")
    site.do(run_service.delete, site.runs("etl")[1])
    assert "the DAG has moved here" in site.cli("import-airflow", "--source", source.url).stdout
    assert [run.state for run in site.runs("etl")] == ["success"] * 2


def test_dags_beside_unimported_history_start_paused_and_say_why(site, source):
    before = (site.home / "airflow.db").read_bytes()
    assert "Run `tradewind import-airflow`" in site.cli("dags", "list").stderr
    assert "import-airflow" in site.cli("why", "etl", check=False).stdout
    site.cli("import-airflow")
    site.dag("new", 'with DAG("new", start_date=START, schedule=None): py("a")')
    site.cli("dags", "delete", "etl", "--yes")
    site.cli("dags", "list")
    assert {each.spec.dag_id: each.paused for each in site.read(dags.every)} == {"etl": True, "new": False}
    assert (site.home / "airflow.db").read_bytes() == before


def test_a_dry_run_loads_files_with_airflows_variables(site, source):
    site.dag("etl", f'Variable.get("mark")\n{DAG}')
    assert "2 runs, 3 task instances" in site.cli("import-airflow", "--dry-run").stdout
    assert (site.runs("etl"), site.read(secrets.variable_keys)) == ([], [])


def test_a_value_that_changed_on_both_sides_is_kept_until_overwritten(site, source):
    (site.home / "tradewind.cfg").write_text("\ufeff# Ours\r\n[core]\r\nairflow_dialect =\r\nparallelism = 3\r\n")
    site.cli("import-airflow")
    assert (site.store.settings.dialect, site.store.settings.parallelism) == (2, 3)
    site.cli("variables", "set", "mark", "ours")
    source.run("UPDATE variable SET val = 'theirs'")
    assert "Variable 'mark': It is different here, and was kept" in site.cli("import-airflow").stdout
    assert site.read(secrets.get_variable, "mark").value == "ours"
    site.cli("import-airflow", "--overwrite")
    assert site.read(secrets.get_variable, "mark").value == "theirs"


class RacingApi(StandIn):
    """An Airflow 2 with another database than `source`, in which a run begins just before the first pause."""

    def reset(self):
        self.switches = []

    def answer(self, request):
        if request.method == "PATCH":
            self.switches.append(request.body["is_paused"])
        running = [{}] if self.switches == [True] else []
        listed = {"dags": [{"dag_id": "etl", "is_paused": False}], "dag_runs": running, "task_instances": []}
        return Reply(listed | {"total_entries": 1}, 404 if "/v2/" in request.path else 200)


def test_a_handover_that_cannot_finish_leaves_the_dag_running_in_airflow(site, source):
    with RacingApi() as api:
        done = site.cli("handover", "etl", "--url", api.url, check=False)
    assert "Waiting for the runs of etl" in done.stdout
    assert "so it is not the database of that Airflow" in done.stderr
    assert api.switches == [True, False, True, False]
    assert site.loaded("etl").paused


class LiveApi(StandIn):
    """An Airflow 2 on `source` that wants a token, and fails while `broken` is true of a request."""

    def reset(self):
        self.paused, self.marked, self.broken = False, [], lambda request: False

    def answer(self, request):
        if request.headers["Authorization"] != "Bearer abc" or self.broken(request):
            return Reply({}, 500)
        if request.method == "PATCH" and "is_paused" in request.body:
            self.paused = request.body["is_paused"]
            self.source.run("UPDATE dag SET is_paused = :paused", paused=self.paused)
        elif request.method == "PATCH":
            self.marked.append(
                (request.path.rpartition("/")[2], request.body.get("new_state") or request.body["state"])
            )
        listed = {"dags": [{"dag_id": "etl", "is_paused": self.paused}], "dag_runs": [], "task_instances": []}
        return Reply(listed | {"total_entries": 1}, 404 if "/v2/" in request.path else 200)


def test_a_handover_of_all_that_is_cut_short_carries_on_in_both_directions(site, source):
    with LiveApi() as api:
        api.source, command = source, ("handover", "--all", "--yes", "--url", api.url, "--token", "abc\n")
        api.broken = lambda request: api.paused
        assert site.cli(*command, check=False).returncode == 1
        assert api.paused and "half done" in site.loaded("etl").pause_reason
        api.broken = lambda request: False
        site.cli(*command)
        assert api.paused and not site.loaded("etl").paused

        site.start()
        site.wait(lambda: [run.state for run in site.runs("etl")] == ["success", "failed", "success"])
        api.broken = lambda request: request.method == "POST"
        assert "half done" in site.cli(*command, "--back", check=False).stderr
        api.broken = lambda request: False
        site.cli(*command, "--back")
        assert not api.paused and "handed back" in site.loaded("etl").pause_reason
        assert api.marked[:3] == [("a", "failed"), ("b", "failed"), ("tradewind__second", "failed")]

    source.run("UPDATE dag_run SET state = 'success', run_id = 'tradewind__second', run_type = 'manual' WHERE id = 2")
    site.cli("import-airflow")
    redone = site.runs("etl")[1]
    assert (redone.run_id, redone.run_type, redone.state) == ("second", "scheduled", "success")


def test_a_repeat_follows_what_was_marked_cleared_or_resumed_in_airflow(site, source):
    source.run("UPDATE dag_run SET state = 'failed' WHERE id = 1")
    source.run("UPDATE task_instance SET state = 'failed' WHERE task_id = 'b'")
    site.cli("import-airflow")
    source.run("UPDATE task_instance SET state = 'success' WHERE task_id = 'b'")
    source.run("UPDATE task_instance SET state = 'scheduled', next_method = 'finish' WHERE state = 'running'")
    site.cli("import-airflow")
    assert [site.states(run) for run in site.runs("etl")] == [{"a": "success", "b": "success"}, {"a": "failed"}]
    site.cli("dags", "unpause", "etl")
    source.run("UPDATE dag_run SET state = 'queued' WHERE id = 1")
    assert "the DAG has moved here. Trigger or clear them here.\n" in site.cli("import-airflow").stdout


def test_an_imported_branch_still_skips_a_cleared_task(site, source):
    site.dag("etl", DAG.replace("catchup=True", "catchup=False"))
    source.run("DELETE FROM dag_run WHERE id = 2")
    source.run("UPDATE task_instance SET state = 'skipped' WHERE task_id = 'b'")
    source.add("xcom", "etl", "a", ONE, "skipmixin_key", b'{"followed": []}')
    site.cli("import-airflow")
    site.cli("tasks", "clear", "etl", "-t", "^b$", "--yes")
    site.cli("dags", "unpause", "etl")
    site.start()
    assert site.states(site.finished(site.runs("etl")[0])) == {"a": "success", "b": "skipped"}


def test_a_mistyped_address_does_not_show_its_password():
    for address in ("postgresql://u:p@hidden@127.0.0.1/db", "postgresql:/u:hidden@127.0.0.1", "password=hidden"):
        with pytest.raises(UserError, match="not a URL") as refusal:
            AirflowSource(address)
        assert "hidden" not in str(refusal.value)
    with pytest.raises(UserError, match=r"^--url has a login"):
        AirflowApi("admin:hidden@127.0.0.1", None, None, None)


def test_postgresql_refuses_a_write_to_the_source(postgres):
    with closing(AirflowSource(postgres.new_database())) as source, pytest.raises(UserError, match="read-only"):
        source.all(text("CREATE TABLE dag (id INT)"))


def test_a_source_that_is_not_airflows_is_refused(site, tmp_path):
    with closing(sqlite3.connect(tmp_path / "other.db")) as other:
        other.execute("CREATE TABLE dag (id)")
    (tmp_path / "notes.txt").write_text("This is no database. " * 10)
    for name, message in [("other.db", "no tables of Airflow's"), ("none.db", "no file"), ("notes.txt", "be read")]:
        done = site.cli("import-airflow", "--source", tmp_path / name, check=False)
        assert done.returncode == 1 and message in done.stderr


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_a_pickle_of_plain_data_is_read(protocol):
    shared = ["é" * 300, -1, 2**70, 1.5]
    value = {"a": shared, "b": shared, "c": (None, True, (), {"d": [False]}), "many": list(range(2000))}
    assert airflow_values.read(pickle.dumps(value, protocol)) == value


def test_airflows_tagged_values_keep_their_types_or_are_refused_by_name():
    def read(name, data):
        return airflow_values.read(json.dumps({"__classname__": name, "__version__": 1, "__data__": data}))

    assert read("builtins.tuple", [1]) == (1,)
    assert read("datetime.date", "2024-01-02") == date(2024, 1, 2)
    assert read("datetime.timedelta", 1.5) == timedelta(seconds=1.5)
    with pytest.raises(ValueError, match=r"a shop\.Order"):
        read("shop.Order", {})


def test_an_imported_password_hash_still_works():
    stored = f"pbkdf2:sha256:1000$salt${pbkdf2_hmac('sha256', b'horse', b'salt', 1000).hex()}"
    assert users.password_matches(stored, "horse") and not users.password_matches(stored, "mule")
