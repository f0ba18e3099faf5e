from typing import Annotated

from fastapi import Query, Response

from tradewind.model import naming
from tradewind.model.access import READ
from tradewind.model.errors import NotFoundError
from tradewind.service import sources
from tradewind.web.api.common import Name, Page, reply, stamp
from tradewind.web.api.routing import strict_router
from tradewind.web.api.short_lists import View, listed
from tradewind.web.guard import Caller, needs

v1 = v2 = router = strict_router()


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
    with caller.store.read() as db:
        failures = sources.load_errors(db, caller.dags(READ))
    return [
        {
            "import_error_id": naming.number(each.path),
            "timestamp": stamp(caller, each.when),
            "filename": each.path,
            "stack_trace": each.trace if each.message in each.trace else f"{each.trace}{each.message}",
            **(
                {"bundle_name": naming.BUNDLE, "source_reference": None, "file_token": ""}
                if caller.version == 2
                else {}
            ),
        }
        for each in failures
    ]
