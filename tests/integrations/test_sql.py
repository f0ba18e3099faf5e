import signal
import sqlite3
import sys
import threading
from datetime import datetime
from decimal import Decimal

import pandas
import pendulum
import pytest
import sqlalchemy

from tradewind.integrations.sql import checks
from tradewind.integrations.sql.mysql import MySqlHook, MySqlOperator
from tradewind.integrations.sql.operators import GenericTransfer, SQLExecuteQueryOperator, SqlSensor, database_hook
from tradewind.integrations.sql.postgres import PostgresHook, PostgresOperator
from tradewind.integrations.sql.sqlite import SqliteHook, SqliteOperator
from tradewind.model.errors import UserError
from tradewind.sdk.connection import InvalidConnection
from tradewind.sdk.exceptions import AirflowException, AirflowFailException

pytestmark = [pytest.mark.xdist_group("sql"), pytest.mark.usefixtures("connect")]

TEAS = [(1, "Assam", 10), (2, "O'Long; -- 100%", 30), (3, "Sencha é", None)]


@pytest.fixture
def database(request, connect):
    """Makes a connection to a new database that has the table `teas`, and gives its hook."""

    def make(kind):
        uri = "sqlite://teas.db"
        if kind != "sqlite":
            server = request.getfixturevalue({"mysql": "mariadb"}.get(kind, kind))
            uri = f"{kind}://{server.new_database().partition('://')[2]}"
        hook = database_hook(connect(kind, uri))
        hook.run("CREATE TABLE teas (id INTEGER PRIMARY KEY, name TEXT, price INTEGER)")
        hook.insert_rows("teas", TEAS)
        return hook

    return make


@pytest.fixture(params=["sqlite", "postgres", "mysql"])
def hook(request, database):
    return database(request.param)


def teas(hook):
    return hook.get_records("SELECT * FROM teas ORDER BY id")


def execute(kind, hook, **arguments):
    return kind(task_id="task", conn_id=hook.get_conn_id(), **arguments).execute({})


def test_values_stay_values_in_rows_and_in_parameters(hook):
    assert teas(hook) == TEAS
    assert hook.get_first(f"SELECT id FROM teas WHERE name = {hook.placeholder}", [TEAS[1][1]]) == (2,)
    assert hook.get_first("SELECT id FROM teas WHERE name LIKE 'Z%'", {}) is None
    assert hook.test_connection()[0]


@pytest.mark.parametrize(("autocommit", "left"), [(False, TEAS), (True, [])])
def test_a_failed_statement_undoes_those_before_it_unless_autocommit_is_set(hook, autocommit, left):
    with pytest.raises(Exception, match="nowhere"):
        hook.run(["DELETE FROM teas", "DELETE FROM nowhere"], autocommit=autocommit)
    assert teas(hook) == left


@pytest.mark.parametrize("kind", ["postgres", "mysql"])
def test_an_error_late_in_a_script_fails_all_of_it(database, kind):
    hook = database(kind)
    with pytest.raises(Exception, match="nowhere"):
        hook.run("DELETE FROM teas; DELETE FROM nowhere;")
    assert teas(hook) == TEAS


def test_the_operator_returns_the_last_result_or_all_of_them(hook):
    script = "SELECT 'a;b'; -- a comment;\nSELECT 2;"
    assert execute(SQLExecuteQueryOperator, hook, sql=script, split_statements=True) == [(2,)]
    every = execute(SQLExecuteQueryOperator, hook, sql=script, split_statements=True, return_last=False)
    assert every == [[("a;b",)], [(2,)]]
    assert execute(SQLExecuteQueryOperator, hook, sql=["DELETE FROM teas", "SELECT * FROM teas"]) == [None, []]
    with pytest.raises(ValueError, match="sql is empty"):
        execute(SQLExecuteQueryOperator, hook, sql="-- nothing", split_statements=True)


def test_replace_updates_a_row_with_the_same_key(hook):
    rows = [{"Name": "Ceylon", "price": 5, "id": 1}, (4, "Mate", 6)]
    hook.insert_rows("teas", rows, ["id", "Name", "price"], replace=True)
    assert teas(hook) == [(1, "Ceylon", 5), *TEAS[1:], (4, "Mate", 6)]


