"""Backups, cleaning, keys and views."""

import os
import shlex
import sqlite3
import subprocess
import sys
from collections import Counter
from datetime import UTC, datetime, timedelta
from threading import Event

import pytest
from cryptography.fernet import Fernet
from sqlalchemy import select
from sqlalchemy.exc import DBAPIError

from tests.executors.clusters import Redis
from tests.service.conftest import History
from tests.services.database import require
from tests.site import PATIENCE
from tradewind.model import naming
from tradewind.model.errors import UserError
from tradewind.model.records import AssetUpdate, VariableRecord
from tradewind.model.schedules import Interval
from tradewind.model.spec import AssetCondition, AssetRef, TaskSpec
from tradewind.model.states import RunState, RunType
from tradewind.service import audit, backups, metrics, periodic, retention, rotation
from tradewind.service.alerts import causes
from tradewind.store import alerts, assets, dags, runs, secrets, tables

pytestmark = pytest.mark.xdist_group("databases")

TASK = TaskSpec(task_id="t", operator="X")
OLD, NEW = Fernet.generate_key().decode(), Fernet.generate_key().decode()
DAILY = """
def work(ds):
    note("ran", ds)
    assert ds != "2024-01-04"

with DAG("d", schedule="@daily", start_date=START, end_date=datetime(2024, 1, {last}), max_active_runs=1):
    py("t", work, depends_on_past=True)
"""
DEFERRING = """
from airflow.sensors.filesystem import FileSensor
with DAG("d", schedule=None):
    FileSensor(task_id="t", filepath=str(NOTES / "go"), deferrable=True, poke_interval=0.1) >> py(
        "read", lambda: Variable.get("v")
    )
"""


@pytest.fixture(params=["sqlite", "postgres", "mariadb"])
def anywhere(request, site):
    on_server = request.param != "sqlite"
    url = request.getfixturevalue(request.param).new_database() if on_server else f"sqlite:///{site.home}/site.db"
    site.configure(database__sql_alchemy_conn=url, alerts__urls="json://127.0.0.1:1")
    return site


def day(number):
    return datetime(2024, 1, number, tzinfo=UTC)


def old_runs(db, dag_id, days, *, reached=28, **spec):
    """Scheduled runs that succeeded on their day."""
    history, made = History(db), {}
    history.dag(TASK, dag_id=dag_id, **spec)
    dags.set_last(db, dag_id, Interval(day(reached), day(reached + 1)))
    for number in days:
        run = made[number] = history.finish(history.run(dag_id, number))
        run.run_type, run.start_date, run.end_date = RunType.SCHEDULED, day(number), day(number) + timedelta(seconds=90)
        runs.change(db, run)
    return made


def days(site, dag_id):
    return [run.date.day for run in site.runs(dag_id)]


def test_cleaning_keeps_every_run_that_decides_anything(anywhere, monkeypatch):
    site, asset = anywhere, AssetRef("a", "a")
    monkeypatch.setattr(retention, "_PAGE", 3)
    monkeypatch.setattr(retention, "_ROWS", 2)
    monkeypatch.setattr(retention, "_PAUSE", 0)
    with site.store.write() as db:
        old_runs(db, "plain", range(1, 9))
        old_runs(db, "ahead", range(1, 6), reached=3)
        cleared, mixed, source = (old_runs(db, name, range(1, 7)) for name in ("cleared", "mixed", "source"))
        cleared[3].state, mixed[6].run_type = RunState.QUEUED, RunType.MANUAL
        mixed[4].state = mixed[5].state = mixed[6].state = RunState.FAILED
        refilled = old_runs(db, "refilled", range(1, 9))
        asked = {"from_date": day(3), "to_date": day(5), "backwards": False, "reprocess": "none", "paused": False}
        added = db.execute(tables.backfill.insert().values(dag_id="refilled", created_at=day(9), **asked))
        refilled[5].state, refilled[5].backfill = RunState.QUEUED, added.inserted_primary_key[0]
        runs.save(db, [*cleared.values(), *mixed.values(), refilled[5]])
        for _ in range(2):
            assets.publish(db, AssetUpdate(AssetRef("b", "b")), day(1))
        History(db).dag(dag_id="consumer", assets=AssetCondition("all", (asset,)), paused_at_creation=False)
        assets.publish(db, AssetUpdate(asset), day(1), (source[1], History(db).set(source[1], "t", "success")))
        assets.publish(db, AssetUpdate(asset), day(2))
        audit.record(db, "someone", "old")
        db.execute(tables.audit.update().values(when=day(1)))
        audit.record(db, "someone", "recent")
    planned = sum(retention.clean(site.store, day(20), dry_run=True), Counter())
    assert len(days(site, "plain")) == 8
    assert sum(retention.clean(site.store, day(20)), Counter()) == planned
    assert planned == {"run": 22, "asset event": 1, "audit event": 1}
    assert site.read(lambda db: db.execute(select(tables.audit.c.event)).scalars().all()) == ["recent"]
    assert days(site, "refilled") == [2, 3, 4, 5, 8]
    assert {name: days(site, name) for name in ("plain", "ahead", "cleared", "mixed", "source")} == {
        "plain": [8],
        "ahead": [3, 4, 5],
        "cleared": [2, 3, 6],
        "mixed": [3, 5, 6],
        "source": [1, 6],
    }


