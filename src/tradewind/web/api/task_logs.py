"""A try's log as text, JSON or lines of JSON. Each is streamed, so the size of a log costs no memory."""

import codecs
from collections.abc import Iterable, Iterator
from typing import Annotated

import msgspec
from fastapi import Header, Query, Response
from fastapi.responses import StreamingResponse

from tradewind.model.access import READ
from tradewind.model.records import UNMAPPED
from tradewind.service import logs
from tradewind.web.api.common import Count, Integer, Name
from tradewind.web.api.routing import INSTANCE, Both, wants_text
from tradewind.web.api.task_instances import find
from tradewind.web.guard import Caller, needs

both = Both()
v1, v2 = both.v1, both.v2

_LONGEST_EVENT = 64 * 1024  # characters; a longer line becomes several events
_NDJSON = "application/x-ndjson"
_json = msgspec.json.Encoder()


@both("GET", INSTANCE + "/logs/{try_number}")
def get_log(
    caller: Annotated[Caller, needs(READ, "DAGs", "DAG Runs", "Task Instances", "Task Logs")],
    dag_id: Name,
    dag_run_id: Name,
    task_id: Name,
    try_number: Count,
    map_index: Integer = UNMAPPED,
    token: Annotated[str | None, Query(pattern="^[0-9]{1,18}$")] = None,
    full_content: bool = False,
    accept: Annotated[str, Header()] = "",
) -> Response:
    """All that has been logged since the token was given, with or without `full_content`."""
    with caller.store.read() as db:
        _, task = find(db, dag_id, dag_run_id, task_id, map_index)
    excerpt = logs.excerpt(caller.store, task, try_number, int(token or 0))
    text = codecs.iterdecode(excerpt.pieces, "utf-8", errors="replace")
    onward = None if excerpt.complete and caller.version == 2 else str(excerpt.end)
    headers = {"Airflow-Continuation-Token": onward} if onward else {}
    if _NDJSON in accept:
        return StreamingResponse(map(_json.encode_lines, _events(text)), headers=headers, media_type=_NDJSON)
    if wants_text(caller, accept):
        return StreamingResponse(text, headers=headers, media_type="text/plain")
    content = _as_pairs((task.worker or "").partition("/")[0], text) if caller.version == 1 else _as_array(text)
    return StreamingResponse(_document(content, onward), headers=headers, media_type="application/json")


def _document(content: Iterable[bytes], token: str | None) -> Iterator[bytes]:
    yield b'{"continuation_token":' + _json.encode(token) + b',"content":'
    yield from content
    yield b"}"


def _as_pairs(host: str, text: Iterable[str]) -> Iterator[bytes]:
    """Airflow 2 gives a string that holds Python's spelling of `[(host, log)]`, and its clients evaluate that."""
    yield _json.encode(f"[({host!r}, '")[:-1]
    for piece in text:
        yield _json.encode(repr('"' + piece)[2:-1])[1:-1]  # the double quote makes `repr` use single ones
    yield b"')]\""


def _as_array(text: Iterable[str]) -> Iterator[bytes]:
    yield b"["
    for number, events in enumerate(_events(text)):
        yield (b"," if number else b"") + _json.encode(events)[1:-1]
    yield b"]"


def _events(text: Iterable[str]) -> Iterator[list[dict[str, str]]]:
    """The lines, in batches of which none is empty."""
    rest = ""
    for piece in text:
        *lines, rest = (rest + piece).split("\n")
        if len(rest) > _LONGEST_EVENT:
            lines, rest = [*lines, rest], ""
        if lines:
            yield [_event(line) for line in lines]
    if rest:
        yield [_event(rest)]


def _event(line: str) -> dict[str, str]:
    if stamped := logs.STAMPED.match(line):
        return {"timestamp": stamped[1], "level": stamped[2].lower(), "event": line[stamped.end() :]}
    return {"event": line}
