"""`to_parquet`."""

import copy
import io
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, Literal, cast

import polars as pl

from sp import tables
from sp.context import Metadata, WriterContext
from sp.errors import ConnectorError, DataError, Error, PipelineError
from sp.operators import fields
from sp.operators.boundedness import is_bounded
from sp.operators.files import overlap
from sp.operators.files.outlet import Outlet
from sp.operators.files.outputs import Mode, Output
from sp.operators.files.part_names import PartNames
from sp.operators.files.paths import Path
from sp.operators.files.rolling import Rolling
from sp.operators.files.target import Target
from sp.operators.files.writer import FileWriter
from sp.operators.options import check_choice
from sp.operators.parquet import staging
from sp.operators.parquet.outputs import OneFile, ParquetParts
from sp.operators.parquet.types import widened, with_fields
from sp.operators.table import pages
from sp.operators.table.intake import POLARS_ERRORS, as_data_error
from sp.operators.table.schemas import conformed
from sp.pipeline import Operator, Pipeline, Schema
from sp.protocols import Writer
from sp.scenarios import FIELD
from sp.secrecy import public_url
from sp.stores import Options
from sp.units import SECOND, Duration, Size

Compression = Literal["zstd", "snappy", "gzip", "lz4", "brotli", "uncompressed"]
_PART_SIZE, _PART_PERIOD = 256 << 20, 60 * SECOND
_FRAME_SIZE, _MOST_LOOSE = 4 << 20, 256


