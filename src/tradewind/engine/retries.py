import math
from datetime import timedelta
from zlib import crc32

from tradewind.model.records import TaskInstance
from tradewind.model.spec import TaskSpec


def retry_delay(spec: TaskSpec, task: TaskInstance) -> timedelta:
    """How long to wait after the try that has just failed."""
    if not spec.retry_backoff:
        return timedelta(seconds=spec.retry_delay)
    try:
        least = max(1, math.ceil(spec.retry_delay * spec.retry_backoff ** (task.try_number - 1)))
    except OverflowError:
        return timedelta(seconds=spec.max_retry_delay)
    # Up to as long again, so that tasks which failed together do not all come back together.
    jitter = crc32(f"{task.run}/{task.task_id}/{task.map_index}/{task.try_number}".encode()) % least
    return timedelta(seconds=min(least + jitter, spec.max_retry_delay))
