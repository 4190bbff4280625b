"""`sp.table.pivot`."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from typing import Any

import polars as pl

from sp import tables
from sp.errors import DataError, PipelineError
from sp.operators.sql.tree import TRUE, Column, Tree, call
from sp.operators.table import pages
from sp.operators.table.base import Result, names
from sp.operators.table.intake import MOST_COLUMNS, pick
from sp.operators.table.merging import whole_groups
from sp.operators.table.pages import Pages, Spill
from sp.operators.table.schemas import common_type, exactly
from sp.operators.table.summarize import Summarize, parsed
from sp.protocols import Step
from sp.tables.columns import column

#: In the summary that is spread out: the value that names a cell's column, and the cell's rows.
_LABEL, _ROWS = "\0label", "\0rows"
_CELL_BYTES = 16


class Pivot(Summarize):
    """`cells` are named by what they add to a label."""

    kind = "pivot"

    def __init__(
        self,
        column: str,
        by: list[str],
        cells: Mapping[str, Tree],
        labels: pl.Series | None,
        name: str | None,
    ) -> None:
        keys: dict[str, Tree] = {each: Column((each,)) for each in by}
        keys[_LABEL] = Column((column,))
        super().__init__(keys | {f"\0cell{s}": t for s, t in cells.items()}, [*keys.values()], name)
        self._column, self._by, self._labels = column, by, labels
        self._suffixes = [suffix for suffix in cells if suffix != _ROWS]
        self.subject = f"{column} by {', '.join(by)}" if by else column

    def outline(self, *empty: pl.DataFrame) -> Result | None:
        found = super().outline(*empty)
        return None if self._labels is None else found

    def kept(self, table: pl.DataFrame) -> pl.DataFrame:
        if self._labels is not None:
            found = table.get_column(self._column)
            if len(unknown := _places(found, self._labels).is_null().arg_true()):
                raise DataError(
                    f"{self._column!r} is {found[unknown[0]]!r}, which labels= lacks; add it, or "
                    "filter such rows out first"
                )
        return super().kept(table)

    def _tables(self, gathered: Pages) -> Iterator[pl.DataFrame]:
        with closing(Spill(pages.WORK_BYTES)) as spill:
            seen: list[pl.Series] = []
            for table in super()._tables(gathered):
                if table.width:
                    self._refuse_repeats(table)
                    spill.add(table)
                    seen = [self._few_enough(pl.concat([*seen, table[_LABEL]]).unique())]
                yield pl.DataFrame()
            labels = seen[0].sort(nulls_last=True) if self._labels is None else self._labels
            headings = self._headings(labels)
            height = max(1, pages.WORK_BYTES // _CELL_BYTES // max(1, len(headings)))
            yield self._spread(spill[0].clear(), labels, headings)
            parts = (part for table in spill for part in table.iter_slices(height))
            for part in whole_groups(parts, self._by) if self._by else [pl.concat(spill)]:
                yield self._spread(part, labels, headings)

    def _refuse_repeats(self, table: pl.DataFrame) -> None:
        if (rows := f"\0cell{_ROWS}") in table and len(many := table.filter(pl.col(rows) > 1)):
            cell = dict(zip([*self._by, self._column], many.row(0), strict=False))
            raise DataError(
                f"{many[rows][0]} rows have {cell}; in place of value_columns=, say how to "
                'combine them with agg=, such as "sum(x)"'
            )

    def _few_enough(self, labels: pl.Series) -> pl.Series:
        if len(labels) * len(self._suffixes) > MOST_COLUMNS:
            raise DataError(f"{self._column!r} would make more than {MOST_COLUMNS:,} columns")
        return labels

    def _headings(self, labels: pl.Series) -> list[str]:
        texts = ["null" if label is None else str(label) for label in tables.values(labels)]
        headings = [text + suffix for text in texts for suffix in self._suffixes]
        if twins := [name for name, n in Counter([*self._by, *headings]).items() if n > 1]:
            raise DataError(f"two columns would be named {twins[0]!r}; rename or replace one first")
        return headings

    def _spread(self, table: pl.DataFrame, labels: pl.Series, headings: list[str]) -> pl.DataFrame:
        """`table` has all the cells of some rows, in order."""
        groups = pick(table, self._by)
        rows = pl.zeros(len(table), pl.UInt32, eager=True)
        rows = groups.to_struct().rle_id() if self._by else rows
        firsts = rows.is_first_distinct().arg_true()
        height = len(firsts)
        # For each cell of the result, column by column, the row of `table` that has it.
        sources = pl.repeat(None, height * len(labels), dtype=pl.Int64, eager=True)
        sources.scatter(_places(table[_LABEL], labels) * height + rows, range(len(table)))
        cells = [table.get_column(f"\0cell{suffix}").gather(sources) for suffix in self._suffixes]
        spread = (each.slice(at * height, height) for at in range(len(labels)) for each in cells)
        keys = groups[firsts].get_columns() if self._by else []
        return pl.DataFrame(dict(zip([*self._by, *headings], [*keys, *spread], strict=True)))


def _places(found: pl.Series, labels: pl.Series) -> pl.Series:
    """Where each value is among the labels, or null."""
    try:
        dtype = common_type(found.name, found.dtype, labels.dtype)
    except DataError:
        raise DataError(
            f"{found.name!r} is {found.dtype}, and labels= are {labels.dtype}"
        ) from None
    known = exactly(labels, dtype).to_frame("label").with_row_index("place")
    wanted = exactly(found, dtype).to_frame("label")
    joined = wanted.join(known, "label", "left", nulls_equal=True, maintain_order="left")
    return joined["place"].cast(pl.Int64)


def _cells(value_columns: str | Iterable[str] | None, agg: Any) -> dict[str, Tree]:
    if bool(chosen := names(value_columns, "value_columns")) == bool(agg):
        raise PipelineError('sp.table.pivot takes either value_columns=, or agg= such as "sum(x)"')
    if isinstance(agg, str):
        return {"": parsed({"total": agg}, [], None)["total"]}
    if agg:
        return {f"_{name}": tree for name, tree in parsed(agg, [], None).items()}
    suffixes = [""] if isinstance(value_columns, str) else [f"_{name}" for name in chosen]
    firsts = [call("first", Column((name,)), TRUE) for name in chosen]
    return {**dict(zip(suffixes, firsts, strict=True)), _ROWS: call("count", TRUE, TRUE)}


def _labels(given: Iterable[Any] | None) -> pl.Series | None:
    if given is None:
        return None
    if isinstance(given, str) or not isinstance(given, Iterable) or not (found := list(given)):
        raise PipelineError(f"labels={given!r} must be a list of values")
    try:
        return column("labels=", found).unique(maintain_order=True)
    except DataError as error:
        raise PipelineError(str(error)) from None


def pivot(
    column: str,
    *,
    by: str | Iterable[str] | None = None,
    value_columns: str | Iterable[str] | None = None,
    agg: str | Mapping[str, str] | None = None,
    labels: Iterable[Any] | None = None,
    name: str | None = None,
) -> Step:
    """A row for each value of `by`, and a column for each value of `column`.

    A cell is the `value_columns` of its one row, or the SQL aggregate `agg` of its rows, and is
    null if it has none. `labels` are the values to make columns of, where those must not depend on
    the data.

    >>> sales = sp.read.from_iterable([{"shop": s, "year": y} for s, y in zip("aab", (1, 2, 2))])
    >>> wide = sales | sp.table.pivot("year", by="shop", agg="count(*)")
    >>> sp.run(wide | sp.write.to_variable("out")).variables["out"].to_dicts()
    [{'shop': 'a', '1': 1, '2': 1}, {'shop': 'b', '1': None, '2': 1}]
    """
    if not isinstance(column, str):
        raise PipelineError(f"sp.table.pivot takes the name of one column, not {column!r}")
    if column in (keys := names(by, "by")):
        raise PipelineError(f"{column!r} cannot be both pivoted and in by=")
    return Pivot(column, keys, _cells(value_columns, agg), _labels(labels), name)
