"""Holding the first rows of a bounded input until their null fields have shown their types."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import polars as pl

from sp import batches, tables
from sp.context import OWN, Metadata, StepContext
from sp.errors import DataError
from sp.operators import fields
from sp.operators.table.intake import as_known, is_blank, with_series
from sp.tables import columns

MOST_ROWS = 10_000
Batches = Iterator[tuple[Any, Metadata]]


class Lookahead:
    def __init__(self, ctx: StepContext) -> None:
        self._ctx, self._held = ctx, ctx.buffers("waiting for types")
        self._is_bounded = ctx.side_is_bounded(None)
        start = {"rows": 0, "held": 0, "untyped": set(), "types": pl.DataFrame()}
        self._notes: dict[str, Any] = ctx.notes.setdefault("lookahead", start)

    def ready(self, data: Any, md: Metadata) -> Batches:
        """The batches that need wait no longer, now that this one has come."""
        notes = self._notes
        if "window" in md:
            self._learn(fields.tidy(data))
        # Rows that event time has released would be late if they waited.
        elif self._is_bounded and notes["rows"] < MOST_ROWS and not self._ctx.partition(md).timed:
            rows = fields.tidy(data)
            self._learn(rows[: MOST_ROWS - notes["rows"]])
            notes["rows"] += len(rows)
            if notes["untyped"] and notes["rows"] < MOST_ROWS:
                self._held.put(OWN, notes["held"], (data, md), pickle=True)
                notes["held"] += 1
                self._ctx.counts.held += len(rows)
                return
        yield from self.released()
        yield data, md

    def released(self) -> Batches:
        count, self._notes["held"] = self._notes["held"], 0
        for number in range(count):
            data, md = self._held.get(OWN, number)
            self._held.delete(OWN, number)
            self._ctx.counts.held -= batches.count(data)
            yield data, md

    def typed(self, table: pl.DataFrame) -> pl.DataFrame:
        """The table, with the types that its columns of nulls are known to get."""
        types = self._notes["types"].schema
        found = [as_known(s, types[s.name]) for s in table if is_blank(s.dtype) and s.name in types]
        return with_series(table, found) if found else table

    def _learn(self, rows: Any) -> None:
        types, untyped = dict(self._notes["types"].schema), self._notes["untyped"]
        for name, dtype in _first_types(rows, set(types)):
            if is_blank(dtype):
                untyped.add(name)
            else:
                types[name] = dtype
                untyped.discard(name)
        if len(types) > self._notes["types"].width:
            self._notes["types"] = pl.DataFrame(schema=types)


def _first_types(rows: Any, typed: set[str]) -> Iterator[tuple[str, pl.DataType]]:
    """For each other field, the types of its values up to the first that is not blank."""
    if tables.is_polars(rows):
        yield from (pair for pair in rows.schema.items() if len(rows) and pair[0] not in typed)
        return
    null = pl.Null()
    for row in rows:
        own = batches.fields_of(row)
        for name, value in ({"value": row} if own is None else own).items():
            if name not in typed and isinstance(name, str):
                with suppress(DataError):  # Its row will fail, or the field is not used.
                    dtype = null if value is None else columns.column(name, [value]).dtype
                    yield name, dtype
                    if not is_blank(dtype):
                        typed.add(name)
