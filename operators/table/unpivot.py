"""`sp.table.unpivot`."""

import polars as pl

from sp.errors import DataError, PipelineError
from sp.operators.table.base import RowStep
from sp.operators.table.choosing import Choice, Columns
from sp.operators.table.intake import pick
from sp.operators.table.schemas import common_type, exactly
from sp.protocols import Step


class Unpivot(RowStep):
    kind = "unpivot"
    keeps_order = True

    def __init__(
        self, columns: Choice | None, by: Choice | None, into: tuple[str, str], name: str | None
    ) -> None:
        super().__init__(name=name)
        self._columns, self._by, self._into = columns, by, into
        given = [choice for choice in (columns, by) if choice]
        self.uses = [path for choice in given for path in choice.uses]
        self.subject = " by ".join(map(str, given))
        if len(given) == 2 and all(choice.is_fixed for choice in given):
            self.others = "dropped"
        if any(choice.is_by_type for choice in given):
            self.depend_on_types()

    def transform(self, table: pl.DataFrame) -> pl.DataFrame:
        kept = self._by.of(table.schema) if self._by else []
        chosen = self._columns.of(table.schema) if self._columns else table.columns
        stacked = [table.get_column(name) for name in chosen if name not in kept]
        if not self._by:
            kept = [name for name in table.columns if name not in chosen]
        if not stacked and len(table):
            raise DataError(f"there is no column to unpivot among {table.columns}")
        if twins := [name for name in self._into if name in kept]:
            raise DataError(
                f"there is a column {twins[0]!r} already; see variable_column= and value_column="
            )
        # Row by row, not column by column, so that the order is the same at any batch size.
        cells, width = pl.int_range(len(table) * len(stacked), eager=True), max(1, len(stacked))
        rows, places = cells // width, cells % width
        labels = pl.Series([series.name for series in stacked], dtype=pl.String).gather(places)
        values = _stacked(stacked).alias("").gather(places * len(table) + rows)
        repeated = pick(table, kept)[rows].to_dict() if kept else {}
        return pl.DataFrame(repeated | dict(zip(self._into, (labels, values), strict=True)))


def _stacked(columns: list[pl.Series]) -> pl.Series:
    dtype: pl.DataType = pl.Null()
    for series in columns:
        try:
            dtype = common_type(series.name, dtype, series.dtype)
        except DataError:
            raise DataError(
                f"{series.name!r} is {series.dtype}, and the columns before it are {dtype}; cast "
                "them to one type, or leave it out"
            ) from None
    return pl.concat([exactly(series, dtype) for series in columns] or [pl.Series()], rechunk=True)


def unpivot(
    columns: Columns | None = None,
    *,
    by: Columns | None = None,
    variable_column: str = "variable",
    value_column: str = "value",
    name: str | None = None,
) -> Step:
    """A row for each of the `columns` of each row: the `by` columns, its name and its value.

    Either of `columns` and `by` defaults to all that the other leaves.

    >>> wide = sp.read.from_iterable([{"shop": "a", "may": 1, "june": 2}])
    >>> long = wide | sp.table.unpivot(by="shop", variable_column="month")
    >>> sp.run(long | sp.write.to_variable("out")).variables["out"].rows()
    [('a', 'may', 1), ('a', 'june', 2)]
    """
    into = variable_column, value_column
    if not all(isinstance(each, str) for each in into) or variable_column == value_column:
        raise PipelineError("variable_column= and value_column= must be two different names")
    stacked = None if columns is None else Choice("sp.table.unpivot", columns)
    kept = None if by is None else Choice("by=", by)
    if stacked and kept and (both := [each for each in stacked.names if each in kept.names]):
        raise PipelineError(f"{both[0]!r} cannot be both unpivoted and in by=")
    return Unpivot(stacked, kept, into, name)
