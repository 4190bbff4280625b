"""Telling whether a CSV row is the sum of those above it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import polars as pl

from sp.context import Context
from sp.errors import DataError, PipelineError
from sp.operators.formats import spellings, totals
from sp.operators.formats.csv_dialect import Dialect
from sp.operators.formats.csv_tables import CsvTables

#: A number that is further than this share from a sum is not taken for that sum, rounded.
_MOST_ROUNDING = 0.01
_NO_AMOUNT, _DECIMAL_POINT = "[a-df-zA-DF-Z]|[0-9][-/:][0-9]", r"\.(?:[0-9]{4}|[0-9]{0,2}$)"


@dataclass
class Sums:
    """Of one file's rows so far, by column and decimal mark: the numbers' sum, and their count."""

    tables: CsvTables
    columns: dict[str, tuple[float, int]] = field(default_factory=dict)

    def add(self, rows: Sequence[bytes], dialect: Dialect) -> None:
        for cells in self.tables.as_text(rows, dialect):
            for mark, values in _amounts(cells, self.tables.decimal_marks):
                total, count = self.columns.get(cells.name + mark, (0.0, 0))
                self.columns[cells.name + mark] = total + float(values.sum()), count + len(values)

    def end_with_total(self, row: bytes, dialect: Dialect) -> bool:
        """Of the last row that was added. In doubt it raises `DataError`.

        A spreadsheet saves numbers as it shows them, so a true sum may be a little off.
        """
        doubt = None
        marks = self.tables.decimal_marks
        amounts = (spellings.amount(pl.all(), mark).name.suffix(mark) for mark in marks)
        for text in self.tables.as_text([row], dialect).select(amounts):
            if not (text.count() and text.name in self.columns):
                continue
            value, (total, count) = float(text[0]), self.columns[text.name]
            above, count = total - value, count - 1
            if totals.is_sum(value, above, count):
                return True
            rounding = (count + 1) / 2 * 10.0 ** -len(text[0].partition(".")[2])
            if count > 1 and abs(value - above) < min(rounding, abs(value) * _MOST_ROUNDING):
                doubt = f"{text[0]} is nearly the sum of the column above it, {above:.15g}"
        if doubt:
            raise DataError(
                f"the last row may be one of totals, since {doubt}; "
                "totals_row=True passes over it, and totals_row=False reads it as data"
            )
        return False


def _amounts(cells: pl.Series, marks: str) -> Iterator[tuple[str, pl.Series]]:
    """Few cells need `spellings.amount`, which is slow."""
    whole = cells.cast(pl.Int64, strict=False)
    others = cells.filter(whole.is_null())
    others = others.filter(~others.str.contains(_NO_AMOUNT))
    for mark in marks:
        found, odd = whole.drop_nulls().cast(float), others
        if len(odd) and mark == ".":
            plain = odd.cast(float, strict=False)
            found, odd = found.append(plain.drop_nulls()), odd.filter(plain.is_null())
        elif len(odd):
            odd = odd.filter(~odd.str.contains(_DECIMAL_POINT))
        if len(odd):
            spelled = odd.to_frame().select(spellings.amount(pl.nth(0), mark)).to_series()
            found.append(spelled.drop_nulls().cast(float))
        yield mark, found.filter(found.is_finite())


def checked(totals_row: object) -> bool | None:
    if not isinstance(totals_row, bool | None):
        raise PipelineError(f"totals_row={totals_row!r} must be True or False")
    return totals_row


def is_labelled(tables: CsvTables, row: bytes, dialect: Dialect) -> bool:
    try:
        return totals.is_labelled(tables.framing.cells(row, dialect))
    except DataError:  # It is rejected when it is decoded.
        return False


def filled(dialect: Dialect) -> re.Pattern[bytes]:
    """Finds a byte that no empty row has, in UTF-16 either."""
    return re.compile(rb'[^\s\0"%b]' % re.escape(dialect.delimiter.encode()))


def last_filled(rows: Sequence[bytes], dialect: Dialect) -> int | None:
    return next((at for at in reversed(range(len(rows))) if filled(dialect).search(rows[at])), None)


def count_as_passed_over(ctx: Context, where: str) -> None:
    ctx.counts.filtered += 1
    ctx.log.warning(
        "%s is passed over as a row of totals; totals_row=False reads it as data", where
    )
