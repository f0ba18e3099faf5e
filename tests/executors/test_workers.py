"""What is the same for every remote executor, shown on Celery, Redis and PostgreSQL."""

import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress

import httpx
import psutil
import pytest
from msgspec import json, msgpack
from redis import Redis as RedisClient

from tests.executors.clusters import Redis
from tests.services.postgres import Postgres
from tests.site import COMMAND, PATIENCE
from tradewind.model.jobs import Outcome
from tradewind.model.requests import GetVariable
from tradewind.model.states import TaskState
from tradewind.model.tickets import TICKET_VARIABLE, Inquiry, Ticket, Update, Updates, Verdict
from tradewind.service import tasks as task_service
from tradewind.service.workers import token_for
from tradewind.store import launches

pytestmark = pytest.mark.xdist_group("workers")


class Wire:
    """Carries connections to a port. While it is cut, what is sent through it is lost without a word."""

    def __init__(self, port):
        self.cut = False
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, args=(port,), daemon=True).start()

    def _accept(self, port):
        while True:
            near, far = self._listener.accept()[0], socket.socket()
            far.connect_ex(("127.0.0.1", port))
            for ends in ((near, far), (far, near)):
                threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, sink):
        with suppress(OSError), source:
            while data := source.recv(65536):
                if not self.cut:
                    sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


