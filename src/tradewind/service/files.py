"""Reading DAG files for a command, whether or not a scheduler is running."""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from tradewind.loader.loader import Loader
from tradewind.loader.scanning import Scanner, site_folders
from tradewind.model.errors import NotFoundError, UserError
from tradewind.model.jobs import Code, Died, Job, ManualSlot, NextSlot, NotStarted, Result, Slots, SlotsBetween
from tradewind.model.notices import RescanWanted
from tradewind.model.records import DagRecord
from tradewind.model.schedules import Slot
from tradewind.service import lookup
from tradewind.service.errands import errands
from tradewind.service.snapshot import living_leader
from tradewind.store import dags
from tradewind.store.database import Store
from tradewind.store.schema import open_store

_PATIENCE = 5  # for a scheduler that has stopped getting through the changed files


def refresh(store: Store, *, everything: bool = False) -> None:
    """Make the stored DAGs match the folder. With `everything`, files that have not changed are evaluated too."""
    with store.read() as db:
        leader = living_leader(db)
    if leader:  # its environment is the one that counts
        _await_scheduler(store, everything)
    else:
        _load(store, store, site_folders(store.settings), everything)


@contextmanager
def scratch_store(store: Store) -> Iterator[Store]:
    with TemporaryDirectory(prefix="tradewind-") as folder, closing(open_store(store.settings, Path(folder))) as empty:
        yield empty


@contextmanager
def preview(store: Store, folder: Path) -> Iterator[Store]:
    """A throwaway store with the DAGs of another folder or file, evaluated with the site's Variables."""
    if not folder.exists():
        raise NotFoundError(f"There is no folder or file {folder}.")
    with scratch_store(store) as scratch:
        _load(store, scratch, [folder.absolute()], everything=True)
        yield scratch


@contextmanager
def holding(store: Store, dag_id: str, folder: Path | None) -> Iterator[Store]:
    """An up-to-date store that has the DAG, ready to run: the site's, or a preview if a folder is given."""
    if folder is None:
        refresh(store)
    with nullcontext(store) if folder is None else preview(store, folder) as source:
        with source.read() as db:
            record = lookup.present_dag(db, dag_id)
            file = dags.get_file(db, record.path)
        if record.broken and file and file.error:
            raise UserError(f"{record.path} does not load: {file.error.message}")
        yield source


def ask_timetable(store: Store, record: DagRecord, question: NextSlot | SlotsBetween | ManualSlot) -> tuple[Slot, ...]:
    with store.read() as db:
        file = dags.get_file(db, record.path)
    job = Job(
        "question", Code(record.path, file.digest if file else None), question, timeout=store.settings.import_timeout
    )

    async def ask() -> Result:
        async with errands(store) as runner:
            return await runner.result(job)

    result = asyncio.run(ask())
    if isinstance(result, Died | NotStarted):
        raise UserError(f"The timetable of DAG {record.spec.dag_id!r} failed: {result.cause}")
    assert isinstance(result, Slots)
    return result.slots


def _load(site: Store, target: Store, roots: Sequence[Path], everything: bool) -> None:
    with target.read() as db:
        loader = Loader(db, map(str, count()).__next__)
    loader.apply(Scanner(site.settings, roots).scan(loader.files))
    if everything:
        loader.reload(loader.files)

    def save() -> None:
        with target.write() as db:
            loader.save(db, datetime.now(UTC))

    if not loader.idle:
        save()
    if not loader.idle:
        asyncio.run(_evaluate(site, loader, save))


async def _evaluate(site: Store, loader: Loader, save: Callable[[], None]) -> None:
    async with errands(site) as runner:
        while not loader.idle:
            runner.send(loader.jobs())
            for report in await runner.reports(0.5):
                loader.ended(report.job_id, report.result, chase=False)
            save()


def _await_scheduler(store: Store, everything: bool) -> None:
    scanner, asked_at = Scanner(store.settings, site_folders(store.settings)), datetime.now(UTC)
    outstanding, deadline, pause = -1, 0.0, 0.02
    while True:
        with store.read() as db:
            files = {file.path: file for file in dags.files(db)}
        differences = scanner.scan(files, environment=False)
        behind = {*differences.changed, *(files if everything else ())}
        behind = {path for path in behind if path not in files or files[path].loaded_at < asked_at}
        if not (left := len(behind) + len(differences.gone)):
            return
        if outstanding < 0:
            with store.write() as db:
                db.post(RescanWanted(everything))
        if left != outstanding:
            outstanding, deadline = left, time.monotonic() + _PATIENCE
        elif time.monotonic() > deadline:
            return
        time.sleep(pause := min(pause * 1.2, 0.5))
