"""Moving from a live Airflow 2 and 3, and back. Each version has one Airflow, on PostgreSQL, for all its tests."""

import shutil
from datetime import UTC, datetime, timedelta
from itertools import groupby, pairwise
from pathlib import Path

import pytest

from tests.services.airflow import PASSWORD, Airflow
from tests.site import Site
from tradewind.model import values
from tradewind.model.records import Pool
from tradewind.service import users as user_service
from tradewind.store import assets, dags, pools, secrets, tasks, users

pytestmark = [pytest.mark.airflow, pytest.mark.timeout(900)]

HERE = Path(__file__).parent
CONF = {"city": "Zürich", "sizes": [1, 2.5, None, True], "deep": {"a": []}}
TIMED = ("minutely", "latest")  # with and without catchup
VERSIONS = [pytest.param(major, marks=pytest.mark.xdist_group(f"airflow{major}")) for major in (2, 3)]


@pytest.fixture(scope="module", params=VERSIONS)
def airflow(request, tmp_path_factory, postgres):
    """Its `daily` has a run that succeeded, one that failed, and one that is half done and waits for that."""
    with Airflow(request.param, tmp_path_factory.mktemp("airflow"), postgres.new_database()) as airflow:
        first_minute = datetime.now(UTC).replace(second=0, microsecond=0)
        airflow.shared = {"LEDGER": str(airflow.home / "ledger"), "FIRST_MINUTE": first_minute.isoformat()}
        airflow.env |= airflow.shared
        shutil.copy(HERE / "dags" / "moving_dags.py", airflow.dags)
        (airflow.home / "ledger").touch()
        airflow.migrate()
        airflow.start()
        airflow.python((HERE / "belongings.py").read_text())
        with airflow.client() as airflow.api:
            for dag_id in ("report", "daily", "by_hand", *TIMED):
                airflow.wait(lambda: airflow.api.patch(f"/dags/{dag_id}", json={"is_paused": False}).is_success)  # noqa: B023
            run = {"dag_run_id": "mine", "logical_date": "2024-06-01T00:00:00Z", "conf": CONF, "note": "Checked"}
            airflow.api.post("/dags/by_hand/dagRuns", json=run).raise_for_status()
            airflow.wait(lambda: states_there(airflow, "by_hand") == ["success"])
            airflow.wait(lambda: states_there(airflow, "daily") == ["success", "failed", "running"])
            done = {"state": "success", "limit": 100}
            path = "/dags/daily/dagRuns/~/taskInstances"
            airflow.wait(lambda: airflow.api.get(path, params=done).json()["total_entries"] == 4)
            yield airflow


def runs_there(airflow, dag_id):
    found = airflow.api.get(f"/dags/{dag_id}/dagRuns").raise_for_status().json()["dag_runs"]
    return sorted(found, key=lambda run: run["logical_date"])


def states_there(airflow, dag_id):
    return [run["state"] for run in runs_there(airflow, dag_id)]


def paused_there(airflow, dag_id):
    return airflow.api.get(f"/dags/{dag_id}").json()["is_paused"]


def ledger(airflow, *names):
    lines = [tuple(line.split()) for line in (airflow.home / "ledger").read_text().splitlines()]
    return [line for line in lines if line[0] in names]


@pytest.fixture(scope="module")
def moved(airflow, tmp_path_factory):
    """A site with a home of its own, which has imported from that Airflow."""
    source = {"AIRFLOW_DATABASE": airflow.database, "AIRFLOW_FERNET_KEY": airflow.fernet_key}
    login = {"AIRFLOW_URL": airflow.url, "AIRFLOW_USERNAME": "admin", "AIRFLOW_PASSWORD": PASSWORD}
    with Site(tmp_path_factory.mktemp("site") / "home", **airflow.shared, **source, **login) as site:
        site.configure(core__dags_folder=airflow.dags, core__dags_are_paused_at_creation=False)
        site.rehearsal = site.cli("import-airflow", "--dry-run").stdout
        site.after_rehearsal = site.read(secrets.variable_keys), site.read(dags.every), list(site.home.glob("*.cfg"))
        site.report = site.cli("import-airflow").stdout
        site.arrived_paused = [record.paused for record in site.read(dags.every)]
        site.start()
        yield site


