"""A try's log, a page at a time, so that its size matters neither to the server nor to the browser."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import islice
from typing import Annotated, NamedTuple

from fastapi import Depends, Query, Response
from fastapi.responses import StreamingResponse

from tradewind.model.access import READ
from tradewind.model.records import UNMAPPED, TaskInstance
from tradewind.sdk.logs import remove_escape_codes
from tradewind.service import logs, lookup
from tradewind.store.database import Store
from tradewind.web.api.common import Count, Integer
from tradewind.web.guard import Caller, needs
from tradewind.web.pages.kit import INSTANCE, json_reply, page_router, render

router = page_router()

LogReader = Annotated[Caller, needs(READ, "DAGs", "DAG Runs", "Task Instances", "Task Logs")]

_MOST_MATCHES = 1000
_GLIMPSE_BYTES = 8 * 1024
_GLIMPSE_LINES = 40


class Line(NamedTuple):
    offset: int
    time: datetime | None
    level: str  # or its part in a traceback; empty for what was only printed
    text: str


def _task(caller: LogReader, dag_id: str, run_id: str, task_id: str, map_index: Integer = UNMAPPED) -> TaskInstance:
    with caller.store.read() as db:
        return lookup.instance(db, lookup.run(db, dag_id, run_id), task_id, map_index)


Task = Annotated[TaskInstance, Depends(_task)]


@router.get(INSTANCE + "/log")
def log_page(
    caller: LogReader,
    task: Task,
    try_number: Count = 0,
    after: Count | None = None,
    before: Count | None = None,
    at_error: bool = False,
) -> Response:
    """By default the last page."""
    log = logs.Log(caller.store, task, try_number)
    error = log.last_error() if at_error else None
    if (start := error if after is None else after) is not None:
        page = log.after(start)
    else:
        end = log.size if before is None else min(before, log.size)
        page = log.before(end)
        start = end - len(page)
    lines = _parsed(page, start)
    return render(caller, "log_page.html", log=log, lines=lines, start=start, end=start + len(page), error=error)


@router.get(INSTANCE + "/log/matches")
def log_matches(
    caller: LogReader, task: Task, q: Annotated[str, Query(min_length=1)], try_number: Count = 0
) -> Response:
    found = list(islice(logs.Log(caller.store, task, try_number).search(q), _MOST_MATCHES + 1))
    return json_reply({"offsets": found[:_MOST_MATCHES], "more": len(found) > _MOST_MATCHES})


@router.get(INSTANCE + "/log/download")
def download_log(caller: LogReader, task: Task, try_number: Count = 0) -> Response:
    index = "" if task.map_index == UNMAPPED else f"-{task.map_index}"
    name = re.sub(r"[^\w.-]", "_", f"{task.task_id}{index}.{try_number or task.try_number}.log", flags=re.ASCII)
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return StreamingResponse(logs.read(caller.store, task, try_number), media_type="text/plain", headers=headers)


def last_lines(store: Store, task: TaskInstance) -> list[Line]:
    log = logs.Log(store, task, task.try_number)
    page = log.before(log.size, _GLIMPSE_BYTES)
    return list(_parsed(page, log.size - len(page)))[-_GLIMPSE_LINES:]


def _parsed(page: bytes, start: int) -> Iterator[Line]:
    in_trace = False
    for offset, raw in logs.lines(page, start):
        text = remove_escape_codes(raw)
        was_in_trace = in_trace
        in_trace = text.startswith("Traceback (most recent call last)") or (in_trace and text.startswith(" "))
        line = Line(offset, None, "trace" if in_trace else "cause" if was_in_trace else "", text)
        if stamped := logs.STAMPED.match(text):
            with suppress(ValueError):  # a task may print anything
                line = Line(offset, datetime.fromisoformat(stamped[1]), stamped[2].lower(), text[stamped.end() :])
        yield line
