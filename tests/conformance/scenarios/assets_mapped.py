"""Each instance of a mapped producer makes its own event, and a triggered run can trigger another."""

from kit import Asset, dag, py, skip, task, triggering

parts, done, summary = (Asset(f"x://assets_mapped/{name}") for name in ("parts", "done", "summary"))
with dag("assets_mapped.maker"):

    @task(outlets=[parts])
    def part(number, outlet_events):
        if number == 1:
            skip()
        outlet_events[parts].extra = {"number": number}

    part.expand(number=[0, 1, 2]) >> py("done", outlets=[done], trigger_rule="none_failed")

with dag("assets_mapped.second", [parts, done]):
    py("read", triggering, outlets=[summary])
with dag("assets_mapped.third", [summary]):
    py("read", triggering)

ROUNDS = [["unpause third", "unpause second", "unpause maker", "trigger maker 1"]]
