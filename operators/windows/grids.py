"""Where windows of a fixed length lie. A window is known by its end."""

from __future__ import annotations

import functools
from bisect import bisect_right
from datetime import datetime, timedelta
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from sp.errors import PipelineError
from sp.units import SECOND

if TYPE_CHECKING:
    import polars as pl

_HOUR, _DAY = 3600 * SECOND, 86400 * SECOND
_FIRST_DAY = datetime(1970, 1, 1)


class Grid:
    """A window starts at each multiple of `period`."""

    def __init__(self, period: int, duration: int) -> None:
        self.period, self.duration = period, duration
        self.has_gaps = duration < period

    def first(self, time: int) -> int:
        """The first end after this time."""
        return time - (time - self.duration) % self.period + self.period

    def last(self, time: int) -> int:
        """The end of the last window that starts by this time. In a gap, it is before `first`."""
        return time - time % self.period + self.duration

    def start(self, end: int) -> int:
        return end - self.duration

    def slices(self, times: pl.Series) -> pl.Series:
        """Numbers that are equal for the rows that are in the same windows."""
        starts, offset = times // self.period, self.duration % self.period
        return starts + (times - offset) // self.period if offset else starts


class LocalGrid(Grid):
    """A window starts when local clocks show a multiple of `period`, so days vary in length."""

    def __init__(self, period: int, duration: int, zone: ZoneInfo) -> None:
        super().__init__(period, duration)
        self._zone = zone
        self._around = functools.lru_cache(64)(self._boundaries_around)
        self._shifted = functools.lru_cache(4096)(self._shift)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """For the workers, without its caches."""
        return type(self), (self.period, self.duration, self._zone)

    def first(self, time: int) -> int:
        return self._neighbours(time)[1]

    def last(self, time: int) -> int:
        return self._shifted(self._neighbours(time)[0], self.duration // self.period)

    def start(self, end: int) -> int:
        return self._shifted(end, -self.duration // self.period)

    def slices(self, times: pl.Series) -> pl.Series:
        import polars as pl

        distinct, at, starts = times.unique().sort().to_list(), 0, []
        while at < len(distinct):
            starts.append(distinct[at])
            at = bisect_right(distinct, self.first(distinct[at]) - 1, at)
        return pl.Series(starts, dtype=pl.Int64).search_sorted(times, side="right")

    def _shift(self, boundary: int, steps: int) -> int:
        for _ in range(abs(steps)):
            boundary = self.first(boundary) if steps > 0 else self._neighbours(boundary - 1)[0]
        return boundary

    def _neighbours(self, time: int) -> tuple[int, int]:
        boundaries = self._around(time // _DAY)
        after = bisect_right(boundaries, time)
        return boundaries[after - 1], boundaries[after]

    def _boundaries_around(self, day: int) -> list[int]:
        reach = 2 * max(self.period, _DAY)
        low = (day * _DAY - reach) // self.period * self.period
        found = set()
        for shown in range(low, day * _DAY + 2 * reach, self.period):
            wall = (_FIRST_DAY + timedelta(seconds=shown // SECOND)).replace(tzinfo=self._zone)
            early, late = int(wall.timestamp()), int(wall.replace(fold=1).timestamp())
            found.add(early * SECOND)
            if late > early and self.period <= _HOUR:  # The hour that the clocks show twice.
                found.add(late * SECOND)
        return sorted(found)


def grid(period: int, duration: int, zone: ZoneInfo | None) -> Grid:
    # Every zone is a whole number of quarter hours from UTC.
    if zone is None or (_HOUR // 4) % period == 0:
        return Grid(period, duration)
    if (_DAY % period and period % _DAY) or period % SECOND or duration % period:
        raise PipelineError(
            "with timezone=, the period must divide a day or be whole days, and the duration must "
            "be a multiple of it"
        )
    return LocalGrid(period, duration, zone)
