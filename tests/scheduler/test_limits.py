from itertools import accumulate

from tradewind.model.records import Pool
from tradewind.service import pools
from tradewind.service.snapshot import engine_now


def most_at_once(lines):
    return max(accumulate(1 if line == "in" else -1 for line in lines))


def test_each_limit_is_filled_and_holds_up_no_other_dag(site):
    site.dag(
        "limits",
        """
        def hold(dag):
            note(dag.dag_id, "in")
            wait_for("go")
            note(dag.dag_id, "out")
        def fan(dag_id, of_dag={}, **of_task):
            with DAG(dag_id, schedule=None, start_date=START, **of_dag) as dag:
                PythonOperator.partial(task_id="t", python_callable=hold, **of_task).expand(op_args=[[]] * 5)
            return dag
        a = fan("by_dag", {"concurrency": 2})
        b = fan("by_task", max_active_tis_per_dag=1)
        c = fan("by_pool", pool="six", pool_slots=2)
        with DAG("free", schedule=None, start_date=START):
            py("t")
        """,
    )
    expected = {"by_dag": 2, "by_task": 1, "by_pool": 3}
    site.do(pools.put, Pool("six", 6))
    site.start()
    held = [site.trigger(dag_id) for dag_id in expected]
    site.wait(lambda: all(len(site.notes(dag_id)) >= limit for dag_id, limit in expected.items()))
    assert site.run("free").state == "success"
    site.signal("go")
    assert [site.finished(run).state for run in held] == ["success"] * 3
    assert {dag_id: most_at_once(site.notes(dag_id)) for dag_id in expected} == expected


def test_the_sequential_executor_runs_one_task_at_a_time_by_priority(site):
    site.configure(core__executor="SequentialExecutor")
    site.dag(
        "d",
        """
        def work(ti):
            note("order", f"{ti.task_id} {len(ti.get_dagrun().get_task_instances(state=['running']))}")
        with DAG("d", schedule=None, start_date=START):
            for weight in (2, 1, 3):
                py(f"t{weight}", work, priority_weight=weight)
        """,
    )
    site.start()
    site.run("d")
    assert site.notes("order") == ["t3 1", "t2 1", "t1 1"]


def test_a_task_whose_pool_is_missing_or_too_small_says_so_and_starts_once_it_can(site):
    site.dag("d", 'with DAG("d", schedule=None, start_date=START): py("t", pool="p", pool_slots=4)')
    site.start()
    run = site.trigger("d")

    def why():
        return [reason.text for reason in site.read(engine_now).why_waiting(run.pk, "t", -1)]

    site.wait(lambda: site.states(run) == {"t": "scheduled"})
    assert why() == ["Pool 'p' does not exist. Create it with `tradewind pools set`."]
    site.do(pools.put, Pool("p", 2))
    assert why() == ["Pool 'p' allows 2 slots, and the task needs 4."]
    site.do(pools.put, Pool("p", 4))
    assert site.finished(run).state == "success"
