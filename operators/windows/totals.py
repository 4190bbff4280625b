"""The contents of a window with `agg=`: partial aggregates, worked out for many batches at once."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import count
from typing import Any

import polars as pl

from sp import batches
from sp.clock import NEVER
from sp.context import Metadata, StepContext
from sp.errors import DataError
from sp.operators import fields
from sp.operators.functions.keys import checked
from sp.operators.partials import Partial
from sp.operators.sql.aggregation import Aggregation
from sp.operators.time.intake import Rows
from sp.operators.windows.contents import Group, Grouping, Pin
from sp.tables import columns

#: A call into Polars costs as much as a thousand rows in it, so rows wait for this many others.
_MOST_ROWS, _MOST_BYTES = 1 << 17, 32 << 20
_MOST_OUTPUT = 1 << 14
Bounds = Callable[[str, Sequence[int]], pl.Series]


class Totals:
    sink: Callable[[list[Group]], None]

    def __init__(
        self,
        ctx: StepContext,
        aggregation: Aggregation,
        names: Sequence[str],
        key_names: Sequence[str],
        grouping: Grouping,
        bounds: Bounds,
        marks_final: bool,
    ) -> None:
        self._ctx, self._aggregation, self._names = ctx, aggregation, names
        self._key_names, self._grouping, self._bounds = key_names, grouping, bounds
        self._marks_final, self.merge = marks_final, aggregation.merge
        self._paths = aggregation.inputs.paths
        self._output: list[tuple[Any, int, int, Any, bool]] = []
        self._usable_keys: set[Any] = set()
        self._clear()

    def _clear(self) -> None:
        #: For each field, the records' values, or a series for each table.
        self._fields: list[list[Any]] = [[] for _ in self._paths]
        self._dtypes: list[pl.DataType] | None = None
        self._numbers: defaultdict[Hashable, int] = defaultdict(count().__next__)
        self._keys: list[int] = []
        self._times: list[int] = []
        self._pins: dict[int, Pin] = {}
        #: Where each batch starts, and the batch, in case a row of it turns out to be bad.
        self._starts: list[int] = []
        self._batches: list[tuple[Any, Metadata]] = []
        self._room = 0
        self.earliest = NEVER

    def check_key(self, key: Any) -> Any:
        """Refuse a key that no column holds now, and not when its window is lost for it."""
        key = checked(key)
        kind = tuple(map(type, key)) if type(key) is tuple else type(key)
        if kind not in self._usable_keys:
            key_columns(self._key_names, [key])
            self._usable_keys.add(kind)
        return key

    def add(self, rows: Rows, pins: Mapping[int, Pin]) -> None:
        data, dtypes = rows.data, None
        if type(data) is not list and isinstance(data, pl.DataFrame):
            found: list[Any] = [[fields.series(data, path)] for path in self._paths]
            dtypes = [series.dtype for (series,) in found]
        else:
            found = [fields.values(data, path) for path in self._paths]
        if self._keys and dtypes != self._dtypes:
            self.settle()
        start = len(self._keys)
        if not start:
            self._dtypes, self._room = (
                dtypes,
                min(_MOST_ROWS, _MOST_BYTES // batches.record_size(data)),
            )
        for field, more in zip(self._fields, found, strict=True):
            field += more
        self._keys += map(self._numbers.__getitem__, rows.keys)
        self._times += rows.times
        self._starts.append(start)
        self._batches.append((data, rows.md))
        if pins:
            self._pins.update((start + index, pin) for index, pin in pins.items())
        self.earliest = min(self.earliest, rows.earliest)
        if len(self._keys) >= self._room:
            self.settle()

    def settle(self) -> None:
        if not self._keys:
            return
        if self._dtypes is not None:
            self._fields = [pl.concat(parts) for parts in self._fields]
        parts = list(fields.in_parts(self._groups, 0, len(self._keys), self._reject))
        self._ctx.notes["rows"] = self._ctx.notes.get("rows", 0) + len(self._keys)
        self._clear()
        for groups in parts:
            self.sink(groups)

    def _reject(self, index: int, error: DataError) -> None:
        if index not in self._pins:  # Or it has been reported as late.
            at = bisect_right(self._starts, index) - 1
            self._ctx.counts.held -= 1
            self._ctx.reject(str(error), *self._batches[at], index - self._starts[at])

    def _groups(self, start: int, stop: int) -> list[Group]:
        def cut(values: Any) -> Any:
            return values if stop - start == len(values) else values[start:stop]

        inputs = [
            columns.column(fields.dotted(path), cut(field)) if self._dtypes is None else cut(field)
            for path, field in zip(self._paths, self._fields, strict=True)
        ]
        first_row = self._ctx.notes.get("rows", 0) + start
        table = pl.DataFrame(
            [
                *self._aggregation.evaluate(inputs, stop - start),
                pl.Series("key", cut(self._keys), pl.UInt32),
                pl.Series("time", cut(self._times), pl.Int64),
                pl.int_range(first_row, first_row + stop - start, eager=True).alias("row"),
            ]
        )
        pins = list(dict.fromkeys([None, *self._pins.values()]))
        table, by = self._labelled(table, start, pins)
        extremes = [pl.col("time").min().alias("least"), pl.col("time").max().alias("greatest")]
        grouped, partials = self._aggregation.partials(table, by, extremes)
        keys = map(list(self._numbers).__getitem__, grouped["key"].to_list())
        pinned = [pins[at] for at in grouped["pin"]] if self._pins else [None] * len(partials)
        if self._pins:
            partials = [
                (small, bags) if pin is None or pin.held else ((0, *small[1:]), bags)
                for pin, (small, bags) in zip(pinned, partials, strict=True)
            ]
        times = grouped["least"].to_list(), grouped["greatest"].to_list()
        return list(zip(keys, *times, pinned, partials, strict=True))

    def _labelled(
        self, table: pl.DataFrame, start: int, pins: list[Any]
    ) -> tuple[pl.DataFrame, list[str]]:
        """The table with columns that are equal for the rows of a group, and their names."""
        if isinstance(self._grouping, int):
            table = table.sort("key", "time", maintain_order=True)
            labels = [(table["time"].diff() >= self._grouping).fill_null(False).cum_sum()]
        else:
            labels = self._grouping.slices(table["time"])
        labels = [label.alias(f"slice {index}") for index, label in enumerate(labels)]
        if self._pins:
            numbers = {pin: number for number, pin in enumerate(pins)}
            rows = range(start, start + len(table))
            labels.append(pl.Series("pin", [numbers[self._pins.get(row)] for row in rows]))
        return table.hstack(labels), ["key", *(label.name for label in labels)]

    def emit(self, key: Any, start: int, end: int, partial: Partial | None, final: bool) -> None:
        finished = self._aggregation.finish(partial or self._aggregation.empty())
        self._output.append((key, start, end, finished, final))
        if len(self._output) >= _MOST_OUTPUT:
            self.send()

    def send(self) -> None:
        output, self._output = self._output, []
        md = {"partition": self._ctx.name, "offset": None}

        def reject(index: int, error: DataError) -> None:
            key, start, _, finished, _ = output[index]
            window = {"key": key, "window_start": self._bounds("", [start])[0], "partial": finished}
            self._ctx.reject(str(error), [window], md, 0)

        if output:
            for table in fields.in_parts(
                lambda i, j: self._table(output[i:j]), 0, len(output), reject
            ):
                self._ctx.emit(table, dict(md))

    def _table(self, output: list[Any]) -> pl.DataFrame:
        keys, starts, ends, finished, final = zip(*output, strict=True)
        bounds = [self._bounds("window_start", starts), self._bounds("window_end", ends)]
        results = self._aggregation.results(finished, bounds)
        named = [series.alias(name) for name, series in zip(self._names, results, strict=True)]
        flag = [pl.Series("final", final)] if self._marks_final else []
        return pl.DataFrame([*key_columns(self._key_names, keys), *bounds, *named, *flag])

    def release(self, partial: Partial) -> None:
        self._ctx.counts.held -= partial[0][0]


def key_columns(names: Sequence[str], keys: Sequence[Any]) -> list[pl.Series]:
    """A function's keys that are tuples become the columns key_0, key_1 and so on."""
    if names == ["key"] and all(
        type(key) is tuple and len(key) == len(keys[0]) > 0 for key in keys
    ):
        names = [f"key_{index}" for index in range(len(keys[0]))]
    elif len(names) == 1 and type(keys[0]) is not tuple:
        return [columns.column(names[0], keys)]
    elif names and not all(type(key) is tuple and len(key) == len(names) for key in keys):
        raise DataError(f"the key {keys[0]!r} does not fit the columns {names}")
    return [columns.column(name, [key[at] for key in keys]) for at, name in enumerate(names)]
