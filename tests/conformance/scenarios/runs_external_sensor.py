"""ExternalTaskSensor on a run, a task, a group and another date, with failed and skipped states."""

from datetime import timedelta

from kit import ExternalTaskSensor, TaskGroup, dag, day, empty, fail, py, skip

with dag("runs_external_sensor.other"):
    with TaskGroup("group"):
        empty("good")
    py("bad", fail)
    py("skipped", skip)


def sensor(task_id, **arguments):
    ExternalTaskSensor(
        task_id=task_id,
        external_dag_id="runs_external_sensor.other",
        poke_interval=0.1,
        timeout=0.5,
        **{"execution_delta": timedelta(days=1), **arguments},
    )


with dag("runs_external_sensor.main"):
    sensor("task", external_task_id="group.good")
    sensor("group", external_task_group_id="group")
    sensor("run", allowed_states=["failed"])
    sensor("failed_state", external_task_ids=["group.good", "bad"], failed_states=["failed"], retries=1)
    sensor("soft", external_task_id="bad", failed_states=["failed"], soft_fail=True)
    sensor("skipped_state", external_task_id="skipped", skipped_states=["skipped"])
    sensor(
        "no_such_run",
        external_task_id="bad",
        execution_delta=None,
        execution_date_fn=lambda date: [day(1), date],
        allowed_states=["failed"],
    )

ROUNDS = [["unpause other", "unpause main", "trigger other 1"], ["trigger main 2"]]
