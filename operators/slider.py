"""The total of a queue of partials, in constant time for each, however long the queue is."""

from bisect import bisect_right
from collections.abc import Hashable, Iterator
from operator import itemgetter
from typing import Any

from sp.context import Buffers
from sp.operators.partials import Merge, Partial, Small, count_in

#: Until when it stays, its small part and its bags. An older one also has the total from it on.
Entry = tuple[Any, ...]
#: One queue's state, which its owner keeps in a slot. The indices follow.
Run = list[Any]
_FRONT, _OLDER_PAGES, _NEWER_PAGES, _TAIL, _NEWER_TOTAL, _BAGS, _NEWEST = range(7)
#: The tail keeps a few entries when it gives up a page, since late ones belong among the last.
_PAGE, _KEPT = 64, 8
_UNTIL = itemgetter(0)


class Slider:
    """Each older entry has the total from it onwards, and the newer ones share one total.

    When the older run out, the newer take their place. So nothing is subtracted from a small part:
    floats do not drift, and extremes work. A run holds only the two ends of its queue, the front
    last first, and the pages between them are stored apart, so a checkpoint does not rewrite them.
    Older pages are numbered down from -1 towards the front, and newer ones up from 1.
    """

    def __init__(self, merge: Merge, pages: Buffers | None) -> None:
        """Without `pages`, a run holds all of its entries."""
        self._merge, self._pages = merge, pages

    def push(self, key: Hashable, run: Run | None, until: int, partial: Partial) -> Run:
        """Add an entry that stays until `evict` reaches `until`."""
        small, bags = partial
        if run is None:
            return [[], 0, 0, [(until, small, bags)], small, tuple(map(dict, bags)), until]
        tail = run[_TAIL]
        if bags:
            count_in(run[_BAGS], bags, 1)
        if until >= run[_NEWEST]:
            run[_NEWEST] = until
            tail.append((until, small, bags))
        elif tail and until >= tail[0][0]:
            tail.insert(bisect_right(tail, until, key=_UNTIL), (until, small, bags))
        else:
            entries = [*self._entries(key, run), (until, small, bags)]
            self._turn_over(key, run, sorted(entries, key=_UNTIL))
            return run
        total = run[_NEWER_TOTAL]
        run[_NEWER_TOTAL] = small if total is None else self._merge(total, small)
        if len(tail) >= _PAGE + _KEPT and self._pages:
            run[_NEWER_PAGES] += 1
            self._pages.put(key, run[_NEWER_PAGES], tail[:_PAGE])
            del tail[:_PAGE]
        if not run[_FRONT] and run[_NEWER_PAGES]:  # `evict` looks for the first entry in the run.
            self._turn_over(key, run, list(self._entries(key, run)))
        return run

    def evict(self, key: Hashable, run: Run, through: int) -> list[Partial]:
        evicted: list[Partial] = []
        while True:
            if not run[_FRONT]:
                if not (run[_TAIL] and run[_TAIL][0][0] <= through):
                    return evicted
                self._turn_over(key, run, run[_TAIL])
            if run[_FRONT][-1][0] > through:
                return evicted
            _, small, bags, _ = run[_FRONT].pop()
            if bags:
                count_in(run[_BAGS], bags, -1)
            evicted.append((small, bags))
            if not run[_FRONT]:
                self._refill(key, run)

    def _refill(self, key: Hashable, run: Run) -> None:
        if self._pages and run[_OLDER_PAGES]:
            run[_FRONT] = self._pages.get(key, -run[_OLDER_PAGES])
            self._pages.delete(key, -run[_OLDER_PAGES])
            run[_OLDER_PAGES] -= 1
        elif run[_NEWER_PAGES]:
            self._turn_over(key, run, list(self._entries(key, run)))

    def total(self, run: Run) -> Partial:
        """Valid until the run next changes."""
        front, newer = run[_FRONT], run[_NEWER_TOTAL]
        if front and newer is not None:
            return self._merge(front[-1][3], newer), run[_BAGS]
        return front[-1][3] if front else newer, run[_BAGS]

    @staticmethod
    def is_empty(run: Run) -> bool:
        return not (run[_FRONT] or run[_TAIL])

    def lasting(self, key: Hashable, run: Run, until: int) -> list[Partial]:
        """Partials that together are the entries that stay at least until then."""
        newer = run[_NEWER_TOTAL]
        if not run[_BAGS]:
            for entry in self._entries(key, run):
                if entry[0] < until:
                    continue
                if len(entry) > 3:
                    return [(small, ()) for small in (entry[3], newer) if small is not None]
                break
        return [(entry[1], entry[2]) for entry in self._entries(key, run) if entry[0] >= until]

    def _entries(self, key: Hashable, run: Run) -> Iterator[Entry]:
        yield from reversed(run[_FRONT])
        for number in _page_numbers(run):
            page = self._pages.get(key, number)  # type: ignore[union-attr]
            yield from reversed(page) if number < 0 else page
        yield from run[_TAIL]

    def _turn_over(self, key: Hashable, run: Run, entries: list[Entry]) -> None:
        """Make all of the run's entries older ones."""
        older: list[Entry] = []
        total: Small | None = None
        for until, small, bags, *_ in reversed(entries):
            total = small if total is None else self._merge(total, small)
            older.append((until, small, bags, total))
        pages = (len(older) - 1) // _PAGE if self._pages else 0
        if self._pages:
            for number in _page_numbers(run):
                self._pages.delete(key, number)
            for number in range(pages):
                self._pages.put(key, -1 - number, older[number * _PAGE : (number + 1) * _PAGE])
        run[_FRONT : _NEWER_TOTAL + 1] = older[pages * _PAGE :], pages, 0, [], None


def _page_numbers(run: Run) -> list[int]:
    return [*range(-run[_OLDER_PAGES], 0), *range(1, run[_NEWER_PAGES] + 1)]
