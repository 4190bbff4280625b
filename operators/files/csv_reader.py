"""The reader behind `from_csv`, which goes through its files once to type their columns."""

from collections.abc import Generator
from contextlib import closing
from typing import Any

from sp.context import ReaderContext
from sp.operators.files.paths import Paths
from sp.operators.files.reader import FileReader
from sp.operators.files.source import Source
from sp.operators.formats.csv_tables import Candidates, CsvTables, Kinds, settle
from sp.operators.formats.framing import Frames
from sp.protocols import Batch


class CsvReader(FileReader):
    kind = "from_csv"
    chunk = 1 << 21  # Each call into Polars has a fixed cost, so tables are best large.

    def __init__(
        self,
        path: Paths,
        tables: CsvTables,
        max_size: int,
        batch_size: int | None,
        name: str | None,
    ) -> None:
        super().__init__(path, tables.framing, max_size, batch_size, name)
        self._tables = tables
        self._survey: Generator[bool, None, None] | None = None

    def open(self, ctx: ReaderContext) -> None:
        super().open(ctx)
        # Types are kept for good: later steps' state and earlier output depend on them.
        self.learnt = {}
        for position in ctx.positions.values():
            typed = (position["learnt"] or {}).items()
            self.learnt.update(entry for entry in typed if entry[1] != "empty")
        self._survey = self._type_columns(self.learnt)

    def read(self) -> Batch | None:
        if self._survey and next(self._survey, False):
            self.ctx.wake()  # A chunk at a time, so that the run can be stopped meanwhile.
            return None
        return super().read()

    def decode(self, frames: Frames, source: Source) -> tuple[Any, dict[int, str]]:
        rows, names = frames.records, frames.state
        # A file that was written after the survey may have other columns.
        self.learnt = dict.fromkeys(self._tables.untyped(names, self.learnt), "empty") | self.learnt
        return self._tables.decode(rows, names, self.learnt)

    def close(self) -> None:
        if self._survey:
            self._survey.close()
        super().close()

    def _type_columns(self, kinds: Kinds) -> Generator[bool, None, None]:
        candidates: Candidates = {}
        for path in self.partitions():
            if self.is_done(path):
                continue
            with closing(self.open_source(path)) as source:
                while not source.finished:
                    frames = source.next(None, self.ctx.durable, None)
                    if frames.state and not self._tables.untyped(frames.state, kinds):
                        break
                    if frames.records:
                        self._tables.observe(
                            frames.records, frames.state, kinds, candidates, self.ctx.log
                        )
                        yield True
        self.learnt = kinds | settle(candidates)
