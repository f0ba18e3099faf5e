"""Play the scenarios of tests/conformance under a real Airflow's scheduler, and write down what comes of them.

python -m compatibility.record AIRFLOW_VENV [SCENARIO ...]
"""

import os
import shutil
import subprocess
from argparse import ArgumentParser
from contextlib import ExitStack
from pathlib import Path
from tempfile import mkdtemp

from benchmarks.systems import postgres
from benchmarks.systems.airflow import SETTINGS, Airflow
from tests.conformance import play

OVERRIDES = {
    "CORE__FERNET_KEY": "",  # 2.11.2 cannot use one with a recent cryptography
    "CORE__PARALLELISM": "6",
    "SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "0.5",
    # Every run is looked at in every loop, and by the scheduler alone.
    "SCHEDULER__MAX_DAGRUNS_PER_LOOP_TO_SCHEDULE": "200",
    "SCHEDULER__MAX_DAGRUNS_TO_CREATE_PER_LOOP": "200",
    "SCHEDULER__SCHEDULE_AFTER_TASK_EXECUTION": "False",
    "SCHEDULER__MIN_FILE_PROCESS_INTERVAL": "3600",
}


def start_airflow_2(airflow):
    """It has no API server, and its scheduler reads the DAG files."""
    database = postgres.start(airflow).replace("+psycopg:", "+psycopg2:")
    settings = SETTINGS | OVERRIDES | {"DATABASE__SQL_ALCHEMY_CONN": database}
    airflow.env |= {f"AIRFLOW__{key}": value for key, value in settings.items()}
    airflow.call(*airflow.command, "db", "migrate")
    airflow.serve("scheduler", *airflow.command, "scheduler", "--skip-serve-logs")


class Recorded(Airflow):
    def unpause(self, dag_id):
        """The scenarios unpause their own DAGs."""


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("airflow_venv", type=Path, help="an environment that has apache-airflow[postgres]")
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help="default: all")
    options = parser.parse_args()
    if unknown := set(options.scenarios) - play.ROUNDS.keys():
        parser.error(f"{play.SCENARIOS} has no {', '.join(sorted(unknown))}.")
    options.airflow_setting = [f"{key}={value}" for key, value in OVERRIDES.items()]
    scenarios, folder = options.scenarios or list(play.ROUNDS), Path(mkdtemp(prefix="airflow-"))
    print(f"Airflow's home is {folder}. It is kept if the recording fails.", flush=True)
    (folder / "notes").mkdir()
    (folder / "dags").mkdir()
    for name in ("kit", *scenarios):
        shutil.copy(play.SCENARIOS / f"{name}.py", folder / "dags")
    os.nice(5)
    with ExitStack() as cleanup:
        airflow = Recorded(folder, options, cleanup)
        airflow.env |= {"AIRFLOW_HOME": str(folder), "DO_NOT_TRACK": "1", "SCARF_ANALYTICS": "false"}
        version = airflow.version()
        airflow.env |= play.environment(version, folder / "notes")
        if version.startswith("2"):
            start_airflow_2(airflow)
        else:
            airflow.start("")
        player = [airflow.command[0].with_name("python"), "-m", "compatibility.airflow_player", *scenarios]
        subprocess.run(player, env=airflow.env, check=True)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
