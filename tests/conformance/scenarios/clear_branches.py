"""A cleared task is skipped again by the branch above it, unless the branch is cleared too and chooses it."""

from kit import BranchPythonOperator, ShortCircuitOperator, dag, empty

with dag("clear_branches.branch"):
    choose = BranchPythonOperator(
        task_id="choose", python_callable=lambda ti: "left" if ti.try_number == 1 else "right"
    )
    left, right = empty("left"), empty("right")
    choose >> [left, right]
    [left, right >> empty("below")] >> empty("join", trigger_rule="none_failed_min_one_success")

with dag("clear_branches.circuit"):
    gate = ShortCircuitOperator(task_id="gate", python_callable=lambda ti: ti.try_number > 1)
    gate >> empty("child") >> empty("grandchild", trigger_rule="all_done")

ROUNDS = [
    ["unpause branch", "unpause circuit", "trigger branch 1", "trigger circuit 1"],
    ["clear branch 1 right downstream", "clear circuit 1 child downstream"],
    ["clear branch 1 choose", "clear circuit 1 gate"],
    ["clear branch 1 choose downstream", "clear circuit 1 child downstream"],
]
