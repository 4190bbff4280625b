"""Rows on their way into a window's aggregates, gathered so that Polars is called seldom.

A call into Polars costs as much as a thousand rows in it, and records cost most once they have left
the processor's cache. So they become columns early, and those wait until there are enough to group.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from itertools import count
from operator import itemgetter
from typing import Any

import polars as pl

from sp import tables
from sp.context import StepContext
from sp.errors import DataError
from sp.operators import fields
from sp.operators.sql.aggregation import Aggregation
from sp.operators.time.intake import Rows
from sp.operators.time.times import WORTH_A_COLUMN, Scaled
from sp.operators.windows.contents import Pin
from sp.operators.windows.gathering import Columns, Gathered, Types
from sp.tables.widening import Widening

_MOST_ROWS, _MOST_GROUPS, _MOST_TABLE_BYTES = 1 << 18, 1 << 15, 16 << 20


class Staging:
    """The rows are, from the first that came: `_tables`, `_safe` and `_gathered`."""

    def __init__(
        self, ctx: StepContext, aggregation: Aggregation, field_types: Mapping[str, type]
    ) -> None:
        self._ctx, self._aggregation, self._program = ctx, aggregation, aggregation.inputs
        self._kinds = [field_types.get(fields.dotted(path)) for path in self._program.paths]
        self._widening, self.enough = Widening.of_step(ctx, "arguments"), _MOST_GROUPS
        #: Types of the fields with which no row can be rejected, so that its batch need not stay.
        self._safe_types: set[Types] = set()
        self._safe: list[Columns] = []
        self._safe_form: tuple[int, Types] | None = None
        self._gathered: Gathered | None = None
        self._forget_tables()

    def adapt(self, rows: int, groups: int) -> None:
        """Each group becomes Python objects, so gather many rows only while they make few."""
        self.enough = min(_MOST_ROWS, _MOST_GROUPS * max(1, rows // max(groups, 1) // 2))

    def _forget_tables(self) -> None:
        self._tables: list[pl.DataFrame] = []
        self._rows = self._bytes = 0
        self._key_numbers: defaultdict[Hashable, int] = defaultdict(count().__next__)
        self._pin_numbers: defaultdict[Pin | None, int] = defaultdict(count(1).__next__, {None: 0})

    def add(self, rows: Rows, pins: Mapping[int, Pin]) -> bool:
        """Says whether it is time to `take`."""
        data, paths, size = rows.data, self._program.paths, len(rows.keys)
        is_table = type(data) is not list and tables.is_polars(data)
        found: list[Any] = [(fields.series if is_table else fields.values)(data, p) for p in paths]
        types = tuple(series.dtype for series in found) if is_table else None
        keys = itemgetter(*rows.keys)(self._key_numbers)
        may_be_safe = size >= WORTH_A_COLUMN and self._safe_types and not (pins or self._gathered)
        if not (may_be_safe and self._add_if_safe(rows, keys, found, is_table)):
            if self._gathered and self._gathered.types != types:
                self._evaluate()
            self._gathered = self._gathered or Gathered(self._program, rows, types)
            if not self._gathered.add(rows, keys if size > 1 else [keys], found, pins):
                return False
            self._evaluate()
        too_many = self._rows >= self.enough or len(self._key_numbers) >= _MOST_GROUPS
        return too_many or self._bytes >= _MOST_TABLE_BYTES

    def _add_if_safe(
        self, rows: Rows, keys: Sequence[int], found: list[Any], is_table: bool
    ) -> bool:
        try:
            inputs = (
                found if is_table else self._program.columns(found, self._widening, self._kinds)
            )
        except DataError:
            return False
        times = rows.times if type(rows.times) is Scaled else Scaled(rows.times, 1)
        columns = Columns(pl.Series(keys, dtype=pl.Int64), times.column(), times.unit, inputs)
        form = times.unit, columns.types
        if form != self._safe_form and (self._safe or form[1] not in self._safe_types):
            return False
        self._safe.append(columns)
        self._safe_form = form
        self._rows += len(keys)
        self._bytes += sum(int(series.estimated_size()) for series in inputs)
        return True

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
        (safe, self._safe), (gathered, self._gathered) = (self._safe, []), (self._gathered, None)
        if safe:
            self._tables.append(self._table(Columns.joined(safe), 0, {}))
            self._count(len(self._tables[-1]))
        if gathered:
            self._evaluate_gathered(gathered)
            self._count(len(gathered.keys))

    def _count(self, rows: int) -> None:
        self._ctx.notes["rows"] = self._ctx.notes.get("rows", 0) + rows

    def _evaluate_gathered(self, gathered: Gathered) -> None:
        def attempt(start: int, stop: int) -> pl.DataFrame:
            columns = gathered.columns(start, stop, self._widening)
            table = self._table(columns, start, gathered.pins)
            if self._program.cannot_fail(types := columns.types):
                self._safe_types.add(types)
            return table

        def reject(index: int, error: DataError) -> None:
            if index not in gathered.pins:  # Or it has been reported as late.
                self._ctx.counts.held -= 1
                self._ctx.reject(str(error), *gathered.origin(index))

        for table in fields.in_parts(attempt, 0, len(gathered.keys), reject):
            self._tables.append(table)
            self._rows += len(table)
            self._bytes += int(table.estimated_size())

    def _table(self, columns: Columns, start: int, pins: Mapping[int, Pin]) -> pl.DataFrame:
        """`start` is the first row's place among those that are evaluated together."""
        places, notes = range(start, start + len(columns.keys)), self._ctx.notes
        found = self._aggregation.evaluate(columns.inputs, len(places), notes)
        found += [columns.keys.alias("key"), columns.times.alias("time") * columns.unit]
        if self._aggregation.is_ordered:
            first = notes.get("rows", 0)
            found.append(pl.Series("row", range(first + start, first + places.stop), pl.Int64))
        if len(self._pin_numbers) > 1 or pins:
            numbers = [self._pin_numbers[pins.get(row)] for row in places]
            found.append(pl.Series("pin", numbers, pl.Int64))
        return pl.DataFrame(found)
