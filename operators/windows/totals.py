"""The contents of a window with `agg=`: partial aggregates, worked out for many batches at once."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from sp.clock import NEVER
from sp.context import StepContext
from sp.errors import DataError
from sp.operators import fields
from sp.operators.functions.keys import checked
from sp.operators.partials import Partial
from sp.operators.sql.aggregation import Aggregation
from sp.operators.sql.program import FEW
from sp.operators.time.intake import Rows
from sp.operators.windows.contents import Group, Grouping, Pin
from sp.operators.windows.staging import Staging
from sp.tables import columns
from sp.tables.widening import Widening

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
        field_types: Mapping[str, type],
    ) -> None:
        self._ctx, self._aggregation, self._names = ctx, aggregation, names
        self._key_names, self._grouping, self._bounds = key_names, grouping, bounds
        self._marks_final, self.merge, self.bags = marks_final, aggregation.merge, aggregation.bags
        self.fill = aggregation.fill
        self._staging, self.earliest = Staging(ctx, aggregation, field_types), NEVER
        self._output: list[tuple[Any, int, int, Any, bool]] = []
        self._usable_keys: set[Any] = set()
        self._widening = Widening.of_step(ctx, "results")

    def check_key(self, key: Any) -> Any:
        """Refuse a key that no column holds now, and not when its window is lost for it."""
        key = checked(key)
        kind = tuple(map(type, key)) if type(key) is tuple else type(key)
        if kind not in self._usable_keys:
            key_columns(self._key_names, [key])
            self._usable_keys.add(kind)
        return key

    def add(self, rows: Rows, pins: Mapping[int, Pin]) -> None:
        if rows.earliest < self.earliest:
            self.earliest = rows.earliest
        if self._staging.add(rows, pins):
            self.settle()

    def settle(self) -> None:
        if self.earliest == NEVER:
            return
        (found, keys, pins), self.earliest = self._staging.take(), NEVER
        groups = [group for table in found for group in self._groups(table, keys, pins)]
        self._staging.adapt(sum(map(len, found)), len(groups))
        self.sink(groups)

    def _groups(
        self, table: pl.DataFrame, keys: list[Any], pins: list[Pin | None]
    ) -> Iterator[Group]:
        if len(table) <= FEW:
            grouped, partials = table, self._aggregation.of_each_row(table)
            numbers = table["key"].to_list()
        else:
            grouped, partials = self._grouped(table, len(keys))
            numbers = (grouped["group"] % len(keys)).to_list()
        pinned: list[Pin | None] = [None] * len(partials)
        if "pin" in table:
            pinned = [pins[number] for number in grouped["pin"]]
            partials = [
                (small, bags) if pin is None or pin.held else ((0, *small[1:]), bags)
                for pin, (small, bags) in zip(pinned, partials, strict=True)
            ]
        least = grouped["time"].to_list()
        greatest = grouped["last"].to_list() if "last" in grouped else least
        return zip(map(keys.__getitem__, numbers), least, greatest, pinned, partials, strict=True)

    def _grouped(self, table: pl.DataFrame, keys: int) -> tuple[pl.DataFrame, list[Partial]]:
        if is_session := isinstance(self._grouping, int):
            table = table.sort("key", "time", maintain_order=True)
            labels = (table["time"].diff() >= self._grouping).fill_null(False).cum_sum()
        else:
            labels = self._grouping.slices(table["time"])
        # One number for a key and its slice, as Polars groups by one column far more quickly.
        label: Any = labels.cast(pl.Int64)
        if (label.max() - label.min()) * keys >= 1 << 62:
            label = label.rank("dense").cast(pl.Int64)
        table = table.with_columns(group=(label - label.min()) * keys + table["key"])
        time, by = pl.col("time"), ["group", "pin"] if "pin" in table else ["group"]
        # Rows of a session are sorted. On a grid, any time of a group tells its windows.
        extra = [time.first(), time.last().alias("last")] if is_session else [time.first()]
        return self._aggregation.partials(table, by, extra)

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
        labels = self._widening.table(self._labels, output).get_columns()
        finished = [each[3] for each in output]
        results = self._aggregation.results(finished, labels[-2:], self._widening)
        named = [series.alias(name) for name, series in zip(self._names, results, strict=True)]
        flag = [pl.Series("final", [each[4] for each in output])] if self._marks_final else []
        return pl.DataFrame([*labels, *named, *flag])

    def _labels(self, output: list[Any]) -> pl.DataFrame:
        keys, starts, ends = ([each[at] for each in output] for at in range(3))
        bounds = self._bounds("window_start", starts), self._bounds("window_end", ends)
        return pl.DataFrame([*key_columns(self._key_names, keys), *bounds])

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
