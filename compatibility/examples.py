"""Load the example DAGs of an Airflow wheel under a real scheduler, run them, and compare with Airflow's own states.

    unshare -n python -m compatibility.examples PATH/site-packages/airflow compatibility/examples-2.11.2.jsonl

The second file has what Airflow's `dag.test()` gave at LOGICAL_DATE. The examples' libraries must be importable.
"""

import json
import shutil
import sys
import time
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.site import Site
from tradewind.model.schedules import Interval
from tradewind.model.states import ACTIVE
from tradewind.store import dags, runs

LOGICAL_DATE = datetime(2026, 6, 3, 12, tzinfo=UTC)
NEVER = datetime(2200, 1, 1, tzinfo=UTC)
PATIENCE = 150


def load(site, package):
    shutil.copytree(package / "example_dags", site.dags, dirs_exist_ok=True)
    if (standard := package / "providers/standard/example_dags").is_dir():
        shutil.copytree(standard, site.dags / "standard")
    site.cli("dags", "reserialize", check=False)
    files = [file for file in site.read(dags.files) if (file.dag_ids or file.error) and "/plugins/" not in file.path]
    for file in files:
        if file.error:
            print(f"{Path(file.path).name} does not load: {file.error.message}")
    print(f"{sum(not file.error for file in files)} of {len(files)} files load.")
    return [dag_id for file in files for dag_id in file.dag_ids]


def compare(site, dag_ids, recorded):
    for dag_id in dag_ids:
        site.do(dags.set_last, dag_id, Interval(NEVER, NEVER))  # so that its schedule adds no run
        site.do(dags.set_paused, dag_id, False)
    site.start()
    started = {name: site.trigger(name, logical_date=LOGICAL_DATE) for name in recorded if name in dag_ids}
    deadline, same = time.monotonic() + PATIENCE, 0
    for name, run in started.items():
        while (state := site.read(runs.get, run.pk).state) in ACTIVE and time.monotonic() < deadline:
            time.sleep(0.2)
        ours = {f"{task.task_id}[{task.map_index}]": task.state for task in site.tasks(run).values()}
        theirs = recorded[name]["tasks"]
        differing = sorted(key for key in ours | theirs if ours.get(key) != theirs.get(key))
        if not differing and state == recorded[name]["state"]:
            same += 1
            continue
        print(f"{name} ends as {state}, and on Airflow as {recorded[name]['state']}.")
        for key in differing:
            print(f"    {key}: {ours.get(key)}, and on Airflow {theirs.get(key)}")
    print(f"{same} of {len(recorded)} DAGs end in the same states.")


def main(package, recording):
    recorded = {row["dag_id"]: row for row in map(json.loads, Path(recording).read_text("utf-8").splitlines())}
    with TemporaryDirectory() as folder, Site(Path(folder, "home")) as site:
        site.configure(core__airflow_dialect=3 if Path(package, "sdk").is_dir() else 2)
        compare(site, load(site, Path(package)), recorded)


if __name__ == "__main__":
    main(*sys.argv[1:])
