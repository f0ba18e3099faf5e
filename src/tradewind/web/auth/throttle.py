import math
import time
from collections import OrderedDict
from collections.abc import Hashable


class Throttle:
    """Counts failures by key. A key is blocked from its `limit`th until `seconds` after its last."""

    def __init__(self, limit: int, seconds: float) -> None:
        self._limit = limit
        self._seconds = seconds
        self._failures: OrderedDict[Hashable, tuple[int, float]] = OrderedDict()  # count and expiry, soonest first

    def wait(self, key: Hashable) -> int:
        """For how many more seconds the key is blocked."""
        count, expiry = self._failures.get(key, (0, 0.0))
        return max(0, math.ceil(expiry - time.monotonic())) if count >= self._limit else 0

    def fail(self, key: Hashable) -> None:
        now = time.monotonic()
        while self._failures and next(iter(self._failures.values()))[1] <= now:
            self._failures.popitem(last=False)
        count, _ = self._failures.pop(key, (0, 0.0))
        self._failures[key] = (count + 1, now + self._seconds)
