"""An alias stands for the assets that a task adds to it as it runs, and for none if it adds none."""

from kit import Asset, AssetAlias, dag, day, py, task, triggering

alias, real = AssetAlias("assets_aliases"), Asset("x://assets_aliases/real")
with dag("assets_aliases.maker"):

    @task(outlets=[alias])
    def make(outlet_events, logical_date):
        if logical_date != day(1):
            outlet_events[alias].add(real, extra={"day": logical_date.day})

    make()

with dag("assets_aliases.by_asset", [real]):
    py("read", triggering)
with dag("assets_aliases.by_alias", [alias]):
    py("read", triggering)
    py("history", lambda inlet_events: [event.extra for event in inlet_events[alias]], inlets=[alias])

ROUNDS = [
    ["unpause by_asset", "unpause maker", "trigger maker 1"],
    ["trigger maker 2"],
    ["unpause by_alias"],
    ["trigger maker 3"],
]