@pytest.mark.parametrize(("commit_every", "count"), [(0, 3), (1, 4)])
def test_commit_every_decides_what_a_failed_insert_leaves(hook, commit_every, count):
    with pytest.raises(Exception, match=r"(?i)unique|duplicate"):
        hook.insert_rows("teas", iter([(4, "Mate", 6), TEAS[0]]), commit_every=commit_every)
    assert len(teas(hook)) == count


def test_a_column_may_have_a_reserved_name_and_take_a_context_date(hook):
    order = hook.quote + "order" + hook.quote
    hook.run(f"CREATE TABLE sales ({order} TIMESTAMP)")
    hook.insert_rows("sales", [[pendulum.naive(2024, 3, 5, 6)]], ["order"])
    assert hook.get_first("SELECT * FROM sales")[0] in (datetime(2024, 3, 5, 6), "2024-03-05T06:00:00")


def test_pandas_and_sqlalchemy_see_the_same_rows(hook):
    frame = hook.get_pandas_df("SELECT id FROM teas ORDER BY id")
    hook.insert_rows("teas", (frame + 10).to_numpy(), ["id"])
    assert [len(part) for part in hook.get_pandas_df_by_chunks("SELECT * FROM teas", chunksize=4)] == [4, 2]
    engine = hook.get_sqlalchemy_engine({"poolclass": sqlalchemy.NullPool})
    with engine.connect() as db:
        assert db.scalars(sqlalchemy.text("SELECT id FROM teas ORDER BY id")).all() == [1, 2, 3, 11, 12, 13]


def test_checks_pass_on_good_data_and_name_what_is_wrong_with_bad(hook):
    total, table = "SELECT SUM(price) FROM teas", {"table": "teas"}
    positive = {"checks": {"paid": {"check_statement": "price > 0"}, "some": {"check_statement": "COUNT(*) > 1"}}}
    prices = {"price": {"null_check": {"equal_to": 1}, "max": {"leq_to": 28, "tolerance": 0.1}}}
    cases = [
        (checks.SQLCheckOperator, {"sql": total}, {"sql": "SELECT 1, 0"}, "not every value"),
        (checks.SQLCheckOperator, {"sql": total}, {"sql": "SELECT 1 FROM teas WHERE id = 9"}, "no rows"),
        (checks.SQLValueCheckOperator, {"sql": total, "pass_value": "42", "tolerance": 0.1}, {"tolerance": 0}, "'42'"),
        (
            checks.SQLThresholdCheckOperator,
            {"sql": total, "min_threshold": "SELECT 40", "max_threshold": 50},
            {"min_threshold": 41},
            "40 is not between 41",
        ),
        (
            checks.SQLColumnCheckOperator,
            table | {"column_mapping": prices},
            {"partition_clause": "id = 1 OR id = 2"},
            "null_check of price is 0",
        ),
        (
            checks.SQLTableCheckOperator,
            table | positive | {"partition_clause": "id < 3"},
            {"partition_clause": None},
            r"failed: paid \(price > 0\) does not hold\.$",
        ),
    ]
    for kind, good, change, complaint in cases:
        execute(kind, hook, **good)
        with pytest.raises(AirflowFailException, match=complaint):
            execute(kind, hook, **good | change, retry_on_failure=False)


def test_a_misspelt_condition_is_refused_rather_than_passed():
    with pytest.raises(TypeError, match="Did you mean 'less_than'"):
        checks.SQLColumnCheckOperator(task_id="a", table="teas", column_mapping={"id": {"max": {"less_then": 1}}})


def test_the_sensor_judges_the_first_value(database):
    database("sqlite")

    def poke(tea, **arguments):
        sql = "SELECT price FROM teas WHERE id = ?"
        return SqlSensor(task_id="wait", conn_id="sqlite", sql=sql, parameters=[tea], **arguments).poke({})

    assert [poke(1), poke(3), poke(9), poke(1, success=lambda price: price > 10)] == [True, False, False, False]
    with pytest.raises(AirflowException, match="failure condition"):
        poke(2, failure=lambda price: price > 10)
    with pytest.raises(AirflowException, match="fail_on_empty"):
        poke(9, fail_on_empty=True)


def test_rows_are_transferred_between_databases_a_page_at_a_time(database):
    source, destination = database("mysql"), database("postgres")
    source.run("UPDATE teas SET price = 7")
    GenericTransfer(
        task_id="copy",
        source_conn_id="mysql",
        destination_conn_id="postgres",
        sql="SELECT * FROM teas ORDER BY id;",
        destination_table="teas",
        preoperator="TRUNCATE teas",
        page_size=2,
    ).execute({})
    assert teas(destination) == [(number, name, 7) for number, name, _ in TEAS]


