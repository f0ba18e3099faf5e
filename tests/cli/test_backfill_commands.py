import signal

from tests.site import PATIENCE

RANGE = ("-s", "2024-01-01", "-e", "2024-01-03")


def test_a_backfill_of_a_paused_dag_fails_until_its_failed_tasks_are_rerun(site, etl, run_states):
    (etl / "fail-2024-01-02").touch()
    first = site.cli("dags", "backfill", "etl", *RANGE, check=False)
    assert first.returncode == 1
    assert "no data" in first.stderr
    assert run_states() == ["success", "failed", "success"]

    (etl / "fail-2024-01-02").unlink()
    again = site.cli("dags", "backfill", "etl", *RANGE, check=False)
    assert again.returncode == 1
    assert "pass --rerun-failed-tasks" in again.stderr
    site.cli("backfill", "etl", *RANGE, "--rerun-failed-tasks")
    assert run_states() == ["success"] * 3
    assert [row["try_number"] for row in site.json("tasks", "states-for-dag-run", "etl", "2024-01-02")] == ["1", "2"]


def test_part_of_a_dag_can_be_backfilled_and_the_rest_later(site, etl):
    def tries():
        return {row["task_id"]: row["try_number"] for row in site.json("tasks", "states-for-dag-run", "etl", RANGE[1])}

    site.cli("backfill", "etl", *RANGE, "-t", "extract")
    assert tries() == {"extract": "1"}
    site.cli("backfill", "etl", *RANGE)
    assert tries() == {"extract": "1", "load": "1"}
    site.cli("backfill", "etl", *RANGE, "-t", "load", "-i", "--reset-dagruns", "-y")
    assert tries() == {"extract": "1", "load": "2"}


def test_create_returns_at_once_and_a_dry_run_creates_nothing(site, etl, run_states):
    create = ("backfill", "create", "--dag-id", "etl", "--from-date", "2024-01-01", "--to-date", "2024-01-02")
    assert [row["action"] for row in site.json(*create, "--dry-run")] == ["create", "create"]
    assert run_states() == []
    assert site.json(*create)[0]["queued"] == "2"
    site.start()
    site.wait(lambda: site.json("backfill", "list")[0]["success"] == "2")


def test_flags_that_cannot_be_honoured_are_refused_by_name(etl, refusal, run_states):
    assert "--mark-success is not supported" in refusal("dags", "backfill", "etl", *RANGE, "-m")
    assert "more than one date" in refusal("backfill", "etl", "-s", "01/02/2024")
    assert run_states() == []


def test_ctrl_c_pauses_a_backfill_and_the_same_command_resumes_it(site, run_states):
    site.dag(
        "d",
        """
        with DAG("d", schedule="@daily", start_date=START, max_active_runs=1):
            py("a", lambda ds: (note("ran", ds), wait_for("go")))
        """,
    )
    command = ("backfill", "d", *RANGE, "--run-backwards", "--reset-dagruns", "-y")
    process = site.spawn(*command)
    site.wait(lambda: site.notes("ran"))
    process.send_signal(signal.SIGINT)
    site.wait(lambda: "Pausing" in site.output())
    site.signal("go")
    assert process.wait(PATIENCE) == 130
    assert run_states("d") == ["queued", "queued", "success"]
    assert "Resuming backfill 1" in site.cli(*command).stderr
    assert site.notes("ran") == ["2024-01-03", "2024-01-02", "2024-01-01"]


def test_a_backfill_that_cannot_move_says_why_and_can_be_cancelled(site):
    site.dag("d", "with DAG('d', schedule='@daily', start_date=START): py('a', pool='absent')")
    process = site.spawn("backfill", "d", *RANGE)
    site.wait(lambda: "absent" in site.output())
    site.cli("backfill", "cancel", 1)
    assert process.wait(PATIENCE) == 1
