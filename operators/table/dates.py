"""`sp.table.parse_dates` and `format_dates`."""

from collections.abc import Sequence
from typing import Any, Literal

import polars as pl

from sp.errors import DataError, PipelineError
from sp.operators.formats.columns import parse_declared
from sp.operators.options import Errors, check_choice
from sp.operators.table.choosing import Choice, Columns
from sp.operators.table.columnwise import ColumnStep, as_text, evaluated
from sp.operators.table.converting import check_none_lost, converted
from sp.operators.table.intake import POLARS_ERRORS
from sp.operators.table.layouts import Layout, for_writing
from sp.protocols import Step

Unit = Literal["s", "ms", "us", "ns"]
_TICKS = {"s": 10**6, "ms": 10**3, "us": 1, "ns": 1}
#: The years 1 to 9999, in microseconds since 1970.
_YEARS = -62_135_596_800 * 10**6, 253_402_300_800 * 10**6 - 1


class ParseDates(ColumnStep):
    kind = "parse_dates"

    def __init__(
        self, choice: Choice, formats: list[str], zone: str | None, errors: Errors, name: str | None
    ) -> None:
        super().__init__(choice, name)
        self._layouts, self._errors = list(map(Layout, formats)), errors
        with_dates = {layout.has_date for layout in self._layouts}
        if False in with_dates and (True in with_dates or zone):
            raise PipelineError("a format with no date cannot go with one that has, or a timezone=")
        has_offset = any(layout.has_offset for layout in self._layouts)
        self._zone = zone or ("UTC" if has_offset else None)
        has_time = not formats or any(layout.has_time for layout in self._layouts)
        self._gives_dates = not (has_time or self._zone)
        self._why = (
            f"is not a time in the format {' or '.join(map(repr, formats))}"
            if formats
            else "is not ISO 8601, and no format= is given"
            if zone
            else 'needs a format=, or if it is ISO 8601 with an offset a timezone= such as "UTC"'
        ) + (f", or the clocks of {zone} skip or repeat it" if zone not in (None, "UTC") else "")

    def changed(self, values: pl.Series) -> pl.Series:
        if values.dtype.is_numeric() and not (self._layouts and values.dtype.is_integer()):
            raise DataError(
                'numbers need a time_unit= such as "s", or if whole a format= such as "%Y%m%d"'
            )
        if values.dtype.is_temporal():
            result = self._already_read(values)
        else:
            text = values.cast(pl.String) if values.dtype.is_integer() else as_text(values)
            result = evaluated(text.str.strip_chars(), self._read)
        if self._errors == "fail":
            check_none_lost(values, result, self._why)
        return result

    def _already_read(self, values: pl.Series) -> pl.Series:
        if self._zone is None or values.dtype not in (pl.Date, pl.Datetime):
            return values
        moments = values.cast(pl.Datetime("us")) if values.dtype == pl.Date else values
        has_offset = getattr(moments.dtype, "time_zone", None) is not None
        return evaluated(moments, lambda moment: self._zoned(moment, has_offset))

    def _read(self, text: pl.Expr) -> pl.Expr:
        found = [self._zoned(each.read(text), each.has_offset) for each in self._layouts]
        if not found:
            day = parse_declared(text, pl.Date()).cast(pl.Datetime("us"))
            found = [self._zoned(parse_declared(text, pl.Datetime("us")).fill_null(day), False)]
            if self._zone:
                found.append(parse_declared(text, pl.Datetime("us", self._zone)))
        return pl.coalesce(found).dt.date() if self._gives_dates else pl.coalesce(found)

    def _zoned(self, moment: pl.Expr, has_offset: bool) -> pl.Expr:
        if self._zone is None:
            return moment
        if has_offset:
            return moment.dt.convert_time_zone(self._zone)
        return moment.dt.replace_time_zone(self._zone, ambiguous="null", non_existent="null")


