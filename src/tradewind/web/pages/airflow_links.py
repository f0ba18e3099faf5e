"""Where the addresses of Airflow 1.10, 2 and 3 lead. They are in alerts, bookmarks and runbooks."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated
from urllib.parse import unquote

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse
from starlette.convertors import PathConvertor, register_url_convertor

from tradewind.model.access import READ
from tradewind.model.errors import NotFoundError
from tradewind.service import lookup
from tradewind.web.errors import route_path
from tradewind.web.guard import LOGGED_IN, Caller, rules
from tradewind.web.pages.addresses import url


class _Page(PathConvertor):
    regex = "(?!api/|auth/).*"


register_url_convertor("page", _Page())

# It matches whatever no other route does, so it is mounted last.
fallback = APIRouter(include_in_schema=False)

_SITE_PAGES = {
    "": ("home", "dags"),
    "runs": ("dag_runs", "dagrun/list"),
    "tasks": ("task_instances", "taskinstance/list"),
    "datasets": ("assets", "dag-dependencies", "dag_dependencies"),
    "audit": ("log/list", "events"),
    "variables": ("variable/list",),
    "connections": ("connection/list",),
    "pools": ("pool/list",),
    "users": ("users/list", "security/users"),
}
_MOVED = {old: new for new, olds in _SITE_PAGES.items() for old in olds}
# What Airflow calls a view or a tab, with our view of a DAG and our tab of a task instance.
_VIEWS: dict[str, tuple[str | None, str | None]] = {
    **dict.fromkeys(["grid", "tree", "overview", "mapped", "mapped_tasks", "task_instances"], (None, None)),
    **{name: (name, None) for name in ("graph", "gantt", "code", "calendar", "backfills", "runs", "tasks")},
    **dict.fromkeys(["details", "dag_details", "task"], ("details", "details")),
    **dict.fromkeys(["duration", "run_duration", "task_duration", "tries", "landing-times"], ("durations", None)),
    **dict.fromkeys(["audit_log", "events", "event_log"], ("audit", None)),
    **dict.fromkeys(["log", "logs", "confirm", "success"], (None, "logs")),
    **dict.fromkeys(["rendered", "rendered-templates", "rendered_templates"], (None, "rendered")),
    "xcom": (None, "xcom"),
    "asset_events": (None, None),
    "trigger": (None, None),
}


@fallback.get("/{path:page}")
def redirect(caller: Annotated[Caller, LOGGED_IN]) -> Response:
    return RedirectResponse(_destination(caller), 302)


async def follow_run_in_query(request: Request) -> None:
    """Some of Airflow 2's paths are ours too, but it names the run in the query."""
    named = request.query_params.keys() & {"dag_run_id", "execution_date"}
    if named and request.method == "GET" and route_path(request.scope).rpartition("/")[2] in _VIEWS:
        caller = await next(rules(request.scope["route"].dependant))(request)
        raise HTTPException(302, headers={"Location": await run_in_threadpool(_destination, caller)})


def _destination(caller: Caller) -> str:
    request = caller.request
    path, query = route_path(request.scope).strip("/"), dict(request.query_params)
    if (moved := _MOVED.get(path, path if path in _SITE_PAGES else None)) is not None:
        return url(caller, moved, q=query.get("search"), tag=query.get("tags"))
    if path.startswith("assets/"):
        return url(caller, "datasets")
    # From the path as it was sent, where a slash inside an id is still escaped.
    sent = request.scope["raw_path"].decode("latin-1").removeprefix(request.scope["root_path"] + "/")
    parts = [unquote(each) for each in sent.strip("/").split("/")]
    for word, name in (("dags", "dag_id"), ("runs", "dag_run_id"), ("tasks", "task_id"), ("mapped", "map_index")):
        if parts[:1] == [word] and len(parts) > 1:
            query[name], parts = parts[1], parts[2:]
    if query.get("task_id") == "group" and parts:
        query["task_id"], parts = "", parts[2:]
    view = parts[0] if parts else "grid"
    if "dag_id" not in query or len(parts) > 1 or view not in _VIEWS:
        raise NotFoundError(f"There is no page at /{path}.")
    return _view(caller, query["tab"] if query.get("tab") in _VIEWS else view, query)


def _view(caller: Caller, name: str, query: dict[str, str]) -> str:
    view, tab = _VIEWS[name]
    dag, run_id, task_id = ("dags", query["dag_id"]), _run_id(caller, query), query.get("task_id")
    index = query["map_index"] if query.get("map_index", "").isdecimal() else None
    if run_id and view in ("graph", "gantt", "code"):
        return url(caller, *dag, "runs", run_id, view, task=task_id)
    if run_id and task_id and (tab or name != "grid" or "try_number" in query):
        mapped = ("mapped", index) if index else ()
        return url(caller, *dag, "runs", run_id, "tasks", task_id, *mapped, tab=tab, try_number=query.get("try_number"))
    if run_id and not task_id and name != "grid":
        return url(caller, *dag, "runs", run_id)
    if task_id and not run_id and not view:
        return url(caller, *dag, "tasks", task=task_id)
    if view:
        return url(caller, *dag, view)
    return url(caller, *dag, run=run_id, task=task_id, map_index=index, trigger=1 if name == "trigger" else None)


def _run_id(caller: Caller, query: dict[str, str]) -> str | None:
    # A + that was pasted into a query without being escaped arrives as a space.
    if run_id := query.get("dag_run_id") or query.get("run_id"):
        return run_id.replace(" 00:00", "+00:00")
    with suppress(KeyError, ValueError, OverflowError):
        text = query["execution_date"]
        date = datetime.fromisoformat(text[:11] + text[11:].replace(" ", "+"))
        caller.require(READ, "DAG Runs", query["dag_id"])
        with caller.store.read() as db:
            return lookup.run(db, query["dag_id"], date.replace(tzinfo=date.tzinfo or UTC).astimezone(UTC)).run_id
    return None
