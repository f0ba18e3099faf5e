"""Features in combination, under a real scheduler."""


def test_a_short_circuit_at_one_index_leaves_the_others_and_what_joins_them(site):
    site.dag(
        "lanes",
        """
        with DAG("lanes", schedule=None):
            @task_group
            def lane(x):
                gate = task.short_circuit(lambda x: x != 2, task_id="gate")(x)
                return gate >> task(lambda x: x * 10, task_id="work", trigger_rule="all_done")(x)
            join = task(lambda xs: list(xs), task_id="join", trigger_rule="none_failed")(lane.expand(x=[1, 2, 3]))
            task(lambda x: x, task_id="after").expand(x=join)
        """,
    )
    site.start()
    run = site.run("lanes")
    assert [key for key, state in site.states(run).items() if state != "success"] == [("lane.work", 1)]
    assert site.xcom(run, "join") == [10, 30]


def test_rows_from_a_task_are_rendered_and_items_are_not(site):
    site.dag(
        "rows",
        """
        with DAG("rows", schedule=None):
            commands = task(lambda: ["echo '{" + "{ dag.dag_id }}'"], task_id="commands")()
            BashOperator.partial(task_id="row").expand_kwargs(commands.map(lambda text: {"bash_command": text}))
            BashOperator.partial(task_id="item").expand(bash_command=commands)
        """,
    )
    site.start()
    run = site.run("rows")
    assert (site.xcom(run, "row"), site.xcom(run, "item")) == ("rows", "{{ dag.dag_id }}")


def test_an_async_task_pushes_and_pulls(site):
    site.dag(
        "waits",
        """
        with DAG("waits", schedule=None):
            @task
            async def t(ti):
                await ti.axcom_push("k", 7)
                return await ti.axcom_pull(task_ids="t", key="k")
            t()
        """,
    )
    site.start()
    assert site.xcom(site.run("waits"), "t") == 7


def test_secret_settings_and_the_password_of_a_connection_made_in_a_task_stay_out_of_its_log(site):
    site.configure(smtp__smtp_password="hunter22", celery__broker_url="redis://:hunter33@queue", shop__sort_key="price")
    site.dag(
        "loud",
        """
        from airflow.models import Connection
        with DAG("loud", schedule=None):
            py("t", lambda: print(dict(os.environ), Connection("c", password="hunter" + "44").get_uri()))
        """,
    )
    site.start()
    log = site.log(site.run("loud"), "t")
    assert "'TRADEWIND__SHOP__SORT_KEY': 'price'" in log
    assert "hunter" not in log


def test_the_built_in_file_connection_can_be_tested(site):
    assert "success" in site.cli("connections", "test", "fs_default").stdout
