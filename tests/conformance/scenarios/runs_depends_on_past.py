"""A failure holds up the same task in later runs until it is cleared. A skip does not."""

from kit import daily, day, empty, fail_once, py, skip


def work(ti, logical_date):
    if logical_date == day(1):
        skip()
    if logical_date == day(2):
        fail_once(ti)


with daily("runs_depends_on_past.main", 4):
    py("work", work, depends_on_past=True) >> empty("after")
    empty("free")

ROUNDS = [["unpause main"], ["clear main 2 work downstream"]]
