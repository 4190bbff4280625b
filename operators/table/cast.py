"""`sp.table.cast` and `schema`."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Literal

import polars as pl

from sp import batches, tables
from sp.context import Metadata, StepContext, without_offsets
from sp.errors import DataError, PipelineError
from sp.operators.options import Errors, check_choice
from sp.operators.table.base import RowStep
from sp.operators.table.choosing import Choice, Chooser
from sp.operators.table.columnwise import ColumnStep, applied, column_name
from sp.operators.table.converting import column_type, converted
from sp.operators.table.intake import with_nulls
from sp.pipeline import Schema
from sp.protocols import Step


class Cast(ColumnStep):
    kind = "cast"

    def __init__(self, types: Mapping[Chooser, Any], errors: Errors, name: str | None) -> None:
        super().__init__(Choice("sp.table.cast", types), name)
        self._errors = errors
        self._types = [
            (choice := Choice("sp.table.cast", chooser), column_type(str(choice), dtype))
            for chooser, dtype in types.items()
        ]

    def transform(self, table: pl.DataFrame) -> pl.DataFrame:
        types = {n: dtype for choice, dtype in self._types[::-1] for n in choice.of(table.schema)}
        return _with_types(table, types, self._errors)


class Conform(RowStep):
    kind = "schema"
    others = "dropped"
    keeps_order = one_for_one = True

    def __init__(self, types: Schema, errors: Errors, parses: bool, name: str | None) -> None:
        super().__init__(name=name)
        self._types, self._errors, self._parses = types, errors, parses
        self.subject = ", ".join(types)

    def open(self, ctx: StepContext) -> None:
        super().open(ctx)
        self.intake.takes_only_used = False  # No column is `used`, as none has to be there.
        self.intake.ignores = lambda name: name not in self._types

    def needs(self, wanted: frozenset[str] | None) -> frozenset[str] | None:
        return frozenset(self._types)

    def output_schema(self, inputs: Any, output: str | None) -> Schema | None:
        return super().output_schema(inputs, output) or pl.Schema(self._types)

    def transform(self, table: pl.DataFrame) -> pl.DataFrame:
        if table.columns == ["value"] and "value" not in self._types:
            raise DataError(
                'a record has no fields; for a list of columns, pass input_type="arrays"'
            )
        present = {name: dtype for name, dtype in self._types.items() if name in table}
        for name, dtype in () if self._parses else present.items():
            is_text = table.schema[name] == pl.String
            if is_text and dtype not in (pl.String, pl.Categorical, pl.Enum):
                raise DataError(f"the column {name!r} is text, not {dtype}, and parse=False")
        missing = {name: dtype for name, dtype in self._types.items() if name not in present}
        whole = with_nulls(_with_types(table, present, self._errors), missing)
        return pl.DataFrame(map(whole.get_column, self._types))


class ConformArrays(Conform):
    """A batch fails as a whole, since its records are columns and not rows."""

    keeps_order = one_for_one = False

    def needs(self, wanted: frozenset[str] | None) -> None:
        return None

    def output_schema(self, inputs: Any, output: str | None) -> Schema:
        return pl.Schema(self._types)

    def on_batch(self, data: Any, md: Metadata) -> None:
        arrays = [batches.records(tables.without_pykx(each)) for each in _as_list(data)]
        if len(arrays) != len(self._types) or len(set(map(len, arrays))) > 1:
            raise DataError(
                f"expected {len(self._types)} arrays of one length, for {self.subject}, not arrays "
                f"of the lengths {list(map(len, arrays))!s:.80}"
            )
        rows = [dict(zip(self._types, row, strict=True)) for row in zip(*arrays, strict=True)]
        if rows:
            self.send(None, self.transform(tables.to_table(rows)), without_offsets(md))


def _as_list(data: Any) -> Any:
    data = tables.without_pykx(data)
    return data if isinstance(data, tuple) else batches.records(data)


def _with_types(table: pl.DataFrame, types: Schema, errors: Errors) -> pl.DataFrame:
    return table.with_columns(
        applied(table, name, partial(converted, dtype=dtype, errors=errors))
        for name, dtype in types.items()
    )


def cast(types: Mapping[Chooser, Any], *, errors: Errors = "fail", name: str | None = None) -> Step:
    """Give columns other Python or Polars types. The first key that chooses a column wins.

    A row with a value that the type would change fails, or with `errors="null"` gets a null.

    >>> rows = sp.read.from_iterable([{"n": "12"}, {"n": "1.5"}])
    >>> whole = rows | sp.table.cast({"n": int}, errors="null")
    >>> sp.run(whole | sp.write.to_variable("t")).variables["t"]["n"].to_list()
    [12, None]
    """
    if not isinstance(types, Mapping):
        raise PipelineError(f'sp.table.cast takes a dict such as {{"n": int}}, not {types!r}')
    check_choice(errors, "errors", Errors)
    return Cast(types, errors, name)


def schema(
    table: Any,
    *,
    input_type: Literal["table", "arrays"] = "table",
    parse: bool = True,
    errors: Errors = "fail",
    name: str | None = None,
) -> Step:
    """Give exactly these columns: a dict of types, or those of a table.

    Others are dropped, absent ones are null, and values are converted as by `cast`. With
    `parse=False` text is not read as another type. With `input_type="arrays"` a batch is a list of
    columns, in this order.

    >>> rows = sp.read.from_iterable([{"size": "5", "note": "x"}])
    >>> fixed = rows | sp.table.schema({"sym": str, "size": int})
    >>> sp.run(fixed | sp.write.to_variable("t")).variables["t"].to_dicts()
    [{'sym': None, 'size': 5}]
    """
    given = tables.to_table(table).schema if tables.is_table(table) else table
    if not (isinstance(given, Mapping) and given):
        raise PipelineError(f"sp.table.schema takes a dict of types or a table, not {table!r}")
    check_choice(input_type, "input_type", ("table", "arrays"))
    check_choice(parse, "parse", (True, False))
    check_choice(errors, "errors", Errors)
    types = {column_name("sp.table.schema", n): column_type(n, each) for n, each in given.items()}
    return (Conform if input_type == "table" else ConformArrays)(types, errors, parse, name)
