"""Copies of a few rows that pass along an edge, as text."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from time import perf_counter, time
from typing import Any, NamedTuple

from sp import batches, previews
from sp.context import Emit, Metadata
from sp.engine.stopwatch import LINGER

KEPT_ROWS = 50
#: Until a row has shown how wide they are.
_USUAL_WIDTH = 20


class Row(NamedTuple):
    #: When it passed, in seconds since the epoch.
    time: float
    cells: list[previews.Cell]


class Tap:
    """Takes the last rows of each batch until it has had its fill, and then takes itself off."""

    def __init__(self, on_stop: Callable[[], None]) -> None:
        self._on_stop = on_stop
        self.rows: deque[Row] = deque(maxlen=KEPT_ROWS)
        self.is_on = False
        self.opened_at = self._until = 0.0
        self._room = 0

    def open(self, cells: int) -> None:
        width = len(self.rows[-1].cells) if self.rows else _USUAL_WIDTH
        self._room = min(max(cells // (width or 1), 1), KEPT_ROWS)
        self.opened_at, self.is_on = perf_counter(), True
        self.prolong()

    def prolong(self) -> None:
        self._until = perf_counter() + LINGER

    def before(self, receive: Emit) -> Emit:
        def tapped(data: Any, md: Metadata) -> None:
            self._room -= self._take(data) if perf_counter() < self._until else self._room
            if self._room <= 0:
                self.is_on = False
                self._on_stop()
            receive(data, md)

        return tapped

    def _take(self, data: Any) -> int:
        count, now = batches.count(data), time()
        with suppress(Exception):  # Rows that cannot be shown are still good input.
            rows = previews.rows_of(data, max(count - self._room, 0), count)
            self.rows.extend(Row(now, cells) for cells in rows)
        return count or 1
