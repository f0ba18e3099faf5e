import json
import os
import sys
from pathlib import Path

import psutil
import pytest

from tests.operators.conftest import attempt, dag, launch, site  # noqa: F401
from tests.services.database import require
from tests.site import Site
from tradewind.integrations.spark import SparkSubmitOperator
from tradewind.model.states import TaskState
from tradewind.service import tasks

pytestmark = pytest.mark.usefixtures("dag")

APPLICATION = """\
import os, sys, time
from pathlib import Path
from pyspark import SparkContext

spark = SparkContext()
total = spark.parallelize(range(101), 1).sum()
with Path(os.environ["NOTE"]).open("a") as note:
    note.write(f"{os.getppid()}\\n{spark.appName} {total} {sys.argv[1:]}\\n")
time.sleep(int(os.environ["LINGER"]))
"""
# Plays spark-submit and yarn for the clusters that are not here: it notes its arguments, and prints what it is told to.
STAND_IN = """\
#!/bin/sh
printf '%s\\n' "${0##*/}" "$@" >> "${0%/*}/calls"
printf "$SAYS"
exit ${EXITS:-0}
"""


@pytest.fixture
def calls(tmp_path, monkeypatch):
    for name in ("spark-submit", "yarn"):
        (tmp_path / name).write_text(STAND_IN)
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    return lambda: (tmp_path / "calls").read_text().splitlines()


@pytest.fixture
def connect(monkeypatch):
    return lambda text: monkeypatch.setenv("AIRFLOW_CONN_SPARK_DEFAULT", text)


def submit(**arguments):
    return SparkSubmitOperator(task_id="submit", application="job.py", **arguments)


def test_arguments_and_extras_become_the_command(calls, connect, attempt):
    connect("spark://yarn?queue=night&deploy-mode=cluster")
    task = submit(
        conf={"spark.db.password": "hunter2!"},
        env_vars={"DAY": "{{ ds }}"},
        jars=["a.jar", "b.jar"],
        num_executors=2,
        yarn_queue="day",
        application_args=["two words; $(x)", 3, "--api-key", "sesame!!"],
    )
    outcome = attempt(task)
    assert calls() == [
        *("spark-submit", "--master", "yarn", "--conf", "spark.yarn.appMasterEnv.DAY=2024-03-05"),
        *("--conf", "spark.db.password=hunter2!", "--jars", "a.jar,b.jar", "--num-executors", "2"),
        *("--name", "arrow-spark", "--queue", "day", "--deploy-mode", "cluster"),
        *("job.py", "two words; $(x)", "3", "--api-key", "sesame!!"),
    ]
    assert outcome.state == "success"
    assert "hunter2" not in outcome.rendered
    assert "sesame" not in outcome.rendered


@pytest.mark.parametrize(
    ("connection", "master"),
    [
        ('{"conn_type": "spark", "host": "local[*]"}', "local[*]"),
        ('{"conn_type": "spark", "host": "spark://127.0.0.1", "port": 7077}', "spark://127.0.0.1:7077"),
        ("spark://127.0.0.1:7077", "spark://127.0.0.1:7077"),
        ("k8s://https://127.0.0.1:6443", "k8s://https://127.0.0.1:6443"),
    ],
)
def test_the_connection_names_the_master(calls, connect, attempt, connection, master):
    connect(connection)
    attempt(submit())
    assert calls()[1:3] == ["--master", master]


@pytest.mark.parametrize(
    ("connection", "arguments", "fault"),
    [
        ("spark://local", {"env_vars": {"EXITS": 3}}, "exited with code 3"),
        ("spark://local?spark-binary=yarn", {}, "spark-binary other than"),
        ("spark://local", {"spark_binary": "spark9-submit"}, "pip install '.[spark]'"),
        ("spark://127.0.0.1:7077", {"deploy_mode": "cluster"}, "on a standalone master is not supported"),
        ("k8s://127.0.0.1?deploy-mode=cluster", {"env_vars": {"SAYS": r"\t phase: Failed\n"}}, "pod failed"),
    ],
)
def test_a_failure_says_why(calls, connect, attempt, connection, arguments, fault):
    connect(connection)
    assert fault in attempt(submit(**arguments)).error


@pytest.mark.parametrize(
    ("master", "says", "ending"),
    [
        ("spark://yarn", "Submitted application application_17_01", ["application", "-kill", "application_17_01"]),
        ("k8s://127.0.0.1", "and submission ID jobs:a-driver to finish...", ["--kill", "jobs:a-driver"]),
    ],
)
def test_a_driver_in_the_cluster_is_stopped_there(calls, connect, master, says, ending):
    connect(master)
    task = submit(deploy_mode="cluster", env_vars={"SAYS": says})
    task.execute({})
    task.on_kill()
    assert calls()[-len(ending) :] == ending


def test_a_real_job_runs_and_another_is_stopped_with_its_task(tmp_path):
    require("java")
    require("spark-submit", Path(sys.executable).parent)
    connection = json.dumps({"conn_type": "spark", "host": "local[1]"})
    local = {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "localhost", "SPARK_LOCAL_DIRS": str(tmp_path)}
    with Site(tmp_path / "real", AIRFLOW_CONN_SPARK_DEFAULT=connection, **local) as real:
        (real.home / "job.py").write_text(APPLICATION)
        real.dag(
            "d",
            """
            from airflow.contrib.operators.spark_submit_operator import SparkSubmitOperator

            conf = {"spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1"}
            conf |= {"spark.ui.enabled": "false", "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1"}
            with DAG("d", schedule=None, default_args={"application": str(NOTES.parent / "job.py"), "conf": conf}):
                for name, linger in (("quick", 0), ("slow", 600)):
                    variables = {"NOTE": str(NOTES / name), "LINGER": linger}
                    SparkSubmitOperator(task_id=name, name=name, env_vars=variables, application_args=["{{ run_id }}"])
            """,
        )
        real.start()
        run = real.trigger("d", run_id="one")
        jvm = psutil.Process(int(real.wait(lambda: real.notes("slow"))[0]))
        real.do(tasks.mark, run, "slow", None, TaskState.FAILED)
        real.wait(lambda: not jvm.is_running())
        real.finished(run)
        assert real.states(run) == {"quick": "success", "slow": "failed"}
        assert real.notes("quick")[1] == "quick 5050 ['one']"
        assert "Running Spark version" in real.log(run, "quick")
