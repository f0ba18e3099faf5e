"""DAG files, DAGs and their versions."""

import logging
from collections.abc import Collection, Mapping
from datetime import datetime
from hashlib import sha256

from msgspec.structs import asdict, replace
from sqlalchemy import ColumnElement, and_, bindparam, delete, func, insert, select, true, update

from tradewind.model.jobs import FileRecord
from tradewind.model.notices import DagChanged
from tradewind.model.records import DagRecord
from tradewind.model.schedules import Interval, Slot
from tradewind.model.spec import DagSpec
from tradewind.store import assets, imported, roles
from tradewind.store.database import Db
from tradewind.store.tables import MAX_PATH, dag, file, label, source, version

log = logging.getLogger(__name__)

_STATUS = [dag.c.path, dag.c.version, dag.c.paused, dag.c.present, dag.c.broken, dag.c.last, dag.c.next]
_STATUS += [dag.c.pause_reason]
_WHOLE = select(version.c.spec, *_STATUS).join_from(
    dag, version, and_(version.c.dag_id == dag.c.dag_id, version.c.number == dag.c.version)
)
_ONE = _WHOLE.where(dag.c.dag_id == bindparam("dag_id"))
_PLAN = update(dag).where(dag.c.dag_id == bindparam("id"))


def get(db: Db, dag_id: str) -> DagRecord | None:
    return db.first(DagRecord, _ONE, {"dag_id": dag_id})


def every(db: Db) -> list[DagRecord]:
    return db.all(DagRecord, _WHOLE.order_by(dag.c.dag_id))


def outlines(db: Db, which: ColumnElement[bool] | None = None) -> list[DagRecord]:
    """DAGs whose specs leave out the tasks, which is much quicker."""
    query = select(dag.c.outline.label("spec"), *_STATUS).where(true() if which is None else which)
    return db.all(DagRecord, query.order_by(dag.c.dag_id))


def spec_at(db: Db, dag_id: str, number: int) -> DagSpec | None:
    return db.execute(select(version.c.spec).where(version.c.dag_id == dag_id, version.c.number == number)).scalar()


def version_times(db: Db) -> dict[str, tuple[datetime, datetime]]:
    """When each DAG's first and latest versions were made."""
    query = select(version.c.dag_id, func.min(version.c.created_at), func.max(version.c.created_at))
    return {dag_id: (first, last) for dag_id, first, last in db.execute(query.group_by(version.c.dag_id))}


def source_at(db: Db, dag_id: str, number: int) -> str | None:
    query = select(source.c.text).join_from(version, source, source.c.digest == version.c.source)
    return db.execute(query.where(version.c.dag_id == dag_id, version.c.number == number)).scalar()


def put(db: Db, path: str, spec: DagSpec, identity: str, source_digest: str, now: datetime) -> None:
    """Make this the DAG's current spec. It becomes a new version only if `identity` differs from the last one's."""
    old = get(db, spec.dag_id)
    number = old.version if old else 0
    current = and_(version.c.dag_id == spec.dag_id, version.c.number == number)
    if not old or db.execute(select(version.c.identity).where(current)).scalar() != identity:
        number += 1
        row = {"dag_id": spec.dag_id, "number": number, "identity": identity, "source": source_digest}
        db.execute(insert(version), {**row, "spec": spec, "created_at": now})
    elif old.spec != spec:
        db.execute(update(version).where(current).values(spec=spec))
    elif old.path == path and old.present and not old.broken:
        return

    outline = replace(spec, tasks=(), groups=(), edge_labels=())
    status = {"path": path, "version": number, "outline": outline, "present": True, "broken": False}
    status["display_name"] = spec.details.get("dag_display_name") or spec.dag_id
    status |= {"is_subdag": spec.parent is not None, "awaits_assets": spec.assets is not None}
    if old:
        db.execute(update(dag).where(dag.c.dag_id == spec.dag_id), status)
    else:
        status["paused"] = spec.paused_at_creation and not spec.parent
        if not spec.parent and imported.lacks_history(db, spec.dag_id):
            status |= {"paused": True, "pause_reason": imported.NOT_IMPORTED}
            log.info("DAG %r starts paused. %s", spec.dag_id, imported.NOT_IMPORTED)
        db.execute(insert(dag), {"dag_id": spec.dag_id, **status})
    _put_labels(db, spec.dag_id, tags=spec.tags, owners=spec.owners)
    if spec.assets != (old.spec.assets if old else None):
        assets.subscribe(db, spec.dag_id, spec.assets)
    if spec.access_control != (old.spec.access_control if old else None) or (spec.parent and not old):
        roles.put_grants(db, spec.dag_id, spec.access_control or {})
    db.post(DagChanged(spec.dag_id))


