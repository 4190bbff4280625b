"""Polars expressions that know their type, and the conversions between types."""

import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import polars as pl

from sp.errors import DataError
from sp.operators.formats.columns import parse_declared


class Typed(NamedTuple):
    expr: pl.Expr
    dtype: pl.DataType
    #: Its value, if that is a constant other than null.
    constant: Any = None

    @property
    def is_null(self) -> bool:
        return self.dtype == pl.Null

    @property
    def is_moment(self) -> bool:
        return isinstance(self.dtype, pl.Datetime | pl.Date)


#: Takes the rows that an operation cannot handle, and why. Nothing in Polars is left to raise.
Guard = Callable[[pl.Expr, str], None]
NOTHING = Typed(pl.lit(None), pl.Null())
_TYPES: dict[str, pl.DataType] = {
    **dict.fromkeys(("tinyint", "smallint", "int", "bigint"), pl.Int64()),
    **dict.fromkeys(("float", "double"), pl.Float64()),
    **dict.fromkeys(("text", "varchar", "char"), pl.String()),
    **dict.fromkeys(("timestamp", "datetime"), pl.Datetime("us")),
    "timestamptz": pl.Datetime("us", "UTC"),
    "boolean": pl.Boolean(),
    "date": pl.Date(),
    "time": pl.Time(),
}


def family(dtype: pl.DataType) -> str:
    if dtype.is_numeric():
        return "a number"
    names = {pl.String: "text", pl.Datetime: "a time", pl.Date: "a time", pl.Time: "a time of day"}
    return names.get(type(dtype), f"a {type(dtype).__name__.lower()}")


def expect(value: Typed, *families: str) -> pl.Expr:
    if family(value.dtype) not in families:
        raise DataError(f"expected {' or '.join(families)}, not {family(value.dtype)}")
    return value.expr


def condition(value: Typed) -> pl.Expr:
    return value.expr.cast(pl.Boolean) if value.is_null else expect(value, "a boolean")


def sql_type(name: str) -> pl.DataType:
    if found := re.fullmatch(r"decimal\((\d\d?)(?:, (\d\d?))?\)", name):
        return pl.Decimal(int(found[1]), int(found[2] or 0))
    if name not in _TYPES:
        raise DataError(
            f"there is no type {name!r}; there are {', '.join(_TYPES)} and decimal(p, s)"
        )
    return _TYPES[name]


def convert(value: Typed, dtype: pl.DataType, guard: Guard | None) -> Typed:
    """`value` as another type. What does not fit is null, and is guarded unless `guard` is not."""
    expr = value.expr
    converted: pl.Expr
    if value.dtype == dtype:
        return value
    if value.dtype == pl.String and dtype == pl.Date:  # The day that is written, in any zone.
        is_time = _parse_moment(expr, pl.Datetime("us")).is_not_null()
        converted = pl.when(is_time).then(
            parse_declared(expr.str.strip_chars().str.head(10), dtype)
        )
    elif value.dtype == pl.String and isinstance(dtype, pl.Datetime):
        converted = _parse_moment(expr, dtype)
    elif value.dtype == pl.String:
        converted = parse_declared(expr, dtype)
    elif value.dtype.is_numeric() and dtype.is_temporal():
        raise DataError("a number has no unit of time; use to_timestamp(seconds) or epoch_ms(ms)")
    elif value.dtype.is_temporal() and dtype.is_numeric():
        raise DataError("a time has no one number; use epoch(time) or epoch_ms(time)")
    elif isinstance(value.dtype, pl.Datetime) and dtype == pl.String:
        converted = expr.dt.to_string(
            "%Y-%m-%d %H:%M:%S%.f" + ("%:z" if value.dtype.time_zone else "")
        )
    elif isinstance(dtype, pl.Decimal) and value.dtype.is_decimal():
        converted = expr.round(dtype.scale, mode="half_away_from_zero").cast(dtype, strict=False)
    elif dtype.is_integer() and (value.dtype.is_float() or value.dtype.is_decimal()):
        converted = expr.round(mode="half_away_from_zero").cast(dtype, strict=False)
    else:
        converted = expr.cast(dtype, strict=False)
    if guard:
        guard(converted.is_null() & expr.is_not_null(), f"the value does not fit {dtype}")
    return Typed(converted, dtype)


def _parse_moment(text: pl.Expr, dtype: pl.Datetime | pl.Date) -> pl.Expr:
    """ISO 8601. Text with no offset is in the type's own zone."""
    unit, zone = getattr(dtype, "time_unit", "us"), getattr(dtype, "time_zone", None)
    with_offset = parse_declared(text, pl.Datetime(unit, zone or "UTC"))  # type: ignore[arg-type]
    local = pl.coalesce(
        parse_declared(text, pl.Datetime(unit)),  # type: ignore[arg-type]
        parse_declared(text, pl.Date()).cast(pl.Datetime(unit)),  # type: ignore[arg-type]
    ).dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
    return pl.coalesce(
        with_offset.dt.replace_time_zone(None) if zone is None else with_offset, local
    ).cast(dtype)


def as_moment(value: Typed, guard: Guard) -> Typed:
    """A time, which may come as ISO text."""
    expect(value, "a time", "text")
    return (
        value if isinstance(value.dtype, pl.Datetime) else convert(value, pl.Datetime("us"), guard)
    )


def alike(values: Sequence[Typed], guard: Guard) -> list[Typed]:
    """The values in types that can be compared and mixed. Polars would make text of numbers."""
    present = [value for value in values if not value.is_null]
    if moments := [value.dtype for value in present if isinstance(value.dtype, pl.Datetime)]:
        zones = {dtype.time_zone for dtype in moments}
        unit: Any = "ns" if any(dtype.time_unit == "ns" for dtype in moments) else "us"
        shared: pl.DataType = pl.Datetime(unit, zones.pop() if len(zones) == 1 else "UTC")
        return [_to_moment(value, shared, guard) for value in values]
    if other := next((v.dtype for v in present if isinstance(v.dtype, pl.Date | pl.Time)), None):
        values = [convert(v, other, guard) if v.dtype == pl.String else v for v in values]
    if any(value.dtype.is_decimal() for value in present):
        values = list(map(_exact, values))
    if any(value.dtype == pl.Float32 for value in present):  # Its 0.1 is not the usual 0.1.
        narrow = pl.Float32()
        values = [convert(v, narrow, None) if type(v.constant) is float else v for v in values]
    if len(found := {family(value.dtype) for value in values if not value.is_null}) > 1:
        raise DataError(f"cannot mix {' and '.join(sorted(found))}; use CAST")
    return list(values)


def _to_moment(value: Typed, dtype: pl.DataType, guard: Guard) -> Typed:
    if not value.is_null:
        expect(value, "a time", "text")
    if value.dtype == pl.Date:  # A day begins at midnight in the zone of what it is compared with.
        value = Typed(value.expr.cast(pl.String), pl.String())
    return convert(value, dtype, guard)


def _exact(value: Typed) -> Typed:
    """Beside a decimal, the constant 1.1 means exactly that."""
    if type(value.constant) is not float or not 1e-9 < abs(value.constant) < 1e15:
        return value
    number = Decimal(repr(value.constant))
    dtype = pl.Decimal(38, -int(number.as_tuple().exponent))
    return Typed(pl.lit(number, dtype), dtype, number)
