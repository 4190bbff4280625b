"""Numbers and dates as people write them, rewritten in the plain form that `columns` reads."""

import polars as pl

from sp.errors import PipelineError
from sp.operators.options import check_choice

#: What may stand between thousands, for each decimal mark.
_GROUPERS = {".": r",'\x{2019} \x{a0}\x{202f}", ",": r".'\x{2019} \x{a0}\x{202f}"}
DAY_OR_MONTH_FIRST = r"^\s*[0-9]{1,2}[/-][0-9]{1,2}[/-][0-9]{4}"
#: Only those who put the day first use dots. `%B` also reads a month's short name.
_DATES = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d %B %Y", "%d-%B-%Y", "%B %d %Y", "%B %d, %Y"]
_BY_DAYFIRST = {
    None: ["%d.%m.%Y"],
    True: ["%d.%m.%Y", "%d/%m/%Y", "%d-%m-%Y"],
    False: ["%m.%d.%Y", "%m/%d/%Y", "%m-%d-%Y"],
}
_CLOCKS = ["%H:%M", "%H:%M:%S%.f", "%I:%M %p", "%I:%M:%S%.f %p"]
#: By format alone, Polars would read 1.2.24 and May 2024 as in the year 24, and 9:5 as 9:05.
_DAY = r"[0-9]{4}[-/.][0-9]+[-/.][0-9]+|\w+[-/. ]+\w+[-/., ]+[0-9]{4}"
_CLOCK = (
    r"([0-9]{1,2}:[0-9]{2}(?::[0-5][0-9](?:\.[0-9]{1,9}0*)?)?(?: ?[AaPp][Mm])?) ?(Z|[+-][0-9:]+)?"
)


def check_options(decimal: str | None, dayfirst: bool | None) -> None:
    check_choice(decimal, "decimal", (*_GROUPERS, None))
    if dayfirst not in (None, True, False):
        raise PipelineError(f"dayfirst={dayfirst!r} must be True or False")


def number(text: pl.Expr, mark: str) -> pl.Expr:
    """Null where the text is no number with this decimal mark."""
    text = text.str.strip_chars(" \t\xa0").str.replace("\u2212", "-", literal=True)
    grouper = f"[{_GROUPERS[mark]}]"
    grouped = rf"^[+-]?[1-9][0-9]{{0,2}}(?:{grouper}[0-9]{{3}})+(?:[{mark}][0-9]*)?$"
    bare = pl.when(text.str.contains(grouped) | ~text.str.contains(grouper)).then(text)
    return bare.str.replace_all(grouper, "").str.replace(mark, ".", literal=True)


def amount(text: pl.Expr, mark: str) -> pl.Expr:
    """As `number`, but also of $5, 5% and (5), and null unless it is a finite number."""
    bare = text.str.replace_all(r"[\p{Sc}%]", "").str.replace(r"^\s*\((.*)\)\s*$", "-${1}")
    plain = number(bare, mark)
    return pl.when(plain.cast(pl.Float64, strict=False).is_finite()).then(plain)


def sure_number(text: pl.Expr) -> pl.Expr:
    """Null where the decimal mark would decide what number it is, as in 1.234."""
    point, comma = number(text, "."), number(text, ",")
    return pl.when(point.is_null() | comma.is_null() | (point == comma)).then(
        point.fill_null(comma)
    )


def moment(text: pl.Series, dtype: pl.DataType, dayfirst: bool | None) -> pl.Series:
    """A date, a time or both as ISO 8601, or null."""
    text = text.str.strip_chars(" \t\xa0").str.replace_all("[\xa0\u202f]", " ")
    shape = f"^(){_CLOCK}$" if dtype == pl.Time else f"^({_DAY})(?:[T ,]+{_CLOCK})?$"
    parts = text.str.extract_groups(shape).struct.unnest()
    spelt = pl.nth(0).str.replace(r"([A-Za-z])\.", "${1}")
    days = (spelt.str.to_date(each, strict=False) for each in (*_DATES, *_BY_DAYFIRST[dayfirst]))
    clocks = (pl.nth(1).fill_null("0:00").str.to_time(each, strict=False) for each in _CLOCKS)
    day = pl.coalesce(days).dt.to_string("%Y-%m-%d")
    clock = pl.coalesce(clocks).dt.to_string("%H:%M:%S%.f") + pl.nth(2).fill_null("")
    if dtype == pl.Time:
        return parts.select(pl.when(pl.nth(1).is_not_null()).then(clock)).to_series()
    if dtype == pl.Date:  # A spreadsheet may give every date a time of midnight.
        return parts.select(pl.when(clock == "00:00:00").then(day)).to_series()
    return parts.select(day + "T" + clock).to_series()
