"""Tradewind's own routes: why something is as it is, and what a replay on another machine needs."""

from typing import Annotated, Any

import msgspec
from fastapi import Response
from pydantic import AwareDatetime

from tradewind.model import requests as ask
from tradewind.model.access import READ
from tradewind.model.errors import UserError
from tradewind.model.records import UNMAPPED
from tradewind.service import lookup, replay, why
from tradewind.store import runs
from tradewind.store.database import Db
from tradewind.web.api.common import EVERY, Count, Integer, Name, reply
from tradewind.web.api.routing import DAG, RUN, Both
from tradewind.web.guard import Caller, needs

both = Both()
v1, v2 = both.v1, both.v2

_HISTORY = ("DAGs", "DAG Runs", "Task Instances")


@both("GET", DAG + "/why")
def explain(
    caller: Annotated[Caller, needs(READ, *_HISTORY)],
    dag_id: Name,
    dag_run_id: Name | None = None,
    logical_date: AwareDatetime | None = None,
    task_id: Name | None = None,
    map_index: Integer | None = None,
) -> Response:
    if dag_run_id and logical_date:
        raise UserError("Give dag_run_id or logical_date, not both.")
    visible, errors = caller.dags(READ), caller.sees_errors(dag_id)
    with caller.store.read() as db:
        found = why.explain(db, dag_id, task_id, dag_run_id or logical_date, map_index, visible=visible, errors=errors)
    return reply({"answers": msgspec.to_builtins(found)})


@v2.get(RUN + "/replay/{task_id}")
def replay_inputs(
    caller: Annotated[Caller, needs(READ, *_HISTORY, "XComs")],
    dag_id: Name,
    dag_run_id: Name,
    task_id: Name,
    map_index: Integer = UNMAPPED,
    try_number: Count | None = None,
    question: str | None = None,
) -> Response:
    """The attempt, or the answer to a `question` about history that its task asks. Values keep their exact types."""
    with caller.store.read() as db:
        run = lookup.run(db, dag_id, dag_run_id)
        if question is None:
            found: Any = replay.launch_of(db, run, task_id, map_index, try_number)
        else:
            try:
                request = msgspec.json.decode(question, type=replay.History)
            except msgspec.DecodeError as error:
                raise UserError(f"The question is not one about history: {error}.") from None
            _check(caller, db, request)
            found = replay.read(db, request, lookup.instance(db, run, task_id, map_index))
            if isinstance(request, ask.FindTasks) and not caller.sees_errors(dag_id):
                found = [msgspec.structs.replace(each, error=None) for each in found]
    return reply(found)


def _check(caller: Caller, db: Db, request: replay.History) -> None:
    """A task may ask about any DAG. A question that names none takes the right to read them all."""
    match request:
        case ask.GetItem():
            return
        case ask.GetXComs(dag_id=dag_id) | ask.FindRuns(dag_id=dag_id):
            pass
        case ask.FindTasks(run=pk) | ask.FindAssetEvents(asset=None, consumed_by=int(pk)):
            dag_id = run.dag_id if (run := runs.get(db, pk)) else None
        case _:
            dag_id = None
    if dag_id in (None, EVERY) and caller.dags(READ) is not None:
        raise UserError("The task asks about the history of every DAG, and you may read only some.")
    for resource in (*_HISTORY, "Datasets" if isinstance(request, ask.FindAssetEvents) else "XComs"):
        caller.require(READ, resource, dag_id)
