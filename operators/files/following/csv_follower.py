"""Following CSV, whose columns are typed from a fixed number of first rows."""

from sp.context import ReaderContext
from sp.errors import ConnectorError, DataError
from sp.operators.files.csv_reader import Csv
from sp.operators.files.csv_totals import Totals, less_one
from sp.operators.files.following.followed import Followed
from sp.operators.files.following.follower import Follower
from sp.operators.files.inputs import Inputs
from sp.operators.files.paths import has_gone
from sp.operators.files.source import Source
from sp.operators.formats.csv_dialect import Dialect
from sp.operators.formats.csv_sums import count_as_passed_over, last_filled
from sp.operators.formats.csv_tables import check_infer_rows
from sp.operators.formats.csv_types import Candidates, settle
from sp.operators.formats.framing import Frames
from sp.protocols import Batch, Rejection


class CsvFollower(Follower):
    """Rows that wait for their types stay in their files, so the wait needs no state."""

    files: Csv
    #: While columns wait for types: the file, the row of their first value, and when to go on.
    _waiting: tuple[Followed, int, int] | None = None

    def __init__(
        self,
        inputs: Inputs,
        files: Csv,
        batch_size: int | None,
        name: str | None,
        infer_rows: int,
        infer_wait: int,
    ) -> None:
        super().__init__(inputs, files, batch_size, name)
        check_infer_rows(infer_rows)
        self._infer_rows, self._infer_wait = infer_rows, infer_wait

    def open(self, ctx: ReaderContext) -> None:
        super().open(ctx)
        self._totals = Totals(self, self.files.tables, self.files.totals_row, _read_on)

    def is_ready(self, file: Followed, source: Source) -> bool:
        if self._waiting is None or self._waiting[0] is not file:
            if (first := self._first_untyped_value(source)) is None:
                return True
            self._waiting = file, first, self.now() + self._infer_wait
        _, first, deadline = self._waiting
        sample = self._sample(file, source, first)
        if sum(len(each.records) for each in sample) >= self._infer_rows or self.now() >= deadline:
            self._learn(sample)
            self._waiting = None
            self.ctx.wake()
        return False

    def batch_of(self, partition: str, frames: Frames, source: Source) -> Batch:
        frames, totals_line = self._without_totals(frames, source)
        if totals_line:
            count_as_passed_over(self.ctx, source.cutter.where(totals_line))
        if source.finished and frames.records:  # A last line with no newline is in no sample.
            self._learn([frames])
        return super().batch_of(partition, frames, source)

    def _without_totals(
        self, frames: Frames, source: Source, is_preview: bool = False
    ) -> tuple[Frames, int | None]:
        """The last row is that which is last for now. One in doubt does not stop a stream."""
        try:
            return self._totals.without(frames, source, is_preview)
        except DataError as error:
            reason = str(error)
        except ConnectorError as error:
            if not has_gone(error):
                raise
            reason = f"{source.path} went before its last row, perhaps of totals, could be judged"
        at = last_filled(frames.records, frames.state) or 0
        doubtful = Rejection(reason, frames.records[at].rstrip(b"\r\n"), frames.lines[at])
        return less_one(frames, at)._replace(rejections=[*frames.rejections, doubtful]), None

    def _preview(self, source: Source, limit: int | None) -> Frames:
        return self._without_totals(source.preview(limit), source, is_preview=True)[0]

    def _first_untyped_value(self, source: Source) -> int | None:
        tables, dialect = self.files.tables, source.cutter.state
        if isinstance(dialect, Dialect) and not tables.untyped(dialect, self.learnt):
            return None
        frames = self._preview(source, self.batch_size)
        return tables.first_untyped_value(frames.records, frames.state, self.learnt)

    def _sample(self, file: Followed, source: Source, first: int) -> list[Frames]:
        """The rows that come next, from this file and then from the others."""
        own = self._preview(source, first + self._infer_rows)
        sample = [own._replace(records=own.records[first:])]
        wanted = self._infer_rows - len(sample[0].records)
        for other in self.due_files():
            if wanted > 0 and other is not file and (opened := self.source_of(other)):
                sample.append(self._preview(opened, wanted))
                wanted -= len(sample[-1].records)
        return sample

    def _learn(self, sample: list[Frames]) -> None:
        tables = self.files.tables
        candidates: Candidates = {}
        for frames in sample:
            if frames.records and tables.untyped(frames.state, self.learnt):
                tables.observe(frames.records, frames.state, self.learnt, candidates, self.ctx.log)
        self.learnt.update(settle(candidates, self.learnt))


def _read_on(again: Source, source: Source) -> tuple[Frames, bool]:
    frames = again.next(None)
    if again.stalled and source.ending:
        return again.end(frames, None, False, None), again.finished
    return frames, again.stalled
