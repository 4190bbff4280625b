"""How a file's bytes are spread over its rows, which keeps long rows from filling memory."""

import io
from bisect import bisect_right
from collections.abc import Iterable
from itertools import accumulate

from sp.operators.parquet.footer import BYTE_SIZE, NUM_ROWS, ROW_GROUPS, read_footer


class Sizes:
    """Of runs of rows, each given as its rows and its bytes."""

    def __init__(self, runs: Iterable[tuple[int, int]]) -> None:
        runs = [(rows, max(1, size)) for rows, size in runs if rows > 0]
        self.starts = [0, *accumulate(rows for rows, _ in runs)]
        self._bytes = [0, *accumulate(size for _, size in runs)]
        #: The share of all bytes that the largest run has.
        self.largest = max((size / self._bytes[-1] for _, size in runs), default=0.0)

    def rows_within(self, start: int, size: int, most: int) -> int:
        """How many rows from `start` on take `size` bytes, from 1 up to `most`."""
        end = _converted(start, self.starts, self._bytes) + size
        if end >= self._bytes[-1]:
            return most
        return max(1, min(most, _converted(end, self._bytes, self.starts) - start))

    def to_last_edge(self, rows: range) -> range:
        """Without the beginning of another run, unless they are all in one."""
        edge = self.starts[bisect_right(self.starts, rows.stop) - 1]
        return range(rows.start, edge) or rows


def _converted(place: int, edges: list[int], others: list[int]) -> int:
    if (at := bisect_right(edges, place) - 1) == len(edges) - 1:
        return others[-1]
    share = (place - edges[at]) * (others[at + 1] - others[at])
    return others[at] + share // (edges[at + 1] - edges[at])


def of_row_groups(file: io.BufferedIOBase) -> Sizes:
    """Before compression."""
    groups = read_footer(file, 3)[ROW_GROUPS]
    return Sizes((group[NUM_ROWS], group[BYTE_SIZE]) for group in groups)