@pytest.fixture(scope="module")
def cluster(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("workers")
    with Postgres() as database, Redis(folder, request) as cluster:
        cluster.database, cluster.wire, cluster.bucket = database, Wire(cluster.port), folder / "bucket"
        cluster.site.configure(database__sql_alchemy_conn=database.new_database())
        cluster.site.configure(logging__remote_logging=True, logging__remote_base_log_folder=cluster.bucket.as_uri())
        cluster.remote.configure(core__execution_api_server_url=f"http://127.0.0.1:{cluster.wire.port}/execution/")
        yield cluster.start()


def ticket_of(cluster, run):
    launch = cluster.reaches(run, "queued").launch
    return Ticket(launch, token_for(cluster.site.store, launch), cluster.site.store.settings.worker_api)


def post(ticket, route, message):
    return httpx.post(f"{ticket.api}/{route}", content=msgpack.encode(message), trust_env=False, timeout=PATIENCE)


def tell(ticket, worker, **update):
    reply = post(ticket, "updates", Updates(worker, [Update(ticket.token, **update)]))
    return msgpack.decode(reply.content, type=list[Verdict])[0]


def test_a_ticket_that_is_delivered_twice_runs_once(cluster):
    run = cluster.trigger("""py("t", lambda: (note("twice"), print("hello"), wait_for("twice-go")), queue="none")""")
    env = {**cluster.remote.env, TICKET_VARIABLE: json.encode(ticket_of(cluster, run)).decode()}
    pods = [subprocess.Popen([*COMMAND, "run-ticket"], env=env, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    cluster.wait(lambda: any(pod.poll() == 0 for pod in pods))
    cluster.signal("twice-go")
    assert sorted("hello" in pod.communicate()[0] for pod in pods) == [False, True]
    cluster.succeeds(run)
    assert subprocess.run([*COMMAND, "run-ticket"], env=env).returncode == 0
    assert cluster.notes("twice") == [""]


def test_a_token_is_good_for_its_launch_from_the_claim_to_the_end(cluster):
    run = cluster.trigger("""py("t", queue="none")""")
    ticket = ticket_of(cluster, run)
    inquiry = Inquiry(ticket.token, GetVariable("key"), True)
    assert post(ticket, "inquiries", inquiry).status_code == 404
    for forged in ("", "é", ticket.launch, cluster.site.store.cipher.seal(ticket.launch.encode())):
        assert post(ticket, "updates", Updates("a", [Update(forged, True)])).status_code == 401
    assert post(ticket, "updates", Updates("a", [])).status_code == 401
    assert tell(ticket, "a", claim=True).job == tell(ticket, "a", claim=True).job is not None
    assert tell(ticket, "b", claim=True) == Verdict(refusal="It is claimed by a.")
    assert post(ticket, "inquiries", inquiry).status_code == 200
    assert tell(ticket, "a", log=b"one ").logged == tell(ticket, "a", log=b"one ").logged == 4
    early = tell(ticket, "a", offset=8, log=b"three", result=Outcome("success"))
    assert (early.logged, early.lease) == (4, 25)
    assert not tell(ticket, "a", offset=4, log=b"two three", result=Outcome("success")).lease
    assert post(ticket, "inquiries", inquiry).status_code == 404
    cluster.succeeds(run)
    assert cluster.site.log(run, "t") == "one two three"
    assert cluster.site.read(launches.find) == []


def test_a_worker_that_lacks_the_file_says_so_and_uses_up_no_try(cluster):
    run = cluster.trigger("""py("t")""", everywhere=False)
    cluster.wait(lambda: f"there is no {cluster.remote.dags}/{run.dag_id}.py" in cluster.reason(run))
    cluster.remote.write(f"{run.dag_id}.py", "# an older version")
    cluster.wait(lambda: "is not the version that the scheduler loaded" in cluster.reason(run))
    cluster.copy_dags()
    cluster.succeeds(run)
    assert cluster.task(run).try_number == 1


def test_the_pokes_and_deferrals_of_a_try_share_its_log(cluster):
    run = cluster.trigger("""
        from airflow.sensors.python import PythonSensor
        from airflow.triggers.temporal import TimeDeltaTrigger
        def poke():
            note("pokes"), print("poked")
            return len((NOTES / "pokes").read_text()) == 3
        class Later(BaseOperator):
            def execute(self, context):
                self.defer(trigger=TimeDeltaTrigger(timedelta(seconds=0.1)), method_name="resume")
            def resume(self, context, event):
                return "resumed"
        PythonSensor(task_id="t", python_callable=poke, mode="reschedule", poke_interval=0.01) >> Later(task_id="later")
    """)
    cluster.succeeds(run)
    assert (cluster.site.log(run, "t").count("poked\n"), cluster.task(run).try_number) == (3, 1)
    assert cluster.site.xcom(run, "later") == "resumed"


@pytest.mark.parametrize("executor", ["CeleryExecutor", "here"])
def test_a_long_log_arrives_whole_and_is_read_back_from_object_storage(cluster, executor):
    run = cluster.trigger(
        f"""py("t", lambda: [print(f"{{n:099}}") for n in range(30_000)] and 0, executor={executor!r})"""
    )
    cluster.succeeds(run)
    log = cluster.site.log(run, "t")
    assert [int(line) for line in log.splitlines() if line.isdigit()] == list(range(30_000))
    cluster.wait(lambda: [path.read_text() for path in cluster.bucket.glob(f"tradewind/0/{run.pk}/*.log")] == [log])
    next(cluster.site.home.glob(f"logs/tradewind/0/{run.pk}/*.log")).unlink()
    assert cluster.site.cli("tasks", "logs", run.dag_id, "t").stdout == log


@pytest.mark.parametrize("part", ["server", "database"])
def test_a_restart_stops_no_task_and_loses_no_result(cluster, part):
    run = cluster.trigger(f"""
        py("ends", lambda: (note("{part}"), wait_for("{part}-down"), note("{part}"), "kept")[-1])
        py("t", lambda ti: (note("{part}"), wait_for("{part}-down"), ti.xcom_push("asked", 1)) and None)
    """)
    cluster.wait(lambda: len(cluster.notes(part)) == 2)
    cluster.server.kill() if part == "server" else cluster.database.stop()
    cluster.signal(f"{part}-down")
    cluster.wait(lambda: len(cluster.notes(part)) == 3)
    cluster.start_server() if part == "server" else cluster.database.start()
    cluster.succeeds(run)
    assert (cluster.site.xcom(run, "ends"), cluster.site.xcom(run, "t", "asked")) == ("kept", 1)
    assert len(cluster.notes(part)) == 3


def test_a_task_dies_with_its_supervisor_and_the_worker_carries_on(cluster):
    run = cluster.trigger("""
        py("t", lambda ti: (note("orphan", os.getpid()), time.sleep(600 * (ti.try_number == 1))), retries=1)
    """)
    orphan = psutil.Process(int(cluster.wait(lambda: cluster.notes("orphan"))[0]))
    next(each for each in orphan.parents() if "tradewind.runner.supervisor" in each.cmdline()).kill()
    cluster.succeeds(run)
    assert "Its supervisor died" in cluster.site.log(run, "t")
    assert not orphan.is_running() or orphan.status() == "zombie"


def test_a_marked_task_is_stopped_and_keeps_its_mark(cluster):
    run = cluster.trigger("""py("t", lambda: (note("marked"), time.sleep(600)))""")
    cluster.wait(lambda: cluster.notes("marked"))
    cluster.site.do(lambda db: task_service.end(db, run, [(cluster.task(run), TaskState.SUCCESS)]))
    cluster.wait(lambda: not cluster.task(run).launch)
    cluster.succeeds(run)


def test_every_name_in_the_broker_is_its_own_and_celerys_tools_work(cluster):
    keys = RedisClient.from_url(cluster.broker.url).keys()
    assert keys and {key for key in keys if b"tradewind" not in key} <= {b"_kombu.binding_deadlines"}
    ping = [sys.executable, "-m", "celery", "--app", "tradewind.executors.celery_worker", "inspect", "ping", "-t", "3"]
    assert "pong" in subprocess.run(ping, env=cluster.remote.env, capture_output=True, text=True).stdout


def test_a_worker_that_is_told_to_stop_finishes_its_tasks_first(cluster):
    name, worker = cluster.start_worker("draining"), cluster.workers[-1]
    run = cluster.trigger("""py("t", lambda: (note("drain"), wait_for("drained")), queue="draining")""")
    cluster.wait(lambda: cluster.notes("drain"))
    cluster.remote.cli("celery", "stop", "-H", name)
    cluster.wait(lambda: "Warm shutdown" in cluster.remote.output())
    cluster.signal("drained")
    cluster.succeeds(run)
    assert worker.wait(PATIENCE) == 0
    assert "No running process" in cluster.remote.cli("celery", "stop", "-H", name, check=False).stderr


def test_a_worker_that_stops_gives_back_the_tickets_that_it_fetched_ahead(cluster):
    run = cluster.trigger("""
        for name in "abcde":
            py(name, lambda ti: (note("ahead", ti.task_id), wait_for("given back")), queue="ahead")
    """)
    broker = RedisClient.from_url(cluster.broker.url)
    cluster.wait(lambda: broker.llen("tradewind.ahead") >= 5)
    cluster.site.stop(cluster.scheduler)  # which would send them again
    cluster.remote.configure(celery__worker_prefetch_multiplier=10)
    cluster.start_worker("ahead")
    cluster.remote.configure(celery__worker_prefetch_multiplier=1)
    cluster.wait(lambda: len(cluster.notes("ahead")) == 4 and not broker.llen("tradewind.ahead"))
    warnings = cluster.remote.output().count("Warm shutdown")
    cluster.workers[-1].terminate()
    cluster.wait(lambda: cluster.remote.output().count("Warm shutdown") > warnings)
    cluster.signal("given back")
    assert cluster.workers[-1].wait(PATIENCE) == 0
    cluster.start_worker("ahead")
    cluster.wait(lambda: len(cluster.notes("ahead")) == 5)
    cluster.scheduler = cluster.site.start()
    cluster.succeeds(run)
    assert sorted(cluster.notes("ahead")) == list("abcde")


def test_a_worker_that_is_told_to_quit_stops_its_tasks(cluster):
    cluster.start_worker("quitting")
    run = cluster.trigger("""py("t", lambda: (note("quit"), time.sleep(600)), queue="quitting")""")
    cluster.wait(lambda: cluster.notes("quit"))
    cluster.workers[-1].send_signal(signal.SIGQUIT)
    assert cluster.site.finished(run).state == "failed"
    assert "It was stopped." in cluster.site.log(run, "t")
    cluster.workers[-1].wait(PATIENCE)


def test_a_ticket_that_the_broker_loses_is_sent_again(cluster):
    cluster.restart_scheduler(scheduler__task_instance_heartbeat_timeout=8)
    run, broker = cluster.trigger("""py("t", queue="leaky")"""), RedisClient.from_url(cluster.broker.url)
    cluster.wait(lambda: broker.delete("tradewind.leaky"))
    cluster.start_worker("leaky")
    cluster.succeeds(run)
    assert cluster.task(run).try_number == 1


@pytest.mark.parametrize("fault", ["cut off", "frozen"])
def test_a_task_is_dead_before_its_retry_is_queued(cluster, fault):
    cluster.restart_scheduler(scheduler__task_instance_heartbeat_timeout=8)
    run = cluster.trigger(f"""
        @task(retries=1)
        def t(ti):
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            note({fault!r}, os.getpid())
            time.sleep(600 * (ti.try_number == 1))
        t()
    """)
    process, worker = psutil.Process(int(cluster.wait(lambda: cluster.notes(fault))[0])), cluster.workers[0]
    cluster.wire.cut = fault == "cut off"
    worker.send_signal(signal.SIGSTOP if fault == "frozen" else 0)
    cluster.wait(lambda: cluster.task(run).try_number == 2)
    assert not process.is_running() or process.status() == "zombie"
    cluster.wire.cut = False
    worker.send_signal(signal.SIGCONT)
    cluster.succeeds(run)
    assert "has not been heard from" in cluster.site.log(run, "t")


def test_a_result_outlasts_a_web_server_that_is_away_for_longer_than_the_lease(cluster):
    cluster.restart_scheduler(scheduler__task_instance_heartbeat_timeout=8)
    run = cluster.trigger("""
        py("t", lambda: (note("outlast"), wait_for("away")))
        py("clock", lambda: (note("outlast", os.getpid()), time.sleep(600)))
    """)
    (clock,) = filter(None, cluster.wait(lambda: len(lines := cluster.notes("outlast")) == 2 and lines))
    cluster.server.kill()
    cluster.signal("away")
    cluster.wait(lambda: not psutil.pid_exists(int(clock)))
    later = cluster.trigger("""py("pause", lambda: time.sleep(4), executor="here") >> py("t")""")
    cluster.wait(lambda: "Start `tradewind webserver`" in cluster.reason(later))
    cluster.start_server()
    cluster.site.finished(run)
    assert cluster.site.states(run) == {"t": "success", "clock": "failed"}
    assert "lost touch with the site" in cluster.site.log(run, "clock")


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"core__executor": "CeleryKubernetesExecutor"}, "or several with commas"),
        ({"core__executor": "CeleryExecutor", "celery__broker_url": "127.0.0.1:6379"}, "One looks like redis://"),
        ({"core__executor": "DaskExecutor", "dask__cluster_address": "tls://127.0.0.1:1"}, "Set [dask] tls_ca"),
        ({"core__execution_api_server_url": "127.0.0.1:8080"}, "Begin it with http"),
        ({"logging__remote_logging": True}, "Set remote_base_log_folder"),
    ],
)
def test_a_scheduler_with_a_bad_setting_says_what_to_do(site, settings, advice):
    site.configure(**settings)
    assert advice in site.cli("scheduler", check=False, timeout=PATIENCE).stderr
