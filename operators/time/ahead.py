"""Rows that are ahead of the clock. They do not move event time, but they do have windows."""

from bisect import bisect_left
from collections.abc import Callable, Hashable, Sequence
from operator import itemgetter
from typing import Any

from sp.context import StepContext

_MOST_RANGES = 64


class Ahead:
    """The end of the input emits such a row's windows, and so takes event time far into the future.

    A run that continues goes back to where the other rows left it. Only what would fall into those
    windows again is late.
    """

    def __init__(self, ctx: StepContext, due_by: Callable[[int], int]) -> None:
        self._ctx, self._due_by, self._warned = ctx, due_by, False
        self._notes: dict[str, Any] = ctx.notes.setdefault(
            "ahead", {"open": [], "spent": [], "since": {}}
        )
        #: For each partition whose rows have all been ahead lately, the first of those times.
        self.since: dict[Hashable, int] = self._notes["since"]
        #: Ranges from such a row's time to its last window's end, which have been emitted.
        self.spent: list[list[int]] = self._notes["spent"]

    def note(self, times: Sequence[int]) -> None:
        self._ctx.counts.ahead += len(times)
        for time in set(times):
            _cover(self._notes["open"], time, self._due_by(time))
        if not self._warned:
            self._warned = True
            self._ctx.log.warning(
                "%s: a time is %.0f s ahead of the clock, so it does not move event time. If all "
                "are, check time_unit= and timezone=, or set ahead=",
                self._ctx.name,
                (times[0] - self._ctx.now) / 1e9,
            )

    def spent_until(self, time: int) -> int | None:
        """The end of the emitted range that a row of this time would reach into."""
        due = self._due_by(time)
        return max((high for low, high in self.spent if low < due and time < high), default=None)

    def on_end(self, reached: int) -> bool:
        """Says whether the end took event time past `reached`, where the other rows are done."""
        went_ahead = bool(self._notes["open"]) and (self._ctx.event_time or reached) > reached
        emitted = self._notes["open"] if went_ahead else []
        ranges = [each for each in emitted + self.spent if each[1] > reached]
        self._notes["open"].clear()
        self.spent.clear()
        for low, high in ranges:
            _cover(self.spent, low, high)
        self.since.clear()
        return went_ahead


def _cover(ranges: list[list[int]], low: int, high: int) -> None:
    """Add to ordered ranges. When they get too many, the furthest two become one."""
    first = last = bisect_left(ranges, low, key=itemgetter(1))
    while last < len(ranges) and ranges[last][0] <= high:
        low, high, last = min(low, ranges[last][0]), max(high, ranges[last][1]), last + 1
    ranges[first:last] = [[low, high]]
    if len(ranges) > _MOST_RANGES:
        ranges[-2:] = [[ranges[-2][0], ranges[-1][1]]]
