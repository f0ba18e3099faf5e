import psutil


def test_a_command_with_an_environment_of_its_own_ends_with_its_killed_task(site):
    site.dag(
        "escape",
        """
        with DAG("escape", schedule=None):
            BashOperator(task_id="t", bash_command=f"echo $$ $PPID > {NOTES}/pids; exec sleep 100", env={"A": "b"})
        """,
    )
    site.start()
    run = site.trigger("escape")
    command, task = (psutil.Process(int(pid)) for pid in site.wait(lambda: site.notes("pids"))[0].split())
    task.kill()
    assert site.finished(run).state == "failed"
    site.wait(lambda: not command.is_running() or command.status() == psutil.STATUS_ZOMBIE)
