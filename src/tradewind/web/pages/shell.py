"""What every page leans on: static files, the headers that keep themselves up to date, and the jump-to box."""

from typing import Annotated

from fastapi import Response
from fastapi.responses import FileResponse

from tradewind.model.access import READ
from tradewind.model.errors import NotFoundError
from tradewind.model.naming import MAX_NAME
from tradewind.store import browse, versions
from tradewind.store.listing import Filter, Window
from tradewind.web.guard import LOGGED_IN, PUBLIC, Caller, needs
from tradewind.web.pages import frames
from tradewind.web.pages.kit import DAG, RUN, page_router, render, searching
from tradewind.web.pages.rendering import STATIC
from tradewind.web.permitted import visible

router = page_router()

_FILES = {path.name: path for path in STATIC.iterdir()}
_SUGGESTIONS = 8


@router.get("/static/{edition}/{name}", dependencies=[PUBLIC])
async def static_file(name: str) -> Response:
    if name not in _FILES:
        raise NotFoundError(f"There is no file {name!r}.")
    return FileResponse(_FILES[name], headers={"Cache-Control": "public, max-age=31536000, immutable"})


@router.get(DAG + "/header")
@router.get(RUN + "/header")
def header(caller: Annotated[Caller, needs(READ, "DAGs")], dag_id: str, run_id: str | None = None) -> Response:
    with caller.store.read() as db:
        return render(caller, "dag_header.html", frame=frames.find(caller, db, dag_id, run_id))


@router.get("/jump")
def jump(caller: Annotated[Caller, LOGGED_IN], q: str = "", dag: str = "") -> Response:
    """DAGs by name, and the tasks and runs of the DAG that is open."""
    text, window = q.strip()[:MAX_NAME], Window(_SUGGESTIONS)
    with caller.store.read() as db:
        dags, _ = browse.dags(db, [*visible(caller), Filter("is_active", "eq", True), *searching(text)], window)
        number = versions.latest(db, dag) if text and caller.may(READ, "Task Instances", dag) else None
        version = versions.get(db, dag, number) if number else None
        tasks = [each for each in (version.tasks if version else ()) if text.lower() in each.lower()]
        of_dag = [Filter("dag_id", "eq", dag), Filter("run_id", "word", text)]
        wanted = text and caller.may(READ, "DAG Runs", dag)
        runs, _ = browse.runs(db, of_dag, window._replace(order=("-execution_date",))) if wanted else ([], 0)
    return render(caller, "jump.html", dags=dags, tasks=tasks[:_SUGGESTIONS], runs=runs)
