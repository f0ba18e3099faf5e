"""What a DAG says of itself: its documentation, settings, params and tasks."""

from typing import Annotated

from fastapi import Depends, Response

from tradewind.model.access import READ
from tradewind.service import lookup
from tradewind.service.assets import number
from tradewind.store import browse
from tradewind.store.assets import referred_to
from tradewind.web.guard import Caller, needs
from tradewind.web.pages import frames, markup, words
from tradewind.web.pages.kit import DAG, Paging, page_router, render
from tradewind.web.pages.narrowing import cut, matches

router = page_router()


@router.get(DAG + "/details")
def details(
    caller: Annotated[Caller, needs(READ, "DAGs")], dag_id: str, paging: Annotated[Paging, Depends()], q: str = ""
) -> Response:
    with caller.store.read() as db:
        frame = frames.find(caller, db, dag_id)
        spec = lookup.version(db, dag_id, None).spec
        loaded_at = browse.loaded_at(db, frame.dag.path)
    tasks = [task for task in spec.tasks if matches(q, task.task_id, task.operator)]
    datasets = {
        "Waits for": referred_to(spec.assets) if spec.assets else (),
        "Updates": (asset for task in spec.tasks for asset in task.outlets),
    }
    return render(
        caller,
        "details.html",
        frame=frame,
        spec=spec,
        schedule=words.schedule(spec),
        loaded_at=loaded_at,
        datasets={role: {number(asset): asset for asset in assets} for role, assets in datasets.items()},
        tasks=cut(tasks, paging),
        total=len(tasks),
        paging=paging,
        markup=markup,
    )
