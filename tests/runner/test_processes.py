"""What becomes of a task's process, and of all that it starts."""

import os
import pwd

import psutil
import pytest

from tradewind.model.states import TaskState
from tradewind.service import tasks

# A task whose child leaves its session and its environment, and whose grandchild is orphaned.
ESCAPING = """
class Escaping(BaseOperator):
    def execute(self, context):
        script = f"(sleep 600 & echo $! >> {NOTES}/pids); echo $$ >> {NOTES}/pids; exec sleep 600"
        if context["ti"].try_number == 1:
            subprocess.Popen(["sh", "-c", script], start_new_session=True, env={"PATH": os.defpath}).wait()

    def on_kill(self):
        note("events", "on_kill")

def failed(context):
    note("events", f"failed: {context['exception']}")
"""


def alive(site):
    def running(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [pid for pid in map(int, site.notes("pids")) if running(pid)]


def run_one(site, source, **settings):
    site.configure(**settings)
    site.dag("d", source)
    site.start()
    return site.run("d")


@pytest.mark.parametrize("fresh", [False, True])
def test_a_timeout_calls_on_kill_and_ends_the_whole_tree(site, fresh):
    source = ESCAPING + "with DAG('d', schedule=None): Escaping(task_id='a', execution_timeout=timedelta(seconds=2))"
    run = run_one(site, source, core__execute_tasks_new_python_interpreter=fresh)
    assert "longer than its timeout" in site.tasks(run)["a"].error
    assert site.notes("events") == ["on_kill"]
    assert len(site.notes("pids")) == 2 and not alive(site)


def test_a_task_that_ignores_signals_is_killed_after_the_grace(site):
    run = run_one(
        site,
        ESCAPING
        + """
def deaf():
    note("pids", os.getpid())
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    time.sleep(600)

with DAG("d", schedule=None):
    py("a", deaf, execution_timeout=timedelta(seconds=1), on_failure_callback=failed)
""",
        core__killed_task_cleanup_time=0.2,
    )
    assert "had to be killed" in site.log(run, "a")
    assert not alive(site)
    assert "timeout" in site.wait(lambda: site.notes("events"))[0]


@pytest.mark.parametrize("action", ["mark", "clear", "dagrun_timeout"])
def test_stopping_a_task_calls_on_kill_and_frees_its_slot(site, action):
    timeout = "timedelta(seconds=3)" if action == "dagrun_timeout" else None
    site.dag("d", ESCAPING + f"with DAG('d', schedule=None, dagrun_timeout={timeout}): Escaping(task_id='a')")
    site.start()
    run = site.trigger("d")
    site.wait(lambda: len(site.notes("pids")) == 2)
    if action == "mark":
        site.do(tasks.mark, run, "a", -1, TaskState.FAILED)
    elif action == "clear":
        site.do(tasks.clear_run, run)
    site.finished(run)
    task = site.wait(lambda: (task := site.tasks(run)["a"]).launch is None and task)
    assert (task.state, task.try_number) == {"mark": ("failed", 1), "clear": ("success", 2)}.get(action, ("skipped", 1))
    assert site.notes("events") == ["on_kill"]
    assert not alive(site)


def test_a_task_that_dies_fails_with_the_cause_and_its_callback(site):
    run = run_one(
        site,
        ESCAPING
        + """
import ctypes, multiprocessing

def killed():
    worker = multiprocessing.get_context("fork").Process(target=time.sleep, args=[600])
    worker.start()
    note("pids", worker.pid)
    os.kill(os.getpid(), signal.SIGKILL)

with DAG("d", schedule=None):
    py("killed", killed, on_failure_callback=failed)
    py("segfault", lambda: ctypes.string_at(0))
    py("exits", lambda: os._exit(0))
    BashOperator(task_id="shell", bash_command=f"echo $$ >> {NOTES}/pids; kill -9 $PPID; exec sleep 600", env={})
    py("healthy")
""",
    )
    assert [name for name, state in site.states(run).items() if state != "failed"] == ["healthy"]
    assert "SIGKILL" in site.log(run, "killed")
    assert "SIGSEGV" in site.log(run, "segfault") and "d.py" in site.log(run, "segfault")
    assert "exited with status 0" in site.log(run, "exits")
    assert "SIGKILL" in site.wait(lambda: site.notes("events"))[0]
    assert len(site.notes("pids")) == 2 and not alive(site)


def test_a_crash_in_a_callback_does_not_repeat_the_task(site):
    run = run_one(
        site,
        """
        with DAG("d", schedule=None):
            py("a", lambda: note("ran") or 5, retries=1, retry_delay=0, on_success_callback=lambda _: os._exit(3))
        """,
    )
    assert (run.state, len(site.notes("ran")), site.xcom(run, "a")) == ("success", 1, 5)


def test_a_task_is_complete_before_its_children_start(site):
    run = run_one(
        site,
        """
        import atexit, gzip, logging.handlers, threading
        kept = []

        def untidy():
            kept.extend([open(NOTES / "plain", "w"), gzip.open(NOTES / "packed", "wt")])
            for stream in kept:
                stream.write("unflushed")
            atexit.register(note, "late", "atexit")
            target = logging.FileHandler(NOTES / "late")
            kept.append(logging.handlers.MemoryHandler(100, target=target))
            kept[-1].handle(logging.makeLogRecord({"msg": "buffered", "levelno": 0}))
            threading.Timer(0.3, note, ["late", "thread"]).start()

        def look():
            return [open(NOTES / "plain").read(), gzip.open(NOTES / "packed", "rt").read(), open(NOTES / "late").read()]

        with DAG("d", schedule=None):
            py("a", untidy) >> py("b", look)
        """,
    )
    assert site.xcom(run, "b") == ["unflushed", "unflushed", "thread\natexit\nbuffered\n"]


def test_threads_forks_and_subprocesses_of_a_task_reach_the_site(site):
    run = run_one(
        site,
        """
        import multiprocessing
        from concurrent.futures import ThreadPoolExecutor

        def read(key):
            return Variable.get(key)

        def work(ti):
            Variable.set("colour", "teal")
            assert Variable.keys("col") == ["colour"]
            with ThreadPoolExecutor(8) as threads:
                list(threads.map(lambda n: ti.xcom_push(f"k{n}", n), range(40)))
                pulled = list(threads.map(lambda n: ti.xcom_pull("a", key=f"k{n}"), range(40)))
            with multiprocessing.get_context("fork").Pool(2) as pool:
                forked = pool.map(read, ["colour"] * 3)
            script = "from airflow.models import Variable; print(Variable.get('colour'))"
            return pulled, forked, subprocess.check_output([sys.executable, "-c", script], text=True)

        with DAG("d", schedule=None):
            py("a", work) >> BashOperator(task_id="b", bash_command="airflow variables get colour")
        """,
    )
    assert list(site.xcom(run, "a")) == [list(range(40)), ["teal"] * 3, "teal\n"]
    assert site.xcom(run, "b") == "teal"
    assert "Traceback" not in site.log(run, "a")


def test_values_arrive_whole_whatever_their_size_or_content(site):
    run = run_one(
        site,
        """
        import math

        @task
        def check(pair, nan, nul, big):
            return [pair == ("a", 1), math.isnan(nan), nul == "a\\x00b", big == "é" * 5_000_000]

        with DAG("d", schedule=None):
            values = [("a", 1), float("nan"), "a\\x00b"]
            made = [py(f"v{n}", lambda value: value, op_args=[value]).output for n, value in enumerate(values)]
            check(*made, py("big", lambda: "é" * 5_000_000).output)
        """,
    )
    assert site.xcom(run, "check") == [True] * 4


def test_a_log_has_all_output_and_no_secret(site):
    site.cli("connections", "add", "db", "--conn-uri", "generic://me:s3cr3t-pw@host")
    run = run_one(
        site,
        """
        import ctypes, logging
        from airflow.hooks.base import BaseHook

        def leak(rendered):
            password = BaseHook.get_connection("db").password
            print("printed", password)
            logging.info("logged %s", password)
            os.write(2, b"raw \\xc6 " + password[:4].encode())
            time.sleep(0.1)
            os.write(2, password[4:].encode() + b"\\n")
            ctypes.CDLL(None).printf(b"from C\\n")
            raise ValueError(password)

        with DAG("d", schedule=None):
            py("a", leak, op_args=["{{ conn.db.password }}"])
        """,
    )
    log, task = site.log(run, "a"), site.tasks(run)["a"]
    for line in ["printed ***", "logged ***", "raw \\xc6 ***", "from C", "ValueError: ***"]:
        assert line in log
    assert "s3cr3t" not in log + task.error + task.rendered + site.output()
    assert not any(b"s3cr3t" in file.read_bytes() for file in site.store.folder.glob("*.db*") if file.is_file())


@pytest.mark.skipif(os.geteuid() != 0, reason="changing user without sudo needs root")
def test_run_as_user_changes_the_user_of_that_task_alone(site):
    site.cli("variables", "set", "colour", "teal")
    run = run_one(
        site,
        """
        with DAG("d", schedule=None):
            py("other", lambda: [os.getuid(), Variable.get("colour")], run_as_user="nobody") >> py("own", os.getuid)
            py("unknown", run_as_user="no-such-user")
        """,
    )
    assert site.xcom(run, "other") == [pwd.getpwnam("nobody").pw_uid, "teal"]
    assert site.xcom(run, "own") == 0
    assert "no such user" in site.tasks(run)["unknown"].error


def test_a_request_that_cannot_be_answered_fails_only_its_task(site):
    run = run_one(
        site,
        """
        with DAG("d", schedule=None):
            py("odd", lambda ti: ti.xcom_pull("odd", map_indexes=2**63 + 1)) >> py("next", trigger_rule="all_done")
        """,
    )
    assert site.states(run) == {"odd": "failed", "next": "success"}
    assert "GetXComs failed" in site.tasks(run)["odd"].error


def test_a_callback_or_a_thread_that_never_ends_neither_holds_nor_repeats_the_task(site):
    run = run_one(
        site,
        """
        import threading

        def leaves_a_thread():
            note("ran", "thread")
            threading.Thread(target=time.sleep, args=[600], name="consumer").start()

        with DAG("d", schedule=None, default_args={"retries": 1, "execution_timeout": timedelta(seconds=2)}):
            py("thread", leaves_a_thread)
            py("callback", lambda: note("ran", "callback"), on_success_callback=lambda _: time.sleep(600))
        """,
        core__task_success_overtime=3,
    )
    assert (run.state, sorted(site.notes("ran"))) == ("success", ["callback", "thread"])
    assert "consumer" in site.log(run, "thread")


def test_a_task_that_its_own_evaluation_never_has_fails_and_says_why(site):
    run = run_one(site, "import uuid\nwith DAG('d', schedule=None): py(f't{uuid.uuid4().hex}')")
    (failed,) = [task for task in site.tasks(run).values() if task.state == "failed"]
    assert "no longer defines task" in failed.error
