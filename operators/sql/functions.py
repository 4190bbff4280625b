"""The operators and functions of one row."""

import operator
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import polars as pl

from sp import tables
from sp.errors import DataError
from sp.operators.sql.typed import (
    Guard,
    Typed,
    alike,
    as_moment,
    condition,
    convert,
    expect,
    sql_type,
)
from sp.tables.columns import DECIMAL_DIGITS

Build = Callable[..., pl.Expr]
_ANY_NUMBER = range(1, 1 << 16)
_TRUNCATIONS = {
    "year": "1y", "quarter": "1q", "month": "1mo", "week": "1w", "day": "1d", "hour": "1h",
    "minute": "1m", "second": "1s", "millisecond": "1ms",
}  # fmt: skip


class Function(NamedTuple):
    #: Takes a `Guard`, then the arguments.
    build: Build
    arity: range = range(1, 2)
    #: Whether a null argument makes the result null.
    strict: bool = True


def _number(value: Typed) -> pl.Expr:
    return expect(value, "a number")


def _float(value: Typed) -> pl.Expr:
    return _number(value).cast(pl.Float64)


def _text(value: Typed) -> pl.Expr:
    return expect(value, "text")


def _constant(value: Typed, kind: type) -> Any:
    if type(value.constant) is not kind:
        raise DataError(f"expected a constant {'whole number' if kind is int else 'text'}")
    return value.constant


def _arithmetic(apply: Callable[[pl.Expr, pl.Expr], pl.Expr]) -> Function:
    def build(guard: Guard, left: Typed, right: Typed) -> pl.Expr:
        are_text = apply is operator.sub and left.dtype == right.dtype == pl.String
        if are_text or left.dtype.is_temporal() or right.dtype.is_temporal():
            return _time_arithmetic(apply, guard, left, right)
        _number(left), _number(right)
        left, right = alike([left, right], guard)
        if left.dtype.is_float() or right.dtype.is_float():
            return apply(_float(left), _float(right))
        if left.dtype.is_integer() and right.dtype.is_integer():
            return _whole(apply, guard, left, right)
        if apply is operator.mul:  # Polars would round the product to the longer of the scales.
            scale = getattr(left.dtype, "scale", 0) + getattr(right.dtype, "scale", 0)
            left = convert(left, pl.Decimal(38, scale), guard)
        return apply(left.expr, right.expr)

    return Function(build, range(2, 3))


def _whole(apply: Callable[..., pl.Expr], guard: Guard, *values: Typed) -> pl.Expr:
    """Polars lets integers wrap, so the size of the result is judged in floats first."""
    rough = apply(*map(_float, values))
    if any(value.dtype in (pl.Int128, pl.UInt64) for value in values):
        guard(rough.abs() >= 2.0**127, "the integer is too large")
        return apply(*(value.expr.cast(pl.Int128) for value in values))
    operands = [value.expr.cast(pl.Int64) for value in values]
    result, safe = apply(*operands), 2**31 if apply is operator.mul else 2**61
    any_large = pl.any_horizontal((v.max() > safe) | (v.min() < -safe) for v in operands)
    has_wrapped = pl.when(any_large).then((rough - result).abs() > 2.0**62)
    guard(has_wrapped.otherwise(False), "the value does not fit Int64")
    return result


def _time_arithmetic(apply: Callable[..., pl.Expr], guard: Guard, *values: Typed) -> pl.Expr:
    if apply is operator.mul:
        expect(min(values, key=lambda value: value.dtype.is_temporal()), "a number")
        return apply(*(value.expr for value in values))
    left, right = (v if v.dtype == pl.Duration else as_moment(v, guard) for v in values)
    if left.is_moment and right.is_moment:
        are_text = all(value.dtype == pl.String for value in values)
        left, right = alike([left, right] if are_text else values, guard)
    return apply(left.expr, right.expr)


def _divide(_: Guard, left: Typed, right: Typed) -> pl.Expr:
    if left.dtype == pl.Duration:
        expect(right, "a duration", "a number")
        return pl.when(right.expr.to_physical() != 0).then(left.expr / right.expr)
    return pl.when(_float(right) != 0).then(_float(left) / _divisor(left, right))


def _divisor(left: Typed, right: Typed) -> pl.Expr:
    """Given one float for all rows, Polars multiplies by its inverse: 3 / 10 would not be 0.3."""
    return _float(right) + left.expr.is_null()


