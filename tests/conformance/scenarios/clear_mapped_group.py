"""In a group mapped over a task's output, each index fails, is cleared and is removed by itself."""

from kit import dag, empty, fail_once, task, task_group

with dag("clear_mapped_group.main"):

    @task
    def numbers(ti):
        return {1: [0, 1], 2: [2, 3, 4], 3: [5]}[ti.try_number]

    @task
    def first(number, ti):
        if number == 1:
            fail_once(ti)
        return number

    @task
    def second(number):
        return number * 10

    @task_group
    def group(number):
        return second(first(number))

    group.expand(number=numbers()) >> empty("join")

ROUNDS = [
    ["unpause main", "trigger main 1"],
    ["clear main 1 failed"],
    ["clear main 1 numbers downstream"],
    ["clear main 1 numbers downstream"],
]
