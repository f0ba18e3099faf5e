"""depends_on_past among triggered runs, for a mapped task, and after a mark."""

from kit import dag, day, fail, task

with dag("runs_past_manual.main"):

    @task(depends_on_past=True)
    def each(number, logical_date):
        if number == 1 and logical_date == day(2):
            fail()

    each.expand(number=[0, 1])

ROUNDS = [["unpause main", "trigger main 2"], ["trigger main 3"], ["trigger main 1"], ["mark main 2 each success"]]