def _remainder(_: Guard, left: Typed, right: Typed) -> pl.Expr:
    """With the sign of the left side, as in SQL."""
    is_float = left.dtype.is_float() or right.dtype.is_float()
    divisor = _divisor(left, right) if is_float else _number(right)
    rest = _number(left) % divisor  # Polars gives it the sign of the right side.
    differs = (rest != 0) & ((left.expr < 0) != (right.expr < 0))
    return pl.when(right.expr != 0).then(pl.when(differs).then(rest - right.expr).otherwise(rest))


def _signed(apply: Callable[[pl.Expr], pl.Expr]) -> Function:
    def build(guard: Guard, value: Typed) -> pl.Expr:
        expect(value, "a number", "a duration")
        return _whole(apply, guard, value) if value.dtype.is_integer() else apply(value.expr)

    return Function(build)


def _comparison(apply: Callable[[pl.Expr, pl.Expr], pl.Expr], strict: bool = True) -> Function:
    def build(guard: Guard, *values: Typed) -> pl.Expr:
        left, right = alike(values, guard)
        return apply(left.expr, right.expr)

    return Function(build, range(2, 3), strict)


def _is_in(guard: Guard, subject: Typed, items: Typed) -> pl.Expr:
    present = [item for item in items.constant if item is not None]
    found = pl.lit(False)
    if present:
        series = tables.to_table([{"IN": item} for item in present]).to_series()
        subject, known = alike(
            [subject, Typed(pl.lit(series), series.dtype)], _constants_only(guard)
        )
        if subject.dtype.is_numeric() and subject.dtype != known.dtype:
            whole = subject.dtype.is_integer() and known.dtype.is_integer()
            shared = pl.Int128() if whole else pl.Float64()
            subject, known = convert(subject, shared, None), convert(known, shared, None)
        found = subject.expr.is_in(known.expr.implode())
    return found if len(present) == len(items.constant) else pl.when(found).then(True)


def _constants_only(guard: Guard) -> Guard:
    """A list of constants is not as long as the table, so one bad item fails every row."""
    return lambda bad, why: guard(bad if bad.meta.root_names() else bad.any(), why)


def _like(flags: str) -> Function:
    def build(_: Guard, text: Typed, pattern: Typed) -> pl.Expr:
        literal = pl.escape_regex(_constant(pattern, str))
        return _text(text).str.contains(
            f"(?{flags})^{literal.replace('%', '.*').replace('_', '.')}$"
        )

    return Function(build, range(2, 3))


def _case(guard: Guard, *arguments: Typed) -> pl.Expr:
    *results, otherwise = alike([*arguments[1::2], arguments[-1]], guard)
    chain: Any = pl
    for test, result in zip(arguments[:-1:2], results, strict=True):
        chain = chain.when(condition(test)).then(result.expr)
    return chain.otherwise(otherwise.expr)  # type: ignore[no-any-return]


def _of_alike(combine: Callable[[list[pl.Expr]], pl.Expr]) -> Function:
    def build(guard: Guard, *values: Typed) -> pl.Expr:
        present = [value.expr for value in alike(values, guard) if not value.is_null]
        return combine(present) if present else pl.lit(None)

    return Function(build, _ANY_NUMBER, strict=False)


def _logic(combine: Callable[[list[pl.Expr]], pl.Expr]) -> Function:
    return Function(lambda _, *tests: combine(list(map(condition, tests))), _ANY_NUMBER, False)


def _null_if(guard: Guard, value: Typed, other: Typed) -> pl.Expr:
    left, right = alike([value, other], guard)
    return pl.when(left.expr.ne_missing(right.expr)).then(value.expr)


def _cast(guard: Guard | None, value: Typed, name: Typed) -> pl.Expr:
    return convert(value, sql_type(name.constant), guard).expr


def _round(_: Guard, value: Typed, places: Typed | None = None) -> pl.Expr:
    digits = _constant(places, int) if places else 0
    if abs(digits) > DECIMAL_DIGITS:
        raise DataError(f"expected places from -{DECIMAL_DIGITS} to {DECIMAL_DIGITS}")
    if digits >= 0:
        return _number(value).round(digits, mode="half_away_from_zero")
    unit = 10**-digits
    units = (_float(value) / int(unit)).round(mode="half_away_from_zero")
    return (units * int(unit)).cast(value.dtype)


