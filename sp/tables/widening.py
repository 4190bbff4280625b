"""Columns of integers and floats whose types do not depend on where batches are cut."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import polars as pl

from sp.context import StepContext
from sp.errors import DataError
from sp.tables import columns


class Widening:
    """A field's integers stay integers until its first float, and are floats from then on.

    Give it rows in order. It raises `DataError` for rows that must be taken in parts, but never for
    one row. An integer that a float would round stays as it is.
    """

    def __init__(self, notes: dict[str, Any], scope: str) -> None:
        #: The fields that have had a float, by their names and the names inside those.
        self.floats: set[tuple[str, ...]] = notes.setdefault(f"floats of {scope}", set())
        self._tell: Callable[[Any], None] = lambda _: None

    @classmethod
    def of_step(cls, ctx: StepContext, scope: str) -> "Widening":
        """With workers, the step's other copies hear of each first float."""
        widening, topic = cls(ctx.notes, scope), f"floats of {scope}"
        widening._tell = partial(ctx.tell, topic)
        ctx.listen(topic, widening.floats.update)
        return widening

    def widen(self, series: pl.Series, values: Sequence[Any]) -> pl.Series:
        """`series` is the column of `values`."""

        def first_type() -> Any:
            return columns.column("", [values[series.is_not_null().arg_max() or 0]]).dtype

        return self._widen(series, first_type)

    def table(self, make: Callable[[Any], pl.DataFrame], rows: Sequence[Any]) -> pl.DataFrame:
        def widen(series: pl.Series) -> pl.Series:
            return self._widen(series, lambda: make(rows[:1]).schema.get(series.name))

        table = make(rows)
        changed = [wide for series in table if (wide := widen(series)) is not series]
        return table.with_columns(changed) if changed else table

    def type_now(self, name: str, dtype: pl.DataType) -> Any:
        """The type for the nulls of a column that began as `dtype`."""
        return self._widened((name,), dtype) if self.floats else dtype

    def _widen(self, series: pl.Series, first_type: Callable[[], Any]) -> pl.Series:
        path, dtype = (series.name,), series.dtype
        if fresh := floats_in(path, dtype) - self.floats:
            if len(series) > 1 and not fresh <= floats_in(path, first_type()):
                raise DataError(f"{series.name!r} has its first float after other numbers")
            self.floats |= fresh
            self._tell(fresh)
        if not self.floats or (wide := self._widened(path, dtype)) == dtype:
            return series
        if (cast := series.cast(wide)).cast(dtype, strict=False).equals(series):
            return cast
        if len(series) > 1:
            raise DataError(f"{series.name!r} has floats, and an integer that a float would round")
        return series

    def _widened(self, path: tuple[str, ...], dtype: Any) -> Any:
        if isinstance(dtype, pl.List):
            return pl.List(self._widened((*path, "[]"), dtype.inner))
        if isinstance(dtype, pl.Struct):
            return pl.Struct({name: self._widened((*path, name), inner) for name, inner in dtype})
        return pl.Float64 if path in self.floats and dtype.is_integer() else dtype


def floats_in(path: tuple[str, ...], dtype: Any) -> set[tuple[str, ...]]:
    if isinstance(dtype, pl.List):
        return floats_in((*path, "[]"), dtype.inner)
    if isinstance(dtype, pl.Struct):
        return {found for name, inner in dtype for found in floats_in((*path, name), inner)}
    return {path} if isinstance(dtype, pl.Float64) else set()
