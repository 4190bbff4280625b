"""`sp.table.fill`."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, Literal

import polars as pl

from sp.errors import DataError, PipelineError
from sp.operators.options import check_choice
from sp.operators.sql.plan import Stage, side_by_side
from sp.operators.sql.tree import Column, Path, Tree, Value, call
from sp.operators.sql.typed import family
from sp.operators.sql.windows import Window, of_rows
from sp.operators.table.base import names
from sp.operators.table.choosing import Choice, Columns
from sp.operators.table.planned import step_for
from sp.operators.table.recipes import EACH, of_column
from sp.operators.table.schemas import common_type, exactly
from sp.pipeline import Schema
from sp.protocols import Step
from sp.tables.columns import column

_PRESENT = call("not", call("is null", EACH))
_METHODS = {
    "forward": Window().taking("last", EACH, _PRESENT),
    "backward": Window().taking("first", EACH, _PRESENT).between(0, None),
    "mean": Window().taking("avg", EACH).between(None, None),
    "median": Window().taking("median", EACH).between(None, None),
}


class _Cast:
    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self.reads: Sequence[str] = list(schema)
        self.names: Sequence[str] = list(schema)

    def evaluate(self, table: pl.DataFrame) -> pl.DataFrame:
        return pl.DataFrame([exactly(table[name], dtype) for name, dtype in self._schema.items()])


class _Filling:
    """A recipe. A column keeps its type if that holds what fills it."""

    types_decide = False

    def __init__(self, choice: Choice, by: Sequence[str], trees: Sequence[Tree]) -> None:
        self._choice, self._by, self.trees, self.is_fixed = choice, by, trees, choice.is_fixed
        self.uses: Sequence[Path] = [(name,) for name in (*choice.names, *by)]
        self.optional: Collection[Path] = ()
        self._plan_for = lru_cache(64)(self._planned)

    def filler(self, name: str) -> Tree:
        return of_column(self.trees[0], name)

    def filled_type(self, name: str, dtype: pl.DataType) -> pl.DataType:
        """Raises `DataError` if the column cannot be filled."""
        return dtype

    def plan(self, schema: Schema) -> list[Stage]:
        chosen = (name for name in self._choice.of(schema) if name not in self._by)
        return self._plan_for(tuple((name, schema[name]) for name in chosen))

    def _planned(self, chosen: Sequence[tuple[str, pl.DataType]]) -> list[Stage]:
        schema = {}
        for name, dtype in chosen:
            with suppress(*[] if name in self._choice.names else [DataError]):
                schema[name] = self.filled_type(name, dtype)
        filled = [(n, call("coalesce", Column((n,)), self.filler(n))) for n in schema]
        return [_Cast(schema), *side_by_side(filled), _Cast(schema)]


class _WithAverage(_Filling):
    def filled_type(self, name: str, dtype: pl.DataType) -> pl.DataType:
        if not (dtype.is_numeric() or dtype == pl.Null):
            raise DataError(f"the column {name!r} is {family(dtype)}, which has no average")
        return pl.Float64()


class _WithValue(_Filling):
    def __init__(self, choice: Choice, values: Mapping[str | None, Any]) -> None:
        super().__init__(choice, (), ())
        self._values, self.types_decide = values, not choice.is_fixed
        for value in values.values():
            is_many = isinstance(value, Iterable) and not isinstance(value, str | bytes)
            if value is None or is_many:
                raise PipelineError(f"sp.table.fill cannot fill with {value!r}")

    def filler(self, name: str) -> Value:
        return Value.of(self._values[name if name in self._values else None])

    def filled_type(self, name: str, dtype: pl.DataType) -> pl.DataType:
        value = column(name, [self.filler(name).value])
        try:
            shared = common_type(name, dtype, value.dtype)
        except DataError:
            raise DataError(
                f"cannot fill the column {name!r}, which is {dtype}, with {value[0]!r}"
            ) from None
        with suppress(DataError):
            return exactly(value, dtype).dtype if dtype != pl.Null else shared
        return shared


def fill(
    columns: Columns | Mapping[str, Any] | None = None,
    *,
    value: Any = None,
    method: Literal["forward", "backward", "mean", "median"] | None = None,
    by: str | Iterable[str] | None = None,
    name: str | None = None,
) -> Step:
    """Replace nulls with a `value`, or by a `method` from the rows that are equal in `by`.

    `columns` are names, `re.compile(pattern)` or types, or a dict with a value for each name.
    Those that are not chosen by name are passed over if their type does not suit.

    >>> prices = sp.read.from_iterable([{"price": None}, {"price": 7}, {"price": None}])
    >>> (prices | sp.table.fill(method="forward") | sp.table.fill(value=0)).fetch().rows()
    [(0,), (7,), (7,)]
    """
    keys = names(by, "by")
    if isinstance(columns, int | float):
        raise PipelineError(f"give the value by name: sp.table.fill(value={columns!r})")
    if isinstance(value, Mapping):
        raise PipelineError(f"give a value for each column as sp.table.fill({value!r})")
    if [isinstance(columns, Mapping), value is not None, method is not None].count(True) != 1:
        raise PipelineError("sp.table.fill takes one of value=, method= and a dict of values")
    choice = Choice("sp.table.fill", columns)
    if method is None:
        if keys:
            raise PipelineError("by= goes with method=, as a value is the same for every row")
        values: Any = columns if isinstance(columns, Mapping) else {None: value}
        shown = ", ".join(map(repr, values.values()))
        return step_for("fill", f"{choice} with {shown}", _WithValue(choice, values), name)
    check_choice(method, "method", _METHODS)
    if both := set(keys) & set(choice.names):
        raise PipelineError(f"{min(both)!r} is in by=, so no other row can fill it")
    window = _METHODS[method]._replace(partition=tuple(Column((key,)) for key in keys))
    recipe = (_WithAverage if method in ("mean", "median") else _Filling)(
        choice, keys, [of_rows(window)]
    )
    subject = f"{choice} {method}" + (f" by {', '.join(keys)}" if keys else "")
    return step_for("fill", subject, recipe, name)
