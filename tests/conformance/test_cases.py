"""Each DAG in `dags/`, through a real scheduler, ends as it did on the Airflow named in `expected/`."""

import csv
import json
import shutil
from datetime import datetime
from pathlib import Path

import pytest

from tests.site import Site
from tradewind.model import values
from tradewind.model.requests import GetXComs
from tradewind.model.schedules import Interval
from tradewind.store import dags, xcoms

pytestmark = pytest.mark.xdist_group("conformance")

HERE = Path(__file__).parent
CASES = {path.stem: json.loads(path.read_text()) for path in sorted((HERE / "expected").glob("*.json"))}
INVALID = [row["file"] for row in csv.DictReader((HERE / "invalid" / "index.tsv").open(), delimiter="\t")]

# Where Airflow loses a value, Tradewind gives the right one: case, task, the part of its return value, the value.
CORRECTIONS = [
    ("v2_xcom_round_trip", "consume", "decimal", "Decimal('1.50')"),
    ("v2_xcom_dataclass", "consume", None, "Point(x=1, y=2)"),
    ("v3_xcom_dataclass", "consume", None, "Point(x=1, y=2)"),
    ("v3_xcom_pull_forms", "pull", "default", "fallback"),
]
# Names that Airflow 3 removed still work.
ACCEPTED = {"v3_provide_context.py", "v3_removed_trigger_rule.py", "v3_schedule_interval.py"}


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    """One scheduler, with a run of every case under way."""
    environment = {name: value for case in CASES.values() for name, value in case["env"].items()}
    with Site(tmp_path_factory.mktemp("conformance"), **environment) as site:
        site.env["TMPDIR"] = str(site.home / "notes")
        shutil.copytree(HERE / "dags", site.dags, dirs_exist_ok=True)
        shutil.copytree(HERE / "invalid", site.dags / "invalid")
        site.start()
        site.wait(lambda: len(site.read(dags.files)) == len(CASES) + len(INVALID))
        yield site, {name: begin(site, name, case) for name, case in CASES.items() if site.read(dags.get, name)}


def begin(site, name, case):
    date = datetime.fromisoformat(case["logical_date"])
    if case.get("run_type") == "scheduled":
        site.do(dags.set_paused, name, False)
        return site.wait(lambda: site.runs(name))[0]
    site.do(dags.set_last, name, far_future())
    site.do(dags.set_paused, name, False)
    run_after = datetime.fromisoformat(case["run_after"]) if "run_after" in case else None
    return site.trigger(name, logical_date=date, run_after=run_after, conf=values.encode(case["conf"]))


def far_future():
    """A schedule that has got this far makes no runs of its own."""
    date = datetime.fromisoformat("2200-01-01T00:00:00Z")
    return Interval(date, date)


def expected_tasks(name):
    tasks = {(task["task_id"], task["map_index"]): task for task in CASES[name]["tasks"]}
    for case, task_id, part, value in CORRECTIONS:
        if case == name and part:
            tasks[task_id, -1]["xcom"]["return_value"][part] = value
        elif case == name:
            tasks[task_id, -1]["xcom"]["return_value"] = value
    return tasks


@pytest.mark.parametrize("name", CASES)
def test_a_run_ends_as_on_airflow(started, name):
    site, runs = started
    assert f"{name}.py" not in site.errors()
    run, expected = site.finished(runs[name]), expected_tasks(name)
    found = {
        (task.task_id, task.map_index): {"state": task.state, "try_number": task.try_number, "xcom": {}}
        for task in site.tasks(run).values()
    }
    for xcom in site.read(xcoms.find, GetXComs(name, run.run_id)):
        key = (xcom.task_id, xcom.map_index)
        if xcom.key not in expected.get(key, {}).get("xcom_not_compared", ()):
            found[key]["xcom"][xcom.key] = values.to_plain(xcom.value.text)

    assert found == {
        key: {part: task[part] for part in ("state", "try_number", "xcom")} for key, task in expected.items()
    }
    assert run.state == CASES[name]["state"]


@pytest.mark.parametrize("name", INVALID)
def test_a_file_that_airflow_refuses_is_a_load_error(started, name):
    site, _ = started
    if name in ACCEPTED:
        assert site.read(dags.get, name.removesuffix(".py"))
    else:
        assert site.errors()[name].line
