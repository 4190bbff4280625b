"""Rows of totals in `sp.decode.csv`, which sees its input only once."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sp.context import ABSENT, OWN, Metadata, StepContext
from sp.errors import DataError
from sp.operators.formats.csv_dialect import Dialect
from sp.operators.formats.csv_sums import Sums, count_as_passed_over, is_labelled, last_filled
from sp.operators.formats.csv_tables import CsvTables
from sp.operators.formats.framing import Frames
from sp.protocols import Rejection


class _Suspect(NamedTuple):
    """What is a row of totals unless another follows, and the empty rows after it."""

    rows: list[bytes]
    lines: list[int]
    dialect: Dialect
    md: Metadata
    doubt: str | None


class RunningTotals:
    def __init__(self, ctx: StepContext, tables: CsvTables, totals_row: bool | None) -> None:
        self._ctx, self._tables, self._totals_row = ctx, tables, totals_row
        self._sums, self._suspects = ctx.slots("sums", initial={}), ctx.slots("suspects")

    def of_payload(self, rows: Sequence[bytes], dialect: Dialect) -> Sequence[bytes]:
        """Without its row of totals. In doubt it raises `DataError`."""
        if self._totals_row is False or (len(rows) < 3 and not self._totals_row):
            return rows
        if (at := last_filled(rows, dialect)) is None:
            return rows
        if not self._totals_row:
            if not is_labelled(self._tables, rows[at], dialect):
                return rows
            (sums := Sums(self._tables)).add(rows, dialect)
            if not sums.end_with_total(rows[at], dialect):
                return rows
        count_as_passed_over(self._ctx, "the last row of a payload")
        return [*rows[:at], *rows[at + 1 :]]

    def of_file(self, frames: Frames, md: Metadata) -> Frames:
        """The rows that are known to be data by now."""
        if self._totals_row is False or not frames.records:
            return frames
        file, dialect = md["file"], frames.state
        (sums := Sums(self._tables, self._sums.get(file))).add(frames.records, dialect)
        rows, lines = list(frames.records), list(frames.lines)
        if before := self._take(file):
            rows, lines = before.rows + rows, before.lines + lines
        at, doubt = last_filled(rows, dialect), None
        try:
            is_suspect = at is not None and self._is_total(rows[at], dialect, sums)
        except DataError as error:
            is_suspect, doubt = True, str(error)
        if is_suspect:
            own = {name: md[name] for name in md.keys() - {"offsets"}}
            suspect = _Suspect(rows[at:], lines[at:], dialect, own, doubt)
            self._suspects.set(OWN, {**self._waiting(), file: tuple(suspect)})
            self._ctx.counts.held += len(suspect.rows)
            rows, lines = rows[:at], lines[:at]
        return frames._replace(records=rows, lines=lines)

    def ended(self, md: Metadata | None) -> Iterator[tuple[Frames, Metadata]]:
        """After a batch, or with `None` the whole input: the rest of each file that is over."""
        files = list(self._waiting())
        if md is not None:
            is_over = md.get("end_of_file") or (md.get("caught_up") and not self._totals_row)
            files = [*md.get("files_gone", ()), *[md["file"]] * bool(is_over)]
            for file in md.get("files_gone", ()):
                self._sums.delete(file)
        for rows, lines, dialect, own, doubt in filter(None, map(self._take, files)):
            where = f"{own['partition']}, line {lines[0]}"
            if not doubt:
                count_as_passed_over(self._ctx, where)
            rejection = Rejection(f"{where}: {doubt}", rows[0].rstrip(b"\r\n"), lines[0])
            yield Frames(rows[1:], lines[1:], 0, 0, dialect, [rejection] * bool(doubt)), own

    def _is_total(self, row: bytes, dialect: Dialect, sums: Sums) -> bool:
        return self._totals_row or (
            is_labelled(self._tables, row, dialect) and sums.end_with_total(row, dialect)
        )

    def _waiting(self) -> dict[str, tuple[object, ...]]:
        found = self._suspects.peek(OWN)
        return {} if found is ABSENT else found

    def _take(self, file: str) -> _Suspect | None:
        if file not in self._waiting():
            return None
        suspect = _Suspect(*self._suspects.get(OWN).pop(file))
        self._ctx.counts.held -= len(suspect.rows)
        return suspect
