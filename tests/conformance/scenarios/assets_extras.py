"""An event's extra comes from the context or from Metadata, and is read through inlets and templates."""

from kit import V3, Asset, Metadata, dag, py, task

a, b = Asset("x://assets_extras/a", extra={"static": 1}), Asset("x://assets_extras/b")
with dag("assets_extras.maker"):

    @task(outlets=[a])
    def by_context(outlet_events, ti):
        outlet_events[a].extra = {"try": ti.try_number}

    @task(outlets=[b])
    def by_yield():
        yield Metadata(b, {"rows": [1, 2]})

    by_context() >> by_yield()

with dag("assets_extras.reader", [a, b]):

    @task(inlets=[a, b])
    def history(inlet_events):
        return [[event.extra for event in inlet_events[a]], inlet_events[b][-1].extra, len(inlet_events[b])]

    @task
    def source(**context):
        events = context["triggering_asset_events"][a] if V3 else context["triggering_dataset_events"][a.uri]
        run = events[0].source_dag_run
        return [
            run.dag_id,
            run.run_id,
            str(run.data_interval_start),
            (events[0].asset if V3 else events[0].dataset).extra,
        ]

    history()
    source()
    events = "triggering_asset_events" if V3 else "triggering_dataset_events"
    py(
        "template",
        lambda text: text,
        op_args=["{{ " + events + ".values() | map('first') | map(attribute='source_task_id') | sort }}"],
    )

ROUNDS = [["unpause reader", "unpause maker", "trigger maker 1"], ["clear maker 1"]]
