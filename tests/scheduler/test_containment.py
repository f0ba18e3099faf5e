"""One DAG's oddities, or an odd place to run in, stop nothing else."""

import shutil
from datetime import UTC, datetime

from msgspec.structs import replace

from tests.site import Site
from tradewind.model.states import RunState
from tradewind.service import runs
from tradewind.store import dags

HEALTHY = "with DAG('healthy', schedule=None): py('a')"


def test_the_longest_timedelta_means_never(site):
    site.dag(
        "d",
        """
        never = timedelta.max
        with DAG("d", schedule=None, dagrun_timeout=never):
            py("a", execution_timeout=never, sla=never) >> py("b", lambda: 1 / 0, retries=1, retry_delay=never)
        """,
    )
    site.start()
    run = site.trigger("d")
    site.wait(lambda: site.states(run) == {"a": "success", "b": "up_for_retry"})


def test_a_dag_that_breaks_the_engine_is_set_aside(site):
    site.dag("healthy", HEALTHY)
    site.dag("odd", HEALTHY.replace("healthy", "odd"))
    site.start()
    record = site.loaded("odd")
    site.do(dags.put, record.path, replace(record.spec, dagrun_timeout=1e30), "odd", "", datetime.now(UTC))
    run = site.run("odd")
    assert (run.state, "OverflowError" in run.note, site.loaded("odd").paused) == ("failed", True, True)
    assert site.run("healthy").state == "success"


def test_a_copy_of_a_running_home_leaves_the_original_alone(site, tmp_path):
    site.dag("d", "with DAG('d', schedule=None): py('a', lambda: note('started') or wait_for('go'))")
    site.start()
    run = site.trigger("d")
    site.wait(lambda: site.notes("started"))
    with Site(tmp_path / "copy") as copy:
        with site.store.locked():
            shutil.copytree(site.home, copy.home, dirs_exist_ok=True, ignore=shutil.ignore_patterns("wake", "*-shm"))
        copy.start()
        assert copy.finished(run).state == "failed"
    site.signal("go")
    assert site.finished(run).state == "success"
    assert len(site.notes("started")) == 1


def test_a_home_may_have_any_name_and_the_working_folder_may_be_gone(tmp_path):
    with Site(tmp_path / "a home ?x#%20:é") as site:
        site.dag("healthy", HEALTHY)
        (gone := tmp_path / "gone").mkdir()
        site.spawn("scheduler", cwd=gone)
        gone.rmdir()
        assert site.run("healthy").state == "success"
    assert list(tmp_path.iterdir()) == [site.home]


def test_marking_a_run_failed_still_runs_its_teardowns(site):
    site.dag(
        "d",
        """
        with DAG("d", schedule=None):
            up = py("up")
            up >> py("work", lambda: note("started") or wait_for("never")) >> py("down").as_teardown(setups=up)
        """,
    )
    site.start()
    run = site.trigger("d")
    site.wait(lambda: site.notes("started"))
    site.do(runs.mark, site.runs("d")[0], RunState.FAILED)
    assert site.finished(run).state == "failed"
    assert site.states(run) == {"up": "success", "work": "failed", "down": "success"}


def test_a_secret_that_is_a_params_default_is_not_stored(site):
    site.cli("variables", "set", "api_key", "s3cr3t-key")
    site.dag(
        "d",
        """
        key = Variable.get("api_key")
        with DAG("d", schedule=None, params={"key": key}, doc_md=key):
            py("a", lambda params: params["key"] == key)
        """,
    )
    site.start()
    assert site.xcom(site.run("d"), "a") is True
    assert "s3cr3t" not in repr(site.loaded("d"))


def test_a_triggers_arguments_are_encrypted_in_the_store(site):
    site.dag(
        "d",
        """
        from airflow.sensors.filesystem import FileSensor

        with DAG("d", schedule=None):
            FileSensor(task_id="a", filepath=str(NOTES / "awaited"), deferrable=True, poke_interval=0.05)
        """,
    )
    site.start()
    run = site.trigger("d")
    assert "awaited" not in site.wait(lambda: site.tasks(run)["a"].deferral).trigger_kwargs
    site.signal("awaited")
    assert site.finished(run).state == "success"
