"""Only a try that succeeds makes an event: not a failure, a skip or a mark. A cleared producer makes another."""

from kit import Asset, dag, fail, fail_once, py, skip, triggering

assets = {name: Asset(f"x://assets_outcomes/{name}") for name in ("failed", "skipped", "retried")}
with dag("assets_outcomes.maker"):
    py("failed", fail, outlets=[assets["failed"]])
    py("skipped", skip, outlets=[assets["skipped"]])
    py("retried", fail_once, retries=1, outlets=[assets["retried"]])
with dag("assets_outcomes.any", assets["failed"] | assets["skipped"] | assets["retried"]):
    py("read", triggering)

ROUNDS = [
    ["unpause any", "unpause maker", "trigger maker 1"],
    ["mark maker 1 failed success"],
    ["clear maker 1 retried"],
]
