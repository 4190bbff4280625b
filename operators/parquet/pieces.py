"""Some rows of a file as its own bytes, so that a worker can decode them without the file."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from sp.operators.files.positions import Stamp
from sp.operators.parquet.dataset import File
from sp.operators.parquet.decoding import decode, located
from sp.operators.parquet.excerpt import Part, sparse_file
from sp.operators.parquet.opening import explaining
from sp.pipeline import Schema
from sp.protocols import Batch


class Piece(NamedTuple):
    file: File
    schema: Schema
    wanted: frozenset[str] | None
    rows: range
    batch_size: int
    parts: list[Part]

    @contextmanager
    def open(
        self, path: str, stamp: Stamp, columns: Collection[int] = (), rows: range = range(0)
    ) -> Iterator[Any]:
        with explaining(path), sparse_file(self.parts) as file:
            yield file

    def batches(self) -> Iterator[Batch]:
        table = decode(self, self.file, self.schema, self.wanted, self.rows)
        for at in range(0, len(table), self.batch_size):
            rows = self.rows[at : at + self.batch_size]
            yield Batch(self.file.path, table.slice(at, len(rows)), None, located(rows))
