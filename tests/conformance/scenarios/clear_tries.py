"""A clear renews the retries, keeps counting tries, and drops the XComs of the tasks that it touches."""

from kit import dag, empty, fail, py


def push(ti):
    ti.xcom_push(f"try_{ti.try_number}", [ti.max_tries, ti.xcom_pull("push", key="try_1")])


with dag("clear_tries.main"):
    py("push", push, retries=2) >> py("fails", fail, retries=1) >> py("never", retries=3)
    empty("no_code", retries=1)

ROUNDS = [
    ["unpause main", "trigger main 1"],
    ["clear main 1 failed"],
    ["clear main 1 push"],
    ["mark main 1 fails success"],
]
