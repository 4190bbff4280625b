"""Finding the row of totals at the end of a CSV file, which would otherwise be counted twice."""

from collections.abc import Callable
from contextlib import closing

from sp.errors import DataError
from sp.operators.files.positions import start
from sp.operators.files.reader import FileReader
from sp.operators.files.source import Source
from sp.operators.formats.csv_sums import Sums, filled, is_labelled, last_filled
from sp.operators.formats.csv_tables import CsvTables
from sp.operators.formats.framing import Frames

_MOST_TALLIES = 64
#: Given a file that is read again and its first reading: more rows, and whether they are the last.
ReadOn = Callable[[Source, Source], tuple[Frames, bool]]


class Tally:
    """The numbers of one file up to `position`."""

    def __init__(self, tables: CsvTables) -> None:
        self.position, self.sums = start(1), Sums(tables)
        self.is_at_end = False
        #: The line of the last row that is not empty.
        self.last_line = 0


class Totals:
    """A file is read again, to add it up, only once what seems its last row has a label."""

    def __init__(
        self, reader: FileReader, tables: CsvTables, totals_row: bool | None, read_on: ReadOn
    ) -> None:
        self._reader, self._tables, self._totals_row = reader, tables, totals_row
        self._read_on, self._tallies = read_on, dict[int, Tally]()

    def without(
        self, frames: Frames, source: Source, is_preview: bool = False
    ) -> tuple[Frames, int | None]:
        """The rows that `source` has just given but for a row of totals, and that row's line."""
        if self._totals_row is False or not frames.records:
            return frames, None
        cutter, at = source.cutter, last_filled(frames.records, frames.state)
        after = max(cutter.seen, frames.used * is_preview)
        if at is None or filled(frames.state).search(cutter.buffer, after):
            return frames, None
        if not self._is_total(frames, at, source):
            return frames, None
        return less_one(frames, at), frames.lines[at]

    def _is_total(self, frames: Frames, at: int, source: Source) -> bool:
        row, line = frames.records[at], frames.lines[at]
        if self._totals_row:
            return source.finished or self._tally(source, line).last_line == line
        if not is_labelled(self._tables, row, frames.state):
            return False
        tally = self._tally(source, line)
        try:
            return tally.last_line == line and tally.sums.end_with_total(row, frames.state)
        except DataError as doubt:
            raise DataError(f"{source.cutter.where(line)}: {doubt}") from None

    def _tally(self, source: Source, line: int) -> Tally:
        """It is kept, to go on from after an outage or if the file has grown."""
        tally = self._tallies.pop(source.number, None) or Tally(self._tables)
        self._tallies = dict([*self._tallies.items(), (source.number, tally)][-_MOST_TALLIES:])
        if tally.is_at_end and tally.last_line >= line:
            return tally
        tally.is_at_end = False
        with closing(self._reader.open_source(source.path, tally.position)) as again:
            while not tally.is_at_end:
                frames, tally.is_at_end = self._read_on(again, source)
                if (at := last_filled(frames.records, frames.state)) is not None:
                    tally.last_line = frames.lines[at]
                    tally.sums.add(frames.records, frames.state)
                tally.position = again.position(None)
        return tally


def less_one(frames: Frames, at: int) -> Frames:
    records, lines = list(frames.records), list(frames.lines)
    del records[at], lines[at]
    return frames._replace(records=records, lines=lines)
