from datetime import UTC, datetime

TIMETABLE = """
from datetime import timedelta
from airflow.timetables.base import DagRunInfo, DataInterval, Timetable
class EveryThirdDay(Timetable):
    def infer_manual_data_interval(self, run_after):
        return DataInterval(run_after - timedelta(days=3), run_after)
    def next_dagrun_info(self, *, last_automated_data_interval, restriction):
        start = last_automated_data_interval.end if last_automated_data_interval else restriction.earliest
        return None if start > restriction.latest else DagRunInfo.interval(start, start + timedelta(days=3))
"""
DAG = """
def work(data_interval_start, data_interval_end):
    note("days", (data_interval_start.day, data_interval_end.day))
with DAG("d", schedule=EveryThirdDay(), start_date=START, end_date=datetime(2024, 1, 8), max_active_runs=1):
    py("t", work)
"""


def test_a_timetable_in_the_dag_file_gives_scheduled_and_manual_runs_their_intervals(site):
    site.dag("d", TIMETABLE + DAG)
    site.start()
    site.wait(lambda: len(site.notes("days")) == 3)
    assert site.run("d", logical_date=datetime(2024, 1, 5, tzinfo=UTC)).state == "success"
    assert site.notes("days") == ["(1, 4)", "(4, 7)", "(7, 10)", "(2, 5)"]


def test_a_timetable_can_come_from_a_plugin(site):
    plugin = """
from airflow.plugins_manager import AirflowPlugin
class Plugin(AirflowPlugin):
    name = "thirds"
    timetables = [EveryThirdDay]
"""
    (site.home / "plugins").mkdir()
    (site.home / "plugins" / "thirds.py").write_text(TIMETABLE + plugin)
    site.dag("d", "from thirds import EveryThirdDay" + DAG)
    site.start()
    site.wait(lambda: len(site.notes("days")) == 3)
    assert site.notes("days") == ["(1, 4)", "(4, 7)", "(7, 10)"]


def test_a_timetable_that_raises_harms_no_other_dag_and_works_once_it_is_mended(site):
    site.dag("d", TIMETABLE.replace("timedelta(days=3)", "1 / 0") + DAG)
    site.dag("healthy", 'with DAG("healthy", schedule=None): py("t")')
    site.start()
    manual = site.run("d")
    assert manual.state == "failed"
    site.wait(lambda: "DAG 'd' gets no runs while its timetable fails: ZeroDivisionError" in site.output())
    assert "division by zero" in manual.note
    assert site.run("healthy").state == "success"
    site.dag("d", TIMETABLE + DAG)
    site.wait(lambda: len(site.notes("days")) == 3)
