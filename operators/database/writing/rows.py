"""Any batch as tables of plain columns, and how those wait in the side file."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple
from uuid import UUID

import msgspec
import polars as pl

from sp import batches, tables
from sp.batches import kinds_of
from sp.context import Pending
from sp.errors import DataError
from sp.operators import frames
from sp.operators.database.writing.fitting import as_json, json_text
from sp.operators.table import pages
from sp.tables import columns

_FRAME_BYTES, _MOST_LOOSE = 2 << 20, 256


class Rows(NamedTuple):
    table: pl.DataFrame
    #: The columns that were lists or dicts, and are now JSON text.
    nested: list[str]


def runs(records: Sequence[Any], telling: Collection[str] | None) -> Iterator[tuple[int, int]]:
    """Where the stretches begin and end whose records have the same of the `telling` fields.

    A field that is missing is not null, if its column has a default or a row is being updated.
    `None` is every field, and names are in lower case.
    """

    def present(record: Any) -> Any:
        names = tuple(batches.fields_of(record) or ())
        if names not in known:
            known[names] = {n for n in names if telling is None or str(n).lower() in telling}
        return known[names]

    known: dict[tuple[Any, ...], set[Any]] = {}
    start = 0
    for _, run in groupby(records, present):
        yield start, (start := start + sum(1 for _ in run))


def plain_rows(data: Any) -> Rows:
    """From a table or a sequence of records. Raises `DataError`."""
    nested: list[str] = []
    table = data if tables.is_polars(data) else _from_records(data, nested)
    if not table.width and len(table):
        raise DataError("the record has no fields")
    inside = [as_json(series) for series in table if series.dtype.is_nested()]
    if pl.Object in table.dtypes:
        raise DataError("a column holds Python objects; make them numbers or text")
    return Rows(table.with_columns(inside), nested + [series.name for series in inside])


def _from_records(records: Sequence[Any], nested: list[str]) -> pl.DataFrame:
    """Dicts become JSON before they meet in a column, which would give each all the keys."""
    fields = [batches.fields_of(record) for record in records]
    rows = [{"value": r} if f is None else f for r, f in zip(records, fields, strict=True)]
    found = []
    for name in dict.fromkeys(name for row in rows for name in row):
        if not isinstance(name, str):
            raise DataError(f"the field {name!r} cannot be a column: its name is not text")
        values = [row.get(name) for row in rows]
        kinds = kinds_of(values)
        if any(issubclass(kind, Mapping | list | tuple) for kind in kinds):
            nested.append(name)
            values = [each if isinstance(each, str) else json_text(each) for each in values]
        elif UUID in kinds:
            values = [str(each) if isinstance(each, UUID) else each for each in values]
        found.append(columns.column(name, values))
    return pl.DataFrame(found or None, height=len(rows))


class Waiting:
    """The rows of the next transaction, in frames that each have one set of columns."""

    def __init__(self, pending: Pending) -> None:
        self._pending = pending
        self._loose: list[Rows] = []
        self._size = 0

    def add(self, rows: Rows) -> None:
        if self._loose and self._loose[0].table.schema != rows.table.schema:
            self.seal()
        self._loose.append(rows)
        self._size += pages.size_of(rows.table)
        if self._size >= _FRAME_BYTES or len(self._loose) >= _MOST_LOOSE:
            self.seal()

    def seal(self) -> None:
        loose, self._loose, self._size = self._loose, [], 0
        if not loose:
            return
        table = pl.concat([rows.table for rows in loose])
        heading = msgspec.json.encode(sorted({name for rows in loose for name in rows.nested}))
        for part in pages.cut(table, _FRAME_BYTES) if len(table) else [table]:
            # The oldest form of text has only a slice's own bytes.
            body = part.rechunk().write_ipc_stream(None, compat_level=pl.CompatLevel.oldest())
            self._pending.append(frames.frame(heading + b"\n" + body.getvalue()))

    def __iter__(self) -> Iterator[Rows]:
        pending = self._pending
        for frame in frames.read_frames(pending.path, pending.size) if pending.size else ():
            heading, _, body = frame.partition(b"\n")
            yield Rows(pl.read_ipc_stream(body), msgspec.json.decode(heading))
