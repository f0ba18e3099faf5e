"""Importing one DAG's runs, tasks, XComs and pending asset events, a few thousand rows to a commit."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from tradewind.model import naming, values
from tradewind.model.errors import UserError
from tradewind.model.notices import DagChanged
from tradewind.model.records import RETURN_KEY, UNMAPPED, DagRecord, Run, TaskInstance
from tradewind.model.schedules import Interval
from tradewind.model.spec import DEFAULT_POOL, AssetRef, DagSpec
from tradewind.model.states import ACTIVE, FAILURES, FINISHED, RunState, RunType, TaskState
from tradewind.service import xcoms as xcom_service
from tradewind.service.moving.report import Report
from tradewind.store import assets, dags, imported, runs, tasks, xcoms
from tradewind.store.airflow import rows
from tradewind.store.airflow import values as airflow_values
from tradewind.store.airflow.source import Rows, Source
from tradewind.store.database import Db, Store

RETURNED = "tradewind__"  # begins the id of a run that was handed back, in Airflow, and its stamp here
IMPORTED = "It came from Airflow, which may still run it. Move it with `tradewind handover {}`."

_RUNS_A_PAGE, _TASKS_A_COMMIT = 500, 5000
_RUN_TYPES = {kind.value: kind for kind in RunType} | {"dataset_triggered": RunType.ASSET_TRIGGERED}
# Any other state means that the task had begun, and its outcome is unknown.
_STATES = {state.value: state for state in FINISHED} | dict.fromkeys(
    (None, "scheduled", "up_for_retry", "up_for_reschedule"), TaskState.NONE
)
_UNKNOWN = "It was under way in Airflow when it was imported. Import again once it has ended there, or clear it."
_STRANDED = "They are unfinished in Airflow, but the DAG has moved here. Trigger or clear them here."

_Key = tuple[int, str, int]  # Airflow's id for the run, the task and the map index


def stamp_of(run: Run) -> str:
    """Changes when the run starts, ends, or is cleared or marked, on whichever side."""
    times = [when and when.timestamp() for when in (run.start_date, run.end_date)]
    return str(naming.number(repr([run.state.value, run.clear_number, *times])))


@dataclass
class History:
    store: Store
    source: Source
    record: DagRecord
    report: Report
    dry_run: bool
    live_here: bool  # it has moved already, so what is unfinished in Airflow is not its business
    advance: Callable[[int], None]

    @property
    def spec(self) -> DagSpec:
        return self.record.spec

    def bring(self) -> None:
        after, last = 0, None
        while page := rows.runs(self.source, self.spec.dag_id, after, _RUNS_A_PAGE):
            after, found = page[-1].id, {row.id: self._run(row) for row in page}
            for run in found.values():
                if run.run_type is RunType.SCHEDULED and run.logical_date and (not last or run.date > last.start):
                    last = Interval(run.data_interval_start or run.date, run.data_interval_end or run.date)
            with self.store.read() as db:
                wanted = self._wanted(db, found)
            confs = {row.id: row.conf for row in page}
            for batch in self._batches(list(wanted)):
                self._bring_runs({key: found[key] for key in batch}, confs)
            self.advance(len(page))
        if self.live_here:
            return
        if self.dry_run:
            self.report.brought["dataset event"] += len(rows.pending_events(self.source, self.spec.dag_id))
        else:
            self._finish(last)

    def _wanted(self, db: Db, found: dict[int, Run]) -> dict[int, Run | None]:
        """Those that are new or have changed, each with the copy that it replaces. What changed here is kept."""
        ids = [run.run_id.removeprefix(RETURNED) for run in found.values()]
        dates = [run.logical_date for run in found.values() if run.logical_date]
        ours = imported.clashing_runs(db, self.spec.dag_id, ids, dates)
        index = {key: pair for pair in ours for key in (pair[0].run_id, pair[0].logical_date) if key}
        wanted: dict[int, Run | None] = {}
        for run_id, (key, run) in zip(ids, found.items(), strict=True):
            old, stamp = index.get(run.date if run.logical_date else "") or index.get(run_id) or (None, None)
            unfinished, returned = run.state in ACTIVE, run_id != run.run_id
            if old is None:
                is_news = not (returned and unfinished)
            elif stamp == RETURNED + stamp_of(old):  # Airflow's copy has less in it, unless it was redone there
                is_news = run.state is not old.state and (not unfinished or run.clear_number > 0)
            else:
                is_news = stamp == stamp_of(old) and (
                    unfinished or stamp != stamp_of(run) or self._mended(db, key, old)
                )
            # One that is missing here may have been finished here, and deleted since.
            moved = unfinished and (self.live_here or (not old and imported.has_run_since(db, run.dag_id, run.date)))
            if is_news and not moved:
                wanted[key] = old
            elif is_news and not (old and old.state in ACTIVE):
                self.report.leave(f"Runs of {self.spec.dag_id}", _STRANDED)
            elif old and stamp is None and not unfinished and not returned:
                self.report.leave(f"Runs of {self.spec.dag_id}", "Tradewind has its own with that id or date.")
        return wanted

    def _mended(self, db: Db, key: int, old: Run) -> bool:
        """Marking a run's last task as successful in Airflow leaves the run itself as it was."""
        if old.state is not RunState.FAILED:
            return False
        failed = {(task.task_id, task.map_index) for task in tasks.of_run(db, old.pk) if task.state in FAILURES}
        return any(row[1:3] in failed and row.state == TaskState.SUCCESS for row in rows.tasks(self.source, [key]))

    def _batches(self, keys: list[int]) -> Iterator[list[int]]:
        counts = rows.task_counts(self.source, keys) if keys else {}
        batch, size = [], 0
        for key in keys:
            batch.append(key)
            size += counts.get(key, 0)
            if size >= _TASKS_A_COMMIT or key == keys[-1]:
                yield batch
                batch, size = [], 0

    def _bring_runs(self, found: dict[int, Run], confs: dict[int, Any]) -> None:
        for key, run in found.items():
            run.conf = self._encoded(confs[key], f"The conf of runs of {self.spec.dag_id}") or "{}"
        instances = self._instances(rows.tasks(self.source, found))
        earlier = rows.past_tries(self.source, found)
        if self.dry_run:
            self.report.brought["XCom"] += sum(1 for _ in self._xcoms(instances))
        else:
            with self.store.write() as db:
                wanted = self._wanted(db, found)  # again, now that nothing can change
                found = {key: found[key] for key in wanted}
                instances = {key: task for key, task in instances.items() if key[0] in found}
                for key, old in wanted.items():
                    self._put_run(db, key, found[key], old)
                self._put_tasks(db, found, instances, earlier)
                db.notices[:] = [DagChanged(self.spec.dag_id)]  # one for each run would have them all loaded
        self.report.brought.update({"run": len(found), "task instance": len(instances)})
        self.report.under_way.update(f"{self.spec.dag_id}.{task.task_id}" for task in instances.values() if task.error)

    def _put_run(self, db: Db, key: int, run: Run, old: Run | None) -> None:
        run.run_id = run.run_id.removeprefix(RETURNED)
        if old:
            runs.remove(db, old.pk)
            run.note = run.note or old.note
            if run.run_id == old.run_id:  # one that was handed back is a manual run there
                run.run_type = old.run_type
        runs.add(db, run, airflow_stamp=stamp_of(run))
        if run.run_type is RunType.ASSET_TRIGGERED:
            self._deliver(db, rows.consumed_events(self.source, key), run.pk)

    def _put_tasks(self, db: Db, found: dict[int, Run], instances: dict[_Key, TaskInstance], earlier: Rows) -> None:
        for key, task in instances.items():
            task.run = found[key[0]].pk
        for task, name, text, when in self._xcoms(instances):
            xcoms.put(db, [(task, name, xcom_service.payload(db, task, text))], when)
            self.report.brought["XCom"] += 1
        tasks.add(db, instances.values())
        tries = {}
        for row in earlier:
            if (now := instances.get(row[:3])) and 0 < row.try_number <= now.try_number:
                (past,) = self._instances([row]).values()
                past.run, past.error = now.run, None
                if past.try_number < now.try_number or now.state not in FINISHED:
                    past.state = past.state if past.state in FINISHED else TaskState.FAILED
                    tries[*row[:3], past.try_number] = past
        tasks.archive(db, tries.values())

    def _finish(self, last: Interval | None) -> None:
        dag_id = self.spec.dag_id
        pending = rows.pending_events(self.source, dag_id)
        with self.store.write() as db:
            now = dags.get(db, dag_id)
            if last and now and (not now.last or now.last.start < last.start):
                dags.set_last(db, dag_id, last)
            known, consumed = imported.drop_pending(db, dag_id), imported.delivered(db, dag_id)
            pending = [row for row in pending if row.id not in consumed]
            self._deliver(db, pending, None)
            self.report.brought["dataset event"] += sum(row.id not in known for row in pending)
            imported.mark(db, imported.DAG, dag_id, imported.ARRIVED)
            if now and now.pause_reason == imported.NOT_IMPORTED:
                dags.set_paused(db, dag_id, True, IMPORTED.format(dag_id))
            db.post(DagChanged(dag_id))

    def _deliver(self, db: Db, events: Rows, run_pk: int | None) -> None:
        awaited = set(assets.referred_to(self.spec.assets)) if self.spec.assets else set()
        for row in events:
            fields: dict[str, Any] = row._asdict() | {"aliases": rows.aliases(self.source, row.id)}
            fields["extra"] = self._encoded(row.extra, f"The extra of events of {row.uri}") or "{}"
            fields["source_map_index"] = UNMAPPED if row.source_map_index is None else row.source_map_index
            refs = [ref for ref in awaited if assets.refers_to(ref, AssetRef(row.name, row.uri), fields["aliases"])]
            if not refs and run_pk is None:
                self.report.leave(f"Events of {row.uri}", f"{self.spec.dag_id} does not wait for them here.")
            imported.deliver(db, self.spec.dag_id, fields.pop("id"), fields, refs, run_pk)

    def _run(self, row: Any) -> Run:
        """One that is unfinished is queued, so that nothing happens to it while its DAG is paused."""
        kind, ended = _RUN_TYPES.get(row.run_type, RunType.MANUAL), row.state in ("success", "failed")
        due = row.run_after or (row.data_interval_end if kind is RunType.SCHEDULED else None) or row.logical_date
        return Run(
            dag_id=self.spec.dag_id,
            run_id=row.run_id,
            run_type=kind,
            state=RunState(row.state) if ended else RunState.QUEUED,
            version=self.record.version,
            logical_date=row.logical_date,
            data_interval_start=row.data_interval_start,
            data_interval_end=row.data_interval_end,
            run_after=due,
            queued_at=row.queued_at or row.start_date or due,
            start_date=row.start_date if ended else None,
            end_date=row.end_date if ended else None,
            clear_number=row.clear_number or 0,
            triggered_by=row.triggering_user_name,
            note=row.note,
            missed_deadlines=() if ended else tuple(each.name for each in self.spec.deadlines),  # Airflow tells of them
        )

    def _instances(self, found: Rows) -> dict[_Key, TaskInstance]:
        instances, version = {}, self.record.version
        for run, task_id, index, state, tries, max_tries, pool, host, queued, start, end, label, note in found:
            known = _STATES.get(state)
            instances[run, task_id, index] = TaskInstance(
                run=0,
                task_id=task_id,
                map_index=index,
                state=known or TaskState.FAILED,
                try_number=tries or 0,
                max_tries=max_tries or 0,
                version=version,
                pool=pool or DEFAULT_POOL,
                worker=host or None,
                queued_at=queued,
                start_date=start,
                end_date=end or start,
                map_length=None if index == UNMAPPED else 0,
                error=None if known else _UNKNOWN,
                map_label=label,
                note=note,
            )
        return instances

    def _xcoms(self, instances: dict[_Key, TaskInstance]) -> Iterator[tuple[TaskInstance, str, str, datetime]]:
        """Also notes on each task what the engine needs of its XComs, for when part of its run is yet to come."""
        for run, task_id, index, name, stored, when in rows.xcoms(self.source, {key[0] for key in instances}):
            if not (task := instances.get((run, task_id, index))):
                continue
            try:
                naming.check_length("an XCom key", name)
                value = airflow_values.read(stored)
                text = values.encode(value)
            except (ValueError, UserError) as error:
                self._leave(f"XCom {name[:60]!r} of {self.spec.dag_id}.{task_id}", error)
                continue
            if name == RETURN_KEY and index != UNMAPPED:
                task.map_length = 1
            elif name == RETURN_KEY and isinstance(value, list | tuple | dict):
                task.map_length = len(value)
            elif name == "skipmixin_key" and index == UNMAPPED and isinstance(value, dict):
                children = {each.task_id for each in self.spec.tasks if task_id in each.upstream}
                task.skips = tuple(sorted(value.get("skipped") or children - set(value.get("followed", children))))
            yield task, name, text, when or datetime.now(UTC)

    def _encoded(self, stored: str | bytes | None, what: str) -> str | None:
        try:
            return values.encode(airflow_values.read(stored) or {})
        except (ValueError, UserError) as error:
            self._leave(what, error)
            return None

    def _leave(self, what: str, error: Exception) -> None:
        self.report.leave(what, error if isinstance(error, UserError) else f"It is {error}.")
