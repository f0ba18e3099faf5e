"""A Tradewind site in a scratch folder, driven through real processes."""

import json
import os
import signal
import subprocess
import sys
import textwrap
import time
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from unittest import mock

import psutil

from tradewind.model import naming, values
from tradewind.model.requests import FindRuns, GetXComs
from tradewind.model.states import ACTIVE
from tradewind.service import runs as run_service
from tradewind.settings import Settings
from tradewind.store import dags, runs, tasks, xcoms
from tradewind.store.schema import open_store

COMMAND = [sys.executable, "-m", "tradewind"]
PATIENCE = float(os.environ.get("TEST_PATIENCE", 60))  # seconds until a wait gives up

# What `Site.dag` puts before a test's own code. `note` and `wait_for` let a task and its test talk through files.
PREAMBLE = """\
import os, signal, subprocess, sys, time
from datetime import datetime, timedelta
from pathlib import Path
from airflow import DAG
from airflow.decorators import task, task_group
from airflow.models import BaseOperator, Variable
from airflow.operators.bash import BashOperator
from airflow.operators.empty import EmptyOperator
from airflow.operators.python import PythonOperator
NOTES = Path(os.environ["TRADEWIND_HOME"], "notes")
START = datetime(2024, 1, 1)
def note(name, line=""):
    with open(NOTES / name, "a") as file:
        file.write(f"{line}\\n")
def wait_for(name):
    while not (NOTES / name).exists():
        time.sleep(0.01)
def py(task_id, function=lambda: None, **arguments):
    return PythonOperator(task_id=task_id, python_callable=function, **arguments)
"""


class Site:
    command = COMMAND
    new_database = None  # gives each site a database on a server, when TEST_DATABASE names one

    def __init__(self, home: Path, **environment):
        self.home = home
        self.dags = home / "dags"
        self.dags.mkdir(parents=True)
        (home / "notes").mkdir()
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("AIRFLOW", "TRADEWIND"))}
        self.env = {**inherited, "TRADEWIND_HOME": str(home), "TRADEWIND__API__PORT": "0", **environment}
        self.schedulers = []
        if Site.new_database:
            self.configure(database__sql_alchemy_conn=Site.new_database())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes():
            with suppress(psutil.Error):
                process.kill()
        for scheduler in self.schedulers:
            scheduler.wait()
        if "store" in vars(self):
            self.store.close()
        print(self.output())
        for log in self.home.glob("logs/tradewind/*.log"):
            print(log.read_text())

    def configure(self, **settings):
        """For example `core__parallelism=2`."""
        self.env |= {f"TRADEWIND__{name.upper()}": str(value) for name, value in settings.items()}

    @cached_property
    def store(self):
        with mock.patch.dict(os.environ, self.env, clear=True):
            settings = Settings.load()
            settings.check()
            return open_store(settings)

    def write(self, name, source):
        """Put a file in the dags folder, whole, as an editor would."""
        path = self.dags / name
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = self.home / "draft"
        draft.write_text(textwrap.dedent(source))
        return draft.replace(path)

    def dag(self, name, source):
        """Write a DAG file that can use what PREAMBLE defines, and whose DAGs start unpaused."""
        self.configure(core__dags_are_paused_at_creation=False)
        return self.write(f"{name}.py", PREAMBLE + textwrap.dedent(source))

    def cli(self, *arguments, check=True, **options):
        done = subprocess.run(
            [*self.command, *map(str, arguments)], env=self.env, capture_output=True, text=True, **options
        )
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    def json(self, *arguments):
        return json.loads(self.cli(*arguments, "-o", "json").stdout)

    def spawn(self, *arguments, **options):
        with (self.home / "output").open("a") as output:
            process = subprocess.Popen(
                [*self.command, *map(str, arguments)], env=self.env, stdout=output, stderr=output, **options
            )
        self.schedulers.append(process)
        return process

    def start(self):
        return self.spawn("scheduler")

    def stop(self, scheduler):
        scheduler.send_signal(signal.SIGTERM)
        assert scheduler.wait(PATIENCE) == 0

    def output(self):
        return (self.home / "output").read_text() if self.schedulers else ""

    def processes(self):
        """Every living process that descends from a command of this site."""
        everyone = psutil.process_iter(["environ"], ad_value={})
        mine = [each for each in everyone if (each.info["environ"] or {}).get("TRADEWIND_HOME") == str(self.home)]
        return [each for each in mine if each.pid != os.getpid()]

    def wait(self, condition):
        """Returns the condition's first true value."""
        deadline = time.monotonic() + PATIENCE
        while not (value := condition()):
            assert time.monotonic() < deadline, "The condition never came true."
            time.sleep(0.02)
        return value

    def notes(self, name):
        path = self.home / "notes" / name
        return path.read_text().splitlines() if path.exists() else []

    def signal(self, name):
        (self.home / "notes" / name).touch()

    def read(self, query, *arguments, **keywords):
        with self.store.read() as db:
            return query(db, *arguments, **keywords)

    def do(self, operation, *arguments, **keywords):
        with self.store.write() as db:
            return operation(db, *arguments, **keywords)

    def loaded(self, dag_id):
        return self.wait(lambda: self.read(dags.get, dag_id))

    def errors(self):
        return {Path(file.path).name: file.error for file in self.read(dags.failed_files)}

    def trigger(self, dag_id, **arguments):
        self.loaded(dag_id)
        return self.do(run_service.trigger, dag_id, **arguments)

    def runs(self, dag_id):
        """Oldest first."""
        return self.read(runs.find, FindRuns(dag_id))[::-1]

    def finished(self, run):
        return self.wait(lambda: (now := self.read(runs.get, run.pk)).state not in ACTIVE and now)

    def run(self, dag_id, **arguments):
        return self.finished(self.trigger(dag_id, **arguments))

    def tasks(self, run):
        """By task id, or by task id and index for mapped instances."""
        found = self.read(tasks.of_run, run.pk)
        return {each.task_id if each.map_index < 0 else (each.task_id, each.map_index): each for each in found}

    def states(self, run):
        return {key: task.state for key, task in self.tasks(run).items()}

    def xcom(self, run, task_id, key="return_value"):
        (found,) = self.read(xcoms.find, GetXComs(run.dag_id, run.run_id, (task_id,), key))
        return values.decode(self.read(xcoms.text_of, found.value))

    def log(self, run, task_id, try_number=1):
        return (self.store.settings.log_folder / naming.log_name(self.tasks(run)[task_id], try_number)).read_text()
