"""What every remote executor must do."""

import psutil
import pytest

from tests.executors.clusters import BACKENDS
from tradewind.model.records import VariableRecord
from tradewind.service import tasks as task_service
from tradewind.store import secrets

EVERY = [pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in BACKENDS]
with_brokers = pytest.mark.parametrize("cluster", EVERY[:3], indirect=True)


@pytest.fixture(scope="module", params=EVERY)
def cluster(request, tmp_path_factory):
    with BACKENDS[request.param](tmp_path_factory.mktemp(request.param), request) as cluster:
        yield cluster.start()


def test_values_secrets_and_logs_cross_the_api(cluster):
    cluster.site.do(secrets.put_variable, VariableRecord("api_password", "hunter2-hunter2"))
    run = cluster.trigger("""
        TOP = Variable.get("api_password")
        @task
        def make(ti, dag_run):
            assert dag_run.get_task_instance("make").state == "running"
            import multiprocessing
            child = multiprocessing.get_context("fork").Process(target=print, args=(TOP,))
            child.start(), child.join()
            ti.xcom_push("big", "x" * 1_500_000)
            return [1, 2]
        @task
        def use(number, ti):
            return number * len(ti.xcom_pull("make", key="big"))
        task(lambda numbers: (sum(numbers), __file__), task_id="t")(use.expand(number=make()))
    """)
    cluster.succeeds(run)
    assert cluster.site.xcom(run, "t") == (4_500_000, str(cluster.remote.dags / f"{run.dag_id}.py"))
    log = cluster.site.log(run, "make")
    assert "***\n" in log and "hunter2" not in log and log.endswith("Ended in success.\n")


def test_a_task_chooses_among_the_executors(cluster):
    run = cluster.trigger("""
        py("local", lambda: __file__, executor="here")
        py("t", executor="SomeOtherExecutor")
    """)
    cluster.site.finished(run)
    assert cluster.site.xcom(run, "local") == str(cluster.site.dags / f"{run.dag_id}.py")
    assert cluster.task(run).state == "failed"
    assert "'SomeOtherExecutor'. Add that to [core] executor" in cluster.site.log(run, "t")


def test_a_running_task_shows_its_log_and_is_stopped_by_a_clear(cluster):
    run = cluster.trigger("""
        @task
        def t(ti):
            note("cleared", os.getpid())
            print("under way")
            time.sleep(600 * (ti.try_number == 1))
        t()
    """)
    task = cluster.reaches(run, "running")
    assert task.worker and task.start_date > task.queued_at
    cluster.wait(lambda: "under way" in cluster.site.cli("tasks", "logs", run.dag_id, "t", check=False).stdout)
    cluster.site.do(task_service.clear_run, run)
    cluster.succeeds(run)
    first, _ = cluster.notes("cleared")
    assert not psutil.pid_exists(int(first)) or psutil.Process(int(first)).status() == "zombie"
    assert "stopped because it is now restarting" in cluster.site.log(run, "t")


@with_brokers
def test_a_task_waits_in_its_queue_and_says_so_until_a_worker_serves_it(cluster):
    run = cluster.trigger("""py("t", lambda: note("routed"), queue="gpu")""")
    cluster.reaches(run, "queued")
    assert "waits for a worker, in the queue 'gpu'" in cluster.reason(run)
    cluster.site.do(task_service.clear_run, run)  # which voids the ticket that is in the queue
    cluster.wait(lambda: cluster.task(run).try_number == 2)
    cluster.restart_scheduler()  # and the next scheduler sends the new one a second time
    cluster.succeeds(cluster.trigger("""py("t")"""))
    assert cluster.notes("routed") == []
    cluster.start_worker("gpu")
    cluster.succeeds(run)
    assert cluster.notes("routed") == [""]


def test_a_task_outlives_the_scheduler(cluster):
    run = cluster.trigger("""py("t", lambda: (note("adopted"), wait_for("adopt"), note("adopted"))) >> py("next")""")
    cluster.wait(lambda: cluster.notes("adopted"))
    cluster.site.stop(cluster.scheduler)
    cluster.signal("adopt")
    cluster.wait(lambda: len(cluster.notes("adopted")) == 2)
    cluster.scheduler = cluster.site.start()
    cluster.succeeds(run)
    assert (len(cluster.notes("adopted")), cluster.task(run).try_number) == (2, 1)


@with_brokers
def test_a_restart_of_the_broker_loses_and_repeats_nothing(cluster):
    running = cluster.trigger("""py("t", lambda: (note("before"), wait_for("broker")))""")
    cluster.wait(lambda: cluster.notes("before"))
    cluster.broker.stop()
    queued = cluster.trigger("""py("t", lambda: note("during"))""")
    cluster.wait(lambda: "Executor is in trouble" in cluster.reason(queued))
    cluster.broker.start()
    cluster.signal("broker")
    cluster.succeeds(running)
    cluster.start_worker()  # Dask's do not come back
    cluster.succeeds(queued)
    assert cluster.notes("before") == cluster.notes("during") == [""]
    assert cluster.task(running).try_number == cluster.task(queued).try_number == 1


def test_a_task_whose_worker_is_killed_is_tried_again_as_a_new_try(cluster):
    cluster.restart_scheduler(scheduler__task_instance_heartbeat_timeout=8)
    run = cluster.trigger("""
        py("t", lambda ti: (note("tries", ti.try_number), time.sleep(600 * (ti.try_number == 1))), retries=1)
    """)
    cluster.wait(lambda: cluster.notes("tries"))
    cluster.kill_workers()
    cluster.start_worker()
    cluster.succeeds(run)
    assert cluster.notes("tries") == ["1", "2"]
    assert "ERROR" in cluster.site.log(run, "t")
