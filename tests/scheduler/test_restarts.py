"""Killing, stopping and doubling the scheduler loses no work and repeats none."""

import os
import signal
import sqlite3

import psutil

from tradewind.service.snapshot import living_leader

GATED = """
def work(ti):
    note("started", ti.task_id)
    wait_for("go")
    ti.xcom_push("pushed", 1) if Path(NOTES / "push").exists() else None
    note("ended", ti.task_id)
    return "result"

with DAG("d", schedule=None, default_args={"retries": 1, "retry_delay": 0}):
    py("a", work) >> py("b", work)
"""


def gated(site):
    site.dag("d", GATED)
    scheduler = site.start()
    run = site.trigger("d")
    site.wait(lambda: site.notes("started"))
    return scheduler, run


def supervisor(site):
    (found,) = [each for each in site.processes() if "tradewind.runner.supervisor" in each.cmdline()]
    return found


def assert_ran_once(site, run):
    assert site.finished(run).state == "success"
    assert site.notes("started") == site.notes("ended") == ["a", "b"]
    assert [task.try_number for task in site.tasks(run).values()] == [1, 1]
    assert site.xcom(run, "a") == "result"


def test_a_running_task_outlives_a_killed_scheduler(site):
    scheduler, run = gated(site)
    scheduler.kill()
    scheduler.wait()
    second = site.start()
    site.wait(lambda: (leader := site.read(living_leader)) and leader.pid == second.pid)
    site.signal("go")
    assert_ran_once(site, run)


def test_an_outcome_is_kept_while_there_is_no_scheduler_and_no_process_lingers(site):
    scheduler, run = gated(site)
    scheduler.kill()
    scheduler.wait()
    site.signal("go")
    site.wait(lambda: not site.processes())
    assert site.states(run)["a"] == "running"
    site.start()
    assert_ran_once(site, run)


def test_a_request_waits_for_the_next_scheduler(site):
    scheduler, run = gated(site)
    scheduler.kill()
    scheduler.wait()
    site.signal("push")
    site.signal("go")
    site.start()
    assert_ran_once(site, run)
    assert site.xcom(run, "a", "pushed") == 1


def test_a_launch_that_never_reached_the_supervisor_uses_up_no_try(site):
    site.dag("d", GATED)
    site.signal("go")
    scheduler = site.start()
    site.loaded("d")
    frozen = supervisor(site)
    frozen.suspend()
    run = site.trigger("d")
    site.wait(lambda: site.states(run)["a"] == "running")
    scheduler.kill()
    scheduler.wait()
    site.start()
    frozen.resume()
    assert_ran_once(site, run)


def test_repeated_kills_under_load_run_every_task_exactly_once(site):
    site.dag(
        "d",
        """
        with DAG("d", schedule=None):
            for lane in range(4):
                before = None
                for step in range(60):
                    this = py(f"t{lane}_{step}", lambda ti: note("ran", ti.task_id))
                    before = before >> this if before else this
        """,
    )
    scheduler = site.start()
    run = site.trigger("d")
    for progress in (10, 60, 110, 160):
        site.wait(lambda progress=progress: len(site.notes("ran")) >= progress)
        scheduler.kill()
        scheduler.wait()
        scheduler = site.start()
    assert site.finished(run).state == "success"
    assert sorted(site.notes("ran")) == sorted(site.tasks(run))


def test_when_the_supervisor_dies_its_tasks_end_before_they_are_retried(site):
    site.dag(
        "d",
        """
        def work(ti):
            earlier = [int(pid) for pid in open(NOTES / "pids")] if ti.try_number > 1 else []
            note("pids", os.getpid())
            if not earlier:
                wait_for("never")
            import psutil
            return [pid for pid in earlier if psutil.pid_exists(pid) and psutil.Process(pid).status() != "zombie"]

        with DAG("d", schedule=None):
            py("a", work, retries=1, retry_delay=0)
        """,
    )
    site.start()
    run = site.trigger("d")
    site.wait(lambda: site.notes("pids"))
    supervisor(site).kill()
    assert site.finished(run).state == "success"
    assert site.xcom(run, "a") == []


def test_after_everything_is_killed_a_task_that_was_running_is_retried(site):
    _, run = gated(site)
    everything = site.processes()
    for process in everything:
        process.suspend()
    for process in everything:
        process.kill()
    site.wait(lambda: not site.processes())
    site.signal("go")
    site.start()
    assert site.finished(run).state == "success"
    assert site.notes("ended") == ["a", "b"]
    assert site.tasks(run)["a"].try_number == 2


def test_a_second_scheduler_stands_by_and_then_takes_over(site):
    first, run = gated(site)
    second = site.start()
    site.wait(lambda: "Standing by" in site.output())
    assert site.read(living_leader).pid == first.pid
    first.kill()
    site.wait(lambda: (leader := site.read(living_leader)) and leader.pid == second.pid)
    site.signal("go")
    assert_ran_once(site, run)


