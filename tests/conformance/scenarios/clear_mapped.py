"""A mapped task grows, shrinks, empties and comes back as the task that feeds it is run again."""

from kit import dag, task

with dag("clear_mapped.main"):

    @task
    def numbers(ti):
        return {1: [1, 2], 2: [3, 4, 5], 3: [6], 4: [], 5: [7, 8]}[ti.try_number]

    @task
    def double(number):
        return number * 2

    @task(trigger_rule="none_failed")
    def collect(values):
        return list(values or [])

    collect(double.expand(number=numbers()))

ROUNDS = [
    ["unpause main", "trigger main 1"],
    ["clear main 1 numbers downstream"],
    ["clear main 1 numbers downstream"],
    ["clear main 1 numbers downstream"],
    ["clear main 1 numbers downstream"],
]
