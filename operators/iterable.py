"""`from_iterable`."""

import queue
import threading
from collections.abc import Callable, Iterable, Iterator, Sized
from itertools import islice
from typing import Any
from zlib import crc32

from sp import batches, tables
from sp.context import ReaderContext
from sp.errors import PipelineError, StateError
from sp.protocols import Batch, Reader

_PARTITION = "iterable"


class IterableReader(Reader):
    """A position is the number of records read, and a checksum of the last one."""

    kind = "from_iterable"
    external = False

    def __init__(self, source: Any, batch_size: int, bounded: bool, name: str | None) -> None:
        super().__init__(name=name)
        if not (isinstance(source, Iterable) or tables.is_table(source)):
            raise PipelineError(f"from_iterable takes records or a table, not {source!r}")
        if not isinstance(batch_size, int) or batch_size < 1:
            raise PipelineError(f"batch_size={batch_size!r} must be a whole number from 1 up")
        self.source, self.batch_size, self.bounded = source, batch_size, bounded

    def open(self, ctx: ReaderContext) -> None:
        super().open(ctx)
        self._sliced = tables.is_table(self.source) or batches.is_array(self.source)
        self._position: tuple[int, int | None] = (0, None)
        self._feed: _Feed | None = None

    def partitions(self) -> Iterable[str]:
        return [self.name or _PARTITION]

    def assign(self, partition: str, position: Any) -> None:
        self._partition = partition
        self._position = done, checksum = position or (0, None)
        if self._sliced:
            last = self.source[max(done - 1, 0) : done]
        else:
            self._records = iter(self.source)
            last = list(islice(self._records, max(done - 1, 0), done))
        if done and (not len(last) or self._checksum(last) != checksum):
            raise StateError(
                f"the checkpoint has read {done:,} records of {self.ctx.name}, and this iterable "
                "does not start with the same ones; give it the old records followed by the new, "
                "or discard all state with fresh=True"
            )
        if not (self.bounded or self._sliced):
            self._feed = _Feed(self._records, self.batch_size, self.ctx.wake)

    def read(self) -> Batch | None:
        done = self._position[0]
        if self._feed is not None:
            data, ended = self._feed.take()
        else:
            stop = done + self.batch_size
            data = self.source[done:stop] if self._sliced else self._take()
            ended = len(data) < self.batch_size
        if not len(data):
            ending = self.bounded and ended
            return Batch(self._partition, None, self._position, last=True) if ending else None
        self._position = done + len(data), self._checksum(data)
        where = {"offset": done, "offsets": range(done, done + len(data))}
        return Batch(self._partition, data, self._position, where, last=self.bounded and ended)

    def _take(self) -> list[Any]:
        return list(islice(self._records, self.batch_size))

    def _checksum(self, data: Any) -> int | None:
        if not self.ctx.durable:
            return None
        import msgspec

        try:
            last = batches.records(data[len(data) - 1 :])
            return crc32(msgspec.msgpack.encode(last, order="deterministic"))
        except (TypeError, ValueError, OverflowError, RecursionError):
            return None

    def lag(self, partition: str) -> int | None:
        return self._feed.waiting() if self._feed else None

    def progress(self) -> float | None:
        size = len(self.source) if isinstance(self.source, Sized) else 0
        return self._position[0] / size if size else None

    def close(self) -> None:
        if self._feed is not None:
            self._feed.close()


class _Feed:
    """Pulls from an endless iterator on a thread, since it may block for any length of time."""

    def __init__(self, records: Iterator[Any], size: int, wake: Callable[[], None]) -> None:
        self._queue: queue.Queue[Any] = queue.Queue(size)
        self._size, self._wake = size, wake
        self._closed = False
        self._error: Exception | None = None
        threading.Thread(target=self._pull, args=(records,), name="sp-feed", daemon=True).start()

    def _pull(self, records: Iterator[Any]) -> None:
        try:
            for record in records:
                self._queue.put(record)
                if self._closed:
                    return
                self._wake()
        except Exception as error:
            self._error = error

    def take(self) -> tuple[list[Any], bool]:
        error = self._error
        taken = [self._queue.get() for _ in range(min(self.waiting(), self._size))]
        if error is not None and not taken:
            raise error
        return taken, False

    def waiting(self) -> int:
        return self._queue.qsize()

    def close(self) -> None:
        self._closed = True
        while self.waiting():
            self._queue.get()


def from_iterable(
    source: Any, *, batch_size: int = 1000, bounded: bool = True, name: str | None = None
) -> IterableReader:
    """Read the records of any iterable, or slices of a table or NumPy array.

    With a checkpoint folder, a restart passes over the records that were read, so the iterable must
    start with the same ones. `bounded=False` is for a generator that waits for its records: the run
    goes on in the background, and a batch is whatever has arrived.
    """
    return IterableReader(source, batch_size, bounded, name)
