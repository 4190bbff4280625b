"""Where in a file the columns of each row group are."""

import io
from collections.abc import Collection, Iterator
from itertools import accumulate, pairwise
from typing import Any

from sp.operators.parquet.footer import (
    COLUMNS,
    NUM_ROWS,
    ROW_GROUPS,
    SCHEMA,
    footer_start,
    read_footer,
)

#: The numbers of fields in SchemaElement, ColumnChunk and ColumnMetaData.
_CHILDREN, _META, _STORED_SIZE, _DATA_PAGE, _DICTIONARY_PAGE = 5, 3, 7, 9, 11

Span = tuple[int, int]


class Layout:
    def __init__(self, file: io.BufferedIOBase) -> None:
        self._end, self._groups = footer_start(file), _row_groups(read_footer(file, 6))

    def spans(self, columns: Collection[int], rows: range) -> Iterator[Span]:
        first = 0
        for count, chunks in self._groups:
            if first < rows.stop and rows.start < first + count:
                spans = (span for column in columns for span in chunks[column])
                yield from ((max(0, start), min(end, self._end)) for start, end in spans)
            first += count


def _row_groups(footer: Any) -> list[tuple[int, list[list[Span]]]]:
    """The rows of each, and where each of its columns is. A nested column is in several places."""
    root, *elements = footer[SCHEMA]
    rest = iter(elements)
    edges = [0, *accumulate(_leaves(rest) for _ in range(root[_CHILDREN]))]
    groups = []
    for group in footer[ROW_GROUPS]:
        spans = [_span(chunk[_META]) for chunk in group[COLUMNS]]
        groups.append((group[NUM_ROWS], [spans[a:b] for a, b in pairwise(edges)]))
    return groups


def _leaves(elements: Iterator[Any]) -> int:
    children = next(elements).get(_CHILDREN)
    return sum([_leaves(elements) for _ in range(children)]) if children else 1


def _span(chunk: Any) -> Span:
    start = min(chunk[_DATA_PAGE], chunk.get(_DICTIONARY_PAGE) or chunk[_DATA_PAGE])
    return start, start + chunk[_STORED_SIZE]
