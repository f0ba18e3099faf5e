import sqlite3
import stat

from cryptography.fernet import Fernet

from tradewind.store import schema
from tradewind.store.database import Store


def layout(store):
    with store.read() as db:
        rows = db.connection.exec_driver_sql("SELECT name, sql FROM sqlite_master WHERE sql IS NOT NULL")
        found = {name: sorted(line.strip(" \t,") for line in sql.splitlines()) for name, sql in rows}
    del found["tw_schema"]
    return found


def test_the_migrations_build_the_same_schema_as_a_fresh_store(site, tmp_path):
    migrated = Store(site.store.settings, tmp_path / "migrated")
    with migrated.locked() as db:
        schema.run_migrations(db)
    assert schema.revision(migrated) == schema.HEAD
    assert layout(migrated) == layout(site.store)


def test_a_store_from_a_newer_tradewind_is_left_alone(site):
    with site.store.locked() as db:
        db.connection.exec_driver_sql("UPDATE tw_schema SET version_num = '9999'")
    for command in (["dags", "list"], ["db", "migrate"], ["standalone"]):
        assert "newer Tradewind" in site.cli(*command, check=False, timeout=60).stderr


def test_it_shares_a_database_without_touching_other_tables(site):
    path = site.home / "shared.db"
    with sqlite3.connect(path) as other:
        other.executescript("CREATE TABLE dag_run (id); INSERT INTO dag_run VALUES (1)")
    site.configure(database__sql_alchemy_conn=f"sqlite:///{path}")
    site.cli("db", "migrate")
    site.cli("db", "reset", "-y")
    names = [name for (name,) in other.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
    assert [name for name in names if not name.startswith(("tw_", "sqlite_"))] == ["dag_run"]
    assert other.execute("SELECT * FROM dag_run").fetchall() == [(1,)]


def test_commits_are_synced_and_files_are_private(site):
    with site.store.read() as db:
        assert db.connection.exec_driver_sql("PRAGMA synchronous").scalar() == 2
    folder = site.store.folder
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert {stat.S_IMODE(file.stat().st_mode) for file in folder.iterdir() if file.is_file()} == {0o600}


def test_values_outlive_a_change_of_key_or_say_why_not(site):
    first, second = Fernet.generate_key().decode(), Fernet.generate_key().decode()
    site.cli("variables", "set", "generated", "1")
    site.configure(core__fernet_key=first)
    site.cli("variables", "set", "configured", "2")
    site.configure(core__fernet_key=second)
    assert site.cli("variables", "get", "generated").stdout == "1\n"
    assert "Add the old key" in site.cli("variables", "get", "configured", check=False).stderr
    site.configure(core__fernet_key=f"{second},{first}")
    assert site.cli("variables", "get", "configured").stdout == "2\n"
