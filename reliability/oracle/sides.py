"""Running cases on each orchestrator."""

import json
import shutil
import subprocess
from contextlib import redirect_stdout, suppress
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

from reliability.oracle.cases import KIT, Case
from reliability.oracle.outcome import DATE, Facts, facts
from tests.conformance.test_scenarios import plain_xcoms
from tests.services.airflow import Airflow
from tests.site import Site
from tradewind.store import dags, runs, tasks

ROOT = Path(__file__).parents[2]


def kept_answers(folder: Path, dialect: int) -> dict[str, Facts]:
    path = _answers(folder, dialect)
    return dict(map(json.loads, path.read_text().splitlines())) if path.exists() else {}


def on_airflow(cases: list[Case], dialect: int, folder: Path) -> dict[str, Facts]:
    """Airflow is asked only about the cases for which `folder` has no answer yet."""
    known = kept_answers(folder, dialect)
    if missing := [_write(case, folder) for case in cases if case.name not in known]:
        print(f"Airflow {dialect} runs {len(missing)} DAGs, and adds each to {_answers(folder, dialect)}.", flush=True)
        with TemporaryDirectory() as home, Airflow(dialect, Path(home)) as airflow:
            airflow.configure(logging__logging_level="CRITICAL")
            airflow.migrate()
            shutil.copy(KIT, airflow.dags)
            command = [airflow.bin / "python", "-m", "reliability.oracle.in_airflow", _answers(folder, dialect)]
            with (folder / f"airflow-{dialect}.log").open("a") as log:
                subprocess.run([*command, *missing], env=airflow.env, cwd=ROOT, stdout=log, stderr=log, check=True)
    return kept_answers(folder, dialect)


def on_tradewind(cases: list[Case]) -> dict[str, Facts]:
    """All at once, under a real scheduler."""
    # A site prints its scheduler's log as it closes.
    with TemporaryDirectory() as home, redirect_stdout(StringIO()), Site(Path(home)) as site:
        site.configure(core__dags_are_paused_at_creation=False, core__parallelism=8)
        shutil.copy(KIT, site.dags)
        for case in cases:
            _write(case, site.dags)
        scheduler = site.start()
        for loaded in range(len(cases)):
            site.wait(lambda loaded=loaded: len(site.read(dags.files)) > loaded)
        errors = site.errors()
        found = {name.removesuffix(".py"): {"run": f"no answer: {error}"} for name, error in errors.items()}
        started = [site.trigger(case.name, logical_date=DATE) for case in cases if case.name not in found]
        with suppress(AssertionError):  # a run that is stuck is a difference like any other
            for ended in range(len(started)):  # any run's end renews the patience, as one may wait behind all the rest
                site.wait(lambda ended=ended: site.output().count(" ended in ") > ended)
        for run in started:
            with site.store.read() as db:
                found[run.dag_id] = facts(runs.get(db, run.pk), tasks.of_run(db, run.pk), plain_xcoms(db, run))
        site.stop(scheduler)
    return found


def _answers(folder: Path, dialect: int) -> Path:
    return folder.resolve() / f"airflow-{dialect}.jsonl"


def _write(case: Case, folder: Path) -> Path:
    path = folder.resolve() / f"{case.name}.py"
    path.write_text(case.source, encoding="utf-8")
    return path
