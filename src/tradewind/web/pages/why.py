"""The root causes of the state of a DAG, a run or a task instance."""

from fastapi import Response

from tradewind.model.access import READ
from tradewind.service.why import explain
from tradewind.web.api.common import Integer
from tradewind.web.pages import frames
from tradewind.web.pages.grid import Reader
from tradewind.web.pages.kit import DAG, RUN, page_router, render

router = page_router()


@router.get(DAG + "/why")
@router.get(RUN + "/why")
def why(
    caller: Reader, dag_id: str, run_id: str | None = None, task: str | None = None, map_index: Integer | None = None
) -> Response:
    visible, errors = caller.dags(READ), caller.sees_errors(dag_id)
    with caller.store.read() as db:
        frame = frames.find(caller, db, dag_id, run_id)
        answers = explain(db, dag_id, task, run_id, map_index, visible=visible, errors=errors)
    return render(caller, "why.html", frame=frame, answers=answers)
