from tradewind.service import tasks


def test_a_cleared_run_finishes_before_the_one_that_waits_for_it(site):
    site.dag(
        "d",
        """
        def b(ds, ti):
            note("order", f"b {ds} begins")
            assert ds != "2024-01-01" or ti.try_number > 1
            note("order", f"b {ds} ends")
        with DAG("d", schedule="@daily", start_date=START, end_date=datetime(2024, 1, 2), max_active_runs=1,
                 default_args={"depends_on_past": True}):
            py("a") >> py("b", b)
        """,
    )
    site.start()
    first, second = site.wait(lambda: len(found := site.runs("d")) == 2 and found)
    site.wait(lambda: site.states(second) == {"a": "success", "b": "none"})
    site.do(tasks.clear, [site.finished(first)], tasks.Selection(task_ids=["b"]))
    assert site.finished(second).state == site.finished(first).state == "success"
    assert site.notes("order") == [
        "b 2024-01-01 begins",
        "b 2024-01-01 begins",
        "b 2024-01-01 ends",
        "b 2024-01-02 begins",
        "b 2024-01-02 ends",
    ]


def test_wait_for_downstream_keeps_runs_in_order_over_a_restart(site):
    site.dag(
        "d",
        """
        def work(ti, ds):
            note("order", f"{ti.task_id}{ds[-1]}")
            if ti.task_id == "b":
                wait_for("restarted")
        with DAG("d", schedule="@daily", start_date=START, end_date=datetime(2024, 1, 3)):
            py("a", work, wait_for_downstream=True) >> py("b", work)
        """,
    )
    scheduler = site.start()
    site.wait(lambda: "b1" in site.notes("order"))
    scheduler.kill()
    site.start()
    site.signal("restarted")
    site.wait(lambda: [run.state for run in site.runs("d")] == ["success"] * 3)
    assert site.notes("order") == ["a1", "b1", "a2", "b2", "a3", "b3"]
