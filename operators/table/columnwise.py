"""Operators that change each chosen column by itself."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import polars as pl

from sp.errors import DataError, PipelineError
from sp.operators.table.base import RowStep
from sp.operators.table.choosing import Choice
from sp.operators.table.intake import POLARS_ERRORS, as_data_error


class ColumnStep(RowStep):
    """Gives a row for each row, and reads only the chosen columns."""

    keeps_order = one_for_one = True

    def __init__(self, choice: Choice, name: str | None) -> None:
        super().__init__(name=name)
        self.choice, self.uses, self.subject = choice, choice.uses, str(choice)
        self.others = "carried" if choice.is_fixed else "read"

    def changed(self, values: pl.Series) -> pl.Series:
        raise NotImplementedError

    def transform(self, table: pl.DataFrame) -> pl.DataFrame:
        return table.with_columns(
            applied(table, name, self.changed) for name in self.choice.of(table.schema)
        )


def applied(table: pl.DataFrame, name: str, change: Callable[[pl.Series], pl.Series]) -> pl.Series:
    with column(table, name) as values:
        return change(values).alias(name)


@contextmanager
def column(table: pl.DataFrame, name: str) -> Iterator[pl.Series]:
    """A column without its name, which a series' methods may take for a pattern. Errors get it."""
    try:
        yield table.get_column(name).alias("")
    except (DataError, *POLARS_ERRORS) as error:
        raise DataError(f"in the column {name!r}, {as_data_error(error)}") from None


def evaluated(values: pl.Series, expression: Callable[[pl.Expr], pl.Expr]) -> pl.Series:
    return values.to_frame("").with_columns(expression(pl.col("")).alias("")).to_series()


def as_text(values: pl.Series) -> pl.Series:
    if values.dtype not in (pl.String, pl.Categorical, pl.Enum, pl.Null):
        raise DataError(f"the values are {values.dtype}, not text; cast them to str first")
    return values.cast(pl.String)


def one_column(option: str, given: str) -> Choice:
    return Choice(option, column_name(option, given))


def column_name(option: str, given: str) -> str:
    if not isinstance(given, str):
        raise PipelineError(f"{option} takes the name of one column, not {given!r}")
    return given


def check_unused(table: pl.DataFrame, name: str, option: str) -> None:
    if name in table:
        raise DataError(f"there already is a column {name!r}; choose another name with {option}")
