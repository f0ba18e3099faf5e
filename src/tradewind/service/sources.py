"""DAG files' code and load errors, as far as a person may see them. `readable` is their DAGs, or None for all."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from tradewind.store import dags, versions
from tradewind.store.database import Db

_WITHHELD = "The cause is not shown, because the file also defines DAGs that you may not read."


class Failure(NamedTuple):
    path: str
    when: datetime
    dag_ids: list[str]
    message: str
    line: int | None = None
    trace: str = ""


def is_readable(db: Db, readable: Collection[str] | None, dag_id: str, number: int) -> bool:
    """A version's source is its whole file, with any other DAGs in it."""
    return readable is None or set(versions.sharing_source(db, dag_id, number)).issubset(readable)


def load_errors(db: Db, readable: Collection[str] | None) -> list[Failure]:
    """A file that has never defined a DAG is shown only to those who may read every DAG."""
    files = dags.failed_files(db)
    defined = {file.path: set(file.dag_ids) for file in files}
    for path, dag_id in dags.defined_by(db, list(defined)):
        defined[path].add(dag_id)
    failures = []
    for file in files:
        dag_ids, error = defined[file.path], file.error
        if error and (readable is None or (dag_ids and dag_ids.issubset(readable))):
            failures.append(Failure(file.path, file.loaded_at, sorted(dag_ids), error.message, error.line, error.trace))
        elif own := dag_ids.intersection(readable or ()):
            failures.append(Failure(file.path, file.loaded_at, sorted(own), _WITHHELD))
    return failures
