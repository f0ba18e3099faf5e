"""Handing out slots: by priority, within every limit, and without one full limit holding up other work.

Tasks that need the same slots wait in one lane, and only the first of each lane competes. If it does not fit, it is
parked on the limit that stopped it, and costs nothing there. A limit with room lets its parked lanes go one at a time,
each waking the next, so that a freed slot costs the same however many of them there are.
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
    parked: dict[int, list[_Bid]] = field(default_factory=dict)  # heaps, by the number of slots wanted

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
    waiting: list[tuple[Any, int, Any]] = field(default_factory=list)  # a heap of rank, arrival and item


# A lane's place in the contest: its first item's rank and arrival, a number that settles ties, and the limit that woke
# it, if any. It is void once another item is first. A plain tuple, as every launch makes one or two.
_Bid = tuple[Any, int, int, Lane, Limit | None]


def obstacle(claim: Claim) -> tuple[Limit, int] | None:
    for limit, wanted in claim:
        if limit.used + wanted > limit.size:
            return limit, wanted
    return None


class Dispatcher(Generic[Item]):
    def __init__(self, parallelism: float) -> None:
        self.site = Limit("parallelism", "the site", parallelism)
        self._lanes: dict[Claim, Lane] = {}
        self._bids: list[_Bid] = []
        self._numbers = count()

    def add(self, item: Item, claim: Claim, rank: Any) -> None:
        """Queue an item. The lowest rank goes first."""
        lane = self._lanes.get(claim) or self._lanes.setdefault(claim, Lane(claim))
        entry = (rank, next(self._numbers), item)
        heappush(lane.waiting, entry)
        if lane.waiting[0] is entry:
            self._bid(lane)

    def admit(self, still_waiting: Callable[[Item], bool]) -> Iterator[Item]:
        """Each item that fits. The caller takes its slots before asking for the next."""
        while self._bids and self.site.used < self.site.size:
            _, arrival, _, lane, woken_by = bid = heappop(self._bids)
            if lane.waiting and lane.waiting[0][1] == arrival:
                if not still_waiting(lane.waiting[0][2]):
                    self._take_first(lane)
                elif blocked := obstacle(lane.claim):
                    heappush(blocked[0].parked.setdefault(blocked[1], []), bid)
                else:
                    yield self._take_first(lane)
            if woken_by:
                self._wake(woken_by)

    def take(self, claim: Claim) -> None:
        for limit, slots in claim:
            limit.used += slots

    def release(self, claim: Claim) -> None:
        for limit, slots in claim:
            limit.used -= slots
            if limit.parked:
                self._wake(limit)

    def resize(self, limit: Limit, size: float) -> None:
        limit.size = size
        self._wake(limit)

    def _bid(self, lane: Lane) -> None:
        rank, arrival, _ = lane.waiting[0]
        heappush(self._bids, (rank, arrival, next(self._numbers), lane, None))

    def _take_first(self, lane: Lane) -> Item:
        item: Item = heappop(lane.waiting)[2]
        if lane.waiting:
            self._bid(lane)
        else:
            del self._lanes[lane.claim]
        return item

    def _wake(self, limit: Limit) -> None:
        """Let the best of the parked lanes that would now fit compete again."""
        best = None
        for slots, bids in limit.parked.items():
            if limit.used + slots <= limit.size and (best is None or bids[0] < limit.parked[best][0]):
                best = slots
        if best is not None:
            heappush(self._bids, (*heappop(limit.parked[best])[:-1], limit))
            if not limit.parked[best]:
                del limit.parked[best]
