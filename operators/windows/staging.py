"""Rows on their way into a window's aggregates, gathered so that Polars is called seldom.

A call into Polars costs as much as a thousand rows in it. Records wait until there are enough to
evaluate, which is while they are still in the processor's cache; the compact tables that this gives
wait for longer, until there are enough to group.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable, Mapping
from itertools import count
from typing import Any

import polars as pl

from sp import batches, tables
from sp.context import Metadata, StepContext
from sp.errors import DataError
from sp.operators import fields
from sp.operators.sql.aggregation import Aggregation
from sp.operators.time.intake import Rows
from sp.operators.time.times import Scaled
from sp.operators.windows.contents import Pin

_MOST_RECORDS, _MOST_RECORD_BYTES = 1 << 13, 16 << 20
_MOST_ROWS, _MOST_GROUPS, _MOST_TABLE_BYTES = 1 << 18, 1 << 15, 16 << 20


class Staging:
    def __init__(self, ctx: StepContext, aggregation: Aggregation) -> None:
        self._ctx, self._aggregation, self._paths = ctx, aggregation, aggregation.inputs.paths
        self.enough = _MOST_GROUPS
        self._forget_tables()
        self._forget_batches()

    def adapt(self, rows: int, groups: int) -> None:
        """Each group becomes Python objects, so gather many rows only while they make few."""
        self.enough = min(_MOST_ROWS, _MOST_GROUPS * max(1, rows // max(groups, 1) // 2))

    def _forget_tables(self) -> None:
        self._tables: list[pl.DataFrame] = []
        self._rows = self._bytes = 0
        self._key_numbers: defaultdict[Hashable, int] = defaultdict(count().__next__)
        self._pin_numbers: defaultdict[Pin | None, int] = defaultdict(count(1).__next__, {None: 0})

    def _forget_batches(self) -> None:
        #: For each field, the records' values, or a series for each table.
        self._fields: list[list[Any]] = [[] for _ in self._paths]
        self._dtypes: list[pl.DataType] | None = None
        self._unit = 1
        self._keys: list[int] = []
        self._times: list[int] = []
        self._pins: dict[int, Pin] = {}
        #: Where each batch starts, and the batch, in case a row of it turns out to be bad.
        self._starts: list[int] = []
        self._batches: list[tuple[Any, Metadata]] = []
        self._room = 0

    def add(self, rows: Rows, pins: Mapping[int, Pin]) -> bool:
        """Says whether it is time to `take`."""
        data, dtypes, times = rows.data, None, rows.times
        if type(data) is list or not tables.is_polars(data):
            found = [fields.values(data, path) for path in self._paths]
        else:
            found = [[fields.series(data, path)] for path in self._paths]
            dtypes = [series.dtype for (series,) in found]
        if dtypes != self._dtypes:
            self._evaluate()
        unit = times.unit if type(times) is Scaled else 1
        if not (start := len(self._keys)):
            self._dtypes, self._unit = dtypes, unit
            self._room = min(_MOST_RECORDS, _MOST_RECORD_BYTES // batches.record_size(data))
        elif self._unit not in (unit, 1):
            self._times, self._unit = list(Scaled(self._times, self._unit)), 1
        for field, more in zip(self._fields, found, strict=True):
            field += more
        self._keys += map(self._key_numbers.__getitem__, rows.keys)
        self._times += times.counts if type(times) is Scaled and unit == self._unit else times
        self._starts.append(start)
        self._batches.append((data, rows.md))
        if pins:
            self._pins.update((start + index, pin) for index, pin in pins.items())
        if len(self._keys) < self._room:
            return False
        self._evaluate()
        too_many = self._rows >= self.enough or len(self._key_numbers) >= _MOST_GROUPS
        return too_many or self._bytes >= _MOST_TABLE_BYTES

    def take(self) -> tuple[list[pl.DataFrame], list[Hashable], list[Pin | None]]:
        """Tables of the aggregates' arguments, and what their "key" and "pin" numbers stand for."""
        self._evaluate()
        runs: list[list[pl.DataFrame]] = []
        for table in self._tables:
            if not runs or runs[-1][0].dtypes != table.dtypes:
                runs.append([])
            runs[-1].append(table)
        found = [pl.concat(run, rechunk=True) for run in runs]
        keys, pins = list(self._key_numbers), list(self._pin_numbers)
        self._forget_tables()
        return found, keys, pins

    def _evaluate(self) -> None:
        if not self._keys:
            return
        if self._dtypes is not None:
            self._fields = [pl.concat(parts) for parts in self._fields]
        for table in fields.in_parts(self._table, 0, len(self._keys), self._reject):
            self._tables.append(table)
            self._rows += len(table)
            self._bytes += int(table.estimated_size())
        self._ctx.notes["rows"] = self._ctx.notes.get("rows", 0) + len(self._keys)
        self._forget_batches()

    def _table(self, start: int, stop: int) -> pl.DataFrame:
        def cut(values: Any) -> Any:
            return values if stop - start == len(values) else values[start:stop]

        dtypes, unit = self._dtypes, self._unit
        inputs = [
            self._aggregation.inputs.column(path, cut(field)) if dtypes is None else cut(field)
            for path, field in zip(self._paths, self._fields, strict=True)
        ]
        found = self._aggregation.evaluate(inputs, stop - start, self._ctx.notes)
        found.append(pl.Series("key", cut(self._keys), pl.Int64))
        found.append(pl.Series("time", cut(self._times), pl.Int64) * unit)
        if self._aggregation.is_ordered:
            first = self._ctx.notes.get("rows", 0)
            found.append(pl.Series("row", range(first + start, first + stop), pl.Int64))
        if len(self._pin_numbers) > 1 or self._pins:
            numbers = [self._pin_numbers[self._pins.get(row)] for row in range(start, stop)]
            found.append(pl.Series("pin", numbers, pl.Int64))
        return pl.DataFrame(found)

    def _reject(self, index: int, error: DataError) -> None:
        if index not in self._pins:  # Or it has been reported as late.
            at = bisect_right(self._starts, index) - 1
            self._ctx.counts.held -= 1
            self._ctx.reject(str(error), *self._batches[at], index - self._starts[at])