def test_a_dry_run_counts_and_changes_nothing(moved):
    assert "Would import" in moved.rehearsal and "1 Variable" in moved.rehearsal and " runs" in moved.rehearsal
    assert moved.after_rehearsal == ([], [], [])


def test_dags_arrive_paused_in_the_dialect_of_the_source(airflow, moved):
    assert moved.arrived_paused == [True] * 6
    assert moved.cli("config", "get-value", "core", "airflow_dialect").stdout.strip() == str(airflow.major)
    assert moved.loaded("daily").spec.always_dated == (airflow.major == 2)


def test_secrets_pools_and_users_arrive(airflow, moved):
    connection = moved.read(secrets.get_connection, "warehouse")
    assert (connection.password, connection.port, connection.extra) == ("päss", 5433, '{"sslmode": "require"}')
    assert moved.read(secrets.get_variable, "region").value == "Zürich"
    assert moved.read(pools.get, "narrow") == Pool("narrow", 3, "Three", True)
    if airflow.major == 3:
        assert "Users: This Airflow keeps none" in moved.report
    else:
        ada = moved.read(users.get, "ada")
        assert ada.roles == ("Analyst",)
        assert user_service.password_matches(ada.password_hash, "correct horse")
        assert not user_service.password_matches(ada.password_hash, "wrong horse")


def test_history_arrives_with_its_values_and_tries(moved):
    first, second, third = moved.runs("daily")
    assert [run.state for run in (first, second, third)] == ["success", "failed", "queued"]
    assert first.logical_date == datetime(2024, 1, 1, tzinfo=UTC)
    assert moved.states(third) == {"extract": "success", "load": "none"}
    assert moved.xcom(first, "extract", "odd") == {"when": first.logical_date, "large": "x" * 40_000, "tags": {"a"}}
    extract = moved.tasks(first)["extract"]
    assert [each.try_number for each in (*moved.read(tasks.past_tries, extract), extract)] == [1, 2]
    (mine,) = moved.runs("by_hand")
    assert (mine.run_id, values.decode(mine.conf), mine.note) == ("mine", CONF, "Checked")
    assert moved.states(mine) == dict.fromkeys(["numbers", ("double", 0), ("double", 1)], "success")


def test_a_repeat_brings_what_is_new_and_keeps_what_changed_here(airflow, moved):
    moved.cli("pools", "set", "narrow", 9, "Nine")
    airflow.api.patch("/variables/region", json={"key": "region", "value": "Bern"}).raise_for_status()
    before = [run.pk for run in moved.runs("by_hand")]
    assert ": 1 Variable" in moved.cli("import-airflow").stdout
    assert moved.read(secrets.get_variable, "region").value == "Bern"
    assert moved.read(pools.get, "narrow").slots == 9
    assert [run.pk for run in moved.runs("by_hand")] == before


def test_a_wrong_key_or_password_moves_nothing(airflow, moved, site):
    done = site.cli("import-airflow", "--source", airflow.database, check=False)
    assert done.returncode == 1 and "Variable 'region': It is encrypted. Give --fernet-key" in done.stdout
    assert "The history of daily: No file that loads here defines it" in done.stdout
    assert "--password" in moved.cli("handover", "minutely", "-p", "wrong", check=False).stderr
    assert not paused_there(airflow, "minutely")


def test_a_site_in_airflows_own_database_starts_dags_paused_and_says_why(airflow, site):
    site.configure(database__sql_alchemy_conn=airflow.database, core__fernet_key=airflow.fernet_key)
    site.dag("by_hand", 'with DAG("by_hand", start_date=START, schedule=None): py("numbers")')
    assert "1 DAG started paused. Airflow has history that is not imported" in site.cli("dags", "list").stderr
    site.cli("import-airflow")
    assert [run.run_id for run in site.runs("by_hand")] == ["mine"]
    assert "tradewind handover by_hand" in site.loaded("by_hand").pause_reason


