"""How runs end, and who is told."""

import psutil

TELL = """
def tell(context):
    note("told", f"{context['dag_run'].dag_id} {context['dag_run'].state} {context['reason']} {context['ti'].task_id}")
"""


def test_a_dag_callback_hears_once_how_its_run_ended(site):
    site.dag(
        "d",
        TELL
        + """
with DAG("good", schedule=None, on_success_callback=[tell], on_failure_callback=tell):
    py("a") >> py("b")
with DAG("bad", schedule=None, on_success_callback=tell, on_failure_callback=tell):
    py("a", lambda: 1 / 0) >> py("b")
""",
    )
    scheduler = site.start()
    site.run("good")
    site.run("bad")
    site.stop(scheduler)
    site.start()
    site.run("good")
    site.wait(lambda: len(site.notes("told")) >= 3)
    assert sorted(site.notes("told")) == ["bad failed task_failure a", *["good success success b"] * 2]


def test_dagrun_timeout_fails_the_run_and_ends_its_processes(site):
    site.dag(
        "d",
        TELL
        + """
with DAG("d", schedule=None, dagrun_timeout=timedelta(seconds=2), on_failure_callback=tell):
    BashOperator(task_id="a", bash_command=f"sleep 600 & echo $! > {NOTES}/child; wait") >> py("b")
""",
    )
    site.start()
    run = site.run("d")
    assert (run.state, site.states(run)) == ("failed", {"a": "skipped", "b": "none"})
    assert site.wait(lambda: site.notes("told"))[0].startswith("d failed timed_out")
    site.wait(lambda: site.tasks(run)["a"].launch is None)
    site.wait(lambda: not any(psutil.pid_exists(int(pid)) for pid in site.notes("child")))


def test_fail_fast_stops_the_other_tasks_but_not_a_teardown(site):
    site.dag(
        "d",
        """
        with DAG("d", schedule=None, fail_stop=True):
            setup = py("setup")
            slow = py("slow", lambda: note("began") or wait_for("never"))
            bad = py("bad", lambda: wait_for("began") or 1 / 0)
            setup >> [slow, bad] >> py("next") >> py("teardown").as_teardown(setups=setup)
        """,
    )
    site.start()
    states = site.states(site.run("d"))
    assert states == {"setup": "success", "slow": "failed", "bad": "failed", "next": "skipped", "teardown": "success"}


def test_a_missed_sla_is_reported_with_the_tasks_in_its_way(site):
    site.dag(
        "d",
        """
        def missed(dag, task_list, blocking_task_list, slas, blocking_tis):
            note("missed", f"{[sla.task_id for sla in slas]} {'a' in [ti.task_id for ti in blocking_tis]}")
        with DAG("d", schedule="@daily", start_date=START, end_date=START, sla_miss_callback=missed):
            py("a", lambda: wait_for("missed")) >> py("b", sla=timedelta(minutes=5))
        """,
    )
    site.start()
    (run,) = site.wait(lambda: site.runs("d"))
    assert site.finished(run).state == "success"
    assert site.notes("missed") == ["['b'] True"]


def test_a_deadline_alert_is_called_while_the_run_goes_on(site):
    site.dag(
        "d",
        """
        from airflow.sdk import DAG
        from airflow.sdk.definitions.deadline import AsyncCallback, DeadlineAlert, DeadlineReference
        async def late(context, word):
            note("late", f"{word} {context['dag_run']['dag_id']}")
        callback = AsyncCallback(late, kwargs={"word": "hurry"})
        alert = DeadlineAlert(DeadlineReference.DAGRUN_QUEUED_AT, timedelta(seconds=0.2), callback)
        with DAG("d", deadline=alert):
            py("t", lambda: wait_for("late"))
        """,
    )
    site.start()
    assert site.run("d").state == "success"
    assert site.notes("late") == ["hurry d"]
