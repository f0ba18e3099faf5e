import json
from datetime import UTC, datetime, timedelta

from tradewind.model.records import AssetUpdate
from tradewind.store import assets

DATASETS = """
from airflow.datasets import Dataset, DatasetAlias
x, y = Dataset("file://x"), Dataset("file://y")
def consume(dag, triggering_dataset_events):
    events = [event for events in triggering_dataset_events.values() for event in events]
    note(dag.dag_id, sorted(event.extra["n"] for event in events))
def producer(dag_id, outlet):
    def produce(outlet_events, dag_run):
        outlet_events[outlet].extra = {"n": dag_run.conf["n"]}
    with DAG(dag_id, schedule=None, start_date=START) as dag:
        py("t", produce, outlets=[outlet])
    return dag
make_x, make_y = producer("make_x", x), producer("make_y", y)
"""


def produce(site, dag_id, number):
    assert site.run(dag_id, conf=json.dumps({"n": number})).state == "success"


def consumed(site, dag_id, runs):
    """What each run got, once that many have succeeded."""
    site.wait(lambda: [run.state for run in site.runs(dag_id)].count("success") >= runs)
    return sorted(json.loads(line) for line in site.notes(dag_id))


def test_conditions_decide_when_a_consumer_runs_and_which_events_it_gets(site):
    site.dag(
        "d",
        DATASETS
        + """
with DAG("both", schedule=x & y, start_date=START):
    py("t", consume)
with DAG("either", schedule=x | y, start_date=START):
    py("t", consume)
""",
    )
    site.start()
    for number, dag_id in enumerate(["make_x", "make_x", "make_y"], 1):
        produce(site, dag_id, number)
    assert consumed(site, "both", 1) == [[1, 2, 3]]
    assert consumed(site, "either", 3) == [[1], [2], [3]]
    assert site.runs("both")[0].run_id.startswith("dataset_triggered__")


def test_events_that_come_while_the_consumer_is_busy_are_consumed_once_each_despite_a_kill(site):
    site.dag(
        "d",
        DATASETS
        + """
with DAG("slow", schedule=[x], start_date=START, max_active_runs=1):
    py("t", consume) >> py("hold", lambda: wait_for("go"))
""",
    )
    scheduler = site.start()
    for number in (1, 2, 3):
        produce(site, "make_x", number)
    site.trigger("make_x", conf='{"n": 4}')
    scheduler.kill()
    site.start()
    site.finished(site.runs("make_x")[-1])
    site.signal("go")
    assert consumed(site, "slow", 2) == [[1], [2, 3, 4]]
    assert len(site.runs("slow")) == 2


def test_an_event_added_to_an_alias_reaches_the_consumers_of_both(site):
    site.dag(
        "d",
        DATASETS
        + """
def produce(outlet_events):
    outlet_events["latest"].add(x, extra={"n": 7})
with DAG("through_alias", schedule=None, start_date=START):
    py("t", produce, outlets=[DatasetAlias("latest")])
with DAG("of_alias", schedule=DatasetAlias("latest"), start_date=START):
    py("t", consume)
with DAG("of_dataset", schedule=[x], start_date=START):
    py("t", consume)
""",
    )
    site.start()
    site.run("through_alias")
    assert consumed(site, "of_alias", 1) == consumed(site, "of_dataset", 1) == [[7]]


def test_a_dataset_or_time_schedule_runs_for_either(site):
    site.dag(
        "d",
        DATASETS
        + """
from airflow.timetables.datasets import DatasetOrTimeSchedule
from airflow.timetables.trigger import CronTriggerTimetable
schedule = DatasetOrTimeSchedule(timetable=CronTriggerTimetable("0 0 1 1 *", timezone="UTC"), datasets=x)
with DAG("mixed", schedule=schedule, start_date=START, catchup=False):
    py("t", consume)
""",
    )
    site.start()
    assert consumed(site, "mixed", 1) == [[]]
    produce(site, "make_x", 1)
    assert consumed(site, "mixed", 2) == [[], [1]]
    assert [run.run_type for run in site.runs("mixed")] == ["scheduled", "asset_triggered"]


def test_an_asset_function_runs_after_the_asset_that_it_reads(site):
    site.dag(
        "d",
        """
        from airflow.sdk import Metadata, asset
        @asset(schedule=None)
        def raw(self):
            yield Metadata(self, {"rows": 3})
        @asset(schedule=raw)
        def clean(context, raw):
            note("rows", context["inlet_events"][raw][-1].extra["rows"])
        """,
    )
    site.start()
    site.run("raw")
    (run,) = site.wait(lambda: site.runs("clean"))
    assert (site.finished(run).state, run.logical_date, site.notes("rows")) == ("success", None, ["3"])


def test_events_wait_for_a_consumer_in_the_first_day_that_its_file_is_missing(site):
    site.dag("producers", DATASETS)
    source = """
        from airflow.datasets import Dataset
        with DAG("c", schedule=[Dataset("file://x")], start_date=START):
            py("t", lambda triggering_dataset_events: note("c", len(triggering_dataset_events["file://x"])))
        """
    path = site.dag("c", source)
    site.start()
    (asset,) = site.loaded("c").spec.assets.assets
    path.unlink()
    site.wait(lambda: not site.loaded("c").present)
    produce(site, "make_x", 1)
    site.do(assets.publish, AssetUpdate(asset), datetime.now(UTC) + timedelta(hours=25))
    assert site.runs("c") == []
    site.dag("c", source)
    assert consumed(site, "c", 1) == [1]
