"""Storing what evaluating a file gave."""

import os
import site
from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import cache
from pathlib import Path

from msgspec import msgpack
from msgspec.structs import replace
from sqlalchemy.exc import DataError

from tradewind.model.errors import UserError
from tradewind.model.jobs import FileRecord, Loaded, LoadError
from tradewind.model.naming import check_length
from tradewind.model.reads import Reads
from tradewind.model.schedules import Unscheduled, Window
from tradewind.model.spec import DagSpec
from tradewind.runner.freshness import digest, fingerprint
from tradewind.settings import Settings
from tradewind.store import dags
from tradewind.store.database import Db
from tradewind.store.tables import MAX_PATH
from tradewind.timetables import summary


def record(db: Db, path: str, loaded: Loaded, values: Mapping[str, str], now: datetime) -> tuple[FileRecord, list[str]]:
    """Returns the file's record, and the ids of DAGs that it no longer defines."""
    try:
        check_names(path, loaded)
        with db.connection.begin_nested():  # what the database refuses is this file's error, and not the step's
            return _record(db, path, loaded, values, now)
    except (UserError, DataError) as fault:
        error = LoadError(f"It cannot be stored: {getattr(fault, 'orig', fault)}")
    reads = Reads({path: loaded.reads.files.get(path, "")})
    return _record(db, path, Loaded(error=error, digest=loaded.digest, reads=reads), values, now)


def check_names(path: str, loaded: Loaded) -> None:
    if not dags.path_fits(path):
        raise UserError(f"Its path is over {MAX_PATH} bytes long. Shorten it.")
    for spec in loaded.dags:
        check_length("a DAG's id", spec.dag_id)
        for task in spec.tasks:
            check_length("a task's id, with its groups',", task.task_id)
        for role in spec.access_control or ():
            check_length("a role in access_control", role.casefold())


def _record(
    db: Db, path: str, loaded: Loaded, values: Mapping[str, str], now: datetime
) -> tuple[FileRecord, list[str]]:
    error, released = loaded.error, []
    dag_ids = tuple(spec.dag_id for spec in loaded.dags)
    if error:
        dags.set_broken(db, path)
    else:
        # Of two files that define one id, the one that had it first keeps it.
        taken = {dag_id: other for dag_id, other in dags.holders(db, dag_ids).items() if other != path}
        if taken:
            clashes = "; ".join(f"DAG {dag_id!r} is also defined by {other}" for dag_id, other in taken.items())
            error = LoadError(f"{clashes}, which keeps it. Change the id in {path}, or delete one of the files.")
        if own := [spec for spec in loaded.dags if spec.dag_id not in taken]:
            dags.put_source(db, loaded.digest, loaded.source)
        for spec in own:
            dags.put(db, path, spec, _identity(spec, loaded), loaded.digest, now)
        released = dags.withdraw(db, path, now, keeping=dag_ids)
    file = FileRecord(
        path=path,
        digest=loaded.digest,
        reads=loaded.reads,
        setting=setting(db.store.settings, loaded.reads.values, values),
        libraries=loaded.libraries,
        dag_ids=dag_ids,
        error=error,
        loaded_at=now,
    )
    dags.put_file(db, file)
    return file, released


def forget(db: Db, path: str, now: datetime) -> list[str]:
    """Returns the ids of the DAGs that the file defined."""
    dags.remove_file(db, path)
    return dags.withdraw(db, path, now)


def setting(settings: Settings, names: Iterable[str], values: Mapping[str, str]) -> str:
    """See `FileRecord.setting`. `values` has a fingerprint of each stored value."""
    return digest(repr([_configuration(settings.home), [values.get(name) for name in names]]).encode())


@cache
def _configuration(home: Path) -> str:
    overrides = sorted(item for item in os.environ.items() if item[0].startswith(("AIRFLOW__", "TRADEWIND__")))
    files = [fingerprint(str(file)) for file in sorted(home.glob("*.cfg"))]
    packages = [fingerprint(folder, listing=True) for folder in site.getsitepackages()]
    return digest(repr([overrides, files, packages]).encode())


def _identity(spec: DagSpec, loaded: Loaded) -> str:
    """What makes a version: the code, and the structure that it gave. Not what may move with the clock."""
    tasks = tuple(replace(task, start_date=None, end_date=None, details={}) for task in spec.tasks)
    steady = replace(
        spec,
        tasks=tasks,
        window=Window(),
        schedule=Unscheduled(),
        deadlines=(),
        params={},
        description=None,
        details={},
    )
    return digest(msgpack.encode([loaded.digest, loaded.reads.content_digest, summary(spec.schedule), steady]))
