"""Python values as a Polars column, typed from all of them so that none is changed."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from itertools import chain
from operator import attrgetter
from typing import Any

import polars as pl

from sp.batches import fields_of, kinds_of
from sp.errors import DataError
from sp.tables import is_pykx, without_pykx
from sp.tables.nanoseconds import FineTime, exact, parts

_SIMPLE: dict[type, Any] = {
    bool: pl.Boolean,
    float: pl.Float64,
    str: pl.String,
    bytes: pl.Binary,
    date: pl.Date,
}
_QUICK = {**_SIMPLE, int: pl.Int64}
_NATIVE = {*_SIMPLE, type(None), int, Decimal, datetime, time, timedelta, FineTime, list, dict}
_INTEGERS = ((pl.Int64, -(2**63), 2**63), (pl.UInt64, 0, 2**64), (pl.Int128, -(2**127), 2**127))
DECIMAL_DIGITS = 38


def table(rows: Sequence[Mapping[Any, Any]], inside: str = "") -> pl.DataFrame:
    """A column for every field that any row has."""
    names = dict.fromkeys(chain.from_iterable(rows))
    for name in names:
        if not isinstance(name, str):
            raise DataError(f"the field {inside}{name!r} cannot be a column: its name is not text")
    columns = [column(inside + name, [row.get(name) for row in rows]).alias(name) for name in names]
    return pl.DataFrame(columns or None, height=len(rows))


def table_of_structs(rows: Sequence[Any]) -> pl.DataFrame | None:
    """Without a dict for each row, if all are Structs of one class."""
    names = getattr(type(rows[0]), "__struct_fields__", None) if len(rows) else None
    if not names or len(kinds_of(rows)) > 1:
        return None
    return pl.DataFrame([column(name, list(map(attrgetter(name), rows))) for name in names])


def column(name: str, values: Sequence[Any], kind: type | None = None) -> pl.Series:
    """`kind` is the type of every value, if that is known."""
    kinds = {kind} if kind else kinds_of(values) - {type(None)}
    if len(kinds) == 1 and (dtype := _QUICK.get(next(iter(kinds)))) is not None:
        with suppress(OverflowError, TypeError, UnicodeEncodeError):
            return pl.Series(name, values, dtype)
    if not kinds <= _NATIVE:
        values = [_native(name, value) for value in values]
    present = [value for value in values if value is not None]
    kinds = set(map(type, present))
    if FineTime in kinds:
        return _fine_times(name, values)
    if kinds == {dict}:
        fields = table([value or {} for value in values], f"{name}.")
        return _with_nulls(fields.to_struct(name), values)
    if kinds == {list}:
        return _lists(name, values)
    if kinds == {int, float}:
        values = [_exact_float(name, value) for value in values]
    elif kinds == {int, Decimal}:
        values = [None if value is None else Decimal(value) for value in values]
    try:
        return pl.Series(name, values, _dtype(name, kinds, present))
    except UnicodeEncodeError:
        raise _misfit(name, "its text has half of a surrogate pair") from None


def _fine_times(name: str, values: Sequence[Any]) -> pl.Series:
    coarse, rest = zip(*map(parts, values), strict=True)
    series = column(name, coarse)
    try:
        series = series if series.dtype == pl.Time else series.dt.cast_time_unit("ns")
    except pl.exceptions.PolarsError:
        raise _misfit(name, "it has nanoseconds, and a time too far off to count in them") from None
    return (series.to_physical() + pl.Series(rest)).cast(series.dtype)


def _dtype(name: str, kinds: set[type], present: list[Any]) -> Any:
    if not kinds:
        return pl.Null
    if kinds == {int}:
        return _integer_type(name, min(present), max(present))
    if kinds <= {int, float}:
        return pl.Float64
    if kinds <= {int, Decimal}:
        return _decimal_type(name, list(map(Decimal, present)))
    if kinds == {datetime}:
        return _datetime_type(name, {value.tzinfo for value in present})
    if kinds == {timedelta}:
        return pl.Duration("us")
    if kinds == {time} and all(value.tzinfo is None for value in present):
        return pl.Time
    if len(kinds) == 1 and (kind := next(iter(kinds))) in _SIMPLE:
        return _SIMPLE[kind]
    examples = {type(value): value for value in present}.values()
    raise _misfit(name, f"no one type holds {' and '.join(f'{value!r:.40}' for value in examples)}")


def _integer_type(name: str, least: int, greatest: int) -> Any:
    for dtype, start, stop in _INTEGERS:
        if start <= least and greatest < stop:
            return dtype
    raise _misfit(name, "an integer needs more than 128 bits")


def _exact_float(name: str, value: Any) -> Any:
    if type(value) is int and (value.bit_length() > 1000 or float(value) != value):
        raise _misfit(name, "it has floats, and an integer that a float would round")
    return value if value is None else float(value)


def _decimal_type(name: str, values: list[Decimal]) -> Any:
    if all(value.is_finite() for value in values):
        scale = max(0, *(-int(value.as_tuple().exponent) for value in values))
        if max(0, *(value.adjusted() + 1 for value in values)) + scale <= DECIMAL_DIGITS:
            return pl.Decimal(DECIMAL_DIGITS, scale)
    raise _misfit(name, f"its decimals do not fit in {DECIMAL_DIGITS} digits")


def _datetime_type(name: str, zones: set[Any]) -> Any:
    if zones == {None}:
        return pl.Datetime("us")
    if None in zones:
        raise _misfit(name, "some times have a time zone and some do not")
    zone = zones.pop() if len(zones) == 1 else UTC
    return pl.Datetime("us", getattr(zone, "key", None) or "UTC")


def _lists(name: str, values: Sequence[Any]) -> pl.Series:
    items = column(f"{name}[]", [item for value in values for item in value or ()])
    owners = pl.Series(
        [row for row, value in enumerate(values) for _ in value or ()], dtype=pl.Int64
    )
    gathered = pl.DataFrame({"row": owners, "item": items}).group_by("row").agg("item")
    every_row = pl.DataFrame({"row": range(len(values))})
    lists = every_row.join(gathered, on="row", how="left", maintain_order="left")["item"]
    return _with_nulls(lists.fill_null(pl.lit([], lists.dtype)).alias(name), values)


def _with_nulls(series: pl.Series, values: Sequence[Any]) -> pl.Series:
    return series.gather(
        pl.Series(
            [None if value is None else at for at, value in enumerate(values)], dtype=pl.Int64
        )
    )


def _native(name: str, value: Any) -> Any:
    if type(value) in _NATIVE:
        return value
    if is_pykx(value):
        return _native(name, without_pykx(value))
    if isinstance(value, Enum):
        return _native(name, value.value)
    if (fields := fields_of(value)) is not None:
        return dict(fields)
    if isinstance(value, tuple | range):
        return list(value)
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, numpy.generic | numpy.ndarray):
        if value.dtype.kind not in "Mm":
            return value.tolist()
        coarse = value.astype(f"{value.dtype.kind}8[us]")
        if numpy.array_equal(coarse, value, equal_nan=True):
            return coarse.tolist()
        if numpy.datetime_data(value.dtype) == ("ns", 1):
            return list(value) if value.ndim else exact(value)
    if hasattr(value, "to_pydatetime") or hasattr(value, "to_pytimedelta"):
        return exact(value) if value == value else None
    raise _misfit(name, f"no column type holds {value!r:.60} exactly")


def _misfit(name: str, problem: str) -> DataError:
    return DataError(f"the field {name!r} cannot be a table column: {problem}")
