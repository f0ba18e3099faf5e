"""Scenarios that have broken orchestrators, and that no test of a single part goes through.

The large ones are a tenth of their size, unless TEST_FULL_SIZE is set.
"""

import os
import textwrap

import psutil
import pytest

from tests.server import Server
from tests.site import PREAMBLE, Site
from tradewind.loader import recording
from tradewind.model import naming
from tradewind.model.jobs import Loaded
from tradewind.model.reads import Reads
from tradewind.model.states import TaskState
from tradewind.sdk.dagfile import evaluate
from tradewind.sdk.describe import describe
from tradewind.service import tasks
from tradewind.store import dags

pytestmark = pytest.mark.xdist_group("input pitfalls")

MEGA = 1_000_000 if os.environ.get("TEST_FULL_SIZE") else 100_000


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("pitfalls") / "home") as site:
        site.configure(core__dags_are_paused_at_creation=False)
        site.start()
        yield site


def test_a_leap_day_job_runs_every_four_years_beside_one_for_a_day_that_never_comes(running):
    site = running
    site.dag("never", "DAG('never', start_date=START, schedule='0 0 30 2 *')")
    site.dag("leap", "d = DAG('leap', start_date=START, schedule='0 0 29 2 *', is_paused_upon_creation=True)")
    dates = site.cli("dags", "next-execution", "leap", "-n", 2).stdout.split()
    assert [date[:10] for date in dates] == ["2024-02-29", "2028-02-29"]
    assert "'0 0 30 2 *' never fires" in site.wait(site.errors)["never.py"].message


@pytest.mark.parametrize("cause", ["marked", "timed_out"])
def test_the_child_of_a_stopped_task_stops_writing_and_its_slot_is_free(running, cause):
    site, timeout = running, "timedelta(seconds=2)" if cause == "timed_out" else None
    site.dag(
        cause,
        f"""
        script = f"while :; do echo $$ >> {{NOTES}}/{cause}; sleep 0.1; done"
        def work(run_id):
            if run_id == "first":
                subprocess.run(["sh", "-c", script], start_new_session=True)
        with DAG("{cause}", schedule=None, dagrun_timeout={timeout}):
            py("a", work, max_active_tis_per_dag=1)
        """,
    )
    run = site.trigger(cause, run_id="first")
    writer = psutil.Process(int(site.wait(lambda: site.notes(cause))[0]))
    if cause == "marked":
        site.do(tasks.mark, run, "a", -1, TaskState.FAILED)
    site.wait(lambda: site.tasks(run)["a"].launch is None)
    site.wait(lambda: not writer.is_running())
    written = site.notes(cause)
    assert site.run(cause).state == "success"
    assert site.notes(cause) == written


def test_a_huge_value_arrives_while_another_task_pushes_from_threads(running):
    site = running
    site.dag(
        "huge",
        f"""
        from concurrent.futures import ThreadPoolExecutor
        def push(ti):
            with ThreadPoolExecutor(8) as threads:
                list(threads.map(lambda n: ti.xcom_push(f"k{{n}}", str(n) * 50_000), range(32)))
            return all(ti.xcom_pull("push", key=f"k{{n}}") == str(n) * 50_000 for n in range(32))
        with DAG("huge", schedule=None):
            py("push", push)
            py("count", lambda text: text.count("x"), op_args=[py("make", lambda: "x" * {300 * MEGA}).output])
        """,
    )
    run = site.run("huge")
    assert (site.xcom(run, "count"), site.xcom(run, "push")) == (300 * MEGA, True)
    assert {task.try_number for task in site.tasks(run).values()} == {1}


def test_a_flood_after_a_stray_byte_is_logged_and_served_in_flat_memory(running):
    site = running
    site.dag(
        "flood",
        f"""
        def flood():
            os.write(1, b"\\xc6")
            for _ in range(800):
                sys.stdout.write(("x" * 999 + "\\n") * {MEGA // 1000})
        with DAG("flood", schedule=None):
            py("a", flood)
        """,
    )
    run = site.run("flood", run_id="r")
    assert run.state == "success"
    with Server(site) as server:
        process, received = psutil.Process(server.process.pid), 0
        assert "xxx" in server.get("/dags/flood/runs/r/panel?task=a").text  # its tail
        before = peak = process.memory_info().rss
        address = "/api/v1/dags/flood/dagRuns/r/taskInstances/a/logs/1"
        with server.stream("GET", address, headers={"Accept": "text/plain"}) as reply:
            for piece in reply.iter_bytes(1_000_000):
                received, peak = received + len(piece), max(peak, process.memory_info().rss)
    (site.store.settings.log_folder / naming.log_name(site.tasks(run)["a"], 1)).unlink()
    assert received > 800 * MEGA
    assert peak - before < 20_000_000 and peak < 300_000_000


def test_a_file_evaluated_on_day_after_day_has_one_version(site, home, monkeypatch):
    source = """
        from airflow.utils.dates import days_ago
        with DAG("d", start_date=days_ago(int(os.environ["DAYS"])), schedule="@daily"):
            py("a", lambda: 1, on_failure_callback=lambda context: None, op_args=[object()])
        """
    path = home / "dags" / "d.py"
    path.write_text(PREAMBLE + textwrap.dedent(source))
    starts = set()
    with site.store.write() as db:
        for days in range(MEGA // 1000):
            monkeypatch.setenv("DAYS", str(days))
            spec = describe(evaluate(str(path))["d"])
            recording.record(db, str(path), Loaded((spec,), digest="one", reads=Reads()), {}, spec.window.earliest)
            starts.add(spec.window.earliest)
    assert (len(starts), site.read(dags.get, "d").version) == (MEGA // 1000, 1)
