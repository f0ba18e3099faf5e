from datetime import UTC, datetime, timedelta
from itertools import pairwise

from tradewind.service import dags as dag_service
from tradewind.store import dags


def succeeded(site, dag_id):
    return [run for run in site.runs(dag_id) if run.state == "success"]


def test_schedules_make_their_runs_and_a_restart_makes_none_twice(site):
    site.dag(
        "d",
        """
        def work(dag, ds):
            note(dag.dag_id, ds)
            if ds == "2024-01-03":
                wait_for("restarted")
        with DAG("every", schedule="@daily", start_date=START, end_date=datetime(2024, 1, 5), max_active_runs=1):
            py("t", work)
        with DAG("latest", schedule="@yearly", start_date=datetime(2020, 1, 1), catchup=False):
            py("t", work)
        with DAG("once", schedule="@once", start_date=START):
            py("t", work)
        """,
    )
    scheduler = site.start()
    site.wait(lambda: "2024-01-03" in site.notes("every") and succeeded(site, "latest") and succeeded(site, "once"))
    scheduler.kill()
    site.start()
    site.signal("restarted")
    site.wait(lambda: len(succeeded(site, "every")) == 5)
    assert site.notes("every") == [f"2024-01-0{day}" for day in range(1, 6)]
    assert site.notes("latest") == [f"{datetime.now(UTC).year - 1}-01-01"]
    assert site.notes("once") == ["2024-01-01"]
    assert [len(site.runs(dag_id)) for dag_id in ("every", "latest", "once")] == [5, 1, 1]


def test_a_run_is_made_when_its_time_comes(site):
    site.dag("d", 'with DAG("d", schedule=timedelta(seconds=1), start_date=START, catchup=False): py("t")')
    site.start()
    made = site.wait(lambda: len(found := succeeded(site, "d")) >= 2 and found)
    assert all(run.start_date >= run.logical_date + timedelta(seconds=1) for run in made)


def test_a_continuous_dag_runs_again_when_its_last_run_has_ended(site):
    site.dag("d", 'with DAG("d", schedule="@continuous", start_date=START, max_active_runs=1): py("t")')
    site.start()
    made = site.wait(lambda: len(found := succeeded(site, "d")) >= 3 and found)
    for one, other in pairwise(made):
        assert one.end_date <= other.start_date
        assert one.data_interval_end == other.data_interval_start


def test_a_paused_dag_makes_no_run_and_starts_no_task_until_it_is_unpaused(site):
    site.dag(
        "d",
        """
        with DAG("d", schedule="@once", start_date=START, is_paused_upon_creation=True):
            py("a", lambda: wait_for("paused")) >> py("b")
        """,
    )
    site.start()
    site.wait(lambda: (dag := site.read(dags.get, "d")) and dag.next)
    assert site.runs("d") == []
    site.do(dag_service.unpause, "d")
    (run,) = site.wait(lambda: site.runs("d"))
    site.wait(lambda: site.states(run).get("a") == "running")
    site.do(dag_service.pause, "d")
    site.signal("paused")
    site.wait(lambda: site.states(run)["a"] == "success")
    assert site.states(run)["b"] == "scheduled"
    site.do(dag_service.unpause, "d")
    assert site.finished(run).state == "success"


def test_a_dag_is_paused_after_too_many_failed_runs_in_a_row(site):
    site.dag(
        "d",
        """
        with DAG("d", schedule="@daily", start_date=START, max_active_runs=1, max_consecutive_failed_dag_runs=2):
            py("t", lambda: 1 / 0)
        """,
    )
    site.start()
    site.wait(lambda: site.loaded("d").paused)
    assert [run.state for run in site.runs("d")] == ["failed", "failed"]
