"""A consumer of two assets waits for both, and its run takes every event since the last."""

from kit import Asset, dag, day, py, triggering

a, b = Asset("x://assets_and/a"), Asset("x://assets_and/b")
with dag("assets_and.a", "@daily", end_date=day(1)):
    py("make", outlets=[a])
with dag("assets_and.b"):
    py("make", outlets=[b])
with dag("assets_and.both", [a, b]):
    py("read", triggering)

ROUNDS = [
    ["unpause both", "unpause a", "unpause b", "trigger b 2", "trigger b 3"],
    ["trigger a 1"],
    ["trigger b 5"],
]