def test_a_run_that_is_cleared_during_a_clean_stays(site, monkeypatch):
    monkeypatch.setattr(retention, "_PAGE", 2)
    made = site.do(old_runs, "d", range(1, 7))
    batches = retention.clean(site.store, day(20))
    assert next(batches) == {"run": 1}
    made[3].state = RunState.QUEUED
    site.do(runs.change, made[3])
    list(batches)
    assert days(site, "d") == [2, 3, 6]


def test_cleaning_a_running_site_repeats_nothing_and_depends_on_past_holds(site):
    site.dag("d", DAILY.format(last=4))
    scheduler = site.start()
    site.wait(lambda: [run.state for run in site.runs("d")][3:] == ["failed"])
    first, now = site.runs("d")[0], datetime.now(UTC).isoformat()
    assert "Nothing was changed" in site.cli("db", "clean", "--before", now, input="n\n", check=False).stderr
    assert site.cli("db", "clean", "--before", now, "--dag-ids", "d", "-y").stdout == "Deleted 2 runs.\n"
    assert not (site.store.settings.log_folder / naming.log_folder(first.pk)).exists()
    site.stop(scheduler)
    site.dag("d", DAILY.format(last=5))
    site.start()
    site.wait(lambda: site.runs("d")[-1].date == day(5) and site.runs("d")[-1].state == "running")
    assert "depends_on_past" in site.cli("tasks", "failed-deps", "d", "t", "2024-01-05").stdout
    assert site.notes("ran") == [f"2024-01-0{number}" for number in range(1, 5)]


def test_cleaning_logs_alone_keeps_the_runs(site):
    for run in site.do(old_runs, "d", [1, 2, 9]).values():
        (folder := site.store.settings.log_folder / naming.log_folder(run.pk)).mkdir(parents=True)
        os.utime(folder, (0, 0))
    assert site.cli("db", "clean", "--before", "2024-01-05", "--logs-only", "-y").stdout == "Deleted 2 log folders.\n"
    assert (days(site, "d"), list(retention.log_folders(site.store.settings))) == ([1, 2, 9], [run.pk])


def test_retention_is_the_schedulers_job_once_it_is_set(site):
    site.configure(retention__history_days=30, retention__log_days=7)
    made = site.do(old_runs, "d", range(1, 4))
    recent = site.do(lambda db: History(db).finish(History(db).run("d", 9)))
    for run in (*made.values(), recent):
        (folder := site.store.settings.log_folder / naming.log_folder(run.pk)).mkdir(parents=True)
        os.utime(folder, (0, 0))
    site.start()
    site.wait(lambda: "[retention]" in site.output())
    assert days(site, "d") == [3, 9]
    assert list(retention.log_folders(site.store.settings)) == [recent.pk]


def test_a_duty_that_was_not_this_processs_is_done_as_soon_as_it_is(monkeypatch):
    monkeypatch.setattr(periodic, "_SOON", 0.01)
    done = Event()
    with periodic.repeating("clean", 3600, done.set, when=iter([False, False, True]).__next__):
        assert done.wait(PATIENCE)


