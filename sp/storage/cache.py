"""One memory budget over all of a run's state."""

from collections.abc import Callable
from typing import Protocol

from sp.storage.store import Changes, Store

#: A run with more members than this weighs them in turns, and any that says it has grown.
_WEIGHED_AT_ONCE = 16


def weight(entries: int, packed_bytes: int, swelling: float = 4) -> int:
    """Roughly the memory of live values, judged by their packed size."""
    return 160 * entries + int(swelling * packed_bytes)


class Cached(Protocol):
    def touched_weight(self) -> int:
        """The memory of what the next checkpoint will write."""

    def flush(self, changes: Changes) -> None:
        """Add what was touched to `changes`, and take it as clean from now on."""

    def age(self) -> None:
        """Evict the clean entries that were not used since the last call."""

    def clear(self) -> None:
        """Forget everything, saved or not."""


class Cache:
    """A third of the budget each for touched entries and two generations of clean ones."""

    def __init__(self, store: Store, budget: int, on_growth: Callable[[], None]) -> None:
        self.store = store
        self.members: list[Cached] = []
        self.share = budget // 3
        #: During a flush, whether members may go on holding what they save as touched.
        self.is_roomy = True
        #: During a flush, whether no step has run since the last one.
        self.is_amending = False
        self._on_growth = on_growth
        self.young_weight = self._touched_weight = self._turn = 0
        self._weights: dict[Cached, int] = {}
        self._grown: set[Cached] = set()

    def on_growth(self, member: Cached) -> None:
        """Members call this as they grow; the engine answers with `trim` between batches."""
        self._grown.add(member)
        self._on_growth()

    def crowded(self) -> bool:
        """Whether so much is touched that only a checkpoint can make room."""
        members, weights = self.members, self._weights
        if len(members) <= _WEIGHED_AT_ONCE:
            return sum(member.touched_weight() for member in members) > self.share
        first = self._turn if self._turn < len(members) else 0
        self._turn = first + _WEIGHED_AT_ONCE
        grown, self._grown = self._grown, set()
        for member in (*grown, *members[first : self._turn]):
            before, weights[member] = weights.get(member, 0), member.touched_weight()
            self._touched_weight += weights[member] - before
        return self._touched_weight > self.share

    def flush(self, changes: Changes, is_amending: bool = False) -> None:
        self.is_amending = is_amending
        self.is_roomy = sum(each.touched_weight() for each in self.members) <= self.share * 3 // 4
        for member in self.members:
            member.flush(changes)
        self._weights, self._touched_weight = {}, 0

    def trim(self) -> None:
        if self.young_weight > self.share:
            self.young_weight = 0
            for member in self.members:
                member.age()

    def clear(self) -> None:
        for member in self.members:
            member.clear()
