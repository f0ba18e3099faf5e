"""What DAG files can use, under one real scheduler."""

from datetime import UTC, datetime

import pytest

from tests.site import Site

pytestmark = pytest.mark.xdist_group("language")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("language"), AIRFLOW__TEAM__REGION="north") as site:
        site.configure(core__dags_are_paused_at_creation=False)
        site.start()
        yield site


def run(site, name, body, **arguments):
    """One run of a DAG whose tasks are made by `body`, which is indented as the inside of a `with` block."""
    site.dag(name, f"if True:\n  with DAG({name!r}, schedule=None, start_date=START) as dag:{body}")
    return site.run(name, **arguments)


def test_a_notifier_is_rendered_for_the_task_that_failed(site):
    body = """
        from airflow.notifications.basenotifier import BaseNotifier
        class Pager(BaseNotifier):
            template_fields = ("text",)
            def __init__(self, text):
                self.text = text
            def notify(self, context):
                note("pager", self.text)
        py("t", lambda: 1 / 0, on_failure_callback=Pager("{{ ti.task_id }}: {{ exception }}"))
    """
    run(site, "notifying", body)
    assert site.wait(lambda: site.notes("pager")) == ["t: division by zero"]


def test_an_object_storage_path_passes_between_tasks(site):
    body = """
        from airflow.io.path import ObjectStoragePath
        @task
        def write():
            path = ObjectStoragePath(f"file://{NOTES}") / "object"
            path.write_text("kept")
            return path
        task(lambda path: path.read_text(), task_id="read")(write())
    """
    assert site.xcom(run(site, "storing", body), "read") == "kept"


def test_conf_has_the_sites_own_sections(site):
    body = """
        from airflow.configuration import conf
        region = conf.get("team", "region")
        BashOperator(task_id="t", bash_command="echo %s {{ conf.getint('core', 'parallelism') }}" % region)
    """
    assert site.xcom(run(site, "configured", body), "t") == "north 32"


def test_functions_run_in_other_interpreters_and_on_an_event_loop(site):
    body = """
        @task.virtualenv(system_site_packages=False)
        def isolated(number):
            import importlib.util
            return [number, importlib.util.find_spec("tradewind") is None]
        @task.external_python(python=sys.executable)
        def external(pair, ds=None):
            return [*pair, ds]
        @task
        async def awaited(found):
            import asyncio
            return await asyncio.sleep(0, found)
        awaited(external(isolated(1)))
    """
    done = run(site, "elsewhere", body, logical_date=datetime(2024, 2, 1, tzinfo=UTC))
    assert site.xcom(done, "awaited") == [1, True, "2024-02-01"]


def test_a_task_asks_about_runs_and_starts_one(site):
    site.dag("asked", "with DAG('asked', schedule=None):\n    py('answer', lambda dag_run: dag_run.conf['n'])")
    site.loaded("asked")
    body = """
        from airflow.api.common.trigger_dag import trigger_dag
        from airflow.models import DagRun, XCom
        from airflow.models.dag import get_last_dagrun
        from airflow.utils.session import provide_session
        @task
        @provide_session
        def ask(ti=None, session=None):
            trigger_dag("asked", run_id="mine", conf={"n": 5})
            while not (found := DagRun.find(dag_id="asked", state="success", session=session)):
                time.sleep(0.01)
            return {
                "tasks": [[each.task_id, each.state] for each in found[0].get_task_instances()],
                "last": get_last_dagrun("asked", session, include_externally_triggered=True).run_id,
                "one": XCom.get_one(dag_id="asked", task_id="answer", run_id="mine"),
                "many": [each.value for each in XCom.get_many(run_id="mine", dag_ids="asked")],
                "url": ti.log_url,
            }
        @task
        @provide_session
        def query(session=None):
            session.query(DagRun).all()
        ask(), query()
    """
    done = run(site, "asking", body, run_id="first")
    assert site.xcom(done, "ask") == {
        "tasks": [["answer", "success"]],
        "last": "mine",
        "one": 5,
        "many": [5],
        "url": "http://localhost:8080/dags/asking/runs/first/tasks/ask?try_number=1",
    }
    assert site.states(done)["query"] == "failed"
    assert "Use DagRun.find" in site.log(done, "query")


def test_a_link_leads_to_the_triggered_run_and_a_trigger_waits_for_its_task(site):
    site.dag("linked", "with DAG('linked', schedule=None):\n    py('work')")
    site.loaded("linked")
    body = """
        from airflow.operators.trigger_dagrun import TriggerDagRunOperator
        from airflow.triggers.external_task import TaskStateTrigger
        from airflow.utils import timezone
        date = timezone.datetime(2024, 2, 1)
        class Waiter(BaseOperator):
            def execute(self, context):
                trigger = TaskStateTrigger("linked", [date], timezone.utcnow(), task_id="work")
                self.defer(trigger=trigger, method_name="resume")
            def resume(self, context, event):
                return [event, start.get_extra_links(context["dag_run"].get_task_instance("start"), "Triggered DAG")]
        start = TriggerDagRunOperator(task_id="start", trigger_dag_id="linked", trigger_run_id="r", logical_date=date)
        start >> Waiter(task_id="wait")
    """
    link = "http://localhost:8080/dags/linked/runs/r"
    assert site.xcom(run(site, "linking", body), "wait") == [{"status": "success"}, link]


