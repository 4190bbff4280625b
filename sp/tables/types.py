"""The column types that hold the values of many batches."""

from typing import Any

import polars as pl

from sp import batches, tables
from sp.errors import DataError
from sp.pipeline import Schema
from sp.tables import columns


def unified(first: Schema, second: Schema) -> dict[str, pl.DataType]:
    """Every column of either, in a type that is meant to hold the values of both."""
    shared = {n: common_type(n, first[n], dtype) for n, dtype in second.items() if n in first}
    return {**first, **second, **shared}


def common_type(name: str, first: Any, second: Any) -> pl.DataType:
    if first == second or pl.Null in (first, second):
        return second if first == pl.Null else first  # type: ignore[no-any-return]
    if isinstance(first, pl.Struct) and isinstance(second, pl.Struct):
        return pl.Struct(unified(dict(first), dict(second)))
    if isinstance(first, pl.List) and isinstance(second, pl.List):
        return pl.List(common_type(name, first.inner, second.inner))
    if {first.base_type(), second.base_type()} <= {pl.String, pl.Categorical, pl.Enum}:
        return pl.String()
    if first.is_numeric() and second.is_numeric():
        pair = [pl.DataFrame(schema={"": dtype}) for dtype in (first, second)]
        return pl.concat(pair, how="vertical_relaxed").dtypes[0]
    if first.base_type() == second.base_type() and hasattr(first, "time_unit"):
        unit = min(first.time_unit, second.time_unit, key=["ns", "us", "ms"].index)
        if isinstance(first, pl.Duration):
            return pl.Duration(unit)
        if (zones := {first.time_zone, second.time_zone}) == {None} or None not in zones:
            return pl.Datetime(unit, zones.pop() if len(zones) == 1 else "UTC")
    raise DataError(f"the column {name!r} is {first} in some rows and {second} in others")


def observed(so_far: Schema | None, data: Any) -> Schema | None:
    """The columns with one more batch. `pl.Object` stands for values that no one type holds."""
    if not (tables.is_table(data) or batches.count(data)):
        return so_far
    schema = dict(so_far or {})
    for name, dtype in _types_of(data).items():
        try:
            schema[name] = common_type(name, schema.get(name, dtype), dtype)
        except DataError:
            schema[name] = pl.Object()
    return schema


def _types_of(data: Any) -> Schema:
    try:
        return tables.to_table(data).schema
    except DataError:
        records = batches.records(data)
    rows = [batches.fields_of(record) or {"value": record} for record in records]
    names = dict.fromkeys(name for row in rows for name in row)
    return {str(name): _type_of([row.get(name) for row in rows]) for name in names}


def _type_of(values: list[Any]) -> pl.DataType:
    try:
        return columns.column("", values).dtype
    except DataError:
        return pl.Object()
