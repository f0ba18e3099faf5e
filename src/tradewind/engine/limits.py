"""Handing out slots: by priority, within every limit, and without one full limit holding up other work.

Tasks that need the same slots wait in one lane. A lane whose first task does not fit is parked on the limit that
stopped it, and costs nothing until that limit has room again.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import count
from typing import Any, Generic, TypeVar

from tradewind.engine.reasons import Kind, Reason

Item = TypeVar("Item")


@dataclass(eq=False, slots=True)
class Limit:
    """A number of slots. A gate is a limit that has either none or no end of them."""

    kind: Kind
    name: str
    size: float = math.inf
    closed: str = ""  # what it means for this limit to have no slots
    used: int = 0
    parked: list[Lane] = field(default_factory=list)

    def reason(self, wanted: int) -> Reason:
        label = f"Pool {self.name!r}" if self.kind == "pool" else f"{self.kind} of {self.name}"
        if not self.size and self.closed:
            text = self.closed
        elif wanted > self.size:
            text = f"{label} allows {self.size:.0f} slots, and the task needs {wanted}."
        else:
            text = f"{label} is full: {self.used} of {self.size:.0f} slots are taken."
        return Reason(self.kind, text, (self.name,))


Claim = tuple[tuple[Limit, int], ...]


@dataclass(eq=False, slots=True)
class Lane:
    claim: Claim
    waiting: list[tuple[Any, int, Lane, Any]] = field(default_factory=list)
    parked: bool = False


def obstacle(claim: Claim) -> tuple[Limit, int] | None:
    for limit, wanted in claim:
        if limit.used + wanted > limit.size:
            return limit, wanted
    return None


class Dispatcher(Generic[Item]):
    def __init__(self, parallelism: float) -> None:
        self.site = Limit("parallelism", "the site", parallelism)
        self._lanes: dict[Claim, Lane] = {}
        self._heads: list[tuple[Any, int, Lane, Item]] = []
        self._arrivals = count()

    def add(self, item: Item, claim: Claim, rank: Any) -> None:
        """Queue an item. The lowest rank goes first."""
        lane = self._lanes.get(claim) or self._lanes.setdefault(claim, Lane(claim))
        entry = (rank, next(self._arrivals), lane, item)
        heappush(lane.waiting, entry)
        if lane.waiting[0] is entry and not lane.parked:
            heappush(self._heads, entry)

    def admit(self, still_waiting: Callable[[Item], bool]) -> Iterator[Item]:
        """Each item that fits. The caller takes its slots before asking for the next."""
        while self._heads and self.site.used < self.site.size:
            entry = heappop(self._heads)
            _, _, lane, item = entry
            if lane.parked or not lane.waiting or lane.waiting[0] is not entry:
                continue
            wanted = still_waiting(item)
            if wanted and (blocked := obstacle(lane.claim)):
                lane.parked = True
                blocked[0].parked.append(lane)
                continue
            heappop(lane.waiting)
            if lane.waiting:
                heappush(self._heads, lane.waiting[0])
            else:
                del self._lanes[lane.claim]
            if wanted:
                yield item

    def take(self, claim: Claim) -> None:
        for limit, slots in claim:
            limit.used += slots

    def release(self, claim: Claim) -> None:
        for limit, slots in claim:
            limit.used -= slots
            if limit.parked and limit.used < limit.size:
                self._unpark(limit)

    def resize(self, limit: Limit, size: float) -> None:
        limit.size = size
        self._unpark(limit)

    def _unpark(self, limit: Limit) -> None:
        for lane in limit.parked:
            lane.parked = False
            heappush(self._heads, lane.waiting[0])
        limit.parked.clear()
