"""`sp.table.summarize`."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import polars as pl

from sp.context import Metadata, StepContext
from sp.errors import DataError, PipelineError
from sp.operators.sql.parser import Values, parse_expression
from sp.operators.sql.tree import Column, Tree, optional_paths
from sp.operators.table import pages
from sp.operators.table.base import names
from sp.operators.table.pages import Pages
from sp.operators.table.summary import Summary
from sp.operators.table.whole import WholeStep
from sp.protocols import Step

_PANDAS_WORDS = {"sum", "mean", "median", "min", "max", "count", "size", "first", "last", "std"}


class Summarize(WholeStep):
    """A row of `columns` for each value of `keys`."""

    kind = "summarize"
    others = "dropped"
    cumulative = True

    def __init__(self, columns: Mapping[str, Tree], keys: list[Tree], name: str | None) -> None:
        super().__init__(name=name)
        self._names, self._summary = list(columns), Summary(list(columns.values()), keys)
        self.uses, self.optional = self._summary.paths, optional_paths(self._summary.used)
        self.subject = ", ".join(columns)
        self._notes: dict[str, Any] | None = None

    def shape(self) -> Mapping[str, Any]:
        return {"by": list(map(str, self._summary.given)), "agg": self._summary.shape()}

    def open(self, ctx: StepContext) -> None:
        super().open(ctx)
        self._notes, self._merged_size = ctx.notes, 0

    def kept(self, table: pl.DataFrame) -> pl.DataFrame:
        return self._summary.of_rows(table, {} if self._notes is None else self._notes)

    def results(self, gathered: Pages) -> Iterable[Any]:
        return (table if table.width else {} for table in self._tables(gathered))

    def _tables(self, gathered: Pages) -> Iterable[pl.DataFrame]:
        return self._summary.tables(gathered, self._names)

    def on_batch(self, data: Any, md: Metadata) -> None:
        super().on_batch(data, md)
        # While the groups fit in memory, what is gathered follows their number, not the rows'.
        if 2 * self._merged_size + pages.WORK_BYTES // 32 < self._spool.size < pages.WORK_BYTES:
            with suppress(DataError):  # No fault of this batch's. The end reports it.
                merged = self._summary.merged(self._spool.pages().whole())
                self._spool.clear()
                self._spool.add(pages.detached(merged))
            self._merged_size = self._spool.size


def parsed(agg: Mapping[str, str], by: list[str], values: Values) -> dict[str, Tree]:
    """The columns of a summary: `by`, then `agg`."""
    if not (isinstance(agg, Mapping) and all(isinstance(name, str) for name in agg)):
        raise PipelineError(f'agg={agg!r} must be a dict such as {{"n": "count(*)"}}')
    if twins := [name for name in by if name in agg]:
        raise PipelineError(f"{twins[0]!r} is a column to group by; give its agg= another name")
    for text in agg.values():
        if not isinstance(text, str) or (text in _PANDAS_WORDS and text not in by):
            raise PipelineError(f'an aggregate is SQL, such as "sum(x)" or "avg(x)", not {text!r}')
    keys: dict[str, Tree] = {name: Column((name,)) for name in by}
    return keys | {name: parse_expression(text, values) for name, text in agg.items()}


def summarize(
    by: str | Iterable[str] | None = None,
    agg: Mapping[str, str] | None = None,
    *,
    values: Values = None,
    name: str | None = None,
) -> Step:
    """A row for each value of `by`, in their order, with a column for each SQL aggregate of `agg`.

    Null is a value like any other, and comes last. With no `by` there is one row.

    >>> sales = sp.read.from_iterable([{"shop": s, "n": n} for n, s in enumerate("bab")])
    >>> totals = sales | sp.table.summarize("shop", {"sales": "count(*)", "most": "max(n)"})
    >>> sp.run(totals | sp.write.to_variable("out")).variables["out"].rows()
    [('a', 1, 1), ('b', 2, 2)]
    """
    if isinstance(by, Mapping):
        raise PipelineError("by= takes the names of columns; give aggregates as agg=")
    keys = names(by, "by")
    if not (columns := parsed({} if agg is None else agg, keys, values)):
        raise PipelineError('sp.table.summarize needs by=, or agg= such as {"n": "count(*)"}')
    return Summarize(columns, [columns[key] for key in keys], name)
