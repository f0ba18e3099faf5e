"""Moving DAGs between a live Airflow and this site. At no moment is a DAG unpaused in both.

Neither side starts a task of a paused DAG, so a run that was paused half-way would never end. A DAG is therefore
paused at a moment when none of its runs is under way.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from graphlib import TopologicalSorter

from tradewind.model.errors import ConflictError, UserError
from tradewind.model.records import Run
from tradewind.model.spec import DagSpec
from tradewind.model.states import ACTIVE, FAILURES, RunState, RunType, TaskState
from tradewind.service import assets as asset_service
from tradewind.service import audit, lookup
from tradewind.service.moving.airflow_api import AirflowApi
from tradewind.service.moving.belongings import variables_changed_here
from tradewind.service.moving.history import IMPORTED, RETURNED, stamp_of
from tradewind.store import assets, dags, imported, runs, tasks
from tradewind.store.airflow import rows
from tradewind.store.airflow.source import Source
from tradewind.store.database import Db, Store

_POLL = 1  # seconds
_PAGE = 500
_MANY_TO_STEP_OVER = 20
_AWAY = "It has been handed back to Airflow. Move it here with `tradewind handover {}`."
_ARRIVING = "Its handover is half done, and it may be paused in Airflow too. Run `tradewind handover {}`."
_LEAVING = "Its handover is half done, and it may be paused in Airflow too. Run `tradewind handover --back {}`."


@dataclass
class Handover:
    store: Store
    airflow: AirflowApi
    user: str
    timeout: float
    say: Callable[[str], None]

    def active(self, *, here: bool) -> list[str]:
        """The DAGs that are unpaused on one side or half-way from it, and that the other side has."""
        with self.store.read() as db:
            records = {e.spec.dag_id: e for e in dags.outlines(db) if e.present and not e.spec.parent}
        ours, half_way = {dag_id: each.paused for dag_id, each in records.items()}, _LEAVING if here else _ARRIVING
        giver, taker = (ours, self.airflow.paused()) if here else (self.airflow.paused(), ours)
        active = {dag_id for dag_id, paused in giver.items() if not paused}
        active |= {dag_id for dag_id, each in records.items() if each.pause_reason == half_way.format(dag_id)}
        for dag_id in sorted(active - taker.keys()):
            self.say(f"{dag_id} stays where it is, as {'Airflow' if here else 'this site'} has not loaded it.")
        return sorted(active & taker.keys())

    def take(self, dag_ids: Collection[str], source: Source, bring: Callable[[Collection[str]], None]) -> None:
        """`bring` imports these DAGs. Call it once beforehand, so that little is left to do while nobody runs them."""
        paused = self._paused_there(dag_ids)
        with self.store.write() as db:
            for dag_id in dag_ids:
                record = lookup.present_dag(db, dag_id)
                if record.broken:
                    raise ConflictError(f"{record.path} does not load. See `tradewind dags list-import-errors`.")
                if record.spec.always_dated and self.airflow.major == 3:
                    raise ConflictError(
                        f"DAG {dag_id!r} is loaded as for Airflow 2, so its dates could shift. "
                        "Restart the scheduler with [core] airflow_dialect = 3."
                    )
                if not paused[dag_id] and not record.paused:
                    dags.set_paused(db, dag_id, True)
        self._each_group(dag_ids, lambda group: self._take(group, paused, source, bring))

    def give_back(self, dag_ids: Collection[str]) -> None:
        self._paused_there(dag_ids)
        self._each_group(dag_ids, self._give_back)
        with self.store.read() as db:
            if keys := variables_changed_here(db):
                self.say(f"These Variables were set here, and Airflow has not been told: {', '.join(keys)}.")

    def _take(
        self, group: list[str], paused: dict[str, bool], source: Source, bring: Callable[[Collection[str]], None]
    ) -> bool:
        active = [dag_id for dag_id in group if not paused[dag_id]]

        def busy() -> bool:
            return any(map(self.airflow.has_running_run, active)) or any(map(self.airflow.has_busy_task, group))

        if busy():
            return False
        taken = False
        self._explain(active, _ARRIVING)
        try:
            for dag_id in active:
                self.airflow.set_paused(dag_id, True)
            if busy():  # a run began just before the pause
                return False
            if not all(map(rows.paused(source).get, group)):
                raise UserError(f"{source.name} does not show the pause, so it is not the database of that Airflow.")
            bring(group)
            if busy():  # Airflow's scheduler had chosen a task before it saw the pause
                return False
            with self.store.write() as db:
                for dag_id in group:
                    dags.set_paused(db, dag_id, False)
                    audit.record(db, self.user, "handover", dag_id=dag_id)
                taken = True  # if the commit is in doubt, paused in both is the safe way to be wrong
        finally:
            if not taken:
                self._resume_there(active, IMPORTED)
        self.say(f"{', '.join(group)}: paused in Airflow, and running here.")
        return True

    def _give_back(self, group: list[str]) -> bool:
        with self.store.write() as db:
            specs = [lookup.dag(db, dag_id).spec for dag_id in group]
            if any(self._busy_here(db, dag_id) for dag_id in group):
                return False
            for dag_id in group:
                dags.set_paused(db, dag_id, True, _LEAVING.format(dag_id))
                audit.record(db, self.user, "handover", dag_id=dag_id, back=True)
        try:
            for spec in specs:
                self._tell_airflow(spec)
            self._resume_there(group, _AWAY)
        except (UserError, KeyboardInterrupt) as error:
            again = f"tradewind handover --back {' '.join(group)}"
            raise UserError(f"{error}\nThe handover is half done, and nothing runs here. Run `{again}`.") from None
        self.say(f"{', '.join(group)}: paused here, and running in Airflow.")
        return True

    def _resume_there(self, group: list[str], reason: str) -> None:
        for dag_id in reversed(group):  # consumers first, so that they miss no event
            self.airflow.set_paused(dag_id, False)
        self._explain(group, reason)

    def _explain(self, group: list[str], reason: str) -> None:
        with self.store.write() as db:
            for dag_id in group:
                dags.set_paused(db, dag_id, True, reason.format(dag_id))

    def _busy_here(self, db: Db, dag_id: str) -> bool:
        in_play = runs.in_play(db, dag_id)
        if not lookup.dag(db, dag_id).paused:
            return bool(in_play)
        ours = imported.clashing_runs(db, dag_id, [run.run_id for run in in_play], [])
        for run, stamp in ours:
            if run.state in ACTIVE and run.backfill is None and stamp != stamp_of(run):
                raise ConflictError(
                    f"Run {run.run_id!r} of {dag_id} cannot end while the DAG is paused. Unpause it, or mark the run."
                )
        return any(stamp != stamp_of(run) for run, stamp in ours)

    def _tell_airflow(self, spec: DagSpec) -> None:
        marked, latest = 0, None
        for run in self._own_runs(spec.dag_id):
            if not marked:  # it would start the run that is about to be made
                self.airflow.set_paused(spec.dag_id, True)
            with self.store.read() as db:
                states = self._task_states(db, spec, run)
            self.airflow.record(run, states)
            with self.store.write() as db:
                imported.stamp(db, run.pk, RETURNED + stamp_of(run))
            marked += 1
            latest = run.date if run.run_type is RunType.SCHEDULED else latest
        self.say(f"{spec.dag_id}: runs marked as done in Airflow: {marked:,}.")
        if spec.window.catchup and latest and marked > _MANY_TO_STEP_OVER:
            self.say(
                f"{spec.dag_id} catches up, and Airflow may never get past so many runs that it did not schedule. "
                f"Set its start_date to {latest.isoformat()}."
            )
        with self.store.read() as db:
            if waiting := sorted(ref.uri or ref.name for ref in assets.pending(db, spec.dag_id)):
                self.say(f"{spec.dag_id}: pending events stay here, for {', '.join(waiting)}.")

    def _own_runs(self, dag_id: str) -> Iterator[Run]:
        """Those that ended here, and that Airflow has not been told of."""
        after = 0
        while True:
            with self.store.read() as db:
                page = imported.stamped_runs(db, dag_id, after, _PAGE)
            if not page:
                return
            after = page[-1][0].pk
            for run, stamp in page:
                if run.state not in ACTIVE and (stamp or "").removeprefix(RETURNED) != stamp_of(run):
                    yield run

    def _task_states(self, db: Db, spec: DagSpec, run: Run) -> dict[str, str]:
        """One for each task, since Airflow has not expanded those that are mapped."""
        seen = defaultdict(set)
        for task in tasks.of_run(db, run.pk):
            seen[task.task_id].add(task.state)
        order = list(TopologicalSorter({task.task_id: task.upstream for task in spec.tasks}).static_order())
        if self.airflow.major == 2 and run.state is RunState.SUCCESS:  # marking the run marks all the others
            teardowns = {task.task_id for task in spec.tasks if task.is_teardown}
            order = [task_id for task_id in order if task_id in teardowns]
        return {task_id: _as_one(seen[task_id]) for task_id in order}

    def _paused_there(self, dag_ids: Collection[str]) -> dict[str, bool]:
        paused = self.airflow.paused()
        for dag_id in set(dag_ids) - paused.keys():
            raise lookup.not_found(f"Airflow has no DAG {dag_id!r}.", dag_id, paused)
        return paused

    def _each_group(self, dag_ids: Collection[str], move: Callable[[list[str]], bool]) -> None:
        """Keeps trying, so that a DAG with a long run holds up no other."""
        waiting, deadline, told = self._groups(dag_ids), time.monotonic() + self.timeout, ""
        while waiting := [group for group in waiting if not move(group)]:
            names = ", ".join(dag_id for group in waiting for dag_id in group)
            if time.monotonic() >= deadline:
                raise UserError(f"Not moved, as runs are still under way: {names}. Try again, or raise --timeout.")
            if names != told:
                self.say(f"Waiting for the runs of {names} to end.")
                told = names
            time.sleep(_POLL)

    def _groups(self, dag_ids: Collection[str]) -> list[list[str]]:
        """An event reaches no paused DAG and no other site, so DAGs that share an asset move together."""
        groups, consumers = {dag_id: {dag_id} for dag_id in dag_ids}, set()
        with self.store.read() as db:
            uses = asset_service.every(db)
        for asset, use in uses.items():
            linked = {*use.consumers, *(dag_id for dag_id, _ in use.producers)} if use.consumers else set()
            moving, staying = linked & groups.keys(), sorted(linked - groups.keys())
            if moving and staying:
                self.say(f"Events of {asset.uri or asset.name} do not cross sites. Also move {', '.join(staying)}.")
            merged = set().union(*(groups[dag_id] for dag_id in moving))
            groups |= dict.fromkeys(merged, merged)
            consumers.update(use.consumers)
        distinct = dict.fromkeys(map(frozenset, groups.values()))
        return [sorted(group, key=lambda dag_id: (dag_id in consumers, dag_id)) for group in distinct]


def _as_one(states: set[TaskState]) -> str:
    if states & FAILURES:
        return TaskState.FAILED
    return TaskState.SUCCESS if TaskState.SUCCESS in states else TaskState.SKIPPED
