import json
from datetime import UTC, datetime

from tests.site import PATIENCE, PREAMBLE

DAYS = [f"2024-01-0{day}T00:00:00+00:00" for day in (1, 2, 3)]


def test_dags_are_listed_beside_a_file_that_does_not_load(site, etl):
    site.write("bad.py", "from airflow import DAG\nprint('noise')\n1 / 0\n")
    listed = site.cli("dags", "list", "-o", "json")
    row = {"dag_id": "etl", "fileloc": str(etl / "etl.py"), "owners": ["airflow"], "is_paused": "True"}
    assert json.loads(listed.stdout) == [row]
    assert "1 file could not be loaded" in listed.stderr
    errors = site.cli("dags", "list-import-errors", check=False)
    assert errors.returncode == 1
    assert "line 3: ZeroDivisionError" in errors.stdout


def test_another_folder_can_be_read_but_not_run(site, etl, refusal, tmp_path_factory):
    other = tmp_path_factory.mktemp("other") / "other.py"
    other.write_text((etl / "etl.py").read_text().replace('"etl"', '"other"'))
    assert site.cli("tasks", "list", "other", "-S", str(other)).stdout == "extract\nload\n"
    assert "is outside" in refusal("dags", "trigger", "other", "-S", str(other))
    assert [row["dag_id"] for row in site.json("dags", "list")] == ["etl"]


def test_a_triggered_run_waits_and_says_why(site, etl, refusal):
    done = site.cli("dags", "trigger", "etl", "-e", "2024-01-02", "-r", "r1", "-c", '{"n": 2}', "-o", "json")
    [row] = json.loads(done.stdout)
    assert (row["dag_run_id"], row["data_interval_start"], row["conf"]) == ("r1", DAYS[0], {"n": 2})
    assert "is paused" in done.stderr
    assert "No scheduler" in done.stderr
    assert site.cli("dags", "state", "etl", "2024-01-02").stdout == 'queued, {"n": 2}\n'
    assert site.cli("dags", "state", "etl", "2024-01-03").stdout == "None\n"
    assert site.cli("tasks", "state", "etl", "load", "r1").stdout == "None\n"
    reasons = site.cli("tasks", "failed-deps", "etl", "load", "r1").stdout
    assert "paused" in reasons
    assert "waits for extract" in reasons
    assert "Did you mean 'etl'" in refusal("dags", "trigger", "ETL")
    assert "It is not JSON" in refusal("dags", "trigger", "etl", "-c", "{'n': 2}")


def test_unpausing_names_the_runs_that_then_run(site, etl, run_states):
    assert site.cli("dags", "next-execution", "etl", "-n", "5").stdout.split() == DAYS
    assert f"starts 3 missed runs, for {', '.join(DAYS)}" in site.cli("dags", "unpause", "etl", input="").stderr
    site.start()
    site.wait(lambda: run_states() == ["success"] * 3)
    assert [row["execution_date"] for row in site.json("dags", "list-runs", "-d", "etl")] == DAYS[::-1]


def test_skipping_missed_runs_moves_on_to_the_next_tick(site):
    site.write("d.py", PREAMBLE + "daily = DAG('d', schedule='@daily', start_date=datetime(2000, 1, 1))")
    before = datetime.now(UTC)
    assert "skips more than 1,000 missed runs" in site.cli("dags", "unpause", "d", "--skip-missed").stderr
    due = datetime.fromisoformat(site.cli("dags", "next-execution", "d", "--field", "run_after").stdout.strip())
    assert 0 < (due - before).total_seconds() < 25 * 3600


def test_a_custom_timetable_is_asked_for_its_dates(site, run_states):
    site.write(
        "custom.py",
        """
from datetime import datetime, timedelta
from airflow import DAG
from airflow.operators.empty import EmptyOperator
from airflow.timetables.base import DagRunInfo, DataInterval, Timetable

class EveryOtherDay(Timetable):
    def infer_manual_data_interval(self, run_after):
        return DataInterval.exact(run_after)

    def next_dagrun_info(self, *, last_automated_data_interval, restriction):
        last = last_automated_data_interval
        start = last.end if last else restriction.earliest
        return None if start > restriction.latest else DagRunInfo.interval(start, start + timedelta(days=2))

with DAG("custom", schedule=EveryOtherDay(), start_date=datetime(2024, 1, 1), end_date=datetime(2024, 1, 3)):
    EmptyOperator(task_id="a")
""",
    )
    assert site.cli("dags", "next-execution", "custom", "-n", "3").stdout.split() == DAYS[::2]
    site.cli("backfill", "custom", "-s", "2024-01-01", "-e", "2024-01-02")
    assert run_states("custom") == ["success"]
    assert f"starts 1 missed run, for {DAYS[2]}" in site.cli("dags", "unpause", "custom", input="").stderr