class ParquetWriter(FileWriter):
    kind = "to_parquet"
    in_lines = False
    compression: Compression
    _upstream: Pipeline | None = None

    def shape(self) -> Mapping[str, Any]:
        return {}  # With a checkpoint folder it always writes parts.

    def _can_grow(self) -> bool:
        return bool(self.rolling) or not self.subject.endswith((".parquet", ".parq", ".pq"))

    def placed_after(self, upstream: Pipeline) -> tuple[Pipeline | None, Operator]:
        placed = copy.copy(self)
        placed._upstream = upstream
        if not is_bounded(upstream):
            size, period = self.rolling or (None, None)
            placed.rolling = Rolling(size, period or (None if size else _PART_PERIOD))
        return FileWriter.placed_after(placed, upstream)

    def open(self, ctx: WriterContext) -> None:
        self._schema: Schema = {}
        #: The columns that have had a value, and so must keep their kind of type.
        self._filled: set[str] = set()
        self._loose: list[pl.DataFrame] = []
        self._loose_size, self._deadline, self._is_blank = 0, None, True
        self._refused: dict[str, DataError] = {}
        super().open(ctx)

    def _choose_output(self, target: Target) -> Output:
        ctx = self.ctx
        target.reach()
        is_folder = target.is_folder()
        if ctx.bounded and not (ctx.durable or self.rolling or is_folder or self._mode == "append"):
            if self._mode != "replace":
                overlap.claim_output(self, ctx.identity, target.place)
            os.makedirs(target.folder, exist_ok=True)
            return OneFile(target, self, self.compression)
        if target.is_file():
            raise ConnectorError(
                f"{target.name} is a file, and this run writes a folder of parts, since Parquet "
                "cannot be added to; remove the file, or move it into a folder of that name"
            )
        parts, size = target.inside("part.parquet"), self.rolling and self.rolling.size
        overlap.claim_output(self, ctx.identity, PartNames(parts, ctx.durable).shown(1))
        os.makedirs(parts.folder, exist_ok=True)
        self.rolling = Rolling(size or _PART_SIZE, None)
        output = ParquetParts(parts, self, self._mode, ctx, self.rolling.size)
        output.compression = self.compression
        return output

    def recover(self, token: Any) -> None:
        if token:
            self._schema, self._is_blank = token["columns"].schema, token["is blank"]
            self._filled = set(token["filled"])
        super().recover(token)
        if not token and isinstance(self._opened, ParquetParts):
            self._schema = widened({}, pl.DataFrame(schema=self._opened.take_over()), set())
            self._filled, self._is_blank = set(self._schema), not self._schema

    def write(self, data: Any, md: Metadata) -> None:
        if (deadline := md.get("roll_at")) != self._deadline:
            self._seal()
            self._deadline = deadline
        rows = fields.tidy(data)

        def fail(index: int, error: DataError) -> None:
            self.ctx.fail(error, data, md, index)

        if len(rows):
            list(fields.in_parts(lambda i, j: self._add(rows[i:j]), 0, len(rows), fail))
        elif tables.is_polars(rows):  # It still tells the columns.
            with suppress(DataError):
                self._add(rows)

    def _add(self, rows: Any) -> None:
        """Raises `DataError`, having changed nothing, if one file cannot hold them and the rest."""
        table = tables.to_table(rows)
        schema = widened(self._schema, table, self._filled)
        table = conformed(table, schema)
        if schema != self._schema or not schema:
            self._check_first_fields(rows, schema)
            self._seal()
            self._check(schema)
            self._schema = schema
        if len(table):
            if len(self._filled) < len(schema):
                self._filled.update(s.name for s in table if s.null_count() < len(s))
            self._loose.append(table)
            self._loose_size += pages.size_of(table)
        if self._loose_size >= _FRAME_SIZE or len(self._loose) >= _MOST_LOOSE:
            self._seal()

    def _check_first_fields(self, rows: Any, schema: Schema) -> None:
        """An `{}` must not pass only because a later row of its batch has fields there."""
        if fresh := with_fields(pl.Struct(schema)) - with_fields(pl.Struct(self._schema)):
            first = tables.to_table(rows[:1])
            if not fresh <= with_fields(pl.Struct(first.schema)):
                raise DataError("a struct has its first field after the first row")

    def _check(self, schema: Schema) -> None:
        """Find out now what would otherwise fail the whole file at its end."""
        if not schema:
            raise DataError("a Parquet file needs a column, and the record has no fields")
        try:
            pl.DataFrame(schema=schema).write_parquet(io.BytesIO())
        except POLARS_ERRORS as error:
            raise DataError(f"Parquet cannot hold a column: {as_data_error(error)}") from None
        changed = {n: schema[n] for n, t in self._schema.items() if t not in (pl.Null, schema[n])}
        if changed and str(changed) not in self._refused:
            try:
                for table in cast(OneFile | ParquetParts, self._opened).unfinished():
                    conformed(table, schema)
            except DataError as error:
                self._refused[str(changed)] = error
        if str(changed) in self._refused:
            raise DataError(str(self._refused[str(changed)]))

    def _seal(self) -> None:
        loose, self._loose, self._loose_size = self._loose, [], 0
        size = min(_FRAME_SIZE, (self.rolling and self.rolling.size) or _FRAME_SIZE)
        for table in pages.cut(pl.concat(loose, rechunk=True), size) if loose else ():
            self._stage(table)

    def _stage(self, table: pl.DataFrame) -> None:
        self._is_blank = False
        super().write(table, {"roll_at": self._deadline})

    def encode(self, data: Any, md: Metadata) -> bytes:
        return staging.frame(data)

    def record_ends(self, encoded: bytes) -> Iterable[int]:
        return [len(encoded)]

    def on_end(self) -> None:
        self._seal()
        if self._is_blank and self.ctx.bounded:
            self._schema = self._schema or self._expected()
            if self._schema or isinstance(self._opened, OneFile):
                self._stage(pl.DataFrame(schema=self._schema))
        super().on_end()

    def _expected(self) -> Schema:
        """With no row to show them, the columns that the pipeline would have given."""
        with suppress(Error):
            schema = (self._upstream and self._upstream.schema().output) or {}
            if self.ctx.scenario is not None:  # That is of all scenarios together.
                schema = {name: dtype for name, dtype in schema.items() if name != FIELD}
            self._check(schema)
            return widened({}, pl.DataFrame(schema=schema), set())
        return {}

    def prepare(self, checkpoint: int) -> Any:
        self._seal()
        if (token := super().prepare(checkpoint)) is None:
            return None
        columns, filled = pl.DataFrame(schema=self._schema), sorted(self._filled)
        return {**token, "columns": columns, "filled": filled, "is blank": self._is_blank}


def to_parquet(
    path: Path,
    *,
    compression: Compression = "zstd",
    mode: Mode = None,
    roll_size: Size | None = None,
    roll_every: Duration | None = None,
    storage_options: Options | None = None,
    connection: str | None = None,
    connect_timeout: Duration = "15s",
    name: str | None = None,
) -> Writer:
    """Write Parquet, with every column that any row has. A file appears whole or not at all.

    With a checkpoint folder, on a stream, or with `mode="append"` or a `roll_` option, `path` is a
    folder of numbered parts. A stream closes one each minute by default.

    >>> rows = sp.read.from_iterable([{"a": 1}, {"a": 1.5, "b": "007"}], batch_size=1)
    >>> run = sp.run(rows | sp.write.to_parquet("out.parquet"))
    >>> sp.read.from_parquet("out.parquet").fetch().rows()
    [(1.0, None), (1.5, '007')]
    """
    check_choice(compression, "compression", Compression)
    if (shown := public_url(str(path))).lower().endswith((".gz", ".zst")):
        raise PipelineError(f"{shown}: Parquet is compressed inside; use compression= instead")
    outlet = Outlet(path, storage_options, connection, connect_timeout)
    writer = ParquetWriter(outlet, mode, Rolling.of(roll_size, roll_every), name)
    if writer.destination is None:
        raise PipelineError(f"{path} is not a file or a folder")
    writer.compression = compression
    return writer
