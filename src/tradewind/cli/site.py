"""Reaching the site from a command."""

import getpass
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from tradewind import settings
from tradewind.cli.dates import parse_date
from tradewind.cli.output import note
from tradewind.model.errors import NotFoundError, UserError
from tradewind.model.records import DagRecord, Run
from tradewind.service import audit, lookup
from tradewind.store import dags, schema
from tradewind.store.database import Db, Store


def open_store(*, upgrade: bool = False) -> Store:
    store = schema.open_store(settings.current(), upgrade=upgrade)
    click.get_current_context().call_on_close(store.close)
    return store


def store_as_it_is() -> Store:
    """Whatever its schema, and without setting it up."""
    store = Store(settings.current())
    click.get_current_context().call_on_close(store.close)
    return store


def user() -> str:
    """Who is running the command."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"uid {os.getuid()}"


def record(db: Db, **facts: Any) -> None:
    """Add the command to the audit log, as `cli_dags_pause` say. Its arguments are not logged: they may be secrets."""
    words = click.get_current_context().command_path.replace("-", "_").split()[1:]
    audit.record(db, user(), "_".join(["cli", *words]), **facts)


@contextmanager
def writing(store: Store, /, **facts: Any) -> Iterator[Db]:
    """A `store.write()` that records the command if it commits."""
    with store.write() as db:
        yield db
        record(db, **facts)


def with_current_dags(*, everything: bool = False) -> Store:
    """The store, once its DAGs match the folder."""
    from tradewind.service import files

    store = open_store()
    files.refresh(store, everything=everything)
    return store


def with_history_of(dag_id: str) -> Store:
    """The store, for a command that reads only history and that scripts call in a loop."""
    store = open_store()
    with store.read() as db:
        known = dags.holders(db, [dag_id])
    return store if known else with_current_dags()


@contextmanager
def dags_in(subdir: Path | None) -> Iterator[Store]:
    """A store to read DAGs from: the site's, or a scratch one with those of another file or folder."""
    if subdir is None or subdir == settings.current().dags_folder.resolve():
        yield with_current_dags()
    else:
        from tradewind.service import files

        with files.preview(open_store(), subdir) as scratch:
            yield scratch


def find_run(db: Db, dag_id: str, when: str) -> Run:
    """A run id may look like a date, so it is tried first."""
    try:
        return lookup.run(db, dag_id, when)
    except NotFoundError as missing:
        try:
            date = parse_date(when)
        except UserError:
            if when[:1].isdigit():
                raise
            raise missing from None
    return lookup.run(db, dag_id, date)


def run_id_or_date(db: Db, dag_id: str, when: str) -> str | datetime:
    """The id of the run that is meant, or a logical date that need not have one."""
    try:
        return find_run(db, dag_id, when).run_id
    except NotFoundError as missing:
        try:
            return parse_date(when)
        except UserError:
            raise missing from None


def note_obstacles(db: Db, record: DagRecord, *, despite_pause: bool = False) -> None:
    """Say why work that was just queued will not start."""
    from tradewind.service.snapshot import living_leader

    dag_id = record.spec.dag_id
    if record.pause_reason:
        note(f"DAG {dag_id!r} is paused. {record.pause_reason}")
    elif record.paused and not despite_pause:
        note(f"DAG {dag_id!r} is paused, so nothing runs until `tradewind dags unpause {dag_id}`.")
    if record.broken:
        note(f"{record.path} does not load, so nothing runs until it does. See `tradewind dags list-import-errors`.")
    if (leader := living_leader(db)) is None or leader.guest:
        note("No scheduler is running. Start one with `tradewind standalone`.")
