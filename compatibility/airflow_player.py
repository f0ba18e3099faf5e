"""The part of `record` that runs in Airflow's interpreter, as it steps and reads a site through Airflow's own calls."""

import json
import os
import sys
import time
from pathlib import Path

from airflow.api.common.trigger_dag import trigger_dag
from airflow.models import DagModel, DagRun, Pool, TaskInstance, xcom
from airflow.models.serialized_dag import SerializedDagModel
from airflow.utils import types
from airflow.utils.session import create_session
from airflow.utils.state import TaskInstanceState

from tests.conformance.play import RECORDED, ROUNDS, Player

VERSION = os.environ["SCENARIO_AIRFLOW"]
V3 = VERSION.startswith("3")
STILL = 15  # seconds without a change, after which a site has settled; longer than any scenario's timeout
PATIENCE = 900
BUSY = ("queued", "running", "restarting", "up_for_retry")


class AirflowPlayer(Player):
    def set_paused(self, dag_id, paused):
        with create_session() as session:
            session.get(DagModel, dag_id).is_paused = paused

    def set_pool(self, name, slots):
        Pool.create_or_update_pool(name, slots, "", False)

    def trigger(self, dag_id, date):
        if V3:
            trigger_dag(dag_id, logical_date=date, run_after=date, triggered_by=types.DagRunTriggeredByType.CLI)
        else:
            trigger_dag(dag_id, execution_date=date)

    def mark(self, dag_id, date, task_id, state):
        (run,) = (run for run in DagRun.find(dag_id) if run.logical_date == date)
        dag = SerializedDagModel.get_dag(dag_id)
        dag.set_task_instance_state(task_id=task_id, run_id=run.run_id, state=TaskInstanceState(state))

    def clear(self, dag_id, date, task_id, map_index, *, upstream, downstream, only_failed):
        dag = SerializedDagModel.get_dag(dag_id)
        if task_id:
            dag = dag.partial_subset([task_id], include_upstream=upstream, include_downstream=downstream)
        task_ids = None if map_index is None else [(task_id, map_index)]
        dag.clear(task_ids=task_ids, start_date=date, end_date=date, only_failed=only_failed)

    def dags(self):
        with create_session() as session:
            return dict(session.query(DagModel.dag_id, DagModel.is_paused).all())

    def runs(self, dag_id):
        with create_session() as session:
            return [
                (run, run.get_task_instances(session=session), _xcoms(session, run))
                for run in session.query(DagRun).filter_by(dag_id=dag_id).order_by(DagRun.id)
            ]

    def pulse(self):
        """Something that changes whenever the site does, or None while a task is under way."""
        with create_session() as session:
            if session.query(TaskInstance.state).filter(TaskInstance.state.in_(BUSY)).count():
                return None
            tasks = session.query(TaskInstance.task_id, TaskInstance.state, TaskInstance.end_date).all()
            runs = session.query(DagRun.id, DagRun.state).all()
        return set(tasks), set(runs), self.dags(), {path: path.stat().st_size for path in self.notes.iterdir()}

    def settle(self):
        last, began = None, time.monotonic()
        since = began
        while time.monotonic() < since + STILL:
            if time.monotonic() > began + PATIENCE:
                sys.exit(f"Airflow did not settle in {PATIENCE} s.")
            time.sleep(1)
            if (pulse := self.pulse()) is None or pulse != last:
                last, since = pulse, time.monotonic()


def _xcoms(session, run):
    if V3:
        found = session.execute(xcom.XComModel.get_many(dag_ids=run.dag_id, run_id=run.run_id)).scalars()
    else:
        found = xcom.XCom.get_many(dag_ids=run.dag_id, run_id=run.run_id, session=session)
    return [(each.task_id, each.map_index, each.key, each.value) for each in found]


def main(scenarios):
    player = AirflowPlayer(Path(os.environ["SCENARIO_NOTES"]))
    player.settle()
    if missing := set(scenarios) - {dag_id.partition(".")[0] for dag_id in player.dags()}:
        sys.exit(f"Airflow did not load {', '.join(sorted(missing))}.")
    outcomes = {name: [] for name in scenarios}
    for number in range(max(len(ROUNDS[name]) for name in scenarios)):
        playing = [name for name in scenarios if number < len(ROUNDS[name])]
        print(f"Round {number + 1}: {len(playing)} scenarios", flush=True)
        for name in playing:
            for step in ROUNDS[name][number]:
                player.play(name, step)
        player.settle()
        for name in playing:
            outcomes[name].append(player.outcome(name))
            if len(outcomes[name]) == len(ROUNDS[name]):
                _write(RECORDED / VERSION / f"{name}.json", outcomes[name])


def _write(path, rounds):
    """One fact to a line."""
    blocks = (
        ",\n".join(f"  {json.dumps(key)}: {json.dumps(each[key], sort_keys=True)}" for key in each) for each in rounds
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("[{\n" + "\n}, {\n".join(blocks) + "\n}]\n")


if __name__ == "__main__":
    main(sys.argv[1:])