def test_postgres_copies_out_and_in_and_misses_no_file(database, tmp_path):
    hook, file = database("postgres"), tmp_path / "teas.csv"
    with pytest.raises(Exception, match="No such file"):
        hook.copy_expert("COPY teas FROM STDIN CSV", file)
    file.write_text("older and longer\n" * 100)
    hook.copy_expert("COPY teas TO STDOUT CSV", file)
    file.write_text(file.read_text(), encoding="utf-8-sig", newline="\r\n")  # as a spreadsheet saves it
    hook.run("TRUNCATE teas")
    hook.copy_expert("COPY teas FROM STDIN CSV", file)
    assert teas(hook) == TEAS
    hook.run("TRUNCATE teas")
    hook.bulk_dump("teas", file)
    assert file.read_text() == ""


def test_postgres_takes_its_extras_and_runtime_parameters(database, connect):
    connect("postgres", database("postgres").get_uri() + "?cursor=realdictcursor&application_name=shop")
    assert PostgresHook("postgres").get_first("SHOW application_name") == {"application_name": "shop"}
    task = PostgresOperator(
        task_id="a", postgres_conn_id="postgres", sql="SHOW search_path", runtime_parameters={"search_path": "a, b"}
    )
    assert task.execute({}) == [{"search_path": "a, b"}]
    assert PostgresHook("postgres", schema="postgres").get_first("SELECT current_database() AS db")["db"] == "postgres"


def test_mysql_loads_a_file_only_when_allowed_and_never_drops_required_tls(database, connect, tmp_path):
    hook, file = database("mysql"), tmp_path / "it's.tsv"
    file.write_text("4\tMate\t6\n")
    with pytest.raises(ValueError, match="local_infile=True"):
        hook.bulk_load("teas", file)
    MySqlHook("mysql", local_infile=True).bulk_load("teas", file)
    assert MySqlOperator(task_id="a", mysql_conn_id="mysql", sql="SELECT MAX(id) FROM teas").execute({}) == [(4,)]
    connect("mysql", hook.connection.get_uri() + "?ssl_mode=REQUIRED")
    try:
        assert MySqlHook("mysql").get_first("SHOW STATUS LIKE 'Ssl_cipher'")[1]
    except sys.modules["pymysql"].OperationalError as error:  # older servers make no certificate of their own
        assert "SSL is required" in str(error)


def test_a_sqlite_file_is_named_by_database_or_by_a_connection(connect, tmp_path):
    SqliteOperator(task_id="a", database="my db?", sql="CREATE TABLE t (n)").execute({})
    connect("reader", conn_type="sqlite", host=str(tmp_path / "my db?"), extra={"mode": "ro"})
    with pytest.raises(sqlite3.OperationalError, match="readonly"):
        SqliteHook("reader").run("INSERT INTO t VALUES (1)")
    with pytest.raises(ValueError, match="Remove one"):
        SqliteHook("reader", database="other").get_conn()
    with pytest.raises(ValueError, match="names no SQLite file"):
        SqliteHook(connect("empty", conn_type="sqlite")).get_conn()


def test_a_missing_driver_is_reported_with_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "pymysql", None)
    with pytest.raises(UserError, match=r"pip install '\.\[mysql\]'"):
        MySqlHook().get_conn()


