"""A task that is too big for its pool waits without holding up a smaller one, as does one whose pool is not there."""

from kit import dag, empty, note_start, py

with dag("pools_slots.main"):
    py("big", note_start, pool="pools_slots", pool_slots=3, priority_weight=9)
    py("small", note_start, pool="pools_slots")
    empty("no_code", pool="pools_slots", pool_slots=5)

ROUNDS = [["unpause main", "trigger main 1"], ["pool 2"], ["pool -1"]]
