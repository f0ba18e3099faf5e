from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from datetime import datetime
from heapq import heappop, heappush
from itertools import count
from typing import Any


class Timers:
    """Everything that is due at some time, in one heap. Each owner has at most one timer under each name."""

    def __init__(self) -> None:
        self._heap: list[tuple[datetime, int]] = []
        self._live: dict[int, tuple[Hashable, Hashable, Callable[[], None]]] = {}
        self._owned: dict[Hashable, dict[Hashable, int]] = defaultdict(dict)
        self._numbers = count()

    def set(self, owner: Hashable, name: Hashable, when: datetime, action: Callable[[], None]) -> None:
        self.cancel(owner, name)
        number = self._owned[owner][name] = next(self._numbers)
        self._live[number] = (owner, name, action)
        heappush(self._heap, (when, number))

    def cancel(self, owner: Hashable, name: Hashable) -> None:
        if owner in self._owned and name in self._owned[owner]:
            del self._live[self._owned[owner].pop(name)]

    def cancel_all(self, owner: Hashable) -> None:
        for number in self._owned.pop(owner, {}).values():
            del self._live[number]

    def next(self) -> datetime | None:
        if len(self._heap) > 2 * len(self._live) + 1000:
            self._heap = sorted(entry for entry in self._heap if entry[1] in self._live)
        while self._heap and self._heap[0][1] not in self._live:
            heappop(self._heap)
        return self._heap[0][0] if self._heap else None

    def due(self, now: datetime) -> Iterator[tuple[Any, Callable[[], None]]]:
        """The owner and the action of each timer whose time has come."""
        while (when := self.next()) is not None and when <= now:
            owner, name, action = self._live[heappop(self._heap)[1]]
            self.cancel(owner, name)
            yield owner, action
