"""The site as a script sees it: `python my_dag.py`, a notebook, or a subprocess of a task."""

import os
from functools import partial

from tradewind import settings
from tradewind.model.environment import ADDRESS_VARIABLE
from tradewind.runner.client import Client
from tradewind.sdk.site import Backend


def backend() -> Backend:
    if ADDRESS_VARIABLE in os.environ:
        return Client()
    from tradewind.service.requests import answer_alone  # a task's subprocess should not pay for loading the store
    from tradewind.store.schema import open_store

    return partial(answer_alone, open_store(settings.current()))
