"""Among equal weights the earlier run goes first, and then the lower map index. Weight beats both."""

from kit import dag, note_start, py, task

with dag("pools_ties.main"):

    @task(pool="pools_ties")
    def each(number, ti):
        note_start(ti)

    each.expand(number=[0, 1])
    py("urgent", note_start, pool="pools_ties", priority_weight=2)

ROUNDS = [["pool 0", "unpause main", "trigger main 2", "trigger main 1"], ["pool 1"]]
