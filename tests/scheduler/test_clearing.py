from tradewind.model.states import TaskState
from tradewind.service import tasks


def test_clearing_one_index_of_a_group_runs_only_its_lane_and_the_join_again(site):
    site.dag(
        "d",
        """
        @task_group
        def lane(value):
            task(task_id="a")(lambda value: value)(value) >> py("b")
        with DAG("d", schedule=None, start_date=START):
            lane.expand(value=[1, 2, 3]) >> py("join")
        """,
    )
    site.start()
    run = site.run("d")
    selection = tasks.Selection(task_ids=["lane.a"], map_index=0, downstream=True)
    (preview,) = site.read(tasks.preview_clear, [run], selection)
    site.do(tasks.clear, [run], selection)
    assert site.finished(run).state == "success"
    again = {(each.task_id, each.map_index) for each in site.tasks(run).values() if each.try_number == 2}
    assert again == {("lane.a", 0), ("lane.b", 0), ("join", -1)}
    assert again == {(each.task_id, each.map_index) for each in preview.instances}


def test_clearing_a_running_task_stops_it_and_starts_it_again(site):
    site.dag(
        "d",
        """
        def work(ti):
            note("tries", ti.try_number)
            if ti.try_number == 1:
                wait_for("never")
        with DAG("d", schedule=None, start_date=START):
            py("t", work)
        """,
    )
    site.start()
    run = site.trigger("d")
    site.wait(lambda: site.notes("tries"))
    site.do(tasks.clear, [run], tasks.Selection())
    assert site.finished(run).state == "success"
    assert site.notes("tries") == ["1", "2"]


def test_marking_a_failed_task_successful_lets_its_children_run(site):
    site.dag("d", 'with DAG("d", schedule=None, start_date=START): py("a", lambda: 1 / 0) >> py("b")')
    site.start()
    run = site.run("d")
    site.do(tasks.mark, run, "a", None, TaskState.SUCCESS)
    assert site.finished(run).state == "success"
    assert [each.try_number for each in site.tasks(run).values()] == [1, 1]


def test_a_run_takes_on_the_tasks_that_an_edit_adds_and_removes(site):
    source = 'with DAG("d", schedule=None): py("a", lambda: note("a") or wait_for("edited")) >> py("{}")'
    site.dag("d", source.format("old"))
    site.start()
    run = site.trigger("d")
    site.wait(lambda: site.notes("a"))
    site.dag("d", source.format("new"))
    site.wait(lambda: "new" in site.states(run))
    site.signal("edited")
    assert site.finished(run).state == "success"
    assert site.states(run) == {"a": "success", "old": "removed", "new": "success"}
    assert (site.tasks(run)["a"].version, site.tasks(run)["new"].version) == (1, 2)
