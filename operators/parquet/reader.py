"""`from_parquet`."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import closing
from typing import Any

from sp.context import ReaderContext
from sp.operators.files import overlap
from sp.operators.files.following.archive import Archive
from sp.operators.files.inputs import Inputs
from sp.operators.files.paths import Paths
from sp.operators.formats.columns import declared_types
from sp.operators.options import check_batch_size
from sp.operators.parquet.dataset import Dataset, File, Options, Survey
from sp.operators.parquet.decoding import located
from sp.operators.parquet.finding import reach
from sp.operators.parquet.opening import Opener
from sp.operators.parquet.pieces import Piece
from sp.operators.parquet.positions import Position, locate
from sp.operators.parquet.rows import AT_ONCE, CELLS, Rows
from sp.pipeline import Schema
from sp.protocols import Batch, Changes, Declared, Reader
from sp.stores import Options as StorageOptions
from sp.units import Duration


class ParquetReader(Reader):
    kind = "from_parquet"
    can_reread = knows_files = True
    _dataset: Dataset
    _is_surveyed = False
    #: Of the file that is being read.
    _rows: Rows | None = None

    def __init__(
        self, inputs: Inputs, options: Options, batch_size: int | None, name: str | None
    ) -> None:
        super().__init__(name=name)
        self._survey, self._batch_size = Survey(options), batch_size
        self._inputs, self.subject = inputs, inputs.subject

    def changes(self) -> Changes:
        return self._inputs.changes()

    def _visit(self) -> closing[Opener]:
        return closing(Opener(self._inputs.volume(resumed=True)))

    def glance(self) -> Schema:
        with self._visit() as opener:
            return dict(self._survey.dataset(opener).schema)

    def output_schema(self, inputs: Sequence[Schema | None], output: str | None) -> Schema | None:
        return self.glance()

    def declared(self) -> Declared:
        with self._visit() as opener:
            dataset = self._survey.dataset(opener)
            skipped = (f.rows for f in dataset.files if dataset.skips(opener, f, self.demand))
            return Declared(dataset.rows, True, sum(skipped))

    def is_cheap(self, rows: int | None) -> bool:
        with self._visit() as opener:
            dataset = self._survey.dataset(opener)
        return min(rows or dataset.rows, dataset.rows) * len(dataset.schema) <= AT_ONCE * CELLS

    def open(self, ctx: ReaderContext) -> None:
        super().open(ctx)
        volume = self._inputs.volume(bool(ctx.positions))
        self._opener = Opener(volume)
        if not volume.is_remote:  # Only later calls may meet an outage.
            self._find()
        overlap.claim_input(self, ctx.identity, reach(volume))

    def _find(self) -> None:
        ctx, volume = self.ctx, self._opener.volume
        self._dataset = dataset = self._survey.dataset(self._opener, bool(ctx.positions))
        archive = Archive(ctx.positions)
        files = [file for file in dataset.files if file.stamp.inode not in archive]
        self._positions = locate(volume, files, archive.others, ctx.durable, ctx.log)
        self._unread = deque(files)
        self._done = dataset.rows - sum(f.rows - self._positions[f.path]["rows"] for f in files)
        self._is_surveyed = True

    def partitions(self) -> Iterable[str]:
        if not self._is_surveyed:
            self._find()
        return list(self._positions)

    def assign(self, partition: str, position: Any) -> Position:
        return self._positions[partition]

    def version(self, partition: str) -> Hashable:
        position = self._positions[partition]
        return position["checksum"], position["stamp"][1]

    def read(self) -> Batch | None:
        if not self._unread:
            return None
        file = self._unread[0]
        start = self._positions[file.path]["rows"]
        if start == file.rows > 0:
            return self._batch(file, None, start, start)
        if self._rows is None:
            if self._dataset.skips(self._opener, file, self.demand):
                self.ctx.counts.filtered += file.rows - start
                return self._batch(file, None, start, file.rows)
            self._rows = Rows(self._opener, file, self._dataset.schema, self._batch_size)
        if self.packs and (piece := self._rows.cut(start, self.demand)):
            return self._batch(file, piece, start, piece.rows.stop)._replace(is_packed=True)
        table = self._rows.take(start, self.demand)
        return self._batch(file, table, start, start + len(table))

    def _batch(self, file: File, data: Any, start: int, stop: int) -> Batch:
        position = self._positions[file.path] = {**self._positions[file.path], "rows": stop}
        self._done += stop - start
        if last := stop == file.rows:
            self._unread.popleft()
            self._rows = None
        return Batch(file.path, data, position, located(range(start, stop)), last)

    def unpacker(self) -> Callable[[Piece], Iterable[Batch]]:
        return Piece.batches

    def progress(self) -> float | None:
        if not self._is_surveyed:
            return None
        return self._done / self._dataset.rows if self._dataset.rows else 1.0

    def close(self) -> None:
        overlap.release(self)
        self._opener.close()
        self._rows = None


def from_parquet(
    path: Paths,
    *,
    folder_types: Mapping[str, Any] | None = None,
    microseconds: bool = False,
    follow: bool = False,
    batch_size: int | None = None,
    storage_options: StorageOptions | None = None,
    connection: str | None = None,
    connect_timeout: Duration = "15s",
    list_every: Duration = "5s",
    name: str | None = None,
) -> Reader:
    """Read a Parquet file, a folder, a glob or a list of them, as tables with the same columns.

    A folder named `key=value` gives the column `key`, typed from all its values or by
    `folder_types`. A SQL filter that follows skips folders, and only needed columns are read.
    `microseconds=True` cuts finer times to those, which reach beyond the year 2262. With
    `follow=True` the input never ends: each new file is read once it is whole. URLs are as for
    `from_file`.

    >>> import polars as pl
    >>> pl.DataFrame({"n": [1, 2]}).write_parquet("sales/year=2030/a.parquet", mkdir=True)
    >>> (sp.read.from_parquet("sales") | sp.filter("year = 2030")).fetch().rows()
    [(1, 2030), (2, 2030)]
    """
    check_batch_size(batch_size)
    inputs = Inputs(path, storage_options, connection, connect_timeout, list_every)
    options = Options(declared_types(folder_types or {}), microseconds)
    if follow:
        from sp.operators.parquet.follower import ParquetFollower

        return ParquetFollower(inputs, options, batch_size, name)
    return ParquetReader(inputs, options, batch_size, name)
