"""What stands above every view of a DAG or of one of its runs."""

from dataclasses import dataclass

from tradewind.model.access import READ
from tradewind.model.records import DagRecord, Run
from tradewind.model.requests import FindRuns
from tradewind.service import lookup
from tradewind.store import browse, runs
from tradewind.store.database import Db
from tradewind.store.listing import Filter, Window
from tradewind.web.guard import Caller


@dataclass(frozen=True)
class Frame:
    dag: DagRecord  # its spec leaves out the tasks
    run: Run | None
    latest: Run | None

    @property
    def version(self) -> int:
        return (self.run and self.run.version) or self.dag.version


def find(caller: Caller, db: Db, dag_id: str, run_id: str | None = None) -> Frame:
    if run_id is not None:
        caller.require(READ, "DAG Runs", dag_id)
    found, _ = browse.dags(db, [Filter("dag_id", "eq", dag_id)], Window(2))
    record = found[0] if found else lookup.dag(db, dag_id)
    return Frame(record, None if run_id is None else lookup.run(db, dag_id, run_id), latest_run(db, dag_id))


def latest_run(db: Db, dag_id: str) -> Run | None:
    return next(iter(runs.find(db, FindRuns(dag_id, limit=1))), None)
