"""The reader behind `from_csv`, which goes through its files once to type their columns."""

import copy
from collections.abc import Collection, Generator
from contextlib import closing
from typing import Any

from sp.context import ReaderContext
from sp.errors import Unavailable
from sp.operators.files.bounded import BoundedReader
from sp.operators.files.csv_totals import Totals
from sp.operators.files.kinds import FileKind
from sp.operators.files.positions import Position, start
from sp.operators.files.source import Source
from sp.operators.formats.csv_sums import count_as_passed_over
from sp.operators.formats.csv_tables import CsvTables
from sp.operators.formats.csv_types import Candidates, Kinds, settle
from sp.operators.formats.framing import Frames
from sp.pipeline import Schema
from sp.protocols import Batch

_LONGEST_HEADER = 1 << 20


class Csv(FileKind):
    reader = "from_csv"
    chunk = 1 << 23  # Each call into Polars has a fixed cost, so tables are best large.

    def __init__(self, tables: CsvTables, max_size: int, totals_row: bool | None) -> None:
        super().__init__(tables.framing, max_size)
        self.tables, self.totals_row = tables, totals_row
        #: The columns to leave out.
        self.unused: Collection[str] = ()

    def for_one_run(self) -> "Csv":
        files = copy.copy(self)
        files.tables = self.tables.for_one_run()
        files.framing = files.tables.framing
        return files

    def prepare(self, frames: Frames, learnt: Kinds) -> tuple[Kinds, Collection[str]]:
        # A file that was written after the survey may have other columns.
        learnt.update(dict.fromkeys(self.tables.untyped(frames.state, learnt), "empty"))
        self.tables.expect(frames.state, learnt, {})
        return dict(learnt), self.unused

    def decode(self, frames: Frames, known: Any) -> tuple[Any, dict[int, str]]:
        return self.tables.decode(frames.records, frames.state, *known)


class BoundedCsv(BoundedReader):
    files: Csv
    _survey: Generator[bool, None, None] | None = None

    def glance(self) -> Schema | None:
        headers = set()
        with self.inputs.visit() as volume:
            for path in volume.find(may_be_empty=False):
                with self.open_for_a_look(volume, path, start(1)) as source:
                    dialect = source.preview(1).state
                if not dialect:  # It has no whole line.
                    with volume.content(path) as (file, _):
                        if not (beginning := file.read(_LONGEST_HEADER)):
                            continue
                    dialect = self.files.tables.framing.dialect_of(beginning)
                headers.add(dialect and tuple(dialect.names))
        names = headers.pop() if len(headers) == 1 else None
        return self.files.tables.outline(names) if names else None

    def open(self, ctx: ReaderContext) -> None:
        super().open(ctx)
        self.files, self._is_continued = self.files.for_one_run(), bool(ctx.positions)
        self._totals = Totals(
            self,
            self.files.tables,
            self.files.totals_row,
            lambda again, _: self.next_frames(again, None, None),
        )
        self._candidates: Candidates = {}
        #: How far the survey has come in each file, for after an outage. `None` is to its end.
        self._surveyed: dict[str, Position | None] = {}
        self._survey = self._type_columns()

    def read(self) -> Batch | None:
        try:
            if self._survey and next(self._survey, False):
                return None  # A chunk at a time, so that the run can be stopped meanwhile.
        except Unavailable:
            self._survey = self._type_columns()
            raise
        return super().read()

    def batch_of(self, partition: str, frames: Frames, source: Source) -> Batch:
        """A column is left out only where none of its cells could have rejected the row."""
        wanted = self.demand.columns
        is_surveyed = not self._is_continued and source.content.bytes_read <= self._sizes[partition]
        fitting = {name for name, kind in self.learnt.items() if kind != "unclear"}
        self.files.unused = fitting - wanted if wanted and is_surveyed else ()
        frames, totals_line = self._totals.without(frames, source)
        batch = super().batch_of(partition, frames, source)
        if totals_line:
            count_as_passed_over(self.ctx, source.cutter.where(totals_line))
        return batch

    def close(self) -> None:
        if self._survey:
            self._survey.close()
        super().close()

    def _is_typed(self, path: str, position: Position) -> bool:
        with self.open_for_a_look(self.volume, path, position) as source:
            dialect = source.next(1).state
        return bool(dialect) and not self.files.tables.untyped(dialect, self.learnt)

    def _type_columns(self) -> Generator[bool, None, None]:
        tables, kinds, candidates = self.files.tables, self.learnt, self._candidates
        tables.blocks.will_return = True
        for path, first in self.starts.items():
            if (position := self._surveyed.get(path, first)) is None or self.is_done(path):
                continue
            if self.volume.is_remote and self._is_typed(path, position):
                self._surveyed[path] = None
                self.ctx.wake()
                yield True
                continue
            with closing(self.open_source(path, position)) as source:
                last = False
                while not last:
                    frames, last = self.next_frames(source, None, None)
                    if frames.state and not tables.untyped(frames.state, kinds):
                        break
                    frames, _ = self._totals.without(frames, source)
                    if frames.records:
                        tables.observe(
                            frames.records, frames.state, kinds, candidates, self.ctx.log
                        )
                        tables.expect(frames.state, kinds, candidates)
                    if frames.used or last:
                        self.ctx.wake()
                    self._surveyed[path] = source.position(None)
                    yield True
            self._surveyed[path] = None
        tables.blocks.will_return = False
        kinds.update(settle(candidates, kinds))
