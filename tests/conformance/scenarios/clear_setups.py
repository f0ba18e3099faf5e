"""Clearing a task also clears the setups that it needs and their teardowns."""

from kit import dag, empty

with dag("clear_setups.main"):
    outer, inner = empty("outer"), empty("inner")
    drop_inner, drop_outer = (
        empty("drop_inner").as_teardown(setups=inner),
        empty("drop_outer").as_teardown(setups=outer),
    )
    outer >> inner >> empty("one") >> empty("two") >> drop_inner >> empty("three") >> drop_outer >> empty("last")

ROUNDS = [
    ["unpause main", "trigger main 1"],
    ["clear main 1 two"],
    ["clear main 1 three downstream"],
    ["clear main 1 inner"],
    ["clear main 1 drop_inner upstream"],
]
