"""Rows of CSV as tables: first as text, then typed."""

import copy
import re
from collections.abc import Collection, Mapping, Sequence
from logging import Logger
from typing import Any

import polars as pl

from sp.operators.formats import columns, csv_types, spellings, titles
from sp.operators.formats.csv_blocks import Block, Blocks, has_shape
from sp.operators.formats.csv_cells import as_table
from sp.operators.formats.csv_dialect import Dialect, checked_encoding
from sp.operators.formats.csv_framing import CsvFraming
from sp.operators.formats.csv_grammar import FORMULA, NEGATIVE_NUMBER, check_delimiter
from sp.operators.formats.csv_header import HeaderOptions
from sp.operators.formats.csv_types import Candidates, Kinds
from sp.operators.options import whole

_PRESENT, _TEXT = columns.is_present(pl.nth(0)), pl.col(pl.String)
_DECIMAL_ADVICE = 'decimal="." or decimal="," says which is the decimal mark'


class CsvTables:
    """The options of `from_csv` and `decode.csv`, and the decoding that they share."""

    def __init__(
        self,
        schema: Mapping[str, Any] | None,
        delimiter: str | None,
        header: object,
        names: Sequence[str] | None,
        null_values: Sequence[str],
        escape_formulas: bool,
        *,
        encoding: str,
        skip_rows: int | None,
        keep_empty_rows: bool | None,
        decimal: str | None,
        dayfirst: bool | None,
    ) -> None:
        self._declared, fixed = columns.declared_for_text(schema, header, names)
        if delimiter is not None:
            check_delimiter(delimiter)
        titles.check_skip_rows(skip_rows)
        spellings.check_options(decimal, dayfirst)
        required, encoding = tuple(self._declared), checked_encoding(encoding)
        options = HeaderOptions(delimiter, fixed, required, escape_formulas, encoding, skip_rows)
        self.blocks = Blocks()
        self.framing = CsvFraming(options, keep_empty_rows, self.blocks)
        self._nulls = [null_values] if isinstance(null_values, str) else list(null_values)
        self._decimal, self._dayfirst = decimal, dayfirst

    def for_one_run(self) -> "CsvTables":
        tables = copy.copy(self)
        tables.framing = copy.copy(self.framing)
        tables.blocks = tables.framing.blocks = Blocks()
        return tables

    def untyped(self, dialect: Dialect, kinds: Kinds) -> list[str]:
        return [
            name
            for name in dialect.names
            if name not in self._declared and kinds.get(name, "empty") == "empty"
        ]

    def outline(self, names: Sequence[str]) -> dict[str, pl.DataType]:
        """With `pl.Null` for the types that the schema leaves open."""
        return {name: self._declared.get(name, pl.Null()) for name in names}

    def expect(self, dialect: Dialect, kinds: Kinds, candidates: Candidates) -> None:
        """Have the next rows checked for the plainest spelling of what is known of each column."""
        self.blocks.expected = {
            name: csv_types.harmless(candidates[name], dialect.delimiter, self._decimal)
            if name in candidates
            else self._shape(name, dialect, kinds)
            for name in dialect.names
        }

    def _cells(
        self, rows: Sequence[bytes], dialect: Dialect, names: Collection[str], kinds: Kinds | None
    ) -> tuple[pl.DataFrame, dict[int, str]]:
        """As text, but with `kinds`, as numbers where the rows are known to spell them plainly."""
        chosen, options = set(names), self.framing.options
        used: dict[int, pl.DataType] = {}
        for at, name in enumerate(dialect.names):
            if name in chosen:
                shape = None if kinds is None else self._shape(name, dialect, kinds)
                is_plain = shape and has_shape(rows, at, shape)
                used[at] = columns.INFERRED[shape] if shape and is_plain else pl.String()
        table, failures, data = as_table(rows, dialect, options.encoding, used)
        if self._nulls:
            table = table.with_columns(pl.when(~_TEXT.is_in(self._nulls)).then(_TEXT))
        if options.unescape and b"'" in data:
            number = _TEXT.str.contains(f"^{NEGATIVE_NUMBER}$")
            unescaped = _TEXT.str.replace(f"^'({FORMULA})", "${1}")
            table = table.with_columns(pl.when(number).then(_TEXT).otherwise(unescaped))
        return table, failures

    def observe(
        self,
        rows: Sequence[bytes],
        dialect: Dialect,
        kinds: Kinds,
        candidates: Candidates,
        log: Logger | None,
    ) -> None:
        """Strike out the candidate types that these rows do not fit."""
        untyped, names = set(self.untyped(dialect, kinds)), []
        for at, name in enumerate(dialect.names):
            if name in untyped and (left := candidates.setdefault(name, None)) != []:
                harmless = csv_types.harmless(left, dialect.delimiter, self._decimal)
                names += [] if has_shape(rows, at, harmless) else [name]
        if not names:
            return
        text, _ = self._cells(rows, dialect, names, None)
        for name, cells in zip(names, text, strict=True):
            left = candidates[name]
            if not len(values := cells.unique().to_frame().filter(_PRESENT)):
                continue
            if isinstance(rows, Block):
                self.blocks.note(name, values.to_series())
            candidates[name] = after = csv_types.narrowed(
                values, left, dialect.delimiter, self._decimal
            )
            if log and (odd := csv_types.odd_number(values, left, after)):
                log.warning(
                    "column %r is read as text, since %r is not a plain number; schema= sets a "
                    "column's type, decimal= its decimal mark, and null_values= what is missing",
                    name,
                    odd,
                )

    def as_text(self, rows: Sequence[bytes], dialect: Dialect) -> pl.DataFrame:
        return self._cells(rows, dialect, dialect.names, None)[0]

    @property
    def decimal_marks(self) -> str:
        return self._decimal or ".,"

    def first_untyped_value(
        self, rows: Sequence[bytes], dialect: Dialect, kinds: Kinds
    ) -> int | None:
        """The index of the first row with a value in a column that has no type yet."""
        if not (rows and (untyped := self.untyped(dialect, kinds))):
            return None
        text, failures = self._cells(rows, dialect, untyped, None)
        found = text.select(pl.any_horizontal(columns.is_present(pl.all()))).to_series().arg_true()
        sources = [index for index in range(len(rows)) if index not in failures]
        return sources[found[0]] if len(found) else None

    def decode(
        self, rows: Sequence[bytes], dialect: Dialect, kinds: Kinds, unused: Collection[str] = ()
    ) -> tuple[pl.DataFrame, dict[int, str]]:
        """The rows that fit as a table, and why each of the others does not."""
        names = [name for name in dialect.names if name not in unused] or dialect.names[:1]
        text, failures = self._cells(rows, dialect, names, kinds)
        parsers = (
            self._parser(at, name, dialect, kinds) if dtype == pl.String else pl.nth(at)
            for at, (name, dtype) in enumerate(zip(names, text.dtypes, strict=True))
        )
        table = text.lazy().select(parsers).collect(engine="in-memory")
        misfits: dict[int, str] = {}
        for index, (name, cells, values) in enumerate(zip(names, text, table, strict=True)):
            if kinds.get(name) == "empty" and not values.count():
                table.replace_column(index, pl.Series(values.name).clear(len(values)))
            elif values.null_count() > cells.null_count():
                values, lost = columns.completed(values, cells, self._dayfirst)
                table.replace_column(index, values)
                for at in lost:
                    misfits.setdefault(at, self._misfit(name, cells[at], values.dtype))
        table, failures = columns.without(table, misfits, failures)
        table.columns = names
        return table, failures

    def _shape(self, name: str, dialect: Dialect, kinds: Kinds) -> str | None:
        """That of the cells which the column's parser would read as they stand."""
        if not set(self._nulls).issubset(columns.NULLS):
            return None
        dtype = self._declared.get(name, columns.INFERRED.get(kinds.get(name, "")))
        may_be_comma = name in self._declared and (self._decimal or dialect.delimiter == ";")
        if dtype == pl.Float64 and not may_be_comma:
            return "float"
        return "int" if dtype == pl.Int64 else None

    def _parser(self, index: int, name: str, dialect: Dialect, kinds: Kinds) -> pl.Expr:
        cells = pl.nth(index)
        unclear = pl.Float64() if kinds.get(name) == "unclear" else None
        if (dtype := self._declared.get(name, unclear)) is not None:
            if dtype.is_numeric() and self._decimal:
                cells = spellings.number(cells, self._decimal)
            elif dtype.is_numeric() and (dialect.delimiter == ";" or name not in self._declared):
                cells = spellings.sure_number(cells)
            return columns.parse_declared(cells, dtype)
        if kinds[name] == "empty":
            return pl.when(columns.is_present(cells)).then(cells)
        return cells if kinds[name] == "text" else csv_types.parser(index, kinds[name])

    def _misfit(self, name: str, cell: str, dtype: pl.DataType) -> str:
        reason = columns.misfit(name, cell, dtype)
        if dtype.is_numeric() and not self._decimal:
            if re.fullmatch(r"\s*-?[1-9][0-9]{0,2}[.,][0-9]{3}\s*", cell):
                return (
                    f"{cell!r} in column {name!r} may have thousands or decimals; "
                    f"{_DECIMAL_ADVICE}, and schema= can keep it as text"
                )
            if re.fullmatch(r"[-0-9. ]+,[0-9.,]+", cell):
                return f"{reason}; {_DECIMAL_ADVICE}"
        if name in self._declared:
            return reason
        return f"{reason}, the type of its earlier values; schema= can set another"


def check_infer_rows(infer_rows: int) -> None:
    whole(infer_rows, "infer_rows")