def _substring(_: Guard, text: Typed, start: Typed, length: Typed | None = None) -> pl.Expr:
    first = _number(start)
    size = None if length is None else (_number(length) - (first == 0)).clip(0)
    return _text(text).str.slice(pl.when(first > 0).then(first - 1).otherwise(first), size)


def _split_part(_: Guard, text: Typed, separator: Typed, place: Typed) -> pl.Expr:
    index = pl.when(_number(place) > 0).then(place.expr - 1).otherwise(place.expr)
    part = _text(text).str.split(_text(separator)).list.get(index, null_on_oob=True)
    return pl.when(text.expr.is_not_null()).then(pl.when(place.expr != 0).then(part).fill_null(""))


def _replace(_: Guard, text: Typed, old: Typed, new: Typed) -> pl.Expr:
    replaced = _text(text).str.replace_all(_text(old), _text(new), literal=True)
    return pl.when(old.expr == "").then(text.expr).otherwise(replaced)


def _strftime(guard: Guard, moment: Typed, layout: Typed) -> pl.Expr:
    return as_moment(moment, guard).expr.dt.to_string(_constant(layout, str))


def _regexp_replace(_: Guard, text: Typed, pattern: Typed, new: Typed) -> pl.Expr:
    template = re.sub(r"\\(\d)", r"${\1}", _constant(new, str).replace("$", "$$"))
    return _text(text).str.replace(_constant(pattern, str), template)


def _regexp_extract(_: Guard, text: Typed, pattern: Typed, *group: Typed) -> pl.Expr:
    """Empty text where nothing matches."""
    written, number = _constant(pattern, str), _constant(group[0], int) if group else 0
    groups = len(pl.Series([""]).str.extract_groups(f"(){written}").struct.fields) - 1
    if not 0 <= number <= groups:
        raise DataError(f"the pattern has no group {number}")
    found = _text(text).str.extract(written, number).fill_null("")
    return pl.when(text.expr.is_not_null()).then(found)


def _truncate(guard: Guard, unit: Typed, moment: Typed) -> pl.Expr:
    if (every := _TRUNCATIONS.get(_constant(unit, str).lower())) is None:
        raise DataError(f"the unit is one of {', '.join(_TRUNCATIONS)}")
    return as_moment(moment, guard).expr.dt.truncate(every)


def _epoch_ms(guard: Guard, value: Typed) -> pl.Expr:
    if value.dtype.is_numeric():
        return convert(value, pl.Int64(), guard).expr.cast(pl.Datetime("ms"))
    if value.dtype == pl.Duration:
        return value.expr.dt.total_milliseconds()
    return as_moment(value, guard).expr.dt.epoch("ms")


def _epoch(guard: Guard, value: Typed) -> pl.Expr:
    if value.dtype == pl.Duration:
        return value.expr.dt.total_microseconds() / 1e6
    return as_moment(value, guard).expr.dt.epoch("us") / 1e6


def _to_timestamp(guard: Guard, seconds: Typed) -> pl.Expr:
    microseconds = convert(Typed(_float(seconds) * 1e6, pl.Float64()), pl.Int64(), guard)
    return microseconds.expr.cast(pl.Datetime("us", "UTC"))


def _in_zone(guard: Guard, zone: Typed, moment: Typed) -> pl.Expr:
    instant = convert(as_moment(moment, guard), pl.Datetime("us", "UTC"), guard)
    return instant.expr.dt.convert_time_zone(_constant(zone, str)).dt.replace_time_zone(None)


def _part(read: Callable[[Any], pl.Expr]) -> Function:
    return Function(lambda guard, moment: read(as_moment(moment, guard).expr.dt).cast(pl.Int64))


def _of_floats(apply: Build, count: int = 1) -> Function:
    return Function(lambda _, *values: apply(*map(_float, values)), range(count, count + 1))


def _of_text(apply: Build, count: int = 1) -> Function:
    return Function(
        lambda _, text, *rest: apply(_text(text).str, *map(_text, rest)), range(count, count + 1)
    )


def _joined(*values: Typed, ignore_nulls: bool = False) -> pl.Expr:
    return pl.concat_str([v.expr.cast(pl.String) for v in values], ignore_nulls=ignore_nulls)


