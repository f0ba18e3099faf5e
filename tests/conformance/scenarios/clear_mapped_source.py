"""A task that could not expand does so once its source succeeds, and one index can be cleared alone."""

from kit import dag, empty, fail_once, task

with dag("clear_mapped_source.main"):

    @task
    def numbers(ti):
        fail_once(ti)
        return [1, 2]

    @task(retries=1)
    def each(number, ti):
        return [number, ti.try_number]

    each.expand(number=numbers()) >> empty("after")

ROUNDS = [
    ["unpause main", "trigger main 1"],
    ["clear main 1 failed"],
    ["clear main 1 each:1"],
    ["clear main 1 numbers"],
]
