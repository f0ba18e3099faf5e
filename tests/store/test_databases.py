"""What could differ from one database to another, on each of them."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from cryptography.fernet import Fernet
from msgspec.structs import replace
from sqlalchemy import MetaData, inspect, make_url
from sqlalchemy.exc import OperationalError
from sqlalchemy.schema import CreateIndex, CreateTable

from tests.server import Server
from tests.site import PATIENCE, Site
from tradewind.model import values
from tradewind.model.errors import UserError
from tradewind.model.jobs import Outcome
from tradewind.model.notices import PoolsChanged
from tradewind.model.records import AssetUpdate, Pool, VariableRecord
from tradewind.model.spec import AssetRef, DagSpec
from tradewind.model.tickets import Update, Updates
from tradewind.scheduler.lease import DeposedError, Lease
from tradewind.service import runs as run_service
from tradewind.service import workers
from tradewind.service.snapshot import living_leader
from tradewind.store import (
    asset_history,
    assets,
    audit,
    browse,
    dags,
    overview,
    pools,
    runs,
    schema,
    secrets,
    tables,
    trends,
    views,
)
from tradewind.store import site as site_row
from tradewind.store.listing import Filter, Window

pytestmark = pytest.mark.xdist_group("databases")
on_servers = pytest.mark.parametrize("database", ["postgres", "mariadb"], indirect=True)

URL = "TRADEWIND__DATABASE__SQL_ALCHEMY_CONN"
KEY = Fernet.generate_key().decode()
NOW = datetime(2024, 1, 1, 12, 0, 0, 999_999, UTC)

GATED = """
def work(ti):
    note("started", ti.task_id)
    wait_for("go")
    note("going", ti.task_id)
    Variable.set(ti.task_id, "done")
    return ti.task_id

with DAG("d", schedule=None, default_args={"retries": 1, "retry_delay": 0}):
    py("a", work) >> py("b", work)
