"""At one slot, tasks start in the order of their weights under each weight rule."""

from kit import dag, empty, note_start, py

with dag("pools_weights.main"):
    options = {"pool": "pools_weights"}
    py("plain", note_start, priority_weight=5, **options)
    py("negative", note_start, priority_weight=-3, **options)
    (
        py("with_children", note_start, **options)
        >> empty("child", priority_weight=3)
        >> empty("grandchild", priority_weight=3)
    )
    py("absolute", note_start, priority_weight=2, weight_rule="absolute", **options) >> empty(
        "heavy", priority_weight=50
    )
    empty("parent", priority_weight=8) >> py("upstream", note_start, weight_rule="upstream", **options)

ROUNDS = [["pool 0", "unpause main", "trigger main 1"], ["pool 1"]]
