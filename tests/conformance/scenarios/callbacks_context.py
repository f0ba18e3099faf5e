"""What a DAG's callbacks are told, and that they are called again when a cleared run ends."""

from kit import V3, dag, empty, fail_once, note, py


def told(kind):
    def callback(context):
        run = context["dag_run"]
        task_id = context["ti"].task_id if V3 else None  # Airflow 2 takes whichever row comes last
        about = [context["reason"], context["run_id"], context["ds"], context["params"]["size"], task_id]
        note(run.dag_id, [kind, getattr(run.state, "value", run.state), *about, context.get("exception")])

    return callback


with dag(
    "callbacks_context.main",
    params={"size": 3},
    on_success_callback=[told("success"), told("also")],
    on_failure_callback=told("failure"),
):
    empty("a_first") >> py("b_flaky", fail_once) >> empty("c_last")

ROUNDS = [["unpause main", "trigger main 1"], ["clear main 1 failed"], ["mark main 1 c_last failed"]]