_TWO, _THREE = range(2, 3), range(3, 4)
FUNCTIONS = {
    "+": _arithmetic(operator.add),
    "-": _arithmetic(operator.sub),
    "*": _arithmetic(operator.mul),
    "/": Function(_divide, _TWO),
    "%": Function(_remainder, _TWO),
    "negative": _signed(lambda value: value * -1),
    "=": _comparison(operator.eq),
    "<>": _comparison(operator.ne),
    "<": _comparison(operator.lt),
    "<=": _comparison(operator.le),
    ">": _comparison(operator.gt),
    ">=": _comparison(operator.ge),
    "<=>": _comparison(pl.Expr.eq_missing, strict=False),
    "in": Function(_is_in, _TWO),
    "like": _like("s"),
    "ilike": _like("si"),
    "and": _logic(pl.all_horizontal),
    "or": _logic(pl.any_horizontal),
    "not": Function(lambda _, test: ~condition(test)),
    "is null": Function(lambda _, value: value.expr.is_null(), strict=False),
    "case": Function(_case, _ANY_NUMBER, strict=False),
    "cast": Function(_cast, _TWO, strict=False),
    "try_cast": Function(lambda _, *given: _cast(None, *given), _TWO, strict=False),
    "coalesce": _of_alike(pl.coalesce),
    "ifnull": _of_alike(pl.coalesce),
    "greatest": _of_alike(pl.max_horizontal),
    "least": _of_alike(pl.min_horizontal),
    "nullif": Function(_null_if, _TWO, strict=False),
    "abs": _signed(pl.Expr.abs),
    "sign": Function(lambda _, value: _number(value).sign()),
    "round": Function(_round, range(1, 3)),
    "floor": Function(lambda _, value: _number(value).floor()),
    "ceil": Function(lambda _, value: _number(value).ceil()),
    "sqrt": _of_floats(pl.Expr.sqrt),
    "exp": _of_floats(pl.Expr.exp),
    "ln": _of_floats(pl.Expr.log),
    "log10": _of_floats(pl.Expr.log10),
    "log2": _of_floats(lambda value: value.log(2)),
    "power": _of_floats(operator.pow, 2),
    "sin": _of_floats(pl.Expr.sin),
    "cos": _of_floats(pl.Expr.cos),
    "isnan": _of_floats(pl.Expr.is_nan),
    "isinf": _of_floats(pl.Expr.is_infinite),
    "||": Function(lambda _, *values: _joined(*values), _TWO),
    "concat": Function(lambda _, *values: _joined(*values, ignore_nulls=True), _ANY_NUMBER, False),
    "length": _of_text(lambda text: text.len_chars().cast(pl.Int64)),
    "lower": _of_text(lambda text: text.to_lowercase()),
    "upper": _of_text(lambda text: text.to_uppercase()),
    "trim": _of_text(lambda text: text.strip_chars(" ")),
    "ltrim": _of_text(lambda text: text.strip_chars_start(" ")),
    "rtrim": _of_text(lambda text: text.strip_chars_end(" ")),
    "contains": _of_text(lambda text, part: text.contains(part, literal=True), 2),
    "starts_with": _of_text(lambda text, part: text.starts_with(part), 2),
    "ends_with": _of_text(lambda text, part: text.ends_with(part), 2),
    "replace": Function(_replace, _THREE),
    "regexp_matches": _of_text(lambda text, pattern: text.contains(pattern), 2),
    "regexp_extract": Function(_regexp_extract, range(2, 4)),
    "regexp_replace": Function(_regexp_replace, _THREE),
    "left": Function(lambda _, text, size: _text(text).str.head(_number(size)), _TWO),
    "right": Function(lambda _, text, size: _text(text).str.tail(_number(size)), _TWO),
    "substring": Function(_substring, range(2, 4)),
    "split_part": Function(_split_part, _THREE),
    "year": _part(lambda of: of.year()),
    "quarter": _part(lambda of: of.quarter()),
    "month": _part(lambda of: of.month()),
    "week": _part(lambda of: of.week()),
    "day": _part(lambda of: of.day()),
    "isodow": _part(lambda of: of.weekday()),
    "hour": _part(lambda of: of.hour()),
    "minute": _part(lambda of: of.minute()),
    "second": _part(lambda of: of.second()),
    "dow": _part(lambda of: of.weekday() % 7),
    "strftime": Function(_strftime, _TWO),
    "date_trunc": Function(_truncate, _TWO),
    "epoch": Function(_epoch),
    "epoch_ms": Function(_epoch_ms),
    "to_timestamp": Function(_to_timestamp),
    "timezone": Function(_in_zone, _TWO),
}
