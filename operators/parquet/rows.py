"""One file's rows, a batch at a time."""

import polars as pl

from sp.operators.parquet.dataset import File
from sp.operators.parquet.decoding import decode, needed
from sp.operators.parquet.opening import Opener
from sp.operators.parquet.pieces import Piece
from sp.pipeline import Schema
from sp.protocols import Demand

#: A batch has at most so many rows, cells, and bytes before compression.
_ROWS, CELLS, _BYTES = 1 << 16, 1 << 20, 4 << 20
#: So many default batches are decoded together, since each call into Polars parses the footer.
AT_ONCE = 4
#: Each call also loads a whole row group, so for every so many bytes of one, as many again are.
_GROUP = 32 << 20
#: A worker is sent whole row groups, and so decodes a batch for every so many bytes of them.
_SENT_FOR_A_BATCH, _MOST_SENT = 8 << 20, 64 << 20


class Rows:
    def __init__(self, opener: Opener, file: File, schema: Schema, batch_size: int | None) -> None:
        self._opener, self._file, self._schema, self._batch_size = opener, file, schema, batch_size
        self._sizes, self._page = file.sizes(opener), pl.DataFrame()

    def take(self, start: int, demand: Demand) -> pl.DataFrame:
        """`start` is where the last batch ended."""
        size = self._batch_size or self._rows_from(start, 1)
        if not len(self._page):
            at_once = AT_ONCE * max(1, int(self._sizes.largest * self._file.stamp.size) // _GROUP)
            rows = size * max(1, self._rows_from(start, at_once) // size)
            page = self._range(start, demand.at_most(rows))
            self._page = decode(self._opener, self._file, self._schema, demand.columns, page)
        table, self._page = self._page.head(size), self._page.slice(size)
        return table

    def cut(self, start: int, demand: Demand) -> Piece | None:
        """In place of `take`, unless it is less work to send a worker the decoded rows."""
        file, opener, size = self._file, self._opener, self._rows_from(start, 1)
        names = needed(file, self._schema, demand.columns)
        columns = [at for at, name in enumerate(file.stored) if name in names]
        if self._batch_size or len(self._page) or start == file.rows:
            return None
        sent = opener.bytes_for(file.path, file.stamp, columns, range(start, start + 1))
        if sent > _MOST_SENT:
            return None
        rows = self._range(start, demand.at_most(size * (1 + sent // _SENT_FOR_A_BATCH)))
        rows = self._sizes.to_last_edge(rows)
        parts = opener.parts(file.path, file.stamp, columns, rows)
        return Piece(file, self._schema, demand.columns, rows, size, parts)

    def _range(self, start: int, rows: int) -> range:
        return range(start, min(start + rows, self._file.rows))

    def _rows_from(self, start: int, batches: int) -> int:
        """Whichever columns are read, so that leaving some out moves no batch's edge."""
        most = max(1, min(_ROWS, CELLS // max(1, len(self._schema))))
        return self._sizes.rows_within(start, batches * _BYTES, batches * most)
