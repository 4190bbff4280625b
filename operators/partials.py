"""Partial results of some rows, and their total over a range that slides."""

from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterable
from itertools import accumulate
from operator import itemgetter
from typing import Any

#: What merges in constant time. Its first item is how many rows it stands for in `held`.
Small = tuple[Any, ...]
#: The small part, and counts of values, which can also be taken away again.
Partial = tuple[Small, tuple[dict[Any, int], ...]]
Merge = Callable[[Small, Small], Small]
#: A `Slider`'s state: entries, suffix totals, the total of the other entries, and all their bags.
Run = list[Any]


def absorb(merge: Merge, total: Partial, more: Partial) -> Partial:
    """Both together. The bags of `total` are changed in place."""
    if total[1]:
        _count_in(total[1], more[1], 1)
    return merge(total[0], more[0]), total[1]


def total_of(merge: Merge, partials: Iterable[Partial]) -> Partial | None:
    """All together, changing none."""
    total = None
    for small, bags in partials:
        own = (small, tuple(map(dict, bags))) if total is None else None
        total = own or absorb(merge, total, (small, bags))  # type: ignore[arg-type]
    return total


def _count_in(bags: Iterable[dict[Any, int]], more: Iterable[dict[Any, int]], sign: int) -> None:
    for bag, other in zip(bags, more, strict=True):
        for value, count in other.items():
            if left := bag.get(value, 0) + sign * count:
                bag[value] = left
            else:
                del bag[value]


class Slider:
    """Totals a queue of partials in constant time each, however long it is.

    Nothing is subtracted from a small part, so floats do not drift and extremes work. The older
    entries have a total from each onwards, and the newer ones share one. When the older run out,
    the newer take their place.
    """

    def __init__(self, merge: Merge) -> None:
        self._merge = merge

    def push(self, run: Run | None, until: int, partial: Partial) -> Run:
        """Add an entry that stays until `evict` reaches `until`."""
        small, bags = partial
        if run is None:
            return [deque([(until, small, bags)]), [], small, tuple(map(dict, bags))]
        entries, suffixes, newer, all_bags = run
        if bags:
            _count_in(all_bags, bags, 1)
        place = len(entries)
        if place and until < entries[-1][0]:
            place = bisect_right(entries, until, key=itemgetter(0))
        entries.insert(place, (until, small, bags))
        if place < len(suffixes):
            self._turn_over(run)
        else:
            run[2] = small if newer is None else self._merge(newer, small)
        return run

    def evict(self, run: Run, through: int) -> list[Partial]:
        entries, evicted = run[0], []
        while entries and entries[0][0] <= through:
            if not run[1]:
                self._turn_over(run)
            run[1].pop()
            _, small, bags = entries.popleft()
            if bags:
                _count_in(run[3], bags, -1)
            evicted.append((small, bags))
        return evicted

    def total(self, run: Run) -> Partial:
        """Valid until the run next changes."""
        _, suffixes, newer, bags = run
        if suffixes and newer is not None:
            return self._merge(suffixes[-1], newer), bags
        return suffixes[-1] if suffixes else newer, bags

    @staticmethod
    def is_empty(run: Run) -> bool:
        return not run[0]

    @staticmethod
    def lasting(run: Run, until: int) -> list[Partial]:
        """The entries that stay at least until then."""
        return [(small, bags) for own, small, bags in run[0] if own >= until]

    def _turn_over(self, run: Run) -> None:
        run[1] = list(accumulate(map(itemgetter(1), reversed(run[0])), self._merge))
        run[2] = None
