"""Tasks inherit one evaluation of their file only when one of their own could not differ."""

from datetime import UTC, datetime

import pytest

from tradewind.service import tasks

# Each task returns the pid that evaluated its file, and what the file found. The sleep gives it a long lifetime.
FILE = """
time.sleep(0.3)
EVALUATOR = os.getpid()
{top}
def change():
    {change}
    return [EVALUATOR, FOUND]

with DAG("d", schedule=None):
    py("a", change) >> py("b", lambda: [EVALUATOR, FOUND])
"""


def run_pair(site, top, change="pass"):
    site.dag("d", FILE.format(top=top, change=change))
    site.start()
    run = site.run("d")
    assert run.state == "success", site.log(run, "a")
    return run, site.xcom(run, "a"), site.xcom(run, "b")


def test_a_run_shares_one_evaluation_and_a_new_or_cleared_run_gets_another(site):
    run, a, b = run_pair(site, "FOUND = Variable.get('x', None)")
    assert a == b
    later = site.xcom(site.run("d"), "a")
    site.do(tasks.clear_run, run)
    assert len({a[0], later[0], site.xcom(site.finished(run), "a")[0]}) == 3


def test_one_task_does_not_see_what_another_did_to_its_memory(site):
    _, a, b = run_pair(site, "FOUND = []", "FOUND.append(1)")
    assert (a[1], b[1]) == ([1], [])


@pytest.mark.parametrize(
    ("top", "change"),
    [
        ("FOUND = Variable.get('x', 'old')", "Variable.set('x', 'new')"),
        ("FOUND = (NOTES / 'data').read_text()", "(NOTES / 'data').write_text('new')"),
        ("FOUND = 'new' if os.path.exists(NOTES / 'flag') else 'old'", "note('flag')"),
        ("FOUND = 'new' if list(NOTES.glob('*.csv')) else 'old'", "note('day.csv')"),
        ("from helper import FOUND", "Path(__file__).with_name('helper.py').write_text('FOUND = \"new\"')"),
        (
            "try:\n    from extra import FOUND\nexcept ImportError:\n    FOUND = 'old'",
            "Path(__file__).with_name('extra.py').write_text('FOUND = \"new\"')",
        ),
    ],
    ids=["variable", "file", "missing file", "listing", "local module", "missing module"],
)
def test_a_change_to_what_the_file_read_reaches_the_very_next_task(site, top, change):
    site.write("helper.py", 'FOUND = "old"')
    (site.home / "notes" / "data").write_text("old")
    _, a, b = run_pair(site, top, change)
    assert (a[1], b[1]) == ("old", "new")


@pytest.mark.parametrize(
    "top",
    [
        "import uuid; FOUND = str(uuid.uuid4())",
        "import random; FOUND = random.random()",
        "import random; generator = random.Random(); FOUND = 0",
        "handle = open(__file__); FOUND = 0",
        "import threading; threading.Thread(target=time.sleep, args=[600], daemon=True).start(); FOUND = 0",
        "child = subprocess.Popen(['true']); FOUND = 0",
    ],
    ids=["uuid", "random", "generator", "descriptor", "thread", "child"],
)
def test_each_task_evaluates_a_file_that_leaves_something_that_forks_would_share(site, top):
    _, a, b = run_pair(site, top)
    assert a[0] != b[0]


def test_sibling_tasks_draw_different_random_numbers(site):
    site.dag("d", "import random\nwith DAG('d', schedule=None): [py(name, lambda: random.random()) for name in 'ab']")
    site.start()
    run = site.run("d")
    assert site.xcom(run, "a") != site.xcom(run, "b")


def test_a_reading_of_the_clock_is_not_inherited_for_long(site):
    site.dag(
        "d",
        """
        STARTED = time.time()
        with DAG("d", schedule=None):
            py("a", lambda: wait_for("go") or STARTED) >> py("b", lambda: STARTED)
        """,
    )
    site.start()
    run = site.trigger("d")
    site.wait(lambda: site.states(run)["a"] == "running")
    site.wait(lambda: (datetime.now(UTC) - site.tasks(run)["a"].start_date).total_seconds() > 5)
    site.signal("go")
    site.finished(run)
    assert site.xcom(run, "b") > site.xcom(run, "a")


def test_a_library_is_imported_once_unless_the_file_prepares_for_it(site):
    probe = "\nwith DAG('{}', schedule=None): py('a', lambda: ALREADY)"
    site.dag("plain", "ALREADY = 'yaml' in sys.modules\nimport yaml" + probe.format("plain"))
    site.dag("tuned", "ALREADY = 'yaml' in sys.modules\nos.environ['TUNE'] = '1'\nimport yaml" + probe.format("tuned"))
    site.dag("without", "ALREADY = 'yaml' in sys.modules" + probe.format("without"))
    site.start()
    assert [site.xcom(site.run(name), "a") for name in ("plain", "tuned", "without")] == [True, False, False]


def test_a_task_sees_what_its_parent_wrote_to_a_database_that_the_file_reads(site):
    top = """
import contextlib, sqlite3
with contextlib.closing(sqlite3.connect(NOTES / "db")) as db:
    (FOUND,) = db.execute("PRAGMA user_version").fetchone()"""
    _, a, b = run_pair(site, top, "sqlite3.connect(NOTES / 'db').execute('PRAGMA user_version = 7')")
    assert (a[1], b[1]) == (0, 7)


def test_a_fork_hook_that_the_file_registers_is_called_in_each_task(site):
    _, a, b = run_pair(site, "FOUND = []; os.register_at_fork(after_in_child=lambda: FOUND.append('forked'))")
    assert a == b == [a[0], ["forked"]]


def test_warming_up_leaves_nothing_in_the_log_or_the_environment(site):
    site.dag(
        "d",
        """
        import os
        note("environment", sorted(name for name in os.environ if "_CTX_" in name or name == "LD_BIND_NOW"))
        with DAG("d", schedule=None, start_date=START):
            py("t", lambda: print("mine"))
        """,
    )
    site.start()
    run = site.run("d")
    assert set(site.notes("environment")) == {"[]"}
    assert site.log(run, "t").splitlines()[1:-1] == ["mine"]


def test_instances_of_an_operator_that_was_built_ahead_get_their_own_arguments(site):
    site.dag(
        "d",
        """
        from airflow.decorators import task
        with DAG("d", schedule=None, start_date=START, default_args={"shared": "default"}) as dag:
            @task
            def each(n, given, shared, task=None):
                note("got", f"{n} {given} {shared} {task.owner}")
            each.partial(given="{{ ti.map_index }}").expand(n=list(range(30)))
        dag.get_task("each").owner = "later"
        """,
    )
    site.start()
    assert site.run("d").state == "success"
    assert sorted(site.notes("got")) == sorted(f"{n} {n} default later" for n in range(30))
