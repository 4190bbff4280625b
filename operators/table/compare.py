"""`sp.table.compare`."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl

from sp.context import Metadata, StepContext
from sp.errors import PipelineError
from sp.operators.joins.waiting import side_input
from sp.operators.table.base import having, in_given_order, names
from sp.operators.table.differences import differences
from sp.operators.table.intake import pick
from sp.operators.table.pages import Pages
from sp.operators.table.sending import SendsAtEnd
from sp.operators.table.sides import Side
from sp.pipeline import Chainable, Operator, Pipeline


class Compare(SendsAtEnd):
    kind = "compare"
    cumulative = True
    _upstream: Pipeline

    def __init__(
        self,
        right: Chainable,
        key: list[str],
        columns: list[str] | None,
        tolerance: float,
        name: str | None,
    ) -> None:
        super().__init__(name=name)
        self.side_inputs = (side_input("table.compare", right),)
        self._key, self._columns, self._tolerance = key, columns, tolerance
        self._used = list(dict.fromkeys([*key, *(columns or ())]))
        self.uses, self.subject = [(column,) for column in self._used], ", ".join(key)
        self.others = "read" if columns is None else "dropped"

    def placed_after(self, upstream: Pipeline) -> tuple[Pipeline | None, Operator]:
        placed = copy.copy(self)
        placed._upstream = upstream
        return upstream, placed

    def shape(self) -> Mapping[str, Any]:
        return {"on": self._key, "columns": self._columns}

    def outline(self, *empty: pl.DataFrame) -> pl.DataFrame:
        left, right = (Pages.of(self._kept(having(table, self.uses))) for table in empty)
        return next(differences(left, right, self._key, self._tolerance))

    def open(self, ctx: StepContext) -> None:
        super().open(ctx)
        if not (ctx.side_is_bounded(None) and ctx.side_is_bounded(0)):
            raise PipelineError(
                f"{self!r} needs all the rows of both sides, and one never ends; to pair the rows "
                "of streams, use sp.join.lookup or sp.join.interval"
            )
        self._left = Side(ctx, None, self._upstream, self._used, self._kept, self._on_change)
        self._right = Side(ctx, 0, self.side_inputs[0], self._used, self._kept, self._on_change)

    def _on_change(self, *_: int) -> None:
        self.ctx.notes["is current"] = False

    def _kept(self, table: pl.DataFrame) -> pl.DataFrame:
        return table if self._columns is None else pick(table, self._used)

    def on_batch(self, data: Any, md: Metadata) -> None:
        self._on_change()
        self._left.add(data, md)

    def on_side_batch(self, index: int, data: Any, md: Metadata) -> None:
        self._on_change()
        self._right.add(data, md)

    def on_end(self) -> None:
        self._left.on_end()
        self._right.on_end()
        if not self.ctx.notes.get("is current"):
            self.ctx.notes["is current"] = True
            self.start_sending()

    def all_results(self) -> Iterable[pl.DataFrame]:
        return differences(self._left.pages(), self._right.pages(), self._key, self._tolerance)

    def on_checkpoint(self) -> None:
        self._left.spool.seal()
        self._right.spool.seal()

    def close(self) -> None:
        super().close()
        self._left.spool.close()
        self._right.spool.close()


def compare(
    right: Chainable,
    key: str | Iterable[str],
    *,
    columns: str | Iterable[str] | None = None,
    tolerance: float = 0,
    name: str | None = None,
) -> Compare:
    """A row for each difference between two bounded inputs, in the order of the `key`.

    Its `difference` is "missing" from the right, "extra" there, or "changed" in some `columns`.
    Then come both sides' values. Nulls are equal, as are numbers at most `tolerance` apart.

    >>> new = sp.read.from_iterable([{"id": 1, "n": 6}, {"id": 3, "n": 0}], name="new")
    >>> old = sp.read.from_iterable([{"id": 1, "n": 5}, {"id": 2, "n": 0}], name="old")
    >>> report = old | sp.table.compare(new, "id") | sp.write.to_variable("out")
    >>> sp.run(report).variables["out"].rows()
    [(1, 'changed', ['n'], 5, 6), (2, 'missing', [], 0, None), (3, 'extra', [], None, 0)]
    """
    if not (keys := names(in_given_order(key, "key"), "key")):
        raise PipelineError("sp.table.compare needs key=, the columns that identify a row")
    if not (isinstance(tolerance, int | float) and 0 <= tolerance < float("inf")):
        raise PipelineError(f"tolerance={tolerance!r} must be a number from 0 up")
    wanted = None if columns is None else names(columns, "columns")
    return Compare(right, keys, wanted, tolerance, name)