def test_a_dag_queries_waits_checks_and_branches_with_its_drivers_preloaded(site, postgres, mariadb):
    site.env["AIRFLOW_CONN_PG"] = "postgres://" + postgres.new_database().partition("://")[2]
    site.env["AIRFLOW_CONN_MY"] = "mysql://" + mariadb.new_database().partition("://")[2]
    site.write("fill.sql", "INSERT INTO days VALUES ('{{ ds }}', 12), ('{{ macros.ds_add(ds, -7) }}', 10);")
    site.dag(
        "shop",
        """
        from airflow.operators.check_operator import IntervalCheckOperator
        from airflow.operators.mysql_operator import MySqlOperator
        from airflow.operators.postgres_operator import PostgresOperator
        from airflow.providers.common.sql.operators.sql import BranchSQLOperator
        from airflow.sensors.sql import SqlSensor

        with DAG("shop", schedule=None, default_args={"conn_id": "pg"}):
            create = PostgresOperator(task_id="create", sql=["CREATE TABLE days (ds DATE, n INT)", "fill.sql"])
            wait = SqlSensor(task_id="wait", sql="SELECT COUNT(*) FROM days", deferrable=True)
            branch = BranchSQLOperator(
                task_id="branch", sql="SELECT 'no'", follow_task_ids_if_true="yes", follow_task_ids_if_false="no"
            )
            create >> wait >> branch >> [py("yes"), py("no", lambda: "psycopg2" in sys.modules)]
            for name, limit in {"loose": 1.3, "tight": 1.1}.items():
                create >> IntervalCheckOperator(task_id=name, table="days", metrics_thresholds={"SUM(n)": limit})
            MySqlOperator(task_id="mysql", mysql_conn_id="my", sql="SELECT %s, 1.50", parameters=["{{ dag.dag_id }}"])
        """,
    )
    site.start()
    run = site.run("shop")
    unusual = {name: state for name, state in site.states(run).items() if state != "success"}
    assert unusual == {"yes": "skipped", "tight": "failed"}
    assert "SUM(n) went from 10 to 12" in site.log(run, "tight")
    assert site.xcom(run, "mysql") == [["shop", Decimal("1.50")]]
    assert site.xcom(run, "no") is True


@pytest.mark.parametrize(
    ("kind", "sql", "activity"),
    [
        ("postgres", "SELECT pg_sleep(41)", "query FROM pg_stat_activity WHERE state = 'active'"),
        ("mysql", "SELECT SLEEP(41)", "info FROM information_schema.processlist"),
    ],
)
def test_stopping_a_task_cancels_its_statement_on_the_server(database, kind, sql, activity):
    hook = database(kind)

    def running():
        return (sql,) in database_hook(kind).get_records(f"SELECT {activity}")

    def stop(watcher):
        while (sql,) not in watcher.get_records(f"SELECT {activity}"):
            pass
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    threading.Thread(target=stop, args=[type(hook)(connection=hook.connection)], daemon=True).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            hook.run([sql, "DELETE FROM teas"], autocommit=True)
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert not running()
    assert teas(hook) == TEAS


def test_names_of_tables_and_columns_stay_names(hook):
    with pytest.raises(ValueError, match="not the name of a table"):
        hook.insert_rows("teas (id) VALUES (8) -- ", [(9,)])
    with pytest.raises(Exception, match=r"(?i)column"):
        hook.insert_rows("teas", [(9, 1)], [f"{hook.quote}id{hook.quote}, price"])
    assert teas(hook) == TEAS


def test_missing_values_of_pandas_are_null(hook):
    hook.insert_rows("teas (id, name)", [(4, pandas.NA), (5, pandas.NaT)])
    assert teas(hook)[3:] == [(4, None, None), (5, None, None)]


@pytest.mark.parametrize(("kind", "sql"), [("postgres", "SELECT 5 # 3\n;"), ("mysql", "SELECT 5 /*! + 1 */;")])
def test_splitting_keeps_what_only_looks_like_a_comment(database, kind, sql):
    assert execute(SQLExecuteQueryOperator, database(kind), sql=f"{sql}\n-- end", split_statements=True) == [(6,)]


def test_a_transfer_from_a_failing_source_leaves_the_destination(database):
    hook, ends = database("sqlite"), {"source_conn_id": "sqlite", "destination_conn_id": "sqlite"}
    task = GenericTransfer(
        task_id="a", sql="SELECT x", destination_table="teas", preoperator="DELETE FROM teas", **ends
    )
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        task.execute({})
    assert teas(hook) == TEAS


@pytest.mark.parametrize("kind", [PostgresHook, MySqlHook])
def test_a_mistyped_extra_does_not_turn_tls_off(connect, kind):
    with pytest.raises(InvalidConnection, match="JSON"):
        kind(connect("db", host="127.0.0.1", port=1, extra="{'sslmode': 'require'}")).get_uri()


def test_dicts_whose_keys_differ_in_order_fill_the_same_columns(database):
    hook = database("sqlite")
    hook.insert_rows("teas", [{"id": 4, "name": "a", "price": 6}, {"price": 7, "name": "b", "id": 5}], commit_every=1)
    assert teas(hook)[3:] == [(4, "a", 6), (5, "b", 7)]
