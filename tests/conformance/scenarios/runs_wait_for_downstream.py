"""wait_for_downstream waits for the task's own children in the run before, and not for theirs."""

from kit import daily, day, empty, fail_once, py


def fail_on(number):
    return lambda ti, logical_date: fail_once(ti) if logical_date == day(number) else None


with daily("runs_wait_for_downstream.main", 3):
    empty("first", wait_for_downstream=True) >> py("child", fail_on(2)) >> py("grandchild", fail_on(1))

ROUNDS = [["unpause main"], ["clear main 2 failed"]]
