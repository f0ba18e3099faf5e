"""Events that come while a consumer is paused or at max_active_runs, and a consumer that is triggered by hand."""

from kit import Asset, dag, py, triggering

a = Asset("x://assets_paused/a")
with dag("assets_paused.maker"):
    py("make", outlets=[a])
with dag("assets_paused.late", [a]):
    py("read", triggering)
with dag("assets_paused.busy", [a], max_active_runs=1):
    py("read", triggering, pool="assets_paused")

ROUNDS = [
    ["pool 0", "unpause busy", "unpause maker", "trigger maker 1"],
    ["unpause late"],
    ["trigger maker 2"],
    ["pause late", "trigger maker 3"],
    ["pool 1", "unpause late", "trigger late 9"],
]
