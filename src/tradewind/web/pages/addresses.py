"""The addresses of pages, and the paths that match them."""

from functools import lru_cache
from typing import Any
from urllib.parse import quote, urlencode

from starlette.convertors import StringConvertor, register_url_convertor

from tradewind.model.records import UNMAPPED, Run
from tradewind.web.guard import Caller

DAG = "/dags/{dag_id:id}"
RUN = DAG + "/runs/{run_id:id}"
INSTANCE = RUN + "/tasks/{task_id:id}"
MAPPED = INSTANCE + "/mapped/{map_index:int}"

# Proxies and servers decode %2F, and browsers resolve a segment of dots. No id holds these invisible characters.
_SLASH, _FILLER = "\u2063", "\u2060"


class _Id(StringConvertor):
    def convert(self, value: str) -> str:
        return value.replace(_SLASH, "/").removesuffix(_FILLER)


register_url_convertor("id", _Id())


def url(caller: Caller, /, *segments: object, **query: Any) -> str:
    path = "/".join(_escaped(str(each)) for each in segments)
    given = query and urlencode({name: value for name, value in query.items() if value not in (None, "")}, doseq=True)
    return f"{caller.request.scope['root_path']}/{path}" + (f"?{given}" if given else "")


def run_url(caller: Caller, run: Run, /, *more: object, **query: Any) -> str:
    return url(caller, "dags", run.dag_id, "runs", run.run_id, *more, **query)


def task_url(caller: Caller, run: Run, task_id: str, /, map_index: int | None = UNMAPPED, **query: Any) -> str:
    index = () if map_index in (None, UNMAPPED) else ("mapped", map_index)
    return run_url(caller, run, "tasks", task_id, *index, **query)


def here(caller: Caller, /, **changes: Any) -> str:
    """This page's address with other values in its query. None takes one out."""
    request = caller.request
    kept = [(name, value) for name, value in request.query_params.multi_items() if name not in changes]
    return "?" + urlencode([*kept, *((name, value) for name, value in changes.items() if value not in (None, ""))])


@lru_cache(maxsize=4096)  # a list repeats the same few segments in hundreds of links
def _escaped(segment: str) -> str:
    return quote(segment + _FILLER if segment in (".", "..") else segment.replace("/", _SLASH), safe=":+")
