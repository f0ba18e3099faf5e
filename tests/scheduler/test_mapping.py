from tradewind.model.records import VariableRecord
from tradewind.service import tasks
from tradewind.store import secrets


def test_each_index_of_a_group_goes_on_as_soon_as_its_own_parent_has_finished(site):
    site.dag(
        "d",
        """
        @task
        def a(value):
            if value:
                wait_for(f"b{value - 1}")
        @task_group
        def lane(value):
            a(value) >> py("b", lambda ti: note(f"b{ti.map_index}"), trigger_rule="none_failed_min_one_success")
        with DAG("d", schedule=None, start_date=START):
            lane.expand(value=py("values", lambda: [0, 1, 2]).output)
        """,
    )
    site.start()
    states = site.states(site.run("d"))
    assert states == {"values": "success"} | {(f"lane.{name}", index): "success" for name in "ab" for index in range(3)}


def test_a_cleared_run_expands_to_the_length_of_its_new_list(site):
    site.dag(
        "d",
        """
        @task
        def double(value):
            return 2 * value
        @task
        def collect(values):
            return list(values)
        with DAG("d", schedule=None, start_date=START):
            collect(double.expand(value=py("values", lambda: list(range(int(Variable.get("n"))))).output))
        """,
    )
    site.do(secrets.put_variable, VariableRecord("n", "3"))
    site.start()
    run = site.run("d")
    for length in (1, 4):
        site.do(secrets.put_variable, VariableRecord("n", str(length)))
        site.do(tasks.clear, [site.finished(run)], tasks.Selection())
        assert site.finished(run).state == "success"
        assert site.xcom(run, "collect") == [0, 2, 4, 6][:length]


def test_a_mapped_gate_skips_only_its_own_index_of_the_next_mapped_task(site):
    site.dag(
        "d",
        """
        with DAG("d", schedule=None):
            items = py("items", lambda: [1, 0, 2]).output
            gate = task.short_circuit(lambda n: n, task_id="gate").expand(n=items)
            gate >> task(lambda n: n, task_id="work").expand(n=items)
        """,
    )
    site.start()
    states = site.states(site.run("d"))
    assert [states["work", index] for index in range(3)] == ["success", "skipped", "success"]


def test_in_dialect_3_pulling_a_mapped_task_with_one_value_gives_it_bare_but_its_output_is_a_sequence(site):
    site.dag(
        "d",
        """
        from airflow.sdk import DAG
        @task
        def echo(value):
            return value
        @task
        def collect(outputs, ti):
            pulled = [ti.xcom_pull(name) for name in ("none", "one", "two")]
            return [[list(each) for each in outputs], pulled, type(pulled[2]).__name__]
        with DAG("d", schedule=None, start_date=START):
            lists = {"none": [None], "one": [None, 5], "two": [6, 7]}
            collect([echo.override(task_id=name).expand(value=items) for name, items in lists.items()])
        """,
    )
    site.start()
    assert site.xcom(site.run("d"), "collect") == [[[], [5], [6, 7]], [None, 5, [6, 7]], "list"]