class ParseNumbers(ColumnStep):
    kind = "parse_dates"

    def __init__(
        self, choice: Choice, unit: Unit, zone: str | None, errors: Errors, name: str | None
    ) -> None:
        super().__init__(choice, name)
        self._unit, self._errors = unit, errors
        self._dtype = pl.Datetime("ns" if unit == "ns" else "us", zone)

    def changed(self, values: pl.Series) -> pl.Series:
        if not values.dtype.is_numeric():
            values = converted(as_text(values), pl.Decimal(38, 9), self._errors)
        scale = _TICKS[self._unit]
        if values.dtype.is_float():
            ticks = (values.cast(pl.Float64) * scale).round().cast(pl.Int64, strict=False)
        else:
            exact = converted(values, pl.Decimal(28, 9), "null").cast(pl.Decimal(38, 9))
            ticks = converted(exact * scale, pl.Int64(), "null")
        if self._unit != "ns":
            ticks = evaluated(ticks, lambda tick: pl.when(tick.is_between(*_YEARS)).then(tick))
        if self._errors == "fail":
            check_none_lost(values, ticks, f"is not a time in {self._unit} since 1970")
        return ticks.cast(self._dtype)


class FormatDates(ColumnStep):
    kind = "format_dates"

    def __init__(self, choice: Choice, layout: str, zone: str | None, name: str | None) -> None:
        super().__init__(choice, name)
        self._layout, self._zone = layout, zone

    def changed(self, values: pl.Series) -> pl.Series:
        if values.dtype == pl.Null:
            return as_text(values)
        if values.dtype not in (pl.Date, pl.Datetime, pl.Time):
            raise DataError(f"the values are {values.dtype}; use sp.table.parse_dates first")
        if values.dtype == pl.Date:
            values = values.cast(pl.Datetime("ms"))
        elif self._zone and values.dtype == pl.Datetime:
            values = values.dt.convert_time_zone(self._zone)
        return values.dt.to_string(self._layout)


def parse_dates(
    columns: Columns,
    format: str | Sequence[str] | None = None,
    *,
    time_unit: Unit | None = None,
    timezone: str | None = None,
    errors: Errors = "fail",
    name: str | None = None,
) -> Step:
    """Read text as times: ISO 8601, or the first `strptime` format that fits. Nothing is guessed.

    Formats with no time of day give dates. Text with no offset is local to `timezone`. With
    `time_unit`, the values are numbers since 1970.

    >>> rows = sp.read.from_iterable([{"day": "31/01/2024"}, {"day": "1 Feb 2024"}])
    >>> days = rows | sp.table.parse_dates("day", ["%d/%m/%Y", "%d %b %Y"])
    >>> sp.run(days | sp.write.to_variable("t")).variables["t"]["day"].to_list()
    [datetime.date(2024, 1, 31), datetime.date(2024, 2, 1)]
    """
    check_choice(errors, "errors", Errors)
    choice, zone = Choice("sp.table.parse_dates", columns), _zone(timezone)
    if time_unit is None:
        formats: list[Any] = list(format) if isinstance(format, list | tuple) else [format]
        return ParseDates(choice, [] if format is None else formats, zone, errors, name)
    check_choice(time_unit, "time_unit", _TICKS)
    if format is not None:
        raise PipelineError("give format= for text or time_unit= for numbers, not both")
    return ParseNumbers(choice, time_unit, zone, errors, name)


def format_dates(
    columns: Columns, format: str, *, timezone: str | None = None, name: str | None = None
) -> Step:
    """Write dates and times as text in a `strftime` format, by the clocks of `timezone` if given.

    >>> from datetime import date
    >>> rows = sp.read.from_iterable([{"day": date(2024, 1, 31)}])
    >>> texts = rows | sp.table.format_dates(date, "%d %B %Y")
    >>> sp.run(texts | sp.write.to_variable("t")).variables["t"].item()
    '31 January 2024'
    """
    choice = Choice("sp.table.format_dates", columns)
    return FormatDates(choice, for_writing(format), _zone(timezone), name)


def _zone(given: str | None) -> str | None:
    try:
        pl.Series([0]).cast(pl.Datetime("us")).dt.replace_time_zone(given)
    except (TypeError, *POLARS_ERRORS):
        raise PipelineError(f'timezone={given!r} is not a zone such as "Europe/Paris"') from None
    return given