def test_a_backup_of_a_running_site_restores_to_one_that_carries_on(site, tmp_path):
    site.dag("d", 'with DAG("d", schedule=None):\n    py("t", lambda run_id: print(run_id) or Variable.get("v"))')
    site.do(secrets.put_variable, VariableRecord("v", "kept"))
    scheduler = site.start()
    site.run("d", run_id="before")
    file = site.cli("db", "backup", tmp_path).stdout.strip()
    assert os.stat(file).st_mode & 0o777 == 0o600  # noqa: PTH116
    site.run("d", run_id="forgotten")
    site.do(secrets.remove_variable, "v")
    assert "A scheduler is running" in site.cli("db", "restore", file, "-y", check=False).stderr
    site.stop(scheduler)
    site.store.close()
    for part in site.store.folder.glob("tradewind.db*"):
        if part.is_file():
            part.unlink()
    assert "since the backup: d\n" in site.cli("db", "restore", file, "-y").stdout
    site.do(dags.set_paused, "d", False)
    site.start()
    run = site.run("d", run_id="after")
    assert [each.run_id for each in site.runs("d")] == ["before", "after"]
    assert site.xcom(run, "t") == "kept"
    assert "forgotten" not in site.log(run, "t")


def test_a_restore_that_would_lose_something_is_refused(site, tmp_path):
    good, cut = tmp_path / "good.db", tmp_path / "cut.db"
    backups.back_up(site.store, good)
    with pytest.raises(UserError, match="exists already"):
        backups.back_up(site.store, good)
    cut.write_bytes(good.read_bytes()[:20000])
    with pytest.raises(UserError, match="not a whole backup"):
        backups.restore(site.store, cut, pause=True)
    site.cli("rotate-fernet-key")
    with pytest.raises(UserError, match="another encryption key"):
        backups.restore(site.store, good, pause=True)
    with sqlite3.connect(site.store.engine.url.database) as shared:
        shared.execute("CREATE TABLE dag_run (id)")
    with pytest.raises(UserError, match="such as dag_run"):
        backups.restore(site.store, good, pause=True)


def test_a_restore_replaces_a_database_that_is_open(site, tmp_path):
    site.do(old_runs, "d", [1], paused_at_creation=False)
    backups.back_up(site.store, tmp_path / "copy.db")
    forgotten = site.do(old_runs, "d", [2])[2]
    site.cli("db", "restore", tmp_path / "copy.db", "--no-pause", "-y")
    assert days(site, "d") == [1]
    assert not site.read(dags.get, "d").paused
    assert site.do(old_runs, "d", [3])[3].pk > forgotten.pk


@pytest.mark.parametrize("anywhere", ["postgres", "mariadb"], indirect=True)
def test_on_a_server_the_commands_that_it_names_back_up_and_restore(anywhere, tmp_path):
    site, file = anywhere, tmp_path / "a dump"

    def follow(operation):
        with pytest.raises(UserError, match="its own tool") as pointer:
            operation(site.store, file)
        command = str(pointer.value).splitlines()[1].replace("--password", "--password=secret")
        require(shlex.split(command)[0])
        subprocess.run(command, shell=True, check=True, env={**os.environ, "PGPASSWORD": "secret"})

    def sql(statement):
        with site.store.locked() as db:
            return db.connection.exec_driver_sql(statement)

    sql("CREATE TABLE theirs (id INTEGER)")
    site.do(old_runs, "d", [1], paused_at_creation=False)
    follow(backups.back_up)
    forgotten = site.do(old_runs, "d", [2])[2]
    (site.store.settings.log_folder / naming.log_folder(forgotten.pk)).mkdir(parents=True)
    sql("INSERT INTO theirs VALUES (1)")
    follow(backups.check_restorable)
    assert "since the backup: d\n" in site.cli("db", "restore", "--already-loaded").stdout
    assert days(site, "d") == [1]
    assert site.do(old_runs, "d", [3])[3].pk > forgotten.pk
    assert (sql("SELECT * FROM theirs").rowcount, sql("SELECT * FROM tw_view_runs").rowcount) == (1, 2)


def test_views_can_be_read_and_not_written_and_monitoring_reads_every_database(anywhere):
    site = anywhere
    with site.store.write() as db:
        made = old_runs(db, "d", range(1, 5), paused_at_creation=False)
        made[3].state, made[4].state = RunState.SUCCESS, RunState.RUNNING
        runs.save(db, made.values())
    with site.store.read() as db:
        query = db.connection.exec_driver_sql
        durations = query("SELECT duration FROM tw_view_runs WHERE state = 'success'").scalars()
        assert [round(each) for each in durations] == [90] * 3
        assert set(query("SELECT dag_id, task_id, state, try_number FROM tw_view_tasks")) == {("d", "t", "success", 1)}
        sample = metrics.collect(db, None).get_sample_value
        assert sample("tradewind_last_run_duration_seconds", {"dag_id": "d", "state": "success"}) == 90
    for view in ("tw_view_runs", "tw_view_tasks"):
        with pytest.raises(DBAPIError, match=r"view|updatable"), site.store.locked() as db:
            db.connection.exec_driver_sql(f"UPDATE {view} SET state = 'failed'")
    causes.look_at_dags(site.store)
    assert list(site.read(alerts.standing, ["slow"]).values()) == [False]
    site.cli("db", "reset", "-y")


