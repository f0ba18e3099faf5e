"""Inspecting several files in one process, for as long as none can have affected the next."""

import sys
import time
from collections.abc import Iterable

from tradewind import settings
from tradewind.model.jobs import Loaded
from tradewind.runner.evaluation import Evaluation
from tradewind.runner.inspection import inspect
from tradewind.runner.interruptions import Interruptible

_LONGEST = 1.0  # seconds after which no file is begun, as they all share one timeout


def survey(evaluation: Evaluation, then: Iterable[str]) -> Loaded:
    """A later file that does not load is left out, so that its error comes from a process of its own."""
    first, deadline = _inspected(evaluation), time.monotonic() + _LONGEST
    for path in then:
        if not (evaluation.summary.shareable and evaluation.tidy) or time.monotonic() > deadline:
            break
        _forget_own_modules()
        evaluation = Evaluation(path, evaluation.client)
        if evaluation.summary.error:
            break
        first.then += (_inspected(evaluation),)
    return first


def _inspected(evaluation: Evaluation) -> Loaded:
    loaded = evaluation.describe()
    with Interruptible("Rendering took longer than dagbag_import_timeout allows."):
        loaded.findings, loaded.source = inspect(evaluation.dags, loaded), ""
    return loaded


def _forget_own_modules() -> None:
    folder = f"{settings.current().dags_folder}/"
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(folder):
            del sys.modules[name]