def test_a_block_times_out_inside_a_task_and_the_nearer_limit_wins(site):
    body = """
        from airflow.exceptions import AirflowTaskTimeout
        from airflow.stats import Stats
        from airflow.utils.timeout import timeout
        @task
        def limited(outer, inner):
            Stats.incr("tries", tags={})
            try:
                with Stats.timer() as timer, timeout(outer, "outer"), timeout(inner, "inner"):
                    wait_for("never")
            except AirflowTaskTimeout as error:
                return [str(error), timer.duration >= 50]
        limited(30, 0.05), limited(0.05, 30)
    """
    done = run(site, "limiting", body)
    assert [site.xcom(done, "limited"), site.xcom(done, "limited__1")] == [["inner", True], ["outer", True]]


def test_tasks_of_a_subdag_run_between_their_parents_neighbours(site):
    body = """
        from airflow.operators.subdag_operator import SubDagOperator
        inner = DAG("outer.part", schedule_interval=None, start_date=START)
        py("one", lambda: note("order", 1), dag=inner) >> py("two", lambda: note("order", 2), dag=inner)
        py("before", lambda: note("order", 0)) >> SubDagOperator(task_id="part", subdag=inner) >> py(
            "after", lambda: note("order", 3)
        )
    """
    assert run(site, "outer", body).state == "success"
    assert site.notes("order") == ["0", "1", "2", "3"]


def test_a_branch_follows_a_value_that_is_pulled_by_its_key_alone(site):
    body = """
        from airflow.operators.python_operator import BranchPythonOperator
        def choose(**context):
            return context["task_instance"].xcom_pull(key="way")
        branch = BranchPythonOperator(task_id="branch", python_callable=choose, provide_context=True)
        py("push", lambda ti: ti.xcom_push(key="way", value="left")) >> branch >> [py("left"), py("right")]
    """
    states = site.states(run(site, "branching", body))
    assert (states["left"], states["right"]) == ("success", "skipped")


def test_a_task_on_the_dummy_rule_runs_after_a_failed_branch_and_logs_through_its_instance(site):
    body = """
        from airflow.models import TaskInstance
        from airflow.utils.trigger_rule import TriggerRule
        def report(ti: TaskInstance, **context):
            ti.log.info("reporting")
        branch = task.branch(lambda: "bad", task_id="branch")()
        branch >> [py("good"), py("bad", lambda: 1 / 0)] >> py("report", report, trigger_rule=TriggerRule.DUMMY)
    """
    done = run(site, "reporting", body)
    assert site.states(done) == {"branch": "success", "good": "skipped", "bad": "failed", "report": "success"}
    assert done.state == "success"
    assert "reporting" in site.log(done, "report")


def test_where_every_task_wants_a_failure_only_the_first_runs(site):
    body = """
        a, b, c, d = (py(name, trigger_rule="one_failed") for name in "abcd")
        a >> [b, c] >> d
    """
    assert site.states(run(site, "alerting", body)) == {"a": "success", "b": "skipped", "c": "skipped", "d": "skipped"}


UNSUPPORTED = {
    "partitions": "from airflow.sdk import CronPartitionTimetable as Timetable; Timetable('@daily', timezone='UTC')",
    "state stores": "kept = DAG('stateful'); work = lambda task_state_store: None",
    "loop": "from airflow.sdk import task_group; task_group(print).loop(max_iterations=2)",
    "watchers": "from airflow.sdk import AssetWatcher; AssetWatcher(name='w', trigger=None)",
    "human-approval": "from airflow.providers.standard.operators.hitl import ApprovalOperator",
    "other languages": "from airflow.sdk import task; task.stub(print)",
    "listeners": "from airflow.listeners import hookimpl",
}


@pytest.mark.parametrize("feature", UNSUPPORTED)
def test_an_unsupported_feature_is_a_load_error_that_names_it(site, feature):
    path = site.write(f"unsupported {feature}.py", f"from airflow.sdk import DAG\n{UNSUPPORTED[feature]}")
    error = site.wait(lambda: site.errors().get(path.name))
    assert error.line == 2
    assert feature in error.message
    assert "yet" in error.message


def test_the_first_and_last_possible_dates_serve_as_no_limit(site):
    site.dag(
        "endless",
        """
        import pendulum
        first = datetime.min.replace(tzinfo=pendulum.timezone("Asia/Tokyo"))
        with DAG("endless", schedule="@daily", start_date=first, end_date=datetime.max, catchup=False):
            py("t", start_date=datetime.min)
        """,
    )
    assert site.finished(site.wait(lambda: site.runs("endless"))[0]).state == "success"