def test_testing_reports_failure_and_records_nothing(site, etl, run_states):
    (etl / "fail-2024-01-02").touch()
    assert "loading 2024-01-01" in site.cli("dags", "test", "etl", "2024-01-01").stdout
    failed = site.cli("dags", "test", "etl", "2024-01-02", check=False)
    assert failed.returncode == 1
    assert "[bold]no data[/bold]" in failed.stderr
    assert "2024-01-03 7" in site.cli("tasks", "test", "etl", "extract", "2024-01-03", "-t", '{"n": 7}').stdout
    assert site.cli("tasks", "test", "etl", "load", "2024-01-02", check=False).returncode == 1
    assert "\necho 2024-01-03 1\n" in site.cli("tasks", "render", "etl", "extract", "2024-01-03").stdout
    assert run_states() == []


def test_clearing_asks_first_and_keeps_each_trys_log(site, etl, run_states, refusal):
    (etl / "fail-2024-01-01").touch()
    site.cli("backfill", "etl", "-s", "2024-01-01", check=False)
    (etl / "fail-2024-01-01").unlink()
    unanswered = site.cli("tasks", "clear", "etl", "--only-failed", check=False, input="")
    assert unanswered.returncode == 1
    assert [line.split(" | ")[2].strip() for line in unanswered.stdout.splitlines()[2:]] == ["load"]
    assert run_states() == ["failed"]
    assert "Did you mean 'load'" in refusal("tasks", "clear", "etl", "-t", "laod", "-y")

    assert site.cli("tasks", "clear", "etl", "--only-failed", "-y").stdout == "Cleared 1 task instance.\n"
    site.start()
    site.wait(lambda: run_states() == ["success"])
    states = site.json("tasks", "states-for-dag-run", "etl", "2024-01-01")
    assert [(row["task_id"], row["try_number"]) for row in states] == [("extract", "1"), ("load", "2")]
    assert "no data" in site.cli("tasks", "logs", "etl", "load", "--try-number", "1").stdout
    assert "no data" not in site.cli("tasks", "logs", "etl", "load").stdout
    assert "has no try 3" in refusal("tasks", "logs", "etl", "load", "--try-number", "3", "--follow")


def test_following_a_log_shows_lines_as_they_come_and_ends_with_the_try(site):
    site.dag("d", "with DAG('d', schedule=None): py('a', lambda: (print('early'), wait_for('go'), print('late')))")
    site.cli("dags", "trigger", "d")
    follower = site.spawn("tasks", "logs", "d", "a", "--follow")
    site.start()
    site.wait(lambda: "early" in site.output())
    assert follower.poll() is None
    site.signal("go")
    assert follower.wait(PATIENCE) == 0
    assert "late" in site.output()


def test_clearing_one_index_reruns_only_what_was_shown(site):
    site.dag(
        "d",
        """
        @task
        def step(name, item=None):
            note("ran", f"{name}{'' if item is None else item}")

        @task_group
        def group(item):
            step.override(task_id="a")("a", item) >> step.override(task_id="b")("b", item)

        with DAG("d", schedule=None):
            group.expand(item=[0, 1, 2]) >> step.override(task_id="join")("join")
        """,
    )
    site.start()
    run = site.run("d")
    shown = site.cli("tasks", "clear", "d", "-t", "group.a", "--map-index", 0, "-d", input="y\n").stdout
    assert [line.split(" | ")[2].strip() for line in shown.splitlines()[2:-1]] == ["group.a[0]", "group.b[0]", "join"]
    assert site.finished(run).state == "success"
    assert site.notes("ran")[7:] == ["a0", "b0", "join"]


def test_deleting_a_dag_removes_its_history_and_logs(site, etl, run_states):
    site.cli("backfill", "etl", "-s", "2024-01-01")
    logs = list(site.store.settings.log_folder.rglob("*.1.log"))
    assert "will come back" in site.cli("dags", "delete", "etl", "-y").stderr
    assert (run_states(), site.json("backfill", "list")) == ([], [])
    assert [log.exists() for log in logs] == [False, False]


def test_assets_are_listed_with_both_of_their_ends(site):
    site.write(
        "assets.py",
        """
from airflow import DAG, Dataset
from airflow.operators.empty import EmptyOperator

with DAG("maker", schedule=None):
    EmptyOperator(task_id="a", outlets=[Dataset("s3://b/k")])
user = DAG("user", schedule=[Dataset("s3://b/k")])
""",
    )
    [row] = site.json("assets", "list")
    assert (row["uri"], row["producing_tasks"], row["scheduled_dags"]) == ("s3://b/k", ["maker.a"], ["user"])
