"""Filtering, sorting and paging for lists that are not plain rows in the store, and do not grow with history."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from operator import methodcaller
from typing import Any

from fastapi import Response

from tradewind.store.listing import Filter, alternatives
from tradewind.web.api.common import Page, collection
from tradewind.web.guard import Caller

View = dict[str, Any]

_LIKE_AS_GLOB = str.maketrans({"%": "*", "_": "?", "*": "[*]", "?": "[?]", "[": "[[]"})


def listed(caller: Caller, name: str, query: Page, views: Iterable[View], *sortable: str, **aliases: str) -> Response:
    """`aliases` are other names that a request may give a view's fields."""
    fields = dict(zip(sortable, sortable, strict=True)) | aliases
    for wanted in query.filters():
        views = [view for view in views if passes(wanted, view[fields[wanted.name]])]
    return collection(
        name, *query.cut(caller, views, {key: methodcaller("get", field) for key, field in fields.items()})
    )


def passes(wanted: Filter, text: str) -> bool:
    """What the filter means in SQL."""
    if wanted.test == "pattern":
        globs = (f"*{each.lower().translate(_LIKE_AS_GLOB)}*" for each in alternatives(wanted.name, wanted.value))
        return any(fnmatchcase(text.lower(), glob) for glob in globs)
    if wanted.test == "prefix_pattern":
        return text.startswith(tuple(alternatives(wanted.name, wanted.value)))
    return bool(text in wanted.value if wanted.test == "in" else text == wanted.value)