def holders(db: Db, dag_ids: Collection[str]) -> dict[str, str]:
    """The file that each of these DAGs comes from, for those that are present."""
    query = select(dag.c.dag_id, dag.c.path).where(dag.c.dag_id.in_(dag_ids), dag.c.present)
    return {row.dag_id: row.path for row in db.execute(query)}


def defined_by(db: Db, paths: Collection[str]) -> list[tuple[str, str]]:
    """The path and the id of each present DAG that comes from one of these files."""
    query = select(dag.c.path, dag.c.dag_id).where(dag.c.path.in_(paths), dag.c.present)
    return [(row.path, row.dag_id) for row in db.execute(query)]


def set_paused(db: Db, dag_id: str, paused: bool, reason: str | None = None) -> None:
    _change(db, dag.c.dag_id == dag_id, paused=paused, pause_reason=reason)


def set_last(db: Db, dag_id: str, last: Interval) -> None:
    """Move the schedule on without creating runs."""
    _change(db, dag.c.dag_id == dag_id, last=last)


def set_broken(db: Db, path: str, only: str | None = None) -> None:
    _change(db, and_(dag.c.path == path, ~dag.c.broken, dag.c.dag_id == only if only else true()), broken=True)


def withdraw(db: Db, path: str, now: datetime, keeping: Collection[str] = ()) -> list[str]:
    """Mark a file's other DAGs as no longer present. Their history stays."""
    others = and_(dag.c.path == path, dag.c.present, dag.c.dag_id.not_in(keeping))
    return _change(db, others, present=False, withdrawn_at=now)


def save_plans(db: Db, plans: Mapping[str, tuple[Interval | None, Slot | None]]) -> None:
    rows = [
        {"id": dag_id, "last": last, "next": slot}
        | {"next_start": slot and slot.interval.start, "next_run_after": slot and slot.run_after}
        for dag_id, (last, slot) in plans.items()
    ]
    db.execute(_PLAN, rows)


def remove(db: Db, dag_id: str) -> None:
    """Forget the DAG and its versions. Its file, if it is still there, is evaluated again and brings it back new."""
    db.execute(delete(file).where(file.c.path.in_(select(dag.c.path).where(dag.c.dag_id == dag_id))))
    db.execute(delete(dag).where(dag.c.dag_id == dag_id))
    db.execute(delete(version).where(version.c.dag_id == dag_id))
    db.execute(delete(source).where(source.c.digest.not_in(select(version.c.source))))
    _put_labels(db, dag_id)
    assets.subscribe(db, dag_id, None)
    roles.put_grants(db, dag_id, {})
    imported.forget_history(db, dag_id)
    db.post(DagChanged(dag_id))


def put_source(db: Db, digest: str, text: str) -> None:
    if not db.execute(select(source.c.digest).where(source.c.digest == digest)).first():
        db.execute(insert(source), {"digest": digest, "text": text})


def files(db: Db) -> list[FileRecord]:
    return _files(db, true())


def get_file(db: Db, path: str) -> FileRecord | None:
    return next(iter(_files(db, file.c.path == _file_key(path))), None)


def failed_files(db: Db) -> list[FileRecord]:
    return _files(db, file.c.error.is_not(None))


def put_file(db: Db, record: FileRecord) -> None:
    remove_file(db, record.path)
    db.execute(insert(file), {**asdict(record), "path": _file_key(record.path)})


def remove_file(db: Db, path: str) -> None:
    db.execute(delete(file).where(file.c.path == _file_key(path)))


def path_fits(path: str) -> bool:
    return len(path.encode()) <= MAX_PATH


def _files(db: Db, which: ColumnElement[bool]) -> list[FileRecord]:
    found = db.all(FileRecord, select(file).where(which).order_by(file.c.path))
    for record in found:
        if record.error:
            record.path = next((each for each in record.reads.files if _file_key(each) == record.path), record.path)
    return found


def _file_key(path: str) -> str:
    """A file whose path is too long has only its error stored, under an abridged one. Its `reads` has the whole."""
    return path if path_fits(path) else f"{path[:200]}...{sha256(path.encode()).hexdigest()[:12]}...{path[-200:]}"


def _put_labels(db: Db, dag_id: str, **kinds: Collection[str]) -> None:
    db.execute(delete(label).where(label.c.dag_id == dag_id))
    if rows := [{"dag_id": dag_id, "kind": kind, "name": name} for kind, names in kinds.items() for name in names]:
        db.execute(insert(label), rows)


def _change(db: Db, which: ColumnElement[bool], **values: object) -> list[str]:
    dag_ids = list(db.execute(select(dag.c.dag_id).where(which)).scalars())
    if dag_ids:
        db.execute(update(dag).where(which), values)
    for dag_id in dag_ids:
        db.post(DagChanged(dag_id))
    return dag_ids
