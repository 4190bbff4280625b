"""Reading the files that are there at the start, one at a time, each to its end."""

from collections import deque
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from logging import Logger
from typing import Any

from sp.context import ReaderContext
from sp.errors import ConnectorError, Unavailable
from sp.operators.files import overlap
from sp.operators.files.paths import Replaced, is_gzip
from sp.operators.files.patience import QUIET_IF_GROWING, Patience
from sp.operators.files.positions import Position, is_done, locate, start
from sp.operators.files.reader import FileReader
from sp.operators.files.source import Source
from sp.operators.files.volume import Volume
from sp.operators.formats.framing import Frames
from sp.protocols import Batch, Declared
from sp.units import SECOND

#: So many bytes are read in a moment.
_SMALL = 8 << 20
#: A limit beyond this would make a batch larger than a chunk's.
_MANY = 10_000


class BoundedReader(FileReader):
    _source: Source | None = None
    can_reread = knows_files = True
    _total: int | None = None
    _bytes_done = _bytes_read = 0

    def declared(self) -> Declared | None:
        """An estimate, from the first records of the largest file."""
        with self.inputs.visit() as volume, _if_reached(volume):
            return self._estimate(volume)
        return None

    def _estimate(self, volume: Volume) -> Declared | None:
        if not any((sizes := _sizes(volume, False)).values()):
            return None
        largest = max(sizes, key=sizes.__getitem__)
        with self.open_for_a_look(volume, largest, start(1)) as source:
            frames = source.preview(None)
            # Bytes on disk for each byte of content, of which there may be more.
            packing = source.content.bytes_used / max(1, source.bytes_seen)
        if not frames.records:
            return None
        rows = sum(sizes.values()) / packing * len(frames.records) / frames.used
        return Declared(round(rows), exact=False)

    def is_cheap(self, rows: int | None) -> bool:
        with self.inputs.visit() as volume, _if_reached(volume):
            sizes = _sizes(volume, False).items()
            return sum(size * (10 if is_gzip(path) else 1) for path, size in sizes) <= _SMALL
        return False

    def open(self, ctx: ReaderContext) -> None:
        super().open(ctx)
        self._unread: deque[str] = deque()
        if not self.volume.is_remote:  # Only later calls may meet an outage.
            self._find()
        overlap.claim_input(self, ctx.identity, self.volume.patterns)

    def _find(self) -> None:
        volume, ctx = self.volume, self.ctx
        sizes = _sizes(volume, may_be_empty=bool(ctx.positions))
        if volume.is_remote:
            sizes = {p: n for p, n in sizes.items() if volume.status(p).st_ino not in self.archive}
        self.starts = locate(volume, list(sizes), self.archive.others, ctx.log)
        self._sizes, self._total = sizes, sum(sizes.values())
        self._patience = Patience(volume, sizes, ctx.durable)

    def partitions(self) -> Iterable[str]:
        if self._total is None:
            self._find()
        return list(self.starts)

    def assign(self, partition: str, position: Any) -> Position:
        self._unread.append(partition)
        return self.starts[partition]

    def version(self, partition: str) -> int:
        return self.starts[partition]["number"]

    def read(self) -> Batch | None:
        try:
            return self._read(self._unread[0]) if self._unread else None
        except Unavailable:
            self._close_source()  # It is opened again where the last batch ended.
            raise

    def _read(self, path: str) -> Batch | None:
        if self._source is None:
            if self.is_done(path):
                self._leave_file()
                return Batch(path, None, self.starts[path], last=True)
            self._source = self.open_source(path, self.starts[path])
        frames, last = self.next_frames(self._source, self._limit(), self.ctx.log)
        if not (last or frames.used or frames.records):
            return None
        batch = self.batch_of(path, frames, self._source)
        self.starts[path] = batch.position
        if last:
            self._leave_file()
            return batch._replace(last=True)
        self._bytes_read = self._bytes_done + self._source.content.bytes_read
        return batch

    def _limit(self) -> int | None:
        if self.demand.rows is None or self.demand.rows > (self.batch_size or _MANY):
            return self.batch_size
        return self.demand.rows

    def next_frames(
        self, source: Source, limit: int | None, log: Logger | None
    ) -> tuple[Frames, bool]:
        """A file's next records, if it has any yet, and whether they are this run's last."""
        frames = source.next(limit)
        if source.content.overwritten:
            raise Replaced(source.path)
        verdict = self._patience.judge(source) if source.stalled else "wait"
        if verdict == "end":
            return source.end(
                frames, limit, self.ctx.durable and not source.is_whole, log
            ), source.finished
        if verdict == "leave" and log:
            minutes = QUIET_IF_GROWING // SECOND // 60
            later = (
                f"a later run reads it once it is complete or {minutes} minutes old"
                if self.ctx.durable
                else "it is left out; checkpoint= or follow=True would read it once it is complete"
            )
            log.warning(
                "%s is unfinished and the file is growing; %s", source.cutter.where(), later
            )
        return frames, verdict == "leave"

    def is_done(self, path: str) -> bool:
        return is_done(self.volume, path, self.starts[path])

    def progress(self) -> float | None:
        if self._total is None:
            return None
        return min(1.0, self._bytes_read / self._total) if self._total else 1.0

    def close(self) -> None:
        self._close_source()
        super().close()

    def _leave_file(self) -> None:
        self._close_source()
        self._bytes_read = self._bytes_done = self._bytes_done + self._sizes[self._unread.popleft()]

    def _close_source(self) -> None:
        if self._source is not None:
            self._source.close()
            self._source = None


def _sizes(volume: Volume, may_be_empty: bool) -> dict[str, int]:
    return {path: volume.status(path).st_size for path in volume.find(may_be_empty)}


def _if_reached(volume: Volume) -> AbstractContextManager[None]:
    """A plan can be shown without the server."""
    return suppress(ConnectorError) if volume.is_remote else nullcontext()
