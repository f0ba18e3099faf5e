from collections import defaultdict
from typing import Annotated

from fastapi import Query, Response

from tradewind.model import naming
from tradewind.model.access import READ
from tradewind.model.errors import NotFoundError
from tradewind.model.jobs import LoadError
from tradewind.store import dags
from tradewind.web.api.common import Name, Page, reply, stamp
from tradewind.web.api.routing import strict_router
from tradewind.web.api.short_lists import View, listed
from tradewind.web.guard import Caller, needs

v1 = v2 = router = strict_router()

_WITHHELD = "The cause is not shown, because the file also defines DAGs that you may not read."


class ImportErrorQuery(Page):
    filename: Name | None = None
    filename_pattern: Name | None = None
    filename_prefix_pattern: Name | None = None


@router.get("/importErrors")
def get_import_errors(
    query: Annotated[ImportErrorQuery, Query()], caller: Annotated[Caller, needs(READ, "ImportError")]
) -> Response:
    sortable = ("import_error_id", "timestamp", "filename")
    views = _visible(caller)
    return listed(caller, "import_errors", query, views, *sortable, id="import_error_id", stacktrace="stack_trace")


@router.get("/importErrors/{import_error_id}")
def get_import_error(import_error_id: int, caller: Annotated[Caller, needs(READ, "ImportError")]) -> Response:
    for view in _visible(caller):
        if view["import_error_id"] == import_error_id:
            return reply(view)
    raise NotFoundError(f"There is no import error with the import_error_id {import_error_id}.")


def _visible(caller: Caller) -> list[View]:
    """A file that has never defined a DAG is shown only to those who may read every DAG."""
    readable = caller.dags(READ)
    defined: dict[str, set[str]] = defaultdict(set)
    with caller.store.read() as db:
        files = dags.failed_files(db)
        for record in dags.outlines(db) if files and readable is not None else ():
            if record.present:
                defined[record.path].add(record.spec.dag_id)
    views = []
    for file in files:
        dag_ids = defined[file.path].union(file.dag_ids)
        if file.error and (readable is None or dag_ids.intersection(readable)):
            view = {
                "import_error_id": naming.number(file.path),
                "timestamp": stamp(caller, file.loaded_at),
                "filename": file.path,
                "stack_trace": _cause(file.error) if readable is None or dag_ids.issubset(readable) else _WITHHELD,
            }
            if caller.version == 2:
                view |= {"bundle_name": "dags-folder", "source_reference": None, "file_token": ""}
            views.append(view)
    return views


def _cause(error: LoadError) -> str:
    return error.trace if error.message in error.trace else f"{error.trace}{error.message}"
