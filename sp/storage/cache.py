"""One memory budget over all of a run's state."""

import sys
from collections import deque
from collections.abc import Callable, Collection
from itertools import islice
from typing import Any, Protocol

from sp.storage.store import Changes, Store

_SAMPLE = 3


def weight(entries: int, packed_bytes: int, swelling: float = 4) -> int:
    """Roughly the memory of live values, judged by their packed size."""
    return 160 * entries + int(swelling * packed_bytes)


def live_size(value: Any, depth: int = 4) -> int:
    """Roughly the bytes that a value takes, from a few of its items."""
    size = sys.getsizeof(value)
    if isinstance(value, dict):
        items: Collection[Any] = value.values()
    elif isinstance(value, list | tuple | set | frozenset | deque):
        items = value
    elif fields := getattr(value, "__struct_fields__", None):
        items = [getattr(value, field) for field in fields]
    else:
        items = (
            [vars(value)]
            if hasattr(value, "__dataclass_fields__") and hasattr(value, "__dict__")
            else ()
        )
    if not (items and depth):
        return size
    sample = list(islice(items, 2 * _SAMPLE if len(items) <= 2 * _SAMPLE else _SAMPLE))
    return size + sum(live_size(item, depth - 1) for item in sample) * len(items) // len(sample)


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
        #: Members call this as they grow; the engine answers with `trim` between batches.
        self.on_growth = on_growth
        self.young_weight = 0

    def crowded(self) -> bool:
        """Whether so much is touched that only a checkpoint can make room."""
        return sum(member.touched_weight() for member in self.members) > self.share

    def flush(self, changes: Changes) -> None:
        for member in self.members:
            member.flush(changes)

    def trim(self) -> None:
        if self.young_weight > self.share:
            self.young_weight = 0
            for member in self.members:
                member.age()

    def clear(self) -> None:
        for member in self.members:
            member.clear()
