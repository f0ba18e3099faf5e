"""The site's side of the task protocol."""

from collections import OrderedDict
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from tradewind.model import requests as ask
from tradewind.model import values
from tradewind.model.errors import ConflictError, NotFoundError
from tradewind.model.records import Payload, Run, TaskInstance, VariableRecord
from tradewind.model.schedules import Custom, Interval
from tradewind.model.states import UNDER_WAY
from tradewind.service import lookup
from tradewind.service import runs as run_service
from tradewind.service import tasks as task_service
from tradewind.store import assets, dags, runs, secrets, tasks, xcoms
from tradewind.store.database import Db, Store
from tradewind.timetables import manual_interval

WRITES = (ask.SetVariable, ask.DeleteVariable, ask.PutChunk, ask.PutXCom, ask.TriggerRun, ask.MarkTask)

# The lists that are being mapped over, cut into items once for all the instances that ask.
_items: OrderedDict[Payload, list[str]] = OrderedDict()
_LISTS_KEPT = 16

# A launch's id, or the task instance itself where it runs without one.
Asker = str | TaskInstance | None


def answer_alone(store: Store, request: ask.Request[Any], asker: Asker = None) -> Any:
    """Answer in a transaction of its own."""
    with store.write() if isinstance(request, WRITES) else store.read() as db:
        return answer(db, request, asker)


class KeepingVariables:
    """Answers as `backend` does, but keeps to itself the Variables that are set or deleted."""

    def __init__(self, backend: Callable[[ask.Request[Any]], Any]) -> None:
        self._backend = backend
        self._changed: dict[str, str | None] = {}

    def __call__(self, request: ask.Request[Any]) -> Any:
        match request:
            case ask.SetVariable(key, value):
                self._changed[key] = value
                return None
            case ask.DeleteVariable(key):
                existed, self._changed[key] = self(ask.GetVariable(key)) is not None, None
                return existed
            case ask.GetVariable(key) if key in self._changed:
                return self._changed[key]
        return self._backend(request)


def answer(db: Db, request: ask.Request[Any], asker: Asker) -> Any:
    match request:
        case ask.GetVariable(key):
            return (record := secrets.get_variable(db, key)) and record.value
        case ask.SetVariable():
            return _set_variable(db, request)
        case ask.DeleteVariable(key):
            return secrets.remove_variable(db, key)
        case ask.ListVariables():
            return secrets.variable_keys(db)
        case ask.GetConnection(conn_id):
            return secrets.get_connection(db, conn_id)
        case ask.PutXCom(key, value):
            lookup.check_name("an XCom key", key)
            return xcoms.put(db, [(_running(db, asker), key, value)], datetime.now(UTC))
        case ask.PutChunk():
            return xcoms.put_chunk(db, _running(db, asker), request)
        case ask.GetChunk(blob, number):
            return _found(xcoms.get_chunk(db, blob, number), "The XCom was cleared while it was being read.")
        case ask.GetXComs():
            return xcoms.find(db, request)
        case ask.GetItem(task_id, position):
            return _item(db, _instance(db, asker).run, task_id, position)
        case ask.FindRuns():
            return runs.find(db, request)
        case ask.FindTasks(run, task_ids):
            return tasks.of_run(db, run, task_ids)
        case ask.GetDag(dag_id):
            return (dag := dags.get(db, dag_id)) and ask.DagStatus(dag.spec, dag.path, dag.paused)
        case ask.TriggerRun():
            return _trigger(db, request, asker)
        case ask.MarkTask(pk, task_id, map_index, state):
            run = _found(runs.get(db, pk), "The run has been deleted.")
            return task_service.end(db, run, [(lookup.instance(db, run, task_id, map_index), state)])
        case ask.FindAssetEvents(asset, consumed_by):
            return assets.events_of(db, asset) if asset else assets.consumed_by(db, consumed_by or 0)
    return None  # the rest are for a supervisor, and there is none


def _found(thing: Any, otherwise: str) -> Any:
    if thing is None:
        raise NotFoundError(otherwise)
    return thing


def _instance(db: Db, asker: Asker) -> TaskInstance:
    task = tasks.by_launch(db, asker) if isinstance(asker, str) else asker
    if task is None:
        raise ConflictError("Only a running task can do this, and not a DAG file, a trigger or a DAG's callback.")
    return task


def _running(db: Db, asker: Asker) -> TaskInstance:
    task = _instance(db, asker)
    if task.state not in UNDER_WAY:  # the scheduler may not have heard of a claim yet
        raise ConflictError(f"The task is now {task.state}, so what this try produces is no longer stored.")
    return task


def _set_variable(db: Db, request: ask.SetVariable) -> None:
    lookup.check_name("a Variable's key", request.key)
    record = VariableRecord(request.key, request.value, request.description)
    if secrets.get_variable(db, request.key) != record:  # a DAG file may set it each time that it is evaluated
        secrets.put_variable(db, record)


def _item(db: Db, run: int, task_id: str, position: int) -> Payload:
    missing = f"The output of task {task_id!r} has no item {position}. Clear this task together with that one."
    if (items := returned_items(db, run, task_id)) is None:
        return Payload(xcoms.text_of(db, _found(xcoms.returned(db, run, task_id, position), missing)))
    return Payload(_found(items[position] if position < len(items) else None, missing))


def returned_items(db: Db, run: int, task_id: str) -> list[str] | None:
    """The encoded items of the list or dict that a task returned. None if it is mapped, or returned nothing."""
    if (whole := xcoms.whole_return(db, run, task_id)) is None:
        return None
    items = _items[whole] = _items.pop(whole, []) or values.split(xcoms.text_of(db, whole))
    while len(_items) > _LISTS_KEPT:
        _items.popitem(last=False)
    return items


def _trigger(db: Db, request: ask.TriggerRun, asker: Asker) -> Run:
    # Naming the very request in the run is what makes delivering it twice harmless.
    signature = f"launch {asker}" if isinstance(asker, str) else None
    existing = runs.clashing(db, request.dag_id, request.run_id or "", request.logical_date)
    if existing and signature and existing.triggered_by == signature:
        return existing
    if existing and request.reset:
        existing.triggered_by = signature
        runs.change(db, existing)
        task_service.clear_run(db, existing, only_failed=request.only_failed)
        return existing
    return run_service.trigger(
        db,
        request.dag_id,
        run_id=request.run_id,
        logical_date=request.logical_date,
        run_after=request.run_after,
        conf=request.conf,
        note=request.note,
        triggered_by=signature,
        interval=_interval(db, request),
    )


def _interval(db: Db, request: ask.TriggerRun) -> Interval | None:
    """In Airflow 3, a run that code triggers covers the time from which it may start, whatever its logical date."""
    if request.data_interval:
        return Interval(*request.data_interval)
    spec = lookup.present_dag(db, request.dag_id).spec
    if spec.always_dated or not request.logical_date or isinstance(spec.schedule, Custom):
        return None
    return manual_interval(spec.schedule, request.run_after or datetime.now(UTC))
