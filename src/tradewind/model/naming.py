"""The names of runs, task instances and log files."""

import re
from datetime import datetime
from hashlib import blake2b

from tradewind.model.errors import UserError
from tradewind.model.records import UNMAPPED, TaskInstance
from tradewind.model.spec import DagSpec
from tradewind.model.states import RunType

MAX_NAME = 250
BUNDLE = "dags-folder"  # what Airflow 3 calls the folder of DAG files


def check_length(kind: str, name: str) -> None:
    """On every database, so that what works on one works on all."""
    if len(name) > MAX_NAME:
        raise UserError(f"{name[:60]!r}... has {len(name)} characters, and {kind} may have {MAX_NAME}. Shorten it.")


def run_type_name(run_type: RunType, spec: DagSpec) -> str:
    """Airflow 2, whose runs are always dated, called assets datasets."""
    return "dataset_triggered" if run_type is RunType.ASSET_TRIGGERED and spec.always_dated else run_type.value


def run_id(spec: DagSpec, run_type: RunType, logical_date: datetime | None, run_after: datetime) -> str:
    date = logical_date if spec.always_dated and logical_date else run_after
    return f"{run_type_name(run_type, spec)}__{date.isoformat()}"


def instance(task_id: str, map_index: int) -> str:
    return task_id if map_index == UNMAPPED else f"{task_id}[{map_index}]"


def log_folder(run: int) -> str:
    return f"{run // 1000}/{run}"


def log_name(task: TaskInstance, try_number: int) -> str:
    """Relative to the log folder. The hash tells apart ids that a file system would not: by case, or past a length."""
    readable = re.sub(r"[^A-Za-z0-9_-]", "_", task.task_id[:80])
    digest = blake2b(task.task_id.encode(), digest_size=5).hexdigest()
    index = "" if task.map_index == UNMAPPED else f"-{task.map_index}"
    return f"{log_folder(task.run)}/{readable}-{digest}{index}.{try_number}.log"


def number(name: str) -> int:
    """An id for a thing that is stored only by name. It is small enough for JavaScript to read exactly."""
    return int.from_bytes(blake2b(name.encode(errors="surrogatepass"), digest_size=6).digest())