def test_a_frozen_leader_is_replaced_and_does_nothing_when_it_wakes(site):
    first, run = gated(site)
    second = site.start()
    with site.store.locked():  # so that it does not freeze with SQLite's write lock in hand
        first.send_signal(signal.SIGSTOP)
        site.wait(lambda: psutil.Process(first.pid).status() == psutil.STATUS_STOPPED)
    site.wait(lambda: (leader := site.read(living_leader)) and leader.pid == second.pid)
    first.send_signal(signal.SIGCONT)
    site.wait(lambda: "taken over" in site.output())
    site.signal("go")
    assert_ran_once(site, run)
    assert site.read(living_leader).pid == second.pid


def test_the_first_signal_lets_tasks_finish_and_starts_no_more(site):
    scheduler, run = gated(site)
    scheduler.send_signal(signal.SIGINT)
    site.wait(lambda: "Waiting for 1" in site.output())
    site.signal("go")
    assert scheduler.wait(60) == 0
    assert site.states(run) == {"a": "success", "b": "scheduled"}
    assert site.processes() == []
    site.start()
    assert_ran_once(site, run)


def test_the_second_signal_stops_the_tasks(site):
    scheduler, run = gated(site)
    scheduler.terminate()
    site.wait(lambda: "Waiting for 1" in site.output())
    scheduler.terminate()
    assert scheduler.wait(60) == 0
    assert site.processes() == []
    assert site.notes("ended") == []
    assert "It was stopped" in site.log(run, "a")
    site.signal("go")
    site.start()
    assert site.finished(run).state == "success"


def test_ctrl_c_in_a_terminal_reaches_only_the_scheduler(site):
    site.dag("d", GATED)
    scheduler = site.spawn("scheduler", process_group=0)
    run = site.trigger("d")
    site.wait(lambda: site.notes("started"))
    os.killpg(scheduler.pid, signal.SIGINT)
    site.wait(lambda: "Waiting for 1" in site.output())
    site.signal("go")
    assert scheduler.wait(60) == 0
    assert site.states(run)["a"] == "success"


def test_a_commit_that_fails_is_made_again(site):
    _, run = gated(site)
    database = sqlite3.connect(site.store.engine.url.database, isolation_level=None, timeout=60)
    database.execute("CREATE TRIGGER refuse BEFORE INSERT ON tw_xcom BEGIN SELECT RAISE(ABORT, 'disk is full'); END")
    site.signal("go")
    site.wait(lambda: "disk is full" in site.output())
    assert site.states(run) == {"a": "running", "b": "none"}
    database.execute("DROP TRIGGER refuse")
    database.close()
    assert_ran_once(site, run)


def test_a_restarted_scheduler_gives_new_tasks_its_own_environment(site):
    site.dag(
        "d",
        """
        with DAG("d", schedule=None):
            py("a", lambda: note("started") or wait_for("go")) >> py("b", lambda: os.environ.get("COLOUR"))
        """,
    )
    first = site.start()
    run = site.trigger("d")
    site.wait(lambda: site.notes("started"))
    first.kill()
    site.env["COLOUR"] = "teal"
    second = site.start()
    site.wait(lambda: (leader := site.read(living_leader)) and leader.pid == second.pid)
    site.signal("go")
    site.finished(run)
    assert site.xcom(run, "b") == "teal"


def test_a_scheduler_that_cannot_commit_still_stops_when_told_and_loses_nothing(site):
    scheduler, run = gated(site)
    with site.store.locked() as db:
        db.connection.exec_driver_sql("ALTER TABLE tw_site RENAME TO elsewhere")
    site.wait(lambda: "Cannot use the database" in site.output())
    site.stop(scheduler)
    with site.store.locked() as db:
        db.connection.exec_driver_sql("ALTER TABLE elsewhere RENAME TO tw_site")
    site.signal("go")
    site.start()
    assert_ran_once(site, run)


def test_outcomes_that_cannot_be_saved_are_kept_until_they_can(site):
    scheduler, run = gated(site)
    (obstacle := site.store.run_folder / "supervisor.json.new").mkdir()
    scheduler.kill()
    scheduler.wait()
    site.signal("go")
    site.wait(lambda: "keep trying" in (site.store.settings.log_folder / "supervisor.log").read_text())
    site.start()
    obstacle.rmdir()
    assert_ran_once(site, run)


def test_a_scheduler_that_cannot_start_a_supervisor_keeps_trying(site):
    site.dag("d", GATED)
    site.store.run_folder.mkdir(parents=True, exist_ok=True)
    (obstacle := site.store.run_folder / "bin").touch()
    site.start()
    site.wait(lambda: "Cannot start a supervisor" in site.output())
    obstacle.unlink()
    site.signal("go")
    assert_ran_once(site, site.trigger("d"))
