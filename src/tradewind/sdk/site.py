"""The one door from users' code to the site that it runs on."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any, TypeVar

from tradewind.model.environment import ADDRESS_VARIABLE
from tradewind.model.masking import Masker
from tradewind.model.requests import Mask, Request

Reply = TypeVar("Reply")
Backend = Callable[[Request[Any]], Any]

# Every secret that this process has met. What it sends to be stored, other than its log, goes through this.
masker = Masker()

_backend: Backend | None = None


def ask(request: Request[Reply]) -> Reply:
    """Send a request and wait for its reply. A refusal is raised as a `UserError`. Any thread may call this."""
    global _backend
    if _backend is None:
        # A script or a test: nothing has connected us. Imported by name, as task processes must not load the store.
        _backend = import_module("tradewind.service.scripts").backend()
    reply: Reply = _backend(request)
    return reply


def connect(backend: Backend | None) -> None:
    global _backend
    _backend = backend


@contextmanager
def connected(backend: Backend) -> Iterator[None]:
    previous = _backend
    connect(backend)
    try:
        yield
    finally:
        connect(previous)


def hide(*secrets: str) -> None:
    """Keep these exact strings out of the log and out of everything else that is stored."""
    if new := tuple(secret for secret in secrets if secret and secret not in masker.secrets):
        masker.add(new)
        if _backend or ADDRESS_VARIABLE in os.environ:  # a script by itself has no log, and needs no database for this
            ask(Mask(new))