def test_every_minute_runs_exactly_once_there_and_back(airflow, moved):
    def have_run_in(*sides):
        ran = ([side for side, _ in groupby(line[2] for line in ledger(airflow, f"{each}.second"))] for each in TIMED)
        return all(each == list(sides) for each in ran)

    airflow.wait(lambda: have_run_in("airflow"))
    moved.cli("handover", *TIMED)
    assert all(paused_there(airflow, dag_id) for dag_id in TIMED)
    airflow.wait(lambda: have_run_in("airflow", "tradewind"))
    moved.cli("handover", "--back", *TIMED)
    airflow.wait(lambda: have_run_in("airflow", "tradewind", "airflow"))
    for dag_id in TIMED:
        assert moved.loaded(dag_id).paused
        for task_id in ("first", "second"):
            minutes = [datetime.fromisoformat(when) for _, when, _ in ledger(airflow, f"{dag_id}.{task_id}")]
            assert {later - earlier for earlier, later in pairwise(minutes)} == {timedelta(minutes=1)}
        marked = [run for run in runs_there(airflow, dag_id) if run["dag_run_id"].startswith("tradewind__")]
        assert {run["state"] for run in marked} == {"success"}
        airflow.api.patch(f"/dags/{dag_id}", json={"is_paused": True}).raise_for_status()


def test_a_dag_whose_run_does_not_end_in_time_stays_in_airflow(airflow, moved):
    done = moved.cli("handover", "daily", "--timeout", 0, check=False)
    assert "Not moved, as runs are still under way: daily" in done.stderr
    assert "Also move report" in done.stdout
    assert not paused_there(airflow, "daily") and moved.loaded("daily").paused


def test_a_half_done_run_carries_on_once_its_past_has_succeeded(airflow, moved):
    airflow.api.patch("/dags/daily", json={"is_paused": True}).raise_for_status()
    moved.cli("handover", "daily", "by_hand")
    third = moved.wait(lambda: (run := moved.runs("daily")[2]).state == "running" and run)
    assert "depends_on_past" in moved.cli("tasks", "failed-deps", "daily", "load", third.run_id).stdout
    moved.cli("tasks", "clear", "daily", "--only-failed", "--yes")
    moved.wait(lambda: [run.state for run in moved.runs("daily")] == ["success"] * 4)
    sides = {"extract": "aaat", "load3": "attt"}
    for name, expected in sides.items():
        assert [(day[-1], side[0]) for _, day, side in ledger(airflow, name)] == list(
            zip("1234", expected, strict=True)
        )


def test_a_cleared_mapped_task_expands_over_what_airflow_returned(airflow, moved):
    moved.cli("tasks", "clear", "by_hand", "-t", "double", "--yes")
    assert moved.finished(moved.runs("by_hand")[0]).state == "success"
    assert sorted(number for _, number, side in ledger(airflow, "double") if side == "tradewind") == ["3", "4"]


def test_pending_events_count_towards_the_next_run(airflow, moved):
    moved.cli("handover", "report", "count_stock")
    moved.run("count_stock")
    (run,) = moved.wait(lambda: moved.runs("report"))
    assert moved.finished(run).state == "success"
    sources = [event.source_dag_id for event in moved.read(assets.consumed_by, run.pk)]
    assert sources == ["daily"] * 3 + ["count_stock"]


def test_handing_all_back_ends_the_runs_that_were_left_unfinished(airflow, moved):
    moved.cli("handover", "--back", "--all", "--yes")
    assert states_there(airflow, "daily") == ["success"] * 4
    assert not paused_there(airflow, "daily") and all(record.paused for record in moved.read(dags.every))
    before = moved.runs("daily")
    moved.cli("import-airflow")
    assert moved.runs("daily") == before