"""


@pytest.fixture(params=["sqlite", "postgres", "mariadb"])
def database(request):
    return None if request.param == "sqlite" else request.getfixturevalue(request.param)


@pytest.fixture
def site(site, database):
    url = database.new_database() if database else f"sqlite:///{site.home}/site.db"
    site.configure(database__sql_alchemy_conn=url, core__fernet_key=KEY)
    return site


@pytest.fixture
def other(site, tmp_path):
    """Another home, which has the same database, key and DAG files."""
    with Site(tmp_path / "other") as other:
        other.configure(database__sql_alchemy_conn=site.env[URL], core__fernet_key=KEY, core__dags_folder=site.dags)
        yield other


def put_dag(db, dag_id, **fields):
    dags.put(db, "file.py", DagSpec(dag_id=dag_id, **fields), "identity", "digest", NOW)


def gated(site):
    site.dag("d", GATED)
    scheduler = site.start()
    run = site.trigger("d")
    site.wait(lambda: site.notes("started"))
    return scheduler, run


def leads(site, scheduler):
    return site.wait(lambda: (leader := site.read(living_leader)) and leader.pid == scheduler.pid)


def assert_first_tries_succeed(site, run):
    assert site.finished(run).state == "success"
    assert [task.try_number for task in site.tasks(run).values()] == [1, 1]
    assert [site.read(secrets.get_variable, key).value for key in "ab"] == ["done", "done"]
    assert site.notes("started")[:1] == ["a"] and site.notes("started").count("a") == 1


def test_names_differ_by_case_accent_and_trailing_space_and_sort_by_code_point(site):
    names = ["E", "Z", "_", "e", "e ", "é", "😀" * 250, "😁" * 250]
    with site.store.write() as db:
        for slots, name in enumerate(names):
            pools.put(db, Pool(name, slots))
        pools.remove(db, "default_pool")
        assert [pool.name for pool in pools.every(db)] == names
        assert [pools.get(db, name).slots for name in names] == list(range(len(names)))


def test_long_text_and_control_characters_come_back_as_they_were(site):
    text = "a\0b\1\1\2%s\\" + "😀" * 70_000
    asset = AssetRef("name" * 400, "s3://" + "".join(chr(0x4E00 + n * 7 % 9973) for n in range(3000)))
    with site.store.write() as db:
        secrets.put_variable(db, VariableRecord("key", text, text))
        put_dag(db, "d", tags=("a\0b",))
        assets.publish(db, AssetUpdate(asset), NOW)
        assert secrets.get_variable(db, "key") == VariableRecord("key", text, text)
        assert secrets.get_variable(db, "k\0") is None
        assert overview.labels(db, None)[0] == ["a\0b"]
        assert [event.uri for event in assets.events_of(db, asset)] == [asset.uri]


def test_searches_find_the_same_dags(site):
    def found(name, test, value):
        return [dag.spec.dag_id for dag in browse.dags(db, [Filter(name, test, value)], Window(9))[0]]

    with site.store.write() as db:
        put_dag(db, "Sales", tags=("Daily",), details={"dag_display_name": "été\\a/b"})
        put_dag(db, "sales_2", tags=("daily",))
        assert found("dag_id", "pattern", "SAL%s") == ["Sales", "sales_2"]
        assert found("dag_id", "prefix_pattern", "sal") == ["sales_2"]
        assert found("dag_display_name", "prefix_pattern", "été") == ["Sales"]
        assert found("dag_display_name", "pattern", "\\a/b") == ["Sales"]
        assert found("names", "word", "S_") == ["sales_2"]
        assert found("tags", "in", ["daily"]) == ["sales_2"]
        assert found("names", "word", "\0") == []


def test_runs_keep_microseconds_and_sort_with_missing_values_first(site):
    def order(name):
        return [run.run_id for run in browse.runs(db, [], Window(9, order=(name,)))[0]]

    with site.store.write() as db:
        put_dag(db, "d")
        for step, (run_id, seconds) in enumerate({"long": 0.75, "unstarted": None, "short": 0.25}.items()):
            run = run_service.trigger(db, "d", run_id=run_id, logical_date=NOW + timedelta(microseconds=step))
            if seconds:
                run.start_date, run.end_date = NOW, NOW + timedelta(seconds=seconds)
                runs.change(db, run)
        assert runs.clashing(db, "d", "", NOW).logical_date == NOW
        assert order("duration") == order("-end_date")[::-1] == ["unstarted", "short", "long"]
        assert [each.run_id for each in overview.recent_runs(db, ["d"], 2)["d"]] == ["unstarted", "short"]
        assert trends.run_counts(db, "d", NOW, NOW + timedelta(days=1)) == [(NOW, "queued", 3)]
        assert browse.runs(db, [Filter("dag_version", "eq", 2**40)], Window(1)) == ([], 0)
        assert browse.runs(db, [Filter("dag_version", "in", ["1st", "9" * 30])], Window(1)) == ([], 0)
        assert browse.runs(db, [Filter("dag_version", "in", ["1"])], Window(1))[1] == 3


def test_every_list_can_be_sorted_by_each_of_its_columns(site):
    listings = [browse._DAGS, browse._RUNS, browse._INSTANCES, browse.XCOMS, browse.TAGS, browse.VERSIONS]
    with site.store.read() as db:
        for listing in [*listings, audit.EVENTS, asset_history.EVENTS, secrets.VARIABLE_KEYS]:
            for name in listing.columns:
                assert listing.page(db, [], Window(1, 1, (f"-{name}",))) == ([], 0)


def test_writers_take_turns_and_a_reader_keeps_its_view(site):
    def add_a_slot(_):
        with store.write() as db:
            pools.put(db, Pool("p", pools.get(db, "p").slots + 1))

    store = site.store
    site.do(pools.put, Pool("p", 0))
    with store.read() as before, ThreadPoolExecutor(4) as threads:
        assert pools.get(before, "p").slots == 0
        list(threads.map(add_a_slot, range(40)))
        assert pools.get(before, "p").slots == 0
    assert site.read(pools.get, "p").slots == 40


def test_a_write_rings_the_bell(site):
    async def listen():
        rings = asyncio.Queue()
        with store.bell.listening(lambda: rings.put_nowait(None)):
            if store.on_server:
                await rings.get()  # it is connected
            with store.write() as db:
                db.post(PoolsChanged())
            await rings.get()

    store = site.store
    store.run_folder.mkdir(parents=True)
    asyncio.run(asyncio.wait_for(listen(), PATIENCE))


def test_tasks_pass_odd_and_large_values_and_fail_with_odd_messages(site):
    site.dag(
        "d",
        """
        with DAG("d", schedule=None):
            @task(retries=2**40)
            def make(ti):
                ti.xcom_push("twice", 1)
                ti.xcom_push("twice", 2)
                return ["a\\0b", float("nan"), "😀" * 1_500_000]
            @task
            def show(value):
                return repr(value)[:20]
            @task
            def fail():
                raise ValueError("a\\0b")
            show.expand(value=make()) >> fail()
        """,
    )
    site.start()
    run = site.run("d")
    assert list(site.states(run).values()) == ["failed", *["success"] * 4]
    assert "ValueError" in site.tasks(run)["fail"].error
    assert site.xcom(run, "make", "twice") == 2
    first, second, third = site.xcom(run, "make")
    assert (first, repr(second), third) == ("a\0b", "nan", "😀" * 1_500_000)


@on_servers
def test_the_migrations_build_the_schema_beside_airflows_tables_and_a_reset_leaves_those(site):
    def layout():
        with store.read() as db:
            found = MetaData()
            found.reflect(db.connection, only=list(tables.metadata.tables))
            parts = [CreateIndex(index) for table in found.tables.values() for index in table.indexes]
            return {str(part.compile(db.connection)) for part in [*parts, *map(CreateTable, found.tables.values())]}

    store = site.store
    fresh = layout()
    with store.restructuring() as db:
        views.drop(db)
        tables.metadata.drop_all(db.connection)
        db.connection.exec_driver_sql("DROP TABLE tw_schema")
        db.connection.exec_driver_sql("CREATE TABLE alembic_version (version_num varchar(32))")
        db.connection.exec_driver_sql("INSERT INTO alembic_version VALUES ('theirs')")
        schema.run_migrations(db)
    assert layout() == fresh
    schema.reset(store)
    with store.read() as db:
        assert [name for name in inspect(db.connection).get_table_names() if name[:3] != "tw_"] == ["alembic_version"]
        assert db.connection.exec_driver_sql("SELECT * FROM alembic_version").all() == [("theirs",)]


@on_servers
def test_processes_that_start_together_create_the_tables_once(site):
    commands = [site.spawn("pools", "set", f"p{number}", 1, "") for number in range(3)]
    assert [command.wait(PATIENCE) for command in commands] == [0, 0, 0]
    assert [pool.name for pool in site.read(pools.every)] == ["default_pool", "p0", "p1", "p2"]


@pytest.mark.parametrize(
    ("database", "scheme"),
    [("postgres", "postgresql"), ("postgres", "postgres"), ("mariadb", "mysql"), ("mariadb", "mariadb+pymysql")],
    indirect=["database"],
)
def test_a_url_may_name_any_driver(site, scheme):
    site.env[URL] = make_url(site.env[URL]).set(drivername=scheme).render_as_string(hide_password=False)
    assert site.read(pools.get, "default_pool").slots == 128


@on_servers
def test_a_wrong_password_is_not_waited_for_or_shown(site):
    site.env[URL] = site.env[URL].replace(":secret@", ":hunter22@")
    said = site.cli("scheduler", check=False, timeout=PATIENCE).stderr
    assert "The database cannot be used" in said and "hunter22" not in said


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    ("url", "advice"),
    [
        ("mssql://127.0.0.1:1/x", "Use sqlite, postgresql, mysql or mariadb"),
        ("postgresql://me:p@127.0.0.1@127.0.0.1:1/x", "%40"),
        ("postgresql://127.0.0.1:1/x", "pip install '.[postgres]'"),
        ("mysql://127.0.0.1:1/x?ssl_mode=REQUIRED", "the option ssl_mode"),
    ],
)
def test_a_url_that_cannot_be_used_says_what_to_do(site, url, advice):
    site.write("psycopg.py", "raise ModuleNotFoundError(name='psycopg')")
    site.env |= {URL: url, "PYTHONPATH": str(site.dags)}
    assert advice in site.cli("db", "check", check=False).stderr


@pytest.mark.parametrize("database", ["mariadb"], indirect=True)
def test_a_value_that_the_server_would_hang_up_on_fails_only_its_task(site):
    site.dag("d", 'with DAG("d", schedule=None): py("a", lambda: Variable.set("big", "x" * 13_000_000))')
    site.start()
    run = site.run("d")
    assert run.state == "failed"
    assert "Raise max_allowed_packet" in site.log(run, "a")


def test_a_process_with_another_key_refuses_to_start(site, other):
    site.cli("db", "migrate")
    other.configure(core__fernet_key="")
    for command in ("scheduler", "webserver"):
        assert "another encryption key" in other.cli(command, check=False, timeout=PATIENCE).stderr
    other.cli("db", "accept-key", "-y")
    assert str(other.home / ".tradewind" / "fernet.key") in site.cli("scheduler", check=False, timeout=PATIENCE).stderr


@on_servers
def test_once_a_new_key_is_in_use_the_old_one_alone_is_refused(site, other):
    site.cli("variables", "set", "old", "1")
    other.configure(core__fernet_key=f"{Fernet.generate_key().decode()},{KEY}")
    assert other.cli("variables", "get", "old").stdout == "1\n"
    assert "another encryption key" in site.cli("variables", "set", "new", "2", check=False).stderr


@on_servers
def test_a_database_that_goes_away_is_waited_for_and_nothing_is_lost(site, other, database):
    first, run = gated(site)
    with Server(site) as server:
        assert server.get("/api/v1/pools").status_code == 200
        database.stop()
        try:
            late = other.start()
            site.signal("go")
            site.wait(lambda: site.notes("going") and "Cannot use the database" in site.output())
            other.wait(lambda: "Waiting for the database" in other.output())
            assert server.get("/api/v1/pools").status_code == 503
            assert server.get("/health").json()["metadatabase"]["status"] == "unhealthy"
        finally:
            database.start()
        assert_first_tries_succeed(site, run)
        assert server.get("/api/v1/pools").status_code == 200
    other.wait(lambda: "Standing by" in other.output())
    assert (site.read(living_leader).pid, late.poll()) == (first.pid, None)


@on_servers
def test_a_restart_between_two_transactions_goes_unnoticed(site, database):
    with site.store.read(), site.store.read(), site.store.read():
        pass  # which leaves three connections in the pool
    database.restart()
    site.do(pools.put, Pool("p", 1))
    assert site.read(pools.get, "p").slots == 1


@on_servers
def test_a_standby_in_another_home_adopts_the_running_tasks(site, other):
    first, run = gated(site)
    second = other.start()
    other.wait(lambda: "Standing by" in other.output())
    first.kill()
    leads(site, second)
    site.signal("go")
    other.signal("go")
    assert_first_tries_succeed(site, run)
    assert (site.notes("started"), other.notes("started")) == (["a"], ["b"])


@on_servers
def test_a_leader_that_freezes_with_the_lock_is_replaced_and_can_write_nothing(site, other):
    frozen = Lease(site.store)
    assert frozen.acquire()
    second = other.start()

    def beat():
        with frozen.transaction() as db:
            site_row.beat(db, datetime.now(UTC), idle=True)
        return "Standing by" in other.output()

    other.wait(beat)
    with pytest.raises(OperationalError), frozen.transaction() as db:
        pools.put(db, Pool("too_late", 1))
        leads(site, second)
    frozen.lose_track()
    with pytest.raises(DeposedError), frozen.transaction():
        pass
    frozen.release()
    assert site.read(pools.get, "too_late") is None
    assert site.read(living_leader).pid == second.pid


def test_a_name_that_is_too_long_is_the_error_of_its_own_dag(site):
    plain = 'with DAG("{}", schedule=None{}): py("a")'
    site.dag("/".join(["folder" * 40] * 3 + ["deep"]), plain.format("deep", ""))
    site.dag("role", plain.format("role", ', access_control={"r" * 251: {"can_read"}}'))
    site.dag("task", plain.format("task", "") + '.task_id = "t" * 251')
    site.dag(
        "d",
        """
        from airflow.timetables.base import DagRunInfo, DataInterval, Timetable
        class Wordy(Timetable):
            def infer_manual_data_interval(self, run_after):
                return DataInterval.exact(run_after)
            def next_dagrun_info(self, *, last_automated_data_interval, restriction):
                return DagRunInfo.exact(restriction.earliest)
            def generate_run_id(self, **_):
                return "r" * 251
        with DAG("wordy", schedule=Wordy(), start_date=START):
            py("a")
        with DAG("d", schedule=None):
            task(lambda: {"k" * 251: 1}, task_id="keys", multiple_outputs=True)()
            py("healthy")
        """,
    )
    site.start()
    run = site.run("d")
    assert site.states(run) == {"healthy": "success", "keys": "failed"}
    assert "an XCom key may have 250" in site.tasks(run)["keys"].error
    site.wait(lambda: "a run id from Wordy.generate_run_id may have 250" in site.output())
    errors = site.wait(lambda: len(site.errors()) == 3 and site.errors())
    assert "over 700 bytes" in errors["deep.py"].message
    assert "251 characters" in errors["role.py"].message and "251 characters" in errors["task.py"].message
    next(site.dags.rglob("deep.py")).unlink()
    site.wait(lambda: "deep.py" not in site.errors())
    assert "Cannot use the database" not in site.output()


@pytest.mark.parametrize("database", ["mariadb"], indirect=True)
def test_what_is_too_large_for_a_statement_is_the_error_of_its_own_dag(site):
    site.dag("huge", 'with DAG("huge", schedule=None, description="x" * 17_000_000): py("a")')
    site.dag(
        "d",
        """
        from airflow.triggers.temporal import DateTimeTrigger
        from airflow.utils import timezone
        class Heavy(BaseOperator):
            def execute(self, context):
                trigger = DateTimeTrigger(timezone.utcnow())
                self.defer(trigger=trigger, method_name="execute", kwargs={"x": "x" * 17_000_000})
        with DAG("d", schedule=None):
            Heavy(task_id="heavy")
            py("healthy")
        """,
    )
    site.start()
    run = site.run("d")
    assert site.states(run) == {"healthy": "success", "heavy": "failed"}
    assert "max_allowed_packet" in site.tasks(run)["heavy"].error
    assert "max_allowed_packet" in site.wait(site.errors)["huge.py"].message
    with pytest.raises(UserError, match="The run's conf takes"):
        site.trigger("d", conf=values.encode({"x": "😀" * 900_000}))
    assert "Cannot use the database" not in site.output()


@pytest.mark.parametrize("database", ["mariadb"], indirect=True)
def test_a_workers_result_that_is_too_large_to_store_fails_its_try(site, redis):
    site.configure(core__executor="CeleryExecutor", celery__broker_url=redis.url, operators__default_queue="unserved")
    site.configure(core__execution_api_server_url="http://127.0.0.1:1")
    site.dag("d", 'with DAG("d", schedule=None): py("a")')
    site.start()
    run = site.trigger("d")
    token = workers.token_for(site.store, site.wait(lambda: (task := site.tasks(run).get("a")) and task.launch))
    for update in (Update(token, claim=True), Update(token, result=Outcome("success", rendered="x" * 14_000_000))):
        workers.exchange(site.store, Updates("worker", [update]))
    assert site.finished(run).state == "failed"
    assert "max_allowed_packet" in site.tasks(run)["a"].error


@on_servers
def test_a_scheduler_on_a_copy_of_a_database_leaves_the_originals_supervisor_alone(site, other, database):
    other.configure(database__sql_alchemy_conn=database.new_database())
    original, copy = Lease(site.store), Lease(other.store)
    assert original.acquire()
    other.do(site_row.set_leader, replace(site.read(living_leader), guest=True), NOW)  # a guest gives way at once
    assert copy.acquire()
    assert copy.folder == other.store.run_folder
    original.release()
    copy.release()
