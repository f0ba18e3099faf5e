from datetime import UTC, datetime

import pytest

from tradewind.model.spec import DagSpec
from tradewind.model.states import RunState, TaskState
from tradewind.service import lookup, runs
from tradewind.store import dags, tasks
from tradewind.store import runs as stored


class History:
    """Puts DAGs and runs into a real store, in the states that a scheduler would have left them in."""

    def __init__(self, db):
        self.db = db

    def dag(self, *task_specs, dag_id="d", **fields):
        spec = DagSpec(dag_id=dag_id, tasks=task_specs, **fields)
        dags.put(self.db, f"{dag_id}.py", spec, str(len(task_specs)), "digest", datetime.now(UTC))
        return spec

    def run(self, dag_id="d", day=1, **arguments):
        return runs.trigger(self.db, dag_id, logical_date=datetime(2024, 1, day, tzinfo=UTC), **arguments)

    def set(self, run, task_id, state, map_index=-1, **fields):
        task = lookup.instance(self.db, run, task_id, map_index)
        tasks.remove(self.db, [task])
        task.state = TaskState(state)
        for name, value in fields.items():
            setattr(task, name, value)
        tasks.add(self.db, [task])
        return task

    def finish(self, run, **states):
        """Each task succeeds on its first try, unless `states` says otherwise."""
        now = datetime.now(UTC)
        for task in lookup.instances(self.db, run):
            state = states.get(task.task_id, "success")
            tried = int(state in ("success", "failed"))
            self.set(run, task.task_id, state, task.map_index, try_number=tried, start_date=now, end_date=now)
        run.state = RunState.FAILED if "failed" in states.values() else RunState.SUCCESS
        run.start_date = run.end_date = now
        stored.change(self.db, run)
        return run

    def states(self, run):
        return {
            task.task_id if task.map_index < 0 else f"{task.task_id}[{task.map_index}]": task.state
            for task in tasks.of_run(self.db, run.pk)
        }


@pytest.fixture
def db(site):
    with site.store.write() as db:
        yield db


@pytest.fixture
def history(db):
    return History(db)
