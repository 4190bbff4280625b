"""Rows of CSV as tables: first as text, then typed."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from sp.errors import DataError, PipelineError
from sp.operators.formats import columns
from sp.operators.formats.csv_framing import FORMULA, CsvFraming, check_columns
from sp.operators.formats.framing import not_utf8

#: For each column, the `INFERRED` types that all its values so far fit; `None` before any value.
Candidates = dict[str, list[str] | None]
#: For each column that the schema leaves open, one of the `INFERRED` types or "text".
Kinds = dict[str, str]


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
    ) -> None:
        if not isinstance(schema, Mapping | None):
            raise PipelineError(f"schema={schema!r}: CSV takes a dict of column types")
        self._declared = columns.declared_types(schema or {})
        for dtype in self._declared.values():
            columns.parse_declared(pl.nth(0), dtype)  # Refuses a type that text cannot hold.
        if header and names is not None:
            raise PipelineError("columns= names the columns of rows that have header=False")
        if not header and not (names or schema):
            raise PipelineError("header=False needs the names, as columns= or schema=")
        fixed = None if header else check_columns(names or list(self._declared))
        if missing := [name for name in self._declared if fixed and name not in fixed]:
            raise PipelineError(f"the schema has {missing}, which columns= lacks")
        self.framing = CsvFraming(delimiter, fixed, list(self._declared), escape_formulas)
        self._nulls = [null_values] if isinstance(null_values, str) else list(null_values)
        self._unescape = escape_formulas

    def untyped(self, names: Sequence[str], kinds: Kinds) -> list[str]:
        return [name for name in names if name not in self._declared and name not in kinds]

    def text(self, rows: list[bytes], names: list[str]) -> tuple[pl.DataFrame, dict[int, str]]:
        """The well-formed rows as columns of text, and what is wrong with the others."""
        data = b"".join(rows)
        failures: dict[int, str] = {}
        table = self._read(data, len(names)) if self._looks_regular(data, rows, names) else None
        if table is None:
            data, failures = self._regularize(rows, names)
            table = self._read(data, len(names))
        assert table is not None
        if self._nulls:
            table = table.select(pl.when(~pl.all().is_in(self._nulls)).then(pl.all()))
        if self._unescape and b"'" in data:
            table = table.select(pl.all().str.replace(f"^'({FORMULA})", "${1}"))
        table.columns = names
        return table, failures

    def observe(self, text: pl.DataFrame, kinds: Kinds, candidates: Candidates) -> None:
        """Strike out the candidate types that these rows do not fit."""
        tests = {}
        for name in self.untyped(text.columns, kinds):
            left = candidates.setdefault(name, None)
            cells = pl.nth(text.columns.index(name)).unique()
            cells = cells.filter(columns.is_present(cells))
            for kind in columns.INFERRED if left is None else left:
                # Null if there are no values to judge by.
                tests[name, kind] = columns.parse_inferred(cells, kind).is_not_null().min()
        if not tests:
            return
        named = [test.alias(str(index)) for index, test in enumerate(tests.values())]
        for (name, kind), fits in zip(tests, text.select(named).row(0), strict=True):
            if fits is not None:
                left = candidates[name]
                left = list(columns.INFERRED) if left is None else left
                candidates[name] = [other for other in left if fits or other != kind]

    def decode(
        self, rows: list[bytes], names: list[str], kinds: Kinds
    ) -> tuple[pl.DataFrame, dict[int, str]]:
        """The rows that fit as a table, and why each of the others does not."""
        text, failures = self.text(rows, names)
        table = text.select(self._parser(at, name, kinds) for at, name in enumerate(names))
        misfits: dict[int, str] = {}
        for cells, values in zip(text, table, strict=True):
            if values.null_count() > cells.null_count():
                lost = values.is_null() & cells.to_frame().select(_PRESENT).to_series()
                for at in lost.arg_true():
                    misfits.setdefault(at, self._misfit(cells, at, values.dtype))
        return columns.without(table, misfits, failures)

    def _parser(self, index: int, name: str, kinds: Kinds) -> pl.Expr:
        cells = pl.nth(index)  # By position, as Polars would take the name `^a$` for a pattern.
        if name in self._declared:
            return columns.parse_declared(cells, self._declared[name])
        return cells if kinds[name] == "text" else columns.parse_inferred(cells, kinds[name])

    def _misfit(self, cells: pl.Series, row: int, dtype: pl.DataType) -> str:
        reason = columns.misfit(cells.name, cells[row], dtype)
        if cells.name in self._declared:
            return reason
        return f"{reason}, the type of its earlier values; schema= can set another"

    def _looks_regular(self, data: bytes, rows: list[bytes], names: list[str]) -> bool:
        """Whether Polars, which pads short rows and refuses long ones, can only be right."""
        if not data.endswith(b"\n") or b"" in rows or not_utf8(data):
            return False
        if b'"' in data:
            return all(map(self._regular_row(len(names)).fullmatch, rows))
        delimiters = data.count(self.framing.delimiter.encode())
        bare_cr = b"\r" in data and data.count(b"\r") != data.count(b"\r\n")
        return delimiters == (len(names) - 1) * len(rows) and not bare_cr

    def _regular_row(self, width: int) -> re.Pattern[bytes]:
        between = self.framing.pattern
        cell = b'(?:"(?:[^"]++|"")*+"|[^"\r\n%s]*+)' % between
        return re.compile(b"%s(?:%s%s){%d}\r?\n" % (cell, between, cell, width - 1))

    def _regularize(self, rows: list[bytes], names: list[str]) -> tuple[bytes, dict[int, str]]:
        is_regular = self._regular_row(len(names)).fullmatch
        good, failures = [], {}
        for index, row in enumerate(rows):
            try:
                good.append(row if is_regular(row) and row.isascii() else self._quote(row, names))
            except DataError as error:
                failures[index] = str(error)
        return b"".join(good), failures

    def _quote(self, row: bytes, names: list[str]) -> bytes:
        if not row:
            raise DataError("it is empty, which is not a row")
        cells = self.framing.cells(row)
        if len(cells) != len(names):
            shown = ", ".join(map(repr, names[:3])) + (", ..." if names[3:] else "")
            raise DataError(f"the row has {len(cells)} cells, the header {len(names)} ({shown})")
        quoted = ("" if cell is None else '"' + cell.replace('"', '""') + '"' for cell in cells)
        return f"{self.framing.delimiter.join(quoted)}\n".encode()

    def _read(self, data: bytes, width: int) -> pl.DataFrame | None:
        # A header of our own keeps Polars from taking the first bytes for a BOM or for zlib.
        delimiter = self.framing.delimiter
        header = delimiter.join(f'"{index}"' for index in range(width)).encode()
        try:
            return pl.read_csv(header + b"\n" + data, separator=delimiter, infer_schema=False)
        except pl.exceptions.PolarsError:
            return None


_PRESENT = columns.is_present(pl.nth(0))


def settle(candidates: Candidates) -> Kinds:
    return {name: left[0] if left else "text" for name, left in candidates.items()}
