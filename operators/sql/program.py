"""Trees compiled for the types of their columns, and run on tables."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from sp import tables
from sp.batches import ATOMS
from sp.errors import DataError, PipelineError
from sp.operators.sql.functions import FUNCTIONS
from sp.operators.sql.tree import Call, Column, Path, Tree, Value, paths
from sp.operators.sql.typed import NOTHING, Typed, condition

_MOST_COMPILED = 256
_PANIC = pl.exceptions.PanicException


class _Compiled(NamedTuple):
    results: list[pl.Expr]
    #: The rows that cannot be evaluated, and why.
    guards: list[tuple[pl.Expr, str]]


class Program:
    """Expressions of one row. Its input is a series for each of `paths`."""

    def __init__(self, trees: Sequence[Tree]) -> None:
        self.trees, self.paths = trees, paths(trees)
        self._compiled: dict[tuple[pl.DataType, ...], _Compiled] = {}
        try:
            self._compile((pl.Null(),) * len(self.paths))
        except DataError as error:
            raise PipelineError(str(error)) from None

    def run(self, columns: Sequence[pl.Series], height: int) -> list[pl.Series]:
        """A series for each tree, or a `DataError` if any one row has no result."""
        dtypes = tuple(series.dtype for series in columns)
        results, guards = self._compiled.get(dtypes) or self._compile(dtypes)
        named = [series.alias(str(index)) for index, series in enumerate(columns)]
        try:
            table = (pl.DataFrame(named) if named else pl.DataFrame(height=height)).with_columns(
                results
            )
        except (pl.exceptions.PolarsError, _PANIC) as error:
            raise DataError(f"cannot evaluate {self}: {_first_line(error)}") from None
        found = table.get_columns()[len(columns) :]
        for failed, (_, why) in zip(found[len(self.trees) :], guards, strict=True):
            if failed.any():
                raise DataError(why)
        return found[: len(self.trees)]

    def _compile(self, dtypes: tuple[pl.DataType, ...]) -> _Compiled:
        compiler = _Compiler(self.paths, dtypes)
        results = [compiler.compile(tree, None).expr for tree in self.trees]
        results += [failed for failed, _ in compiler.guards]
        if len(self._compiled) >= _MOST_COMPILED:
            self._compiled.clear()
        named = [expr.alias(f"result {index}") for index, expr in enumerate(results)]
        compiled = self._compiled[dtypes] = _Compiled(named, compiler.guards)
        return compiled

    def __str__(self) -> str:
        return ", ".join(map(str, self.trees))


class _Compiler:
    def __init__(self, inputs: Sequence[Path], dtypes: Sequence[pl.DataType]) -> None:
        # Columns are numbered, as Polars would take a name such as `^a$` for a pattern.
        self._frame = pl.LazyFrame(schema={str(index): dtype for index, dtype in enumerate(dtypes)})
        self._columns = {
            path: Typed(pl.col(str(index)), dtypes[index]) for index, path in enumerate(inputs)
        }
        self.guards: list[tuple[pl.Expr, str]] = []

    def compile(self, tree: Tree, reached: pl.Expr | None) -> Typed:
        """`reached` is the rows for which SQL evaluates this part, if not all."""
        if isinstance(tree, Column):
            column = self._columns[tree.path]
            is_coded = isinstance(column.dtype, pl.Categorical | pl.Enum)
            return Typed(column.expr.cast(pl.String), pl.String()) if is_coded else column
        if isinstance(tree, Value):
            return _constant(tree.value)
        if tree.name not in FUNCTIONS:
            raise DataError(f"{tree.name} is an aggregate, and this expression is of one row")
        function, arguments = FUNCTIONS[tree.name], self._arguments(tree, reached)
        if function.strict and any(argument.is_null for argument in arguments):
            return NOTHING

        def guard(failed: pl.Expr, why: str) -> None:
            where = failed if reached is None else failed & reached
            self.guards.append((where, f"cannot evaluate {tree}: {why}"))

        try:
            expr = function.build(guard, *arguments)
            return Typed(expr, self._frame.select(expr).collect_schema().dtypes()[0])
        except (DataError, PipelineError, pl.exceptions.PolarsError) as error:
            raise DataError(f"cannot evaluate {tree}: {_first_line(error)}") from None

    def _arguments(self, tree: Call, reached: pl.Expr | None) -> list[Typed]:
        """A branch that is not taken cannot fail: `CASE WHEN x <> '' THEN CAST(x AS INT) END`."""
        compiled: list[Typed] = []
        left = reached
        for index, argument in enumerate(tree.arguments):
            within, previous = left, compiled[-1] if compiled else None
            if previous is not None and tree.name == "case" and index % 2:
                taken = condition(previous).fill_null(False)
                within, left = _both(left, taken), _both(left, ~taken)
            elif previous is not None and tree.name in ("and", "or") and index < 16:
                within = left = _both(left, condition(previous).ne_missing(tree.name == "or"))
            elif previous is not None and tree.name in ("coalesce", "ifnull"):
                within = left = _both(left, previous.expr.is_null())
            compiled.append(self.compile(argument, within))
        return compiled


def _both(first: pl.Expr | None, second: pl.Expr) -> pl.Expr:
    return second if first is None else first & second


def _constant(value: object) -> Typed:
    if value is None:
        return NOTHING
    if isinstance(value, list):  # The items of IN.
        return Typed(pl.lit(None), pl.List(pl.Null), value)
    series = tables.to_table([{"values=": value}]).to_series()
    return Typed(
        pl.lit(value, series.dtype) if type(value) in ATOMS else pl.lit(series).first(),
        series.dtype,
        value,
    )


def _first_line(error: BaseException) -> str:
    return str(error).partition("\n")[0]
