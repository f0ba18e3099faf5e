"""Searching and paging the lists that are short enough to be read whole."""

from collections.abc import Sequence
from typing import TypeVar

from tradewind.web.pages.kit import Paging

Item = TypeVar("Item")


def matches(query: str, *texts: str | None) -> bool:
    """Whether each word of the query is somewhere in the texts, in any case."""
    whole = " ".join(filter(None, texts)).casefold()
    return all(word in whole for word in query.casefold().split())


def cut(items: Sequence[Item], paging: Paging) -> list[Item]:
    return list(items[paging.offset : paging.offset + paging.size])
