"""Local tasks on a database server, where a scheduler on another host can take over."""

import asyncio
import signal
from contextlib import suppress
from datetime import UTC, datetime

import psutil
import pytest
from cryptography.fernet import Fernet

from tests.site import Site
from tradewind.executors.local import LocalExecutor
from tradewind.model.jobs import Code, Job, Launch, NotStarted
from tradewind.runner.messages import Orders
from tradewind.store import site as site_row

pytestmark = pytest.mark.xdist_group("databases")

# The first try is a subprocess that never rests, so any overlap shows in the order of the notes.
TICKING = """
with DAG("d", schedule=None):
    BashOperator(task_id="t", retries=1, retry_delay=0, bash_command='''
        cd {notes}; echo $$ >> pids
        until [ -e go ]; do echo {{{{ ti.try_number }}}} >> ticks; sleep 0.05; done
    ''')
"""


@pytest.fixture
def settings(site, postgres):
    shared = {
        "database__sql_alchemy_conn": postgres.new_database(),
        "core__fernet_key": Fernet.generate_key().decode(),
        "core__dags_folder": site.dags,
        "scheduler__task_instance_heartbeat_timeout": 4,
    }
    site.configure(**shared)
    site.dag("d", TICKING.format(notes=site.home / "notes"))
    return shared


def ticking(site):
    run = site.trigger("d")
    site.wait(lambda: site.notes("ticks"))
    return run, psutil.Process(int(site.notes("pids")[0]))


def is_dead(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.mark.parametrize("fault", ["freezes", "leaves"])
def test_a_retry_does_not_overlap_a_task_of_a_leader_on_another_host(site, settings, tmp_path, fault):
    with Site(tmp_path / "other") as other:
        other.configure(**settings)
        other.write("sitecustomize.py", "import socket; socket.gethostname = lambda: 'elsewhere'")
        other.env["PYTHONPATH"] = str(other.dags)
        first = site.start()
        run, shell = ticking(site)
        other.start()
        other.wait(lambda: "Standing by" in other.output())
        if fault == "freezes":
            first.send_signal(signal.SIGSTOP)
        else:  # which lets the other lead at once
            first.kill()
            site.do(site_row.set_leader, None, datetime.now(UTC))
        site.wait(lambda: site.notes("ticks").count("2") > 5)
        assert shell.status() == psutil.STATUS_STOPPED
        first.send_signal(signal.SIGCONT) if fault == "freezes" else site.start()
        site.wait(lambda: is_dead(shell))
        site.signal("go")
        assert site.finished(run).state == "success"
        assert site.notes("ticks") == sorted(site.notes("ticks"))


@pytest.mark.parametrize("away", ["scheduler", "database"])
def test_a_task_is_only_paused_by_an_absence_that_outlasts_its_permit(site, settings, postgres, away):
    scheduler = site.start()
    run, shell = ticking(site)
    stop, start = (scheduler.kill, site.start) if away == "scheduler" else (postgres.stop, postgres.start)
    stop()
    try:
        site.wait(lambda: shell.status() == psutil.STATUS_STOPPED)
    finally:
        start()
    site.signal("go")
    assert site.finished(run).state == "success"
    assert site.tasks(run)["t"].try_number == 1
    assert "It is paused" in site.log(run, "t")


@pytest.mark.parametrize("lapsed", [Orders(permit=1), Orders(leases=[("late", 1, 2)])], ids=["permit", "lease"])
def test_a_job_whose_sender_froze_past_its_time_is_not_started(site, tmp_path, lapsed):
    async def send():
        executor, heard = LocalExecutor(site.store.settings, tmp_path / "supervisor", private=True), asyncio.Queue()
        executor.connect(0, heard.put_nowait)
        executor.send(lapsed)
        executor.send(Orders([job], leases=lapsed.leases))
        _, report = await heard.get(), await heard.get()
        executor.close()
        return report.result

    path = site.dag("d", 'with DAG("d", schedule=None): py("t")')
    scheduler = site.start()
    run = site.run("d")
    site.stop(scheduler)
    job = Job("late", Code(str(path)), Launch(run, site.tasks(run)["t"]))
    assert asyncio.run(send()) == NotStarted("It reached its supervisor too late to be started safely.")