@pytest.mark.parametrize("generated", [True, False])
def test_after_a_rotation_nothing_needs_the_old_key(site, generated):
    site.configure(core__fernet_key="" if generated else OLD)
    site.dag("d", DEFERRING)
    site.do(secrets.put_variable, VariableRecord("v", "kept", "why"))
    scheduler, run = site.start(), site.trigger("d")
    site.wait(lambda: site.states(run)["t"] == "deferred")
    key_file = site.store.folder / "fernet.key"
    old = key_file.read_text() if generated else OLD
    site.configure(core__fernet_key="" if generated else f"{NEW},{OLD}")
    assert "scheduler" in site.cli("rotate-fernet-key", check=False).stderr
    site.stop(scheduler)
    assert "1 Variable, 4 Connections, 1 trigger" in site.cli("rotate-fernet-key").stdout
    site.configure(core__fernet_key="" if generated else NEW)
    if generated:
        assert old not in key_file.read_text()
        assert site.read(secrets.get_variable, "v") == VariableRecord("v", "kept", "why"), "A running server follows."
    site.start()
    site.signal("go")
    assert site.finished(run).state == "success"
    assert site.xcom(run, "read") == "kept"


def test_a_remote_task_outlasts_a_rotation(postgres, request, tmp_path):
    with Redis(tmp_path, request) as cluster:
        site = cluster.site
        site.configure(core__fernet_key=OLD, database__sql_alchemy_conn=postgres.new_database())
        site.do(secrets.put_variable, VariableRecord("v", "kept"))
        run = cluster.start().trigger("""py("t", lambda: note("ran") or wait_for("go") or Variable.get("v"))""")
        site.wait(lambda: cluster.notes("ran"))
        cluster.server.kill()
        cluster.restart_scheduler(core__fernet_key=f"{NEW},{OLD}")
        cluster.start_server()
        site.wait(lambda: site.output().count("Scheduling") == 2)
        site.cli("rotate-fernet-key")
        cluster.signal("go")
        cluster.succeeds(run)
        assert (site.xcom(run, "t"), len(cluster.notes("ran"))) == ("kept", 1)


def test_a_configured_key_is_rotated_under_a_running_scheduler(site):
    site.configure(core__fernet_key=OLD)
    site.do(secrets.put_variable, VariableRecord("v", "kept"))
    site.configure(core__fernet_key=f"{NEW},{OLD}")
    site.dag("d", DEFERRING)
    site.start()
    run = site.trigger("d")
    site.wait(lambda: site.states(run)["t"] == "deferred")
    site.cli("rotate-fernet-key")
    site.signal("go")
    assert site.xcom(site.finished(run), "read") == "kept"


@pytest.mark.parametrize("anywhere", ["sqlite", "postgres"], indirect=True)
def test_a_rotation_that_is_killed_loses_nothing(anywhere):
    site = anywhere
    site.do(secrets.put_variable, VariableRecord("v", "kept"))
    for step in ("keys.accept", "cipher.Cipher.keep_only_first"):  # before its commit, and after
        dying = f"from tradewind.store import cipher, keys; {step} = lambda _: os.kill(os.getpid(), 9)"
        site.command = [
            sys.executable,
            "-c",
            f"import os, runpy; {dying}; runpy.run_module('tradewind', {{}}, '__main__')",
        ]
        assert site.cli("rotate-fernet-key", check=False).returncode == -9
        assert site.read(secrets.get_variable, "v").value == "kept"
    rotation.rotate(site.store)
    assert len(site.store.cipher.fingerprints) == 1
    assert site.read(secrets.get_variable, "v").value == "kept"


def test_a_rotation_that_cannot_read_one_value_changes_none(site):
    site.configure(core__fernet_key=OLD)
    site.do(secrets.put_variable, VariableRecord("a", "1"))
    before = site.read(secrets.fingerprints)
    site.configure(core__fernet_key=NEW)
    assert "Add the old key" in site.cli("rotate-fernet-key", check=False).stderr
    assert site.read(secrets.fingerprints) == before
