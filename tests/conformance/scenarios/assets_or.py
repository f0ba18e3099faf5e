"""Either side of a nested condition starts a run, which also takes the events of the side that is not met."""

from kit import Asset, dag, empty, py, triggering

a, b, c = (Asset(f"x://assets_or/{name}") for name in "abc")
for name, asset in zip("abc", (a, b, c), strict=True):
    with dag(f"assets_or.{name}"):
        empty("make", outlets=[asset])
with dag("assets_or.either", a | (b & c)):
    py("read", triggering)

ROUNDS = [
    ["unpause either", "unpause a", "unpause b", "unpause c", "trigger b 1"],
    ["trigger a 2"],
    ["trigger c 3"],
    ["trigger b 4"],
]
