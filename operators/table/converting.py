"""Values in another type. One that the type would change does not fit it."""

from datetime import timedelta
from typing import Any

import polars as pl

from sp.errors import DataError, PipelineError
from sp.operators.formats.columns import declared_types, is_present, parse_declared
from sp.operators.options import Errors
from sp.operators.table.columnwise import evaluated

#: What becomes of a value that does not fit: its row fails, or it is null.
_TEXT = (pl.String, pl.Categorical, pl.Enum)
_MOMENTS = (pl.Date, pl.Datetime)
_USUAL: dict[Any, pl.DataType] = {
    pl.Categorical: pl.Categorical(), pl.Datetime: pl.Datetime(), pl.Duration: pl.Duration(),
    timedelta: pl.Duration(),
}  # fmt: skip
#: By the type numbers of pykx's atoms and vectors.
_Q_TYPES: dict[int, pl.DataType] = {
    1: pl.Boolean(), 4: pl.UInt8(), 5: pl.Int16(), 6: pl.Int32(), 7: pl.Int64(), 8: pl.Float32(),
    9: pl.Float64(), 10: pl.String(), 11: pl.String(), 12: pl.Datetime("ns"), 14: pl.Date(),
    16: pl.Duration("ns"), 19: pl.Time(),
}  # fmt: skip


def column_type(name: str, given: Any) -> pl.DataType:
    if isinstance(given, type):
        if given.__module__.startswith("pykx.") and abs(getattr(given, "t", 0)) in _Q_TYPES:
            return _Q_TYPES[abs(given.t)]  # type: ignore[attr-defined]
        given = _USUAL.get(given, given)
    return declared_types({name: given})[name]


def converted(values: pl.Series, dtype: pl.DataType, errors: Errors = "fail") -> pl.Series:
    if values.dtype == dtype:
        return values
    result = evaluated(values, lambda column: _as(column, values.dtype, dtype))
    if errors == "fail":
        check_none_lost(values, result)
    return result


def check_none_lost(values: pl.Series, result: pl.Series, why: str | None = None) -> None:
    """Text such as `NA` is a missing value among anything but text, as it is in CSV."""
    if result.null_count() > values.null_count():
        lost = values.filter(result.is_null()).drop_nulls()
        if values.dtype in _TEXT and result.dtype not in _TEXT:
            lost = lost.filter(evaluated(lost.cast(pl.String), is_present))
        if len(lost):
            raise DataError(f"{_shown(lost)} {why or _misfit(values.dtype, result.dtype)}")
    if isinstance(values.dtype, pl.List) and isinstance(result.dtype, pl.List):
        check_none_lost(values.explode(), result.explode())
    elif isinstance(values.dtype, pl.Struct) and isinstance(result.dtype, pl.Struct):
        made = result.struct.unnest()
        for field in values.struct.unnest():
            if field.name in made:
                check_none_lost(field.alias(""), made.get_column(field.name).alias(""))


def _shown(lost: pl.Series) -> str:
    return f"{lost[0]!s:.80}" if lost.dtype.is_temporal() else f"{lost[0]!r:.80}"


def _misfit(source: pl.DataType, dtype: pl.DataType) -> str:
    if source in _TEXT and dtype.is_temporal():
        return f"does not fit {dtype}; sp.table.parse_dates reads other spellings and offsets"
    return f"does not fit {dtype}"


def _as(value: pl.Expr, source: Any, dtype: Any) -> pl.Expr:
    """Null where it does not fit."""
    if source in (dtype, pl.Null):
        return value.cast(dtype)
    if isinstance(source, pl.List) and isinstance(dtype, pl.List):
        return value.list.eval(_as(pl.element(), source.inner, dtype.inner))
    if isinstance(source, pl.Struct) and isinstance(dtype, pl.Struct):
        return _as_struct(value, dict(source), dict(dtype))
    if dtype in _TEXT and not source.is_nested():
        return _as_text(value, source).cast(dtype, strict=False)
    if source in _TEXT and not dtype.is_nested():
        return _parsed(value.cast(pl.String), dtype)
    if _is_fraction(source) and _is_fraction(dtype):
        return _as_fraction(value, source, dtype)
    if _family(source) != _family(dtype):
        hint = (
            "; sp.table.parse_dates(time_unit=) reads numbers as times" if dtype in _MOMENTS else ""
        )
        raise DataError(f"{source} cannot be cast to {dtype}{hint}")
    if dtype == pl.Date:
        return _exactly(value.dt.replace_time_zone(None), pl.Datetime(source.time_unit), dtype)
    return _exactly(value, source, dtype)


def _family(dtype: Any) -> Any:
    if dtype.is_numeric() or dtype == pl.Boolean:
        return "number"
    return "moment" if dtype in _MOMENTS else pl.List if dtype == pl.Array else dtype.base_type()


def _exactly(value: pl.Expr, source: Any, dtype: Any) -> pl.Expr:
    cast = value.cast(dtype, strict=False)
    return pl.when(cast.cast(source, strict=False) == value).then(cast)


def _is_fraction(dtype: Any) -> bool:
    return bool(dtype.is_float() or dtype.is_decimal())


def _as_fraction(value: pl.Expr, source: Any, dtype: Any) -> pl.Expr:
    """A float stands for its shortest digits, so 0.1 fits a decimal and a narrower float."""
    cast = value.cast(pl.String).cast(dtype, strict=False)
    by_digits = pl.when(cast.cast(pl.String).cast(source, strict=False) == value).then(cast)
    if source.is_float() and dtype.is_float():
        return pl.coalesce(_exactly(value, source, dtype), by_digits)
    return by_digits


def _as_text(value: pl.Expr, source: Any) -> pl.Expr:
    return value.dt.to_string("iso:strict") if source.is_temporal() else value.cast(pl.String)


def _parsed(text: pl.Expr, dtype: Any) -> pl.Expr:
    if dtype == pl.Binary:
        return text.cast(dtype)
    if dtype.is_integer():
        return parse_declared(text.str.replace(r"([0-9])\.0*[ \t]*$", "${1}"), dtype)
    try:
        parsed = parse_declared(text, dtype)
    except PipelineError as error:
        raise DataError(str(error)) from None
    if dtype == pl.Datetime and dtype.time_zone is None:
        return pl.coalesce(parsed, _exactly(parse_declared(text, pl.Date()), pl.Date, dtype))
    return parsed


def _as_struct(value: pl.Expr, source: dict[str, Any], dtype: dict[str, Any]) -> pl.Expr:
    found = {name: value.struct[index] for index, name in enumerate(source)}
    parts = [
        _as(found.get(name, pl.lit(None)), source.get(name, pl.Null), inner).alias(name)
        for name, inner in dtype.items()
    ]
    has_no_others = [field.is_null() for name, field in found.items() if name not in dtype]
    return pl.when(value.is_not_null(), *has_no_others).then(pl.struct(parts))
