"""TriggerDagRunOperator passes a conf, waits, and meets a run that exists by failing, skipping or resetting it."""

from kit import TriggerDagRunOperator, dag, day, fail, py

with dag("runs_trigger.child"):
    py("work", lambda dag_run: fail() if dag_run.conf.get("fail") else dag_run.conf)


def trigger(task_id, number, **arguments):
    return TriggerDagRunOperator(
        task_id=task_id,
        trigger_dag_id="runs_trigger.child",
        trigger_run_id=f"child_{number}",
        logical_date=day(number),
        poke_interval=1,
        trigger_rule="all_done",
        **arguments,
    )


with dag("runs_trigger.main"):
    (
        trigger("first", 1, conf={"from": "{{ ds }}"}, wait_for_completion=True)
        >> trigger("again", 1)
        >> trigger("skips", 1, skip_when_already_exists=True)
        >> trigger("resets", 1, conf={"from": "reset"}, reset_dag_run=True, wait_for_completion=True)
        >> trigger("child_fails", 2, conf={"fail": True}, wait_for_completion=True)
    )

ROUNDS = [["unpause child", "unpause main", "trigger main 5"]]
